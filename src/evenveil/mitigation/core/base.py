"""What the mitigations share: their common settings, `fit`, and how scores become decisions."""

from collections.abc import Sequence
from dataclasses import field, replace
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin, TransformerMixin, is_regressor
from sklearn.linear_model import LogisticRegression
from sklearn.utils import ClassifierTags, Tags, get_tags
from sklearn.utils.validation import check_is_fitted

from evenveil._base.atomic import PathLike
from evenveil._base.defaults import DEFAULT_DELTA
from evenveil._base.errors import InputError
from evenveil._base.settings import settings
from evenveil._base.types import Floats, Ints
from evenveil.composition.guarantees import covered_by
from evenveil.estimator.base import Estimator
from evenveil.estimator.wrapped import indexable, reads_groups, row_by_row
from evenveil.metrics.gaps import check_max_gap, notion_named
from evenveil.mitigation.core.batch import Batch
from evenveil.mitigation.core.context import Plan, Study, lottery_of
from evenveil.mitigation.core.state import Outline, Wrapped
from evenveil.privacy.config import Terms, optional_terms
from evenveil.privacy.ledger import Ledger
from evenveil.privacy.noise import InsecureSeed
from evenveil.store.interface import label_array
from evenveil.tables.cells import BLANK, keys, keys_of
from evenveil.tables.frames import as_column, check_aligned
from evenveil.tables.labels import positives
from evenveil.tables.schema import Schema, as_schema
from evenveil.thresholds.cutoffs import agreeing, agreeing_classes, by_label

GIVE_EPSILON = "Give it an epsilon, and wrap a private model or none."
_OWN_SHARE = 0.2
"""The part of ε that a mitigation keeps when it also pays for its default model."""


def accuracy(decided: NDArray[Any], y: Any, labels: Sequence[str], sample_weight: Any) -> float:
    """Return the share of labelled rows for which `labels[decided]` is right."""
    column = as_column(y, "y")
    if len(labels) == 2:
        truth = positives(column, labels[1], -1)
    else:
        read = keys(column)
        truth = np.where(read.codes == BLANK, -1, read.positions(keys_of(labels)))
    if not np.any(truth >= 0):
        raise InputError("y holds no labels.")
    weights = (truth >= 0) * np.asarray(1.0 if sample_weight is None else sample_weight)
    return float(np.average(decided == truth, weights=weights))


def _predicts_amounts(estimator: Any) -> bool:
    return hasattr(estimator, "__sklearn_tags__") and is_regressor(estimator)


@settings
class Mitigation(Estimator):
    """A subclass checks its settings in `_check` and learns its `_state` in `_learn`."""

    random_state: Any = None
    _state: Outline = field(init=False)
    _target: ClassVar[str] = "binary"
    _groups: ClassVar[str] = "needed"

    def fit(self, X: Any, y: Any, *, sensitive_features: Any = None, person: Any = None) -> Self:
        """Learn from the rows.

        `sensitive_features` is one column or several, and `person` a column of ids that makes the
        person the unit of a private fit. Either may be the name of a column of `X`.
        """
        self._check()
        study = Study(self._plan(person), X, y, sensitive_features, person)
        return self._adopt(self._learn(study))

    def _adopt(self, state: Any) -> Self:
        if hasattr(self, "max_iter"):
            self.n_iter_ = state.iterations
        return super()._adopt(state)

    def _check(self) -> None:
        """Refuse settings that cannot be used, before any row is read."""

    def _learn(self, study: Study) -> Outline:
        raise NotImplementedError

    def _plan(self, person: Any) -> Plan:
        lottery = lottery_of(self.random_state)
        plan = Plan(type(self).__name__, as_schema(None), None, self._target, lottery=lottery)
        if person is not None and not isinstance(self, MayBePrivate):
            raise InputError(f"{plan.owner} is not private, so person does not apply.")
        return replace(plan, groups=self._groups, pos_label=getattr(self, "pos_label", None))


@settings
class MayBePrivate(Mitigation):
    """With an `epsilon`, the study has a budget."""

    epsilon: float | None = None
    delta: float = DEFAULT_DELTA
    schema: Schema | PathLike | None = None
    ledger: Ledger | PathLike | None = None
    rows_per_person: int = 1
    noise: InsecureSeed | None = None

    def _terms(self, person: Any) -> Terms | None:
        unit = None if person is None else "person"
        cap = self.rows_per_person
        return optional_terms(self.epsilon, self.delta, unit, cap, self.ledger, self.noise)

    def _plan(self, person: Any) -> Plan:
        terms = self._terms(person)
        return replace(super()._plan(person), schema=as_schema(self.schema), terms=terms)


