"""The rows of a table in this process, as a `Source`.

Privacy argument. After `bound_contributions`, a unit holds at most k rows. Each method reads them
through one of the accountant's mechanisms, passing values that each row computes for itself from
what has been released so far. The exact number of rows only sizes arrays.
"""

import math
from dataclasses import replace

import numpy as np

from evenveil._base import Floats, Mask, Progress
from evenveil.metrics.counts import NEGATIVE, POSITIVE, Counts, Observations, noisy_together
from evenveil.privacy import allocation
from evenveil.privacy.accountant.base import Noisy
from evenveil.privacy.accountant.gaussian import GaussianAccountant
from evenveil.privacy.discovery.census import share_beside_a_model, take_census
from evenveil.privacy.discovery.domains import (
    DOMAINS,
    check_labels_cover,
    count_rows,
    discover_notation,
    discover_values,
    domains_of,
    in_full,
)
from evenveil.scorecard import rule
from evenveil.scorecard.calibration import ScoreProfile, count_scores
from evenveil.scorecard.learning.lagrangian import LagrangianLoss, loss_for
from evenveil.scorecard.learning.learner import Binned, bin_rows, learn_scorecard
from evenveil.scorecard.learning.leverage import left_out_points
from evenveil.scorecard.model import FairnessConstraint, FairScorecard
from evenveil.scorecard.roles import ColumnRoles, label_names
from evenveil.scorecard.source import Discovery, Learned, Source
from evenveil.tables.cells import BLANK, keys
from evenveil.tables.groups import group_ids_of
from evenveil.tables.labels import positives, ticked
from evenveil.tables.schema import Schema
from evenveil.tables.table import Table
from evenveil.thresholds import drift
from evenveil.thresholds.population import group_notes, scope_of

_ALONE = "Count the decisions by each column alone"
_LABELS = [NEGATIVE, POSITIVE]


class LocalSource(Source):
    """Discovery narrows `table` to the rows that have a label."""

    def __init__(
        self,
        table: Table,
        roles: ColumnRoles,
        goal: FairnessConstraint,
        schema: Schema,
        budget: GaussianAccountant,
    ) -> None:
        self.roles, self.goal, self.schema, self.budget = roles, goal, schema, budget
        self._table = ticked(budget.bound_contributions(table), roles.target, roles.positive)
        self._notes: list[str] = []

    def discover(self) -> Discovery:
        budget, roles, schema, note = self.budget, self.roles, self.schema, self._notes.append
        labelled = keys(self._table[roles.target]).codes != BLANK
        rows = count_rows(budget, self._table, labelled, note, "they have no label")
        labels = self._discover_groups(labelled, rows)
        seen = self._seen
        size = 2 * math.prod(attribute.n_groups for attribute in seen.attributes)
        cells = [(seen.group_ids * 2 + seen.labels, size)]
        counted = budget.histograms(DOMAINS, allocation.GROUP_SIZES, cells)
        sizes = rule.GroupSizes(seen.attributes, counted.arrays[0].reshape(-1, 2))
        notation = discover_notation(budget, self._table, roles.features, schema.notation, rows)
        self._binned: Binned = bin_rows(
            budget, self._table, roles.features, schema, notation, rows, sizes.positive_share, note
        )
        return Discovery(rows, labels, seen.attributes, sizes, notation, self._binned.histograms)

    def _discover_groups(self, labelled: Mask, rows: float) -> tuple[str, str]:
        """Name the labels and the groups, and place each labelled row among them."""
        budget, roles, schema, table = self.budget, self.roles, self.schema, self._table
        wanted = [roles.target, *roles.sensitive]
        found = discover_values(budget, table, wanted, schema, rows, allocation.SCORECARD_NAMING)
        (values,), named = domains_of([roles.target], roles.sensitive, schema, found)
        names = label_names(values, roles, self.goal, self._notes.append)
        target = table[roles.target].filter(labelled)
        if roles.positive is None:
            check_labels_cover(budget, target, values, names, rows)
        groups = [table[name] for name in roles.sensitive]
        census = take_census(budget, named, groups, rows, share_beside_a_model(rows), labelled)
        self._notes += group_notes(census.attributes)
        self._table, self._alone = table.rows(labelled), in_full(named, found)
        groups = [self._table[name] for name in roles.sensitive]
        self._seen: Observations = Observations(
            census.attributes,
            group_ids_of(census.attributes, groups, len(target)),
            positives(target, names[1], NEGATIVE),
            np.zeros(len(target), dtype=np.intp),
            scope=scope_of(budget.rows_per_unit, budget.by_person, census),
        )
        return names

    def plan(self, found: Discovery) -> rule.RulePlan:
        alone = allocation.COLUMNS_ALONE * bool(self._alone)
        return rule.plan_rule(self.budget, self.goal, found.sizes, alone)

    def learn(self, found: Discovery, reserved: float, progress: Progress) -> Learned:
        budget, seen, data = self.budget, self._seen, self._binned
        loss = loss_for(budget, self.goal, found.attributes, seen.group_ids, seen.labels)
        card, levers = learn_scorecard(budget, budget.left - reserved, data, loss, progress)
        people = budget.people(self._table)
        self._points = left_out_points(card, levers, data.bins, seen.labels, people)
        return Learned(card, levers, isinstance(loss, LagrangianLoss))

    def count_scores(self, share: float, bounds: Floats) -> Noisy:
        return count_scores(self.budget, share, self._points, self._seen.labels, bounds)

    def count_groups(self, share: float, profile: ScoreProfile, edges: Floats) -> Counts:
        bins = np.searchsorted(edges, profile.slope * self._points + profile.shift, side="right")
        seen = replace(self._seen, bins=bins, bin_count=len(edges) + 1)
        return seen.noisy(self.budget, rule.STEP, share, _LABELS)

    def count_draws(self, share: float, model: FairScorecard, draws: drift.Draws) -> Noisy:
        points = model.scorecard.points(self._binned.bins, len(self._table))
        group_ids, bins = self._seen.group_ids, np.searchsorted(model.edges, points, side="right")
        rows = draws.drawn[group_ids, bins]
        codes = draws.codes(group_ids[rows], bins[rows], _decisions(model, self._table.rows(rows)))
        return self.budget.histograms(drift.STEP, share, [codes])

    def finish(self, model: FairScorecard) -> FairScorecard:
        """Count the decisions by each column that has too many groups to be intersected in full."""
        table, budget, alone = self._table, self.budget, list[Counts]()
        if self._alone:
            decided = replace(self._seen, bins=_decisions(model, table).astype(np.intp))
            each = [
                replace(decided, attributes=(own,), group_ids=own.place(table[own.column]))
                for own in self._alone
            ]
            alone = noisy_together(each, budget, _ALONE, allocation.COLUMNS_ALONE, _LABELS)
        guarantee = budget.guarantee(table.header.names)
        return replace(model, alone=tuple(alone), notes=tuple(self._notes), guarantee=guarantee)


def _decisions(model: FairScorecard, table: Table) -> Mask:
    groups = [table[name] for name in model.sensitive]
    return model.decide(table, groups, model.layout.notation, None, lambda _: None).approved
