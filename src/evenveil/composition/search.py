"""Tune a private model within a stated budget."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import polars as pl
from sklearn.base import is_regressor
from sklearn.metrics import r2_score
from sklearn.model_selection import ParameterGrid
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from evenveil._base import DEFAULT_DELTA, Floats, InputError, PathLike, check_number, settings
from evenveil.composition.guarantees import (
    UNFITTED,
    Part,
    combined,
    covered_by,
    parts_of,
    stated_as,
)
from evenveil.estimator.base import GROUPS, GROUPS_AND_PERSON, Estimator
from evenveil.estimator.inputs import indexable, read_fit_inputs, take
from evenveil.estimator.lineage import fresh_clone
from evenveil.estimator.pinning import row_by_row
from evenveil.estimator.wrapped import (
    MayCharge,
    ask,
    fit_on_some,
    private_parts,
    reads_groups,
    risks_of,
    steps_of,
)
from evenveil.privacy import allocation
from evenveil.privacy.accountant.pure import PureAccountant
from evenveil.privacy.config import PrivacyConfig
from evenveil.privacy.guarantee import Guarantee, NoGuarantee
from evenveil.privacy.ledger import Ledger
from evenveil.privacy.noise import InsecureSeed
from evenveil.scorecard.classifier import PrivateFairClassifier
from evenveil.store.interface import Inputs
from evenveil.tables.cells import BLANK, NUMBER, clean, keys
from evenveil.tables.frames import as_column, spell_label
from evenveil.tables.labels import positives
from evenveil.tables.notation import Notation
from evenveil.tables.schema import as_schema

STEP = "Choose among the candidates"
MAX_CANDIDATES = 100
_FOLDS = 4


@dataclass(frozen=True)
class Chosen:
    inputs: Inputs
    guarantee: Guarantee | NoGuarantee
    model: Any
    place: int

    def __post_init__(self) -> None:
        if not hasattr(self.model, "predict"):
            raise ValueError("there is no chosen model")


def _offers(name: str) -> Any:
    return available_if(
        lambda self: hasattr(self._state.model if hasattr(self, "_state") else self.estimator, name)
    )


@settings
class PrivateSearch(Estimator):
    """Choose a private model's settings from a grid, all within one (`epsilon`, `delta`).

    A tenth of ε pays for the choice, `refit_share` for fitting the winner on all rows, and the
    candidates share the rest. These amounts replace the ε and δ that `estimator` names, in
    proportion if it has several. Few candidates work best, since each gets less as they grow.

    Privacy argument. A secret coin holds out each row, or not. Each candidate is fitted on the
    others, under its own guarantee. A held-out row then gives each candidate a gain from 0 to 1,
    from that row and the released candidate alone, so adding a row raises every total by at most 1.
    The exponential mechanism picks one, and no score is kept. All these costs are added up.

    Parameters
    ----------
    estimator
        A private classifier or regressor, a wrapper of one, or a Pipeline of private steps.
    param_grid
        As for scikit-learn's `GridSearchCV`, with at most 100 candidates.
    refit_share
        With 0, the winning candidate is kept as it is.
    max_error
        For a regressor, the error at which a row's gain falls to 0. A classifier gains 1 for each
        right decision.
    ledger, rows_per_person, noise
        As for `PrivateFairClassifier`. The ledger is charged once, for everything.
    """

    estimator: Any = field(default=None, kw_only=False)
    param_grid: Mapping[str, Sequence[Any]] | Sequence[Any] | None = field(
        default=None, kw_only=False
    )
    epsilon: float = 1.0
    delta: float = DEFAULT_DELTA
    refit_share: float = 0.5
    max_error: float | None = None
    ledger: Ledger | PathLike | None = None
    rows_per_person: int = 1
    noise: InsecureSeed | None = None
    _state: Chosen = field(init=False)
    _covers_parts = True
    __metadata_request__fit = GROUPS_AND_PERSON
    __metadata_request__predict = __metadata_request__predict_proba = GROUPS
    __metadata_request__score = GROUPS

    def fit(self, X: Any, y: Any, *, sensitive_features: Any = None, person: Any = None) -> Self:
        """Search, at a cost of (`epsilon`, `delta`). The arguments go on to `estimator`."""
        X, y, schema = indexable(X, True), indexable(y, True), as_schema(None)
        data = read_fit_inputs(X, y, sensitive_features, person, schema)
        cap = self.rows_per_person
        privacy = PrivacyConfig(self.epsilon, self.delta, data.person, cap, self.ledger, self.noise)
        candidates = self._candidates(privacy)
        privacy.charge("search", schema)
        own = replace(
            privacy, epsilon=privacy.epsilon * allocation.SEARCH_CHOICE, delta=0.0, ledger=None
        )
        budget, table = PureAccountant(own, "search", schema), data.table

        columns, target = [table[name] for name in data.inputs.sensitive], data.inputs.target
        groups = pl.DataFrame(columns) if columns else None
        people = None if data.person is None else table[data.person]

        def fit(model: Any, rows: Any) -> Any:
            given = {
                "sensitive_features": _either(sensitive_features, groups, rows),
                "person": _either(person, people, rows),
            }
            return fit_on_some(model, take(X, rows), take(y, rows), **given)

        held, trial = (
            budget.random_partition(len(table), _FOLDS) == 0,
            (1 - allocation.SEARCH_CHOICE - self.refit_share),
        )
        models = [
            fit(self._given(model, privacy, trial / len(candidates), turn), np.flatnonzero(~held))
            for turn, model in enumerate(candidates)
        ]
        marked = replace(table, frame=table.frame.with_row_index("\0row"))
        judges = budget.bound_contributions(marked.rows(held)).frame["\0row"].to_numpy()
        totals = [
            self._gains(model, X, table[str(target)], groups)[judges].sum() for model in models
        ]
        place = budget.exponential_mechanism(STEP, 1.0, np.array(totals), 1.0)
        parts: list[Part] = [
            (f"candidate {turn + 1}, {name}", part)
            for turn, model in enumerate(models)
            for name, part in parts_of(model)
        ]
        parts.append((type(self).__name__, budget.guarantee(table.header.names)))
        model = models[place]
        if self.refit_share:
            final = self._given(candidates[place], privacy, self.refit_share, len(models))
            model = fit(final, np.arange(len(table)))
            parts += parts_of(model)
        return self._adopt(Chosen(data.inputs, stated_as(combined(parts), privacy), model, place))

    def _base(self) -> Any:
        return PrivateFairClassifier(fairness=None) if self.estimator is None else self.estimator

    def _candidates(self, privacy: PrivacyConfig) -> list[Any]:
        """Refuse what is wrong with the settings, before anything is paid."""
        check_number("refit_share", self.refit_share, 0.0, 0.85)
        try:
            grid = ParameterGrid(self.param_grid or {})
            if len(grid) > MAX_CANDIDATES:
                raise ValueError(f"It has {len(grid):,} candidates; the limit is {MAX_CANDIDATES}.")
            candidates = [
                fresh_clone(fresh_clone(self._base()).set_params(**chosen)) for chosen in grid
            ]
        except (TypeError, ValueError) as error:
            raise InputError(f"param_grid cannot be used. {error}") from None
        if any(key.split("__")[-1] in ("epsilon", "delta") for chosen in grid for key in chosen):
            raise InputError("The search sets epsilon and delta, so param_grid cannot.")
        if is_regressor(self._base()):
            check_number("max_error", self.max_error, 1e-300)
        for model in candidates:
            if not private_parts(model):
                raise InputError("PrivateSearch needs an estimator that has an epsilon.")
            if (leak := _leak_in(model)) is not None:
                raise InputError(f"The search could not be private. {leak.reason} {leak.fix}")
            if any(part.ledger is not None for part in private_parts(model)):
                raise InputError("Give the ledger to PrivateSearch, and none to its estimator.")
        return candidates

    def _given(self, model: Any, privacy: PrivacyConfig, share: float, turn: int) -> Any:
        """Return a clone whose private parts cost `share` of the budget together."""
        model = fresh_clone(model)
        parts = private_parts(model)
        whole = math.fsum(part.epsilon for part in parts)
        for place, part in enumerate(parts):
            own = share * part.epsilon / whole
            part.epsilon, part.rows_per_person = privacy.epsilon * own, privacy.rows_per_person
            if part.delta:
                part.delta = privacy.delta * own / (1 - allocation.SEARCH_CHOICE)
            if privacy.noise is not None:
                part.noise = InsecureSeed(privacy.noise.seed + 2 * (turn * len(parts) + place + 1))
        return model

    def _gains(self, model: Any, X: Any, truth: pl.Series, groups: Any) -> Floats:
        with row_by_row(model) as asked:
            predicted = as_column(ask(asked, "predict", X, groups), "predictions")
        if is_regressor(model):
            cells = clean(truth, Notation())
            errors = np.abs(predicted.to_numpy() - cells.values) / self.max_error
            return np.where(cells.codes == NUMBER, 1 - np.fmin(errors, 1.0), 0.0)
        positive = spell_label(getattr(steps_of(model)[-1][1], "pos_label", None))
        if positive is not None:
            return np.asarray(
                (positives(truth, positive, -1) == positives(predicted, positive, -2)) * 1.0
            )
        codes = keys(pl.concat([part.cast(pl.String) for part in (truth, predicted)])).codes
        return np.asarray(
            ((codes[: len(truth)] == codes[len(truth) :]) & (codes[: len(truth)] != BLANK)) * 1.0
        )

    def _ask(self, method: str, X: Any, groups: Any) -> Any:
        check_is_fitted(self)
        return ask(self._state.model, method, X, groups)

    def predict(self, X: Any, *, sensitive_features: Any = None) -> Any:
        """Predict with `best_estimator_`."""
        return self._ask("predict", X, sensitive_features)

    @_offers("predict_proba")  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any, *, sensitive_features: Any = None) -> Any:
        return self._ask("predict_proba", X, sensitive_features)

    def _predict_risk(self, X: Any, *, sensitive_features: Any = None) -> Any:
        return risks_of(self._state.model, X, sensitive_features)

    def score(self, X: Any, y: Any, *, sensitive_features: Any = None) -> float:
        """Return the exact accuracy, or for a regressor R². Not private."""
        check_is_fitted(self)
        model = self._state.model
        if is_regressor(model):
            return float(r2_score(y, ask(model, "predict", X, sensitive_features)))
        return float(self._gains(model, X, as_column(y, "y"), sensitive_features).mean())

    @property
    def best_estimator_(self) -> Any:
        """A copy of the chosen model, which states the guarantee of the whole search."""
        return covered_by(self._state.model, self._state.guarantee)

    @property
    def best_params_(self) -> dict[str, Any]:
        """The settings that were chosen."""
        return dict(list(ParameterGrid(self.param_grid or {}))[self._state.place])

    @property
    def _reads_groups(self) -> bool:
        return reads_groups(self._state.model if hasattr(self, "_state") else self._base())

    def _adopt(self, state: Chosen) -> Self:
        if hasattr(state.model, "classes_"):
            self.classes_ = state.model.classes_
        return super()._adopt(state)

    def __sklearn_tags__(self) -> Tags:
        tags = get_tags(self._base())
        tags.non_deterministic = self.noise is None
        return tags


def _either(given: Any, read: Any, rows: Any) -> Any:
    """A name of a column of `X` goes on as it is."""
    return given if isinstance(given, str | None) else read[rows]


def _leak_in(model: Any) -> NoGuarantee | None:
    """Find a step of an unfitted model that will read the rows with no privacy."""
    for _, step in steps_of(model):
        if isinstance(step, MayCharge) and step.epsilon is not None:
            name, leak = type(step).__name__, _leak_in(getattr(step, "estimator", None))
            if getattr(step, "protect", "rows") != "rows" or hasattr(step, "randomized"):
                reason = f"{name} protects only the sensitive column."
                leak = NoGuarantee(name, reason, "Search over a model that protects whole rows.")
        elif isinstance(step, Estimator):
            name = type(step).__name__
            leak = NoGuarantee(name, f"{name} has no epsilon.", "Give it one, or leave it out.")
        else:
            found = (part for _, part in parts_of(step) if isinstance(part, NoGuarantee))
            leak = next((part for part in found if part.reason != UNFITTED), None)
        if leak is not None:
            return leak
    return None