@settings
class Classifier(ClassifierMixin, Mitigation):  # type: ignore[misc]
    """A subclass gives `_scores`, and `_chances` and `_cutoffs` unless it cuts at one half."""

    pos_label: Any = None

    @property
    def _reads_groups(self) -> bool:
        """Whether a decision needs the row's group."""
        return False

    def _scores(self, batch: Batch) -> Floats:
        """Estimate the probability of the positive label, or of each of several classes."""
        raise NotImplementedError

    def _chances(self, batch: Batch, scores: Floats) -> Floats:
        """Return the probability of a positive decision, or of each class."""
        return (scores > 0.5).astype(np.float64)

    def _cutoffs(self, batch: Batch) -> tuple[Floats | float, Floats | float]:
        """Return the scores under which no row of a group is approved, and from which all are."""
        return 0.5, 0.5

    def predict(self, X: Any, *, sensitive_features: Any = None, ids: Any = None) -> NDArray[Any]:
        """Return the decision for each row, as one of the labels.

        A randomised decision is keyed by the row's features, or by `ids` if given.
        """
        decided = self._decide(X, sensitive_features, ids)[2]
        return self._labels[decided]

    def predict_proba(self, X: Any, *, sensitive_features: Any = None, ids: Any = None) -> Floats:
        """Return a value for each label, in the order of `classes_`, that agrees with `predict`.

        Where a rule or a draw stands between the scores and the decisions, it is the score
        stretched so that 0.5 lies at the row's own cut-off, and is not calibrated. The estimated
        chance of the label is `decide(...)["score"]`.
        """
        batch = Batch(self, X, sensitive_features, ids)
        scores, _, decided = self._outcomes(batch)
        if scores.ndim == 2:
            return by_label(agreeing_classes(scores, decided), self._labels)
        return by_label(agreeing(scores, decided == 1, *self._cutoffs(batch)), self._labels)

    def _predict_risk(self, X: Any, *, sensitive_features: Any = None) -> Floats:
        """Estimate each label's probability, before any fair rule."""
        return by_label(self._scores(Batch(self, X, sensitive_features, None)), self._labels)

    def decide(self, X: Any, *, sensitive_features: Any = None, ids: Any = None) -> pl.DataFrame:
        """Return each row's `score`, `probability` of a positive decision, `decision` and `flags`.

        With several classes, the first two are those of the class that was decided.
        """
        batch = Batch(self, X, sensitive_features, ids)
        scores, chances, decided = self._outcomes(batch)
        if scores.ndim == 2:
            scores, chances = (part[np.arange(len(part)), decided] for part in (scores, chances))
        decisions = pl.Series(self._labels.tolist()).gather(decided)
        columns = {"score": scores, "probability": chances, "decision": decisions}
        return pl.DataFrame(columns).with_columns(batch.flags)

    def score(
        self, X: Any, y: Any, sample_weight: Any = None, *, sensitive_features: Any = None
    ) -> float:
        """Return the exact accuracy of the decisions on the labelled rows. Not private."""
        decided = self._decide(X, sensitive_features, None)[2]
        check_aligned(X=indexable(X), y=y, sample_weight=sample_weight)
        return accuracy(decided, y, self._state.labels, sample_weight)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = self._target == "classes"
        tags.classifier_tags.poor_score = True
        return tags

    def _adopt(self, state: Any) -> Self:
        if len(state.labels) < 2:
            raise ValueError("a classifier has fewer than two labels")
        self._labels = label_array(state.labels, state.label_type)
        self.classes_ = np.sort(self._labels)
        return super()._adopt(state)

    def _decide(self, X: Any, sensitive_features: Any, ids: Any) -> tuple[Floats, Floats, Ints]:
        return self._outcomes(Batch(self, X, sensitive_features, ids))

    def _outcomes(self, batch: Batch) -> tuple[Floats, Floats, Ints]:
        scores = self._scores(batch)
        chances = self._chances(batch, scores)
        # The decision is the number of these upper tails that the draw falls under.
        tails = chances[:, None] if chances.ndim == 1 else 1 - chances.cumsum(axis=1)[:, :-1]
        unsure = np.flatnonzero(((tails > 1e-9) & (tails < 1 - 1e-9)).any(axis=1))
        draws = np.full(len(batch), 0.5)
        draws[unsure] = batch.draws(unsure)
        return scores, chances, (draws[:, None] < tails).sum(axis=1)


