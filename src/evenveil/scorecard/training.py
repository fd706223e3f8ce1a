"""From a raw table to a private and fair model, under one budget.

Privacy argument. After `Budget.admit`, a unit holds at most k rows. Each stage below either reads
the rows through one of the budget's mechanisms, passing values that each row computes for itself
from what has been released so far, or is post-processing. The exact number of rows only sizes
arrays: every share, threshold, divisor and bin count comes from noisy counts.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from evenveil._base.errors import InputError, listing
from evenveil._base.types import Floats, Ints, Mask, Progress, silent
from evenveil.metrics.counts import (
    NEGATIVE,
    POSITIVE,
    Counts,
    Observations,
    known_slots,
    noisy_together,
)
from evenveil.privacy.accountant.gaussian import Budget
from evenveil.privacy.discovery.census import share_beside_a_model, take_census
from evenveil.privacy.discovery.domains import (
    OUTLINE,
    check_declared_groups,
    check_labels_cover,
    count_rows,
    discover_notation,
    discover_values,
    in_full,
    outline_of,
)
from evenveil.scorecard.calibration import profile_scores
from evenveil.scorecard.learning.descent import LogisticLoss, Loss
from evenveil.scorecard.learning.lagrangian import PricedLoss
from evenveil.scorecard.learning.learner import bin_rows, learn_scorecard
from evenveil.scorecard.learning.leverage import left_out_points, rescaled
from evenveil.scorecard.model import FairModel, Goal
from evenveil.tables.cells import BLANK, keys
from evenveil.tables.groups import Attribute, in_order, slots_of
from evenveil.tables.labels import (
    check_positive,
    distinct_labels,
    is_zero_one,
    negative_among,
    positive_among,
    positives,
    ticked,
)
from evenveil.tables.notation import Notation
from evenveil.tables.schema import Column, Reading, Schema
from evenveil.tables.table import Table
from evenveil.thresholds import drift
from evenveil.thresholds.population import group_notes, scope_of
from evenveil.thresholds.solver import RuleSolver

RULE = "Count by group, label and score"
CALIBRATION_SHARE = 0.02
_ALONE, _ALONE_SHARE = "Count the decisions by each column alone", 0.05
Note = Callable[[str], None]


@dataclass(frozen=True)
class Roles:
    """The part that each column plays. With no `positive`, it is worked out from the labels."""

    features: tuple[str, ...]
    target: str
    positive: str | None
    sensitive: tuple[str, ...]


def check_roles(roles: Roles, goal: Goal, schema: Schema) -> None:
    """Refuse whatever can be known to be wrong before any row is read or any budget spent."""
    check_positive(roles.positive)
    check_declared_groups(roles.sensitive, schema)
    if not roles.features:
        raise InputError("No column is left to learn from.")
    if goal.fairness is not None and not roles.sensitive:
        raise InputError(
            "Enforcing fairness needs the groups: give --sensitive (in Python, "
            "sensitive_features=), or set fairness to none."
        )
    if roles.target in roles.sensitive or len(set(roles.sensitive)) < len(roles.sensitive):
        raise InputError("The target and each sensitive column must be different columns.")
    if declared := schema.column(roles.target).categories:
        label_names(declared, roles, goal, lambda _: None)


def train_model(
    table: Table,
    roles: Roles,
    goal: Goal,
    schema: Schema,
    budget: Budget,
    lottery: int = 0,
    progress: Progress = silent,
) -> FairModel:
    """Spend all of `budget` on a model of `table`."""
    notes: list[str] = []
    progress("Look at the columns", 0.0)
    protected = table.header.names
    admitted = ticked(budget.admit(table), roles.target, roles.positive)
    labelled = keys(admitted[roles.target]).codes != BLANK
    rows = count_rows(budget, admitted, labelled, notes.append, "they have no label")
    table = admitted.rows(labelled)

    outlined = [roles.target, *roles.sensitive]
    found = discover_values(budget, admitted, outlined, schema, rows, 0.08)
    (values,), named = outline_of([roles.target], roles.sensitive, schema, found)
    names = label_names(values, roles, goal, notes.append)
    if roles.positive is None:
        check_labels_cover(budget, table[roles.target], values, names, rows)
    labels = positives(table[roles.target], names[1], NEGATIVE)
    groups = [admitted[name] for name in roles.sensitive]
    census = take_census(budget, named, groups, rows, share_beside_a_model(rows), labelled)
    attributes, alone = census.attributes, in_full(named, found)
    notes += group_notes(attributes)
    slots = slots_of(attributes, [table[name] for name in roles.sensitive], len(table))
    cells = [(slots * 2 + labels, 2 * math.prod(attribute.slots for attribute in attributes))]
    sizes = budget.histograms(OUTLINE, 0.008, cells).arrays[0].reshape(-1, 2)

    notation = discover_notation(budget, table, roles.features, schema.notation, rows)
    positive_share = float(np.clip(sizes[:, POSITIVE].sum() / max(sizes.sum(), 1.0), 0.01, 0.99))
    data = bin_rows(
        budget, table, roles.features, schema, notation, rows, positive_share, notes.append
    )

    rule_share, bins = plan_rule(budget, goal, attributes, sizes)
    checks = drift.SHARE * (goal.fairness is not None) + _ALONE_SHARE * bool(alone)
    loss = loss_for(budget, goal, attributes, slots, labels)
    share = budget.left - rule_share - CALIBRATION_SHARE - checks
    card, levers = learn_scorecard(budget, share, data, loss, progress)

    progress("Solve the decision rule", 0.0)
    points = left_out_points(card, levers, data.bins, labels, budget.people(table))
    profile = profile_scores(budget, CALIBRATION_SHARE, points, labels, card.base, card.spread)
    if isinstance(loss, PricedLoss):  # its zero is where the groups' rates meet: keep it there
        profile = replace(profile, shift=0.0, bounds=profile.bounds - profile.shift)
    card, edges = card.rescaled(profile.slope, profile.shift), profile.edges(bins)
    placed = np.searchsorted(edges, profile.slope * points + profile.shift, side="right")
    scope = scope_of(budget.rows_per_unit, budget.by_person, census)
    seen = Observations(attributes, slots, labels, placed, len(edges) + 1, scope=scope)
    counts = seen.noisy(budget, RULE, budget.left - checks, [NEGATIVE, POSITIVE])
    model = FairModel(
        features=roles.features,
        target=roles.target,
        labels=names,
        layout=layout_of(schema, notation),
        goal=goal,
        scorecard=card,
        edges=edges,
        approval=solve_rule(counts, edges, goal),
        lottery=lottery,
        counts=counts,
        guarantee=budget.guarantee(protected),
        notes=tuple(notes),
        leverage=rescaled(levers, profile.slope),
    )
    actual = np.searchsorted(edges, card.points(data.bins, data.count), side="right")
    model = _with_draws_checked(model, budget, table, replace(seen, bins=actual))
    model = _with_columns_alone(model, budget, table, seen, alone)
    return replace(model, guarantee=budget.guarantee(protected))


def _decisions(model: FairModel, table: Table) -> Mask:
    groups = [table[name] for name in model.sensitive]
    return model.decide(table, groups, model.layout.notation, None, lambda _: None).approved


def _with_draws_checked(
    model: FairModel, budget: Budget, table: Table, seen: Observations
) -> FairModel:
    draws = drift.Draws(model.approval)
    if not draws.could_drift(model.counts):
        return model
    rows = draws.drawn[seen.slots, seen.bins]
    codes = draws.codes(seen.slots[rows], seen.bins[rows], _decisions(model, table.rows(rows)))
    found = budget.histograms(drift.STEP, drift.SHARE, [codes])
    return replace(model, counts=draws.checked(model.counts, found))


def _with_columns_alone(
    model: FairModel, budget: Budget, table: Table, seen: Observations, alone: Sequence[Attribute]
) -> FairModel:
    """Count the decisions by each column that has too many groups to be intersected in full."""
    if not alone:
        return model
    decided = replace(seen, bins=_decisions(model, table).astype(np.intp), bin_count=2)
    tables = [
        replace(decided, attributes=(each,), slots=each.place(table[each.column])) for each in alone
    ]
    counts = noisy_together(tables, budget, _ALONE, _ALONE_SHARE, [NEGATIVE, POSITIVE])
    return replace(model, alone=tuple(counts))


def solve_rule(counts: Counts, edges: Floats, goal: Goal) -> Floats:
    """Return the chance of approval in each slot and score bin."""
    if goal.fairness is None:
        return np.tile(np.append(0.0, edges >= 0), (len(counts.values), 1))
    return RuleSolver(counts, goal.fairness, goal.group_blind).solve(goal.max_gap)


def layout_of(schema: Schema, notation: Notation) -> Schema:
    """Keep of a schema only how the table is written, and nothing of the one file."""
    columns = () if schema.header else tuple(map(Column, schema.names))
    return replace(schema, columns=columns, notation=notation, reading=Reading())


def label_names(values: Sequence[str], roles: Roles, goal: Goal, note: Note) -> tuple[str, str]:
    """Return the negative and the positive label."""
    positive, values = roles.positive, distinct_labels(values, roles.positive)
    if positive is None and not is_zero_one(values):
        if len(values) > 2:
            raise InputError(
                f"Only binary classification is supported, and {roles.target!r} holds "
                f"{listing(values, 5)}. Name the positive label with pos_label=."
            )
        if len(values) == 2 and goal.fairness != "equal_opportunity":
            positive = in_order(values)[1]  # the other notions treat both labels alike
    positive = positive_among(values, positive, roles.target)
    negative = negative_among(values, positive)
    if positive not in values:
        note(f"Too few rows have the label {positive!r} to see them through the noise.")
    if negative not in values:
        note(f"Every label but {positive!r} counts as negative.")
    return negative, positive


def plan_rule(
    budget: Budget, goal: Goal, attributes: Sequence[Attribute], sizes: Floats
) -> tuple[float, int]:
    """Return the share and the number of score bins for the rule's table.

    The smallest group that matters sets both: each bin adds noise to that group's rates.
    """
    known = np.maximum(sizes[known_slots([attribute.slots for attribute in attributes])], 0)
    weighty = known[known.sum(axis=1) >= 0.02 * known.sum()]
    rows = weighty.sum(axis=1)
    if goal.fairness in ("equal_opportunity", "equalized_odds"):
        rows = np.sqrt(rows * weighty.min(axis=1))
    smallest = max(float(rows.min()) if len(rows) else float(sizes.sum()), 1.0)
    most = 0.25 if goal.fairness else 0.05 if attributes else 0.01
    share = min(max((1100 * budget.sigma(1.0) / smallest) ** 2, 0.01), most)
    return share, int(np.clip(0.6 * math.sqrt(smallest / budget.sigma(share)), 4, 40))


def loss_for(
    budget: Budget, goal: Goal, attributes: Sequence[Attribute], slots: Ints, labels: Ints
) -> Loss:
    shape = [attribute.slots for attribute in attributes]
    known = known_slots(shape)
    if goal.fairness is None or not goal.group_blind or len(known) < 2:
        return LogisticLoss(labels)
    numbers = np.full(math.prod(shape), len(known))
    numbers[known] = range(len(known))
    return PricedLoss(budget, labels, numbers[slots], len(known), goal.fairness, goal.max_gap)
