"""The private and fair regressor, as a scikit-learn estimator."""

from typing import Any, Self

import polars as pl
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import Tags

from evenveil._base import Floats, settings, warn
from evenveil.estimator.base import GROUPS, GROUPS_AND_PERSON
from evenveil.scorecard.estimator import ScorecardEstimator
from evenveil.scorecard.outcomes.models import AmountScorecard
from evenveil.scorecard.roles import AMOUNTS
from evenveil.scorecard.state import ScorecardState


@settings
class PrivateFairRegressor(RegressorMixin, ScorecardEstimator):  # type: ignore[misc]
    """A scorecard of amounts that are spread alike in every group, learned under one (ε, δ).

    It reads a raw table as `PrivateFairClassifier` does. Amounts are kept within the target's
    range, which a public schema declares or which is discovered privately.

    Privacy argument. That of `PrivateFairClassifier`, with a squared loss. Each group's map comes
    from one noisy histogram, and the verdict from another.

    Parameters
    ----------
    fairness
        "demographic_parity" gives every group the same distribution of amounts, "equal_means" the
        same mean, and None neither.
    max_gap
        The largest gap to accept: in the share of a group that lies over any amount or, for equal
        means, in standard deviations of the target. None aims for no gap.
    group_blind
        Read no sensitive column when deciding. Such a model is only steered towards equal means.
    monotone, since, categorical, bands, max_weight
        As for `PrivateFairClassifier`.

    Examples
    --------
    >>> import numpy as np, evenveil as ev
    >>> rng = np.random.default_rng(0)
    >>> X = {"years": rng.integers(0, 30, 20_000), "sex": rng.choice(["f", "m"], 20_000)}
    >>> pay = 30 + X["years"] + rng.normal(0, 5, 20_000)
    >>> model = ev.PrivateFairRegressor(1.0).fit(X, pay, sensitive_features="sex")
    >>> model.predict({"years": [10, 20], "sex": ["f", "m"]}).round(-1).tolist()
    [40.0, 50.0]
    """

    __metadata_request__fit = GROUPS_AND_PERSON
    __metadata_request__predict = __metadata_request__score = GROUPS

    def fit(
        self,
        X: Any,
        y: Any,
        *,
        sensitive_features: Any = None,
        person: Any = None,
        sample_weight: Any = None,
    ) -> Self:
        """Learn from the rows at a cost of (`epsilon`, `delta`), as `PrivateFairClassifier`
        does."""
        others = (sensitive_features, person, sample_weight)
        return self._keep(*self._train(X, y, others, AMOUNTS), "float")

    def predict(self, X: Any, *, sensitive_features: Any = None) -> Floats:
        """Return the amount for each row."""
        rows = self._rows(X, sensitive_features)[:3]
        return self._model.outcomes(self._model.read(*rows, warn))[1]

    def decide(
        self, X: Any, *, sensitive_features: Any = None, explain: bool = False
    ) -> pl.DataFrame:
        """Return each row's `score` before the fair map, its amount as `decision`, and `flags`.

        `X` is a table, one record as a dict, or a list of records. With `explain`, the three
        columns that move the amount most come before the flags.
        """
        return self._decisions(X, sensitive_features, None, explain)

    def score(
        self, X: Any, y: Any, sample_weight: Any = None, *, sensitive_features: Any = None
    ) -> float:
        """Return the exact R² of the amounts. Not private."""
        amounts = self.predict(X, sensitive_features=sensitive_features)
        return float(r2_score(y, amounts, sample_weight=sample_weight))

    @property
    def _model(self) -> AmountScorecard:
        assert isinstance(self._state.model, AmountScorecard)
        return self._state.model

    def _adopt(self, state: ScorecardState) -> Self:
        if not isinstance(state.model, AmountScorecard):
            raise ValueError("a regressor holds a model of labels")
        return super()._adopt(state)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.regressor_tags.poor_score = True
        return tags