@settings
class Constrained(Classifier):
    """Aims to keep a gap between groups within `max_gap`."""

    fairness: str | None = "demographic_parity"
    max_gap: float | None = None

    @property
    def _notion(self) -> str | None:
        return notion_named(self.fairness)

    def _plan(self, person: Any) -> Plan:
        check_max_gap(self.max_gap)
        plan = replace(super()._plan(person), one_sided=self._notion == "equal_opportunity")
        return plan if self._notion else replace(plan, groups="unused")


@settings
class Wrapper(Classifier):
    """Works on the user's `estimator`, or else on a default model of the raw table."""

    estimator: Any = field(default=None, kw_only=False)
    _encodes: ClassVar[bool] = False  # even the user's estimator gets encoded rows

    def _plan(self, person: Any) -> Plan:
        passed_on = self.estimator is not None and not self._encodes
        plan = replace(super()._plan(person), passed_on=passed_on)
        if plan.terms is not None and _predicts_amounts(self.estimator):
            raise InputError(
                f"{plan.owner} decides between labels, so its estimator must be a classifier, and "
                "this is a regressor. For fair amounts, use FairRegression."
            )
        if plan.terms is None or self.estimator is not None:
            return plan
        return replace(plan, own_share=_OWN_SHARE)

    @property
    def _reads_groups(self) -> bool:
        return reads_groups(self.estimator)

    @property
    def estimator_(self) -> Any:
        """A copy of the fitted model inside, where there is just one."""
        if not isinstance(self._state, Wrapped):
            raise AttributeError(f"A {type(self).__name__} holds several models.")
        return covered_by(self._state.model, self._state.guarantee)

    def _scores(self, batch: Batch) -> Floats:
        return batch.scores

    def _template(self, study: Study) -> Any:
        """Return the unfitted model."""
        terms = study.plan.terms
        if self.estimator is not None or terms is None:
            return self._default(study) if self.estimator is None else self.estimator
        from evenveil.scorecard.classifier import PrivateFairClassifier

        if len(study.names) > 2:
            raise InputError("The default private model is binary. Give pos_label or an estimator.")
        noise = terms.noise and InsecureSeed(terms.noise.seed + 1)
        return PrivateFairClassifier(
            terms.epsilon - terms.epsilon * _OWN_SHARE,
            delta=terms.delta / 2,
            fairness=None,
            pos_label=study.positive,
            schema=study.plan.schema,
            rows_per_person=terms.rows_per_person,
            noise=noise,
        )

    def _default(self, study: Study) -> Any:
        narrow = study.matrix.shape[1] <= 300
        return LogisticRegression(solver="newton-cholesky" if narrow else "lbfgs", max_iter=500)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if hasattr(self.estimator, "__sklearn_tags__") and not self._encodes:
            inner, own = get_tags(self.estimator), tags.input_tags
            own.allow_nan, own.string = inner.input_tags.allow_nan, inner.input_tags.string
            own.categorical = inner.input_tags.categorical
            tags.non_deterministic |= inner.non_deterministic
        return tags


@settings
class Transformer(TransformerMixin, Mitigation):  # type: ignore[misc]
    """A subclass gives `_transform` and `_names`."""

    _target: ClassVar[str] = "none"

    @property
    def _reads_groups(self) -> bool:
        return True

    def _transform(self, batch: Batch) -> Any:
        raise NotImplementedError

    def _names(self) -> Sequence[str]:
        raise NotImplementedError

    def fit(
        self, X: Any, y: Any = None, *, sensitive_features: Any = None, person: Any = None
    ) -> Self:
        """Learn from the rows. `sensitive_features` and `person` may name columns of `X`."""
        return super().fit(X, y, sensitive_features=sensitive_features, person=person)

    def transform(self, X: Any, *, sensitive_features: Any = None) -> Any:
        """Return the new features of each row."""
        return self._transform(Batch(self, X, sensitive_features, None))

    def fit_transform(
        self, X: Any, y: Any = None, *, sensitive_features: Any = None, person: Any = None
    ) -> Any:
        self.fit(X, y, sensitive_features=sensitive_features, person=person)
        # The rows go on to a step that may be private, so exact counts must not be warned of.
        with row_by_row():
            return self.transform(X, sensitive_features=sensitive_features)

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[Any]:
        check_is_fitted(self)
        return np.array(self._names(), dtype=object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = self._target != "none"
        if self._target == "binary":
            tags.classifier_tags = ClassifierTags(multi_class=False)
        return tags
