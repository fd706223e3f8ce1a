"""The private and fair classifier, as a scikit-learn estimator."""

import warnings
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import DataConversionWarning
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from evenveil._base.atomic import PathLike
from evenveil._base.defaults import DEFAULT_DELTA
from evenveil._base.errors import EvenveilWarning, InputError
from evenveil._base.types import Floats
from evenveil.metrics.gaps import notion_named
from evenveil.mitigation.model import Decisions, Goal
from evenveil.mitigation.reasons import decision_table
from evenveil.mitigation.saved import Saved, label_type_of, typed_labels
from evenveil.mitigation.training import Roles, check_roles, train_model
from evenveil.privacy.budget import Budget
from evenveil.privacy.guarantee import Guarantee, NoGuarantee
from evenveil.privacy.ledger import Ledger
from evenveil.privacy.noise import InsecureSeed
from evenveil.privacy.terms import Terms
from evenveil.tables.frames import (
    as_column,
    as_columns,
    as_table,
    check_aligned,
    column_names,
    holds_text,
    spell_label,
)
from evenveil.tables.labels import positives
from evenveil.tables.notation import exact_notation
from evenveil.tables.schema import Schema, as_schema
from evenveil.tables.table import Table


class PrivateFairClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A scorecard and a fair decision rule, learned from a raw table under one (ε, δ).

    Column types, ranges, categories, groups and labels are discovered privately unless a public
    schema declares them, so `X` may hold strings, dates and blanks. Do not scale or encode it
    first: that would read the rows outside the guarantee.

    Privacy argument. Every look at the rows is a Gaussian or exponential mechanism with a bounded
    contribution from each row: 1 to a count, a clipped gradient to a sum. Their Gaussian-DP costs
    add up to the μ that (`epsilon`, `delta`) allows, and the fitted object holds only their
    results. `guarantee_.steps` lists them.

    Parameters
    ----------
    epsilon, delta
        The privacy cost of each call to `fit`.
    fairness
        "demographic_parity", "equal_opportunity", "equalized_odds" or None.
    max_gap
        The largest gap between groups to accept. None aims for no gap.
    group_blind
        Read no sensitive column when deciding. The groups are still needed to fit.
    pos_label
        The positive label. Needed for equal opportunity unless the labels are 0/1, -1/1 or
        boolean, and whenever there are more than two labels. Otherwise the greater label.
    schema
        A public `Schema`, or the path of one.
    ledger
        A `Ledger`, or the path of one, that every fit is charged to.
    rows_per_person
        How many of a person's rows are used when `fit` is given `person`.
    noise
        `InsecureSeed(n)` makes a fit repeatable and voids the guarantee.
    random_state
        Picks the public lottery behind randomised decisions. It has no effect on the noise.

    Attributes
    ----------
    guarantee_
        The `Guarantee` that covers the fitted object, or a `NoGuarantee`.
    classes_
        The two labels, sorted.
    """

    _GROUPS: ClassVar[dict[str, bool]] = {"sensitive_features": True}
    __metadata_request__fit: ClassVar[dict[str, bool]] = {**_GROUPS, "person": True}
    __metadata_request__predict = _GROUPS
    __metadata_request__predict_proba = _GROUPS
    __metadata_request__score = _GROUPS

    def __init__(
        self,
        epsilon: float = 1.0,
        *,
        delta: float = DEFAULT_DELTA,
        fairness: str | None = "demographic_parity",
        max_gap: float | None = None,
        group_blind: bool = False,
        pos_label: Any = None,
        schema: Schema | PathLike | None = None,
        ledger: Ledger | PathLike | None = None,
        rows_per_person: int = 1,
        noise: InsecureSeed | None = None,
        random_state: Any = None,
    ) -> None:
        self.epsilon = epsilon
        self.delta = delta
        self.fairness = fairness
        self.max_gap = max_gap
        self.group_blind = group_blind
        self.pos_label = pos_label
        self.schema = schema
        self.ledger = ledger
        self.rows_per_person = rows_per_person
        self.noise = noise
        self.random_state = random_state

    def fit(self, X: Any, y: Any, *, sensitive_features: Any = None, person: Any = None) -> Self:
        """Learn from the rows, at a cost of (`epsilon`, `delta`).

        `sensitive_features` is one column or several, and `person` a column of ids that makes the
        person the unit of privacy. Either may be the name of a column of `X`. Columns of `X` that
        share a name with them, or with `y`, are not used as features.
        """
        goal = Goal(notion_named(self.fairness), self.max_gap, bool(self.group_blind))
        schema = as_schema(self.schema)
        inputs = _features(X)
        if y is None:
            raise InputError("fit requires y to be passed, but the target y is None.")
        if getattr(y, "ndim", 1) == 2 and y.shape[1] == 1:
            message = "A column-vector y was passed when a 1d array was expected."
            warnings.warn(message, DataConversionWarning, stacklevel=2)
        check_aligned(X=X, y=y, sensitive_features=sensitive_features, person=person)
        if not len(inputs):
            raise InputError("X is empty: it has no rows.")
        groups = _columns(sensitive_features, inputs, "sensitive_features")
        people = [] if person is None else [_one_column(person, inputs, "person")]
        special = [as_column(y, "y"), *groups, *people]
        taken = [column.name for column in special if inputs.header.copies(column.name)]
        features = [n for n in inputs.header.without(taken) if schema.column(n).type != "ignore"]

        table = Table.of([*(inputs[name] for name in features), *special])
        target, *others = table.header.names[len(features) :]
        positive = spell_label(self.pos_label)
        roles = Roles(tuple(features), target, positive, tuple(others[: len(groups)]))
        check_roles(roles, goal, schema)
        owner = others[-1] if people else None
        terms = Terms(
            self.epsilon, self.delta, owner, self.rows_per_person, self.ledger, self.noise
        )
        lottery = 0
        if self.random_state is not None:
            lottery = int(check_random_state(self.random_state).randint(2**31))

        model = train_model(table, roles, goal, schema, Budget(terms, "fit", schema), lottery)
        for note in model.notes:
            _warn(note)
        text = isinstance(self.pos_label, str) or holds_text(y)
        return self._adopt(
            Saved(
                model,
                float(self.epsilon),
                float(self.delta),
                int(self.rows_per_person),
                tuple(inputs.header.names),
                column_names(X) is not None,
                "str" if text else label_type_of(model.labels),
            )
        )

    @property
    def guarantee_(self) -> Guarantee | NoGuarantee:
        check_is_fitted(self)
        return self._saved.model.guarantee

    def predict(self, X: Any, *, sensitive_features: Any = None, ids: Any = None) -> NDArray[Any]:
        """Return the fair decision for each row, as one of the labels.

        A randomised decision is keyed by the row's features, or by `ids` if given.
        """
        approved = self._decide(X, sensitive_features, ids).approved
        return np.asarray(self._labels[approved.astype(np.intp)])

    def predict_proba(self, X: Any, *, sensitive_features: Any = None) -> Floats:
        """Return the scorecard's estimate of each label's probability, in the order of `classes_`.

        These come before the fair rule, so `sensitive_features` have no effect on them and
        cutting them at 0.5 is not fair. `decide` gives the probability of each decision.
        """
        score = self._decide(X, None, None, quiet=True).score
        return np.stack([1 - score, score], axis=1)[:, np.argsort(self._labels)]

    def decide(
        self, X: Any, *, sensitive_features: Any = None, ids: Any = None, explain: bool = False
    ) -> pl.DataFrame:
        """Return each row's `score`, `probability` of a positive decision, and `decision`.

        With `explain`, also its three main reasons and the rule that was applied.
        """
        decisions = self._decide(X, sensitive_features, ids)
        labels = pl.Series(self._labels.tolist())
        return decision_table(self._saved.model, decisions, labels, explain)

    def score(
        self, X: Any, y: Any, sample_weight: Any = None, *, sensitive_features: Any = None
    ) -> float:
        """Return the exact accuracy of the decisions on the labelled rows. Not private."""
        check_aligned(X=X, y=y, sample_weight=sample_weight)
        approved = self._decide(X, sensitive_features, None).approved
        truth = positives(as_column(y, "y"), self._saved.model.labels[1], -1)
        if not np.any(truth >= 0):
            raise InputError("y holds no labels.")
        weights = (truth >= 0) * np.asarray(1.0 if sample_weight is None else sample_weight)
        return float(np.average(approved == truth, weights=weights))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.classifier_tags.poor_score = True
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        tags.non_deterministic = self.noise is None
        return tags

    def _adopt(self, saved: Saved) -> Self:
        self._saved = saved
        labels = typed_labels(saved.model.labels, saved.label_type)
        self._labels = np.array(labels, dtype=object if saved.label_type == "str" else None)
        self.classes_ = np.sort(self._labels)
        self.n_features_in_ = len(saved.inputs)
        vars(self).pop("feature_names_in_", None)
        if saved.named:
            self.feature_names_in_ = np.array(saved.inputs, dtype=object)
        return self

    def _decide(self, X: Any, sensitive_features: Any, ids: Any, quiet: bool = False) -> Decisions:
        check_is_fitted(self)
        saved, model = self._saved, self._saved.model
        table = _features(X)
        check_aligned(X=X, sensitive_features=sensitive_features, ids=ids)
        keyed_by = None if ids is None else _one_column(ids, table, "ids")
        groups = _columns(sensitive_features, table, "sensitive_features")
        if not (saved.named and column_names(X)):
            if table.frame.width != len(saved.inputs):
                raise InputError(
                    f"X has {table.frame.width} features, but {type(self).__name__} is expecting "
                    f"{len(saved.inputs)} features as input."
                )
            table = Table.of([c.alias(n) for c, n in zip(table.frame, saved.inputs, strict=True)])
        matched = _matched(groups, table, model.sensitive) if model.goal.reads_groups else None
        notation = exact_notation(
            table, model.features, Schema().notation, _warn, model.layout.notation
        )
        return model.decide(
            table, matched, notation, keyed_by, (lambda _: None) if quiet else _warn
        )


def to_saved(estimator: PrivateFairClassifier) -> Saved:
    check_is_fitted(estimator)
    return estimator._saved


def from_saved(saved: Saved) -> PrivateFairClassifier:
    goal = saved.model.goal
    return PrivateFairClassifier(
        saved.epsilon,
        delta=saved.delta,
        fairness=goal.fairness,
        max_gap=goal.max_gap,
        group_blind=goal.group_blind,
        pos_label=typed_labels(saved.model.labels, saved.label_type)[1],
        rows_per_person=saved.rows_per_person,
    )._adopt(saved)


def _warn(message: str) -> None:
    warnings.warn(message, EvenveilWarning, stacklevel=3)


def _features(X: Any) -> Table:
    table = as_table(X, "X")
    if not table.frame.width:
        shape = getattr(X, "shape", (0, 0))
        raise InputError(f"X has 0 feature(s) (shape={shape}) while a minimum of 1 is required.")
    return table


def _columns(data: Any, inputs: Table, what: str) -> list[pl.Series]:
    if data is None:
        return []
    return [inputs[data]] if isinstance(data, str) else as_columns(data, what).frame.get_columns()


def _one_column(data: Any, inputs: Table, what: str) -> pl.Series:
    return inputs[data] if isinstance(data, str) else as_column(data, what)


def _matched(groups: list[pl.Series], table: Table, names: list[str]) -> list[pl.Series] | None:
    """Put the sensitive columns in the model's order: by name if possible, else as given."""
    source = Table.of(groups) if groups else table
    if all(source.header.copies(name) for name in names):
        return [source[name] for name in names]
    if groups and len(groups) != len(names):
        raise InputError(
            f"sensitive_features has {len(groups)} columns, but the model has {len(names)}."
        )
    return groups or None
