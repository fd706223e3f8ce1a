"""The private and fair classifier, as a scikit-learn estimator."""

from dataclasses import field, replace
from typing import Any, Self

import numpy as np
import polars as pl
from sklearn.utils.validation import check_is_fitted

from evenveil._base import Floats, Ints, Json, settings, warn
from evenveil.estimator.base import GROUPS_AND_PERSON, DecidingClassifier, PrivacySettings
from evenveil.estimator.inputs import column_of, groups_for, read_fit_inputs, sized
from evenveil.estimator.labels import typed_like
from evenveil.metrics.gaps import notion_named
from evenveil.privacy.accountant.gaussian import GaussianAccountant
from evenveil.scorecard.learning.descent import logistic
from evenveil.scorecard.local import LocalSource
from evenveil.scorecard.model import Decisions, FairnessConstraint
from evenveil.scorecard.reasons import decision_table
from evenveil.scorecard.roles import ColumnRoles, check_roles
from evenveil.scorecard.state import ScorecardState
from evenveil.scorecard.tables import points_table, thresholds_table
from evenveil.scorecard.training import train_scorecard
from evenveil.store.interface import typed_labels
from evenveil.tables.frames import check_aligned, spell_label
from evenveil.tables.notation import Notation
from evenveil.tables.schema import as_schema
from evenveil.tables.table import Table
from evenveil.thresholds.cutoffs import agreeing, by_label, cutoffs_of
from evenveil.thresholds.lottery import public_seed


@settings
class PrivateFairClassifier(PrivacySettings, DecidingClassifier):
    """A scorecard and a fair decision rule, learned from a raw table under one (ε, δ).

    Column types, ranges, categories, groups and labels are discovered privately unless a public
    schema declares them, so `X` may hold strings, dates and blanks. Do not scale or encode it
    first: that would read the rows outside the guarantee.

    Privacy argument. Every read of the rows is a Gaussian or exponential mechanism with a bounded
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
    scorecard_, thresholds_
        What was learned, as polars tables.

    Examples
    --------
    >>> import numpy as np, evenveil as ev
    >>> rng = np.random.default_rng(0)
    >>> X = {"income": rng.normal(50, 10, 20_000), "sex": rng.choice(["f", "m"], 20_000)}
    >>> repaid = X["income"] + rng.normal(0, 5, 20_000) > 50
    >>> model = ev.PrivateFairClassifier(1.0).fit(X, repaid, sensitive_features="sex")
    >>> model.guarantee_.epsilon
    1.0
    >>> model.predict({"income": [25, 75], "sex": ["f", "m"]}).tolist()
    [False, True]
    """

    epsilon: float = field(default=1.0, kw_only=False)
    fairness: str | None = "demographic_parity"
    max_gap: float | None = None
    group_blind: bool = False
    pos_label: Any = None
    random_state: Any = None
    _state: ScorecardState = field(init=False)
    __metadata_request__fit = GROUPS_AND_PERSON

    def fit(self, X: Any, y: Any, *, sensitive_features: Any = None, person: Any = None) -> Self:
        """Learn from the rows, at a cost of (`epsilon`, `delta`).

        `sensitive_features` is one column or several, and `person` a column of ids that makes the
        person the unit of privacy. Either may be the name of a column of `X`. Columns of `X` that
        share a name with them, or with `y`, are not used as features.
        """
        goal, schema = self._goal, as_schema(self.schema)
        data = read_fit_inputs(X, y, sensitive_features, person, schema, pos_label=self.pos_label)
        inputs, positive = data.inputs, spell_label(self.pos_label)
        roles = ColumnRoles(inputs.features, str(inputs.target), positive, inputs.sensitive)
        check_roles(roles, goal, schema)
        privacy, lottery = self._privacy(data.person), public_seed(self.random_state)
        budget = GaussianAccountant(privacy, "fit", schema)
        model = train_scorecard(LocalSource(data.table, roles, goal, schema, budget), lottery)
        for note in model.notes:
            warn(note)
        labels, label_type = typed_like(model.labels, y, self.pos_label)
        model = replace(model, labels=labels)
        paid = (privacy.epsilon, privacy.delta, privacy.rows_per_person)
        return self._adopt(ScorecardState(model, *paid, inputs, label_type))

    @property
    def scorecard_(self) -> pl.DataFrame:
        """The `points` of each `value` of each `column` or pair, and its noisy `share` of the rows.

        A row's points add up, with the base in the first line, to the log-odds of its score.
        """
        check_is_fitted(self)
        return points_table(self._state.model.scorecard)

    @property
    def thresholds_(self) -> pl.DataFrame:
        """For each `group`, the `probability` of a positive decision from each `score` up.

        The null group is everyone who has no rule of their own.
        """
        check_is_fitted(self)
        return thresholds_table(self._state.model)

    @property
    def _goal(self) -> FairnessConstraint:
        return FairnessConstraint(notion_named(self.fairness), self.max_gap, bool(self.group_blind))

    @property
    def _reads_groups(self) -> bool:
        return self._goal.reads_groups

    def predict_proba(self, X: Any, *, sensitive_features: Any = None, ids: Any = None) -> Floats:
        """Return a value for each label, in the order of `classes_`, that agrees with `predict`.

        It is the score, stretched so that 0.5 lies at the row's own cut-off. Within a group it
        keeps the order of the scores, but for rows that a draw decides. It is not calibrated: the
        estimated chance of the positive label is `decide(...)["score"]`.
        """
        found, model = self._decide(X, sensitive_features, ids), self._state.model
        cutoffs = cutoffs_of(model.approval, logistic(model.edges), found.group_ids)
        return by_label(agreeing(found.score, found.approved, *cutoffs), self._labels)

    def _predict_risk(self, X: Any) -> Floats:
        """Estimate each label's probability, before the fair rule."""
        return by_label(self._left_out_scores(X, None, None), self._labels)

    def _left_out_scores(self, X: Any, positive: Ints | None, people: Ints | None) -> Floats:
        """Score rows as new ones. For training rows, say which have the `positive` label."""
        table, model = self._table(X), self._state.model
        notation = self._notation_of(table, model.layout.notation, model.expected)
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

    @classmethod
    def _restore(cls, stored: Json, state: ScorecardState) -> Self:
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
        return super()._restore(held | stored, state)

    def _decided(self, X: Any, sensitive_features: Any, ids: Any) -> Ints:
        return self._decide(X, sensitive_features, ids).approved.astype(np.intp)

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
        notation = self._notation_of(table, model.layout.notation, model.expected)
        return table, groups, notation, keyed_by
