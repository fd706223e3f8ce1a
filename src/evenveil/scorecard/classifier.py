"""The private and fair classifier, as a scikit-learn estimator."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags

from evenveil._base.atomic import PathLike
from evenveil._base.defaults import DEFAULT_DELTA
from evenveil._base.types import Floats, Ints, Json
from evenveil.estimator.base import (
    Estimator,
    column_of,
    groups_for,
    notation_for,
    read_sample,
    sized,
    warn,
)
from evenveil.estimator.labels import typed_like
from evenveil.metrics.gaps import notion_named
from evenveil.mitigation.core.base import accuracy
from evenveil.mitigation.core.context import lottery_of
from evenveil.privacy.accountant.gaussian import Budget
from evenveil.privacy.config import Terms
from evenveil.privacy.ledger import Ledger
from evenveil.privacy.noise import InsecureSeed
from evenveil.scorecard.learning.descent import logistic
from evenveil.scorecard.model import Decisions, Goal
from evenveil.scorecard.reasons import decision_table
from evenveil.scorecard.state import Saved
from evenveil.scorecard.training import Roles, check_roles, train_model
from evenveil.store.interface import label_array, typed_labels
from evenveil.tables.frames import check_aligned, spell_label
from evenveil.tables.notation import Notation
from evenveil.tables.schema import Schema, as_schema
from evenveil.tables.table import Table
from evenveil.thresholds.cutoffs import agreeing, by_label, cutoffs_of


class PrivateFairClassifier(ClassifierMixin, Estimator):  # type: ignore[misc]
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

    _state: Saved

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
        sample = read_sample(X, y, sensitive_features, person, schema)
        inputs, positive = sample.inputs, spell_label(self.pos_label)
        roles = Roles(inputs.features, str(inputs.target), positive, inputs.sensitive)
        check_roles(roles, goal, schema)
        terms = Terms(
            self.epsilon, self.delta, sample.person, self.rows_per_person, self.ledger, self.noise
        )
        lottery = lottery_of(self.random_state)
        model = train_model(
            sample.table, roles, goal, schema, Budget(terms, "fit", schema), lottery
        )
        for note in model.notes:
            warn(note)
        labels, label_type = typed_like(model.labels, y, self.pos_label)
        model = replace(model, labels=labels)
        settings = (terms.epsilon, terms.delta, terms.rows_per_person)
        return self._adopt(Saved(model, *settings, inputs, label_type))

    def predict(self, X: Any, *, sensitive_features: Any = None, ids: Any = None) -> NDArray[Any]:
        """Return the fair decision for each row, as one of the labels.

        A randomised decision is keyed by the row's features, or by `ids` if given.
        """
        approved = self._decide(X, sensitive_features, ids).approved
        return np.asarray(self._labels[approved.astype(np.intp)])

    def predict_proba(self, X: Any, *, sensitive_features: Any = None, ids: Any = None) -> Floats:
        """Return a value for each label, in the order of `classes_`, that agrees with `predict`.

        It is the score, stretched so that 0.5 lies at the row's own cut-off. Within a group it
        keeps the order of the scores, but for rows that a draw decides. It is not calibrated: the
        estimated chance of the positive label is `decide(...)["score"]`.
        """
        found, model = self._decide(X, sensitive_features, ids), self._state.model
        cutoffs = cutoffs_of(model.approval, logistic(model.edges), found.slots)
        return by_label(agreeing(found.score, found.approved, *cutoffs), self._labels)

    def _predict_risk(self, X: Any) -> Floats:
        """Estimate each label's probability, before the fair rule."""
        return by_label(self._left_out_scores(X, None, None), self._labels)

    def _left_out_scores(self, X: Any, positive: Ints | None, people: Ints | None) -> Floats:
        """Score rows as new ones. For training rows, say which have the `positive` label."""
        table, model = self._table(X), self._state.model
        notation = notation_for(
            table, model.features, model.layout.notation, self.schema, model.expected
        )
        return logistic(model.points(table, notation, positive, people))

    def decide(
        self, X: Any, *, sensitive_features: Any = None, ids: Any = None, explain: bool = False
    ) -> pl.DataFrame:
        """Return each row's `score`, `probability` of a positive decision, `decision` and `flags`.

        `flags` names the values that are unlike those in training. With `explain`, the three main
        reasons and the rule that was applied come before it.
        """
        rows, model = self._rows(X, sensitive_features, ids), self._state.model
        labels = pl.Series(self._labels.tolist())
        decided = decision_table(model, model.decide(*rows, warn), labels, explain)
        return decided.with_columns(model.flags(*rows[:3]))

    def score(
        self, X: Any, y: Any, sample_weight: Any = None, *, sensitive_features: Any = None
    ) -> float:
        """Return the exact accuracy of the decisions on the labelled rows. Not private."""
        check_aligned(X=X, y=y, sample_weight=sample_weight)
        approved = self._decide(X, sensitive_features, None).approved
        return accuracy(approved, y, self._state.model.labels, sample_weight)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.classifier_tags.poor_score = True
        return tags

    def _adopt(self, state: Saved) -> Self:
        self._labels = label_array(state.model.labels, state.label_type)
        self.classes_ = np.sort(self._labels)
        return super()._adopt(state)

    @classmethod
    def _restore(cls, settings: Json, state: Saved) -> Self:
        """`evenveil train` stores no settings beside those that the state holds."""
        goal = state.model.goal
        held = {
            "epsilon": state.epsilon,
            "delta": state.delta,
            "fairness": goal.fairness,
            "max_gap": goal.max_gap,
            "group_blind": goal.group_blind,
            "pos_label": typed_labels(state.model.labels, state.label_type)[1],
            "rows_per_person": state.rows_per_person,
        }
        return super()._restore(held | settings, state)

    def _decide(self, X: Any, sensitive_features: Any, ids: Any) -> Decisions:
        rows = self._rows(X, sensitive_features, ids)
        decisions: Decisions = self._state.model.decide(*rows, warn)
        return decisions

    def _rows(
        self, X: Any, sensitive_features: Any, ids: Any
    ) -> tuple[Table, list[pl.Series] | None, Notation, pl.Series | None]:
        table, model = self._table(X), self._state.model
        check_aligned(X=sized(X), sensitive_features=sensitive_features, ids=ids)
        keyed_by = None if ids is None else column_of(ids, table, "ids")
        groups = None
        if model.goal.reads_groups:
            groups = groups_for(sensitive_features, table, model.sensitive)
        notation = notation_for(
            table, model.features, model.layout.notation, self.schema, model.expected
        )
        return table, groups, notation, keyed_by
