"""The decision rule: a chance of approval for each group and score bin, solved from counts.

This is the linear programme of Hardt, Price and Srebro (2016) with a tolerance, over any number
of groups. It reads only released counts, so it costs no privacy.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from evenveil._base import Floats, InputError
from evenveil.metrics.counts import NEGATIVE, POSITIVE, Counts
from evenveil.metrics.gaps import NOTIONS
from evenveil.metrics.rates import Rate, Tally
from evenveil.thresholds import margins
from evenveil.thresholds.goal import FairnessConstraint
from evenveil.thresholds.smoothing import estimated

Limit = tuple[Floats, Floats]
"""Weights of `[group, bin]` approvals, and a bound on each group's sum or one on the whole."""

_NEARLY_FREE = 1e-3  # as the cost of a false positive, it fills any share that may be selected


@dataclass(frozen=True)
class SideConstraints:
    """What a rule must respect besides fairness.

    `cost` is that of a false positive, where a false negative costs 1 - `cost`. At most the share
    `most_selected` is approved. Each group's first constrained rate is at least `floor`, or with
    "baseline" at least what the best single threshold gives it.
    """

    cost: float = 0.5
    most_selected: float | None = None
    floor: float | str | None = None

    def gains(self, table: Floats) -> Floats:
        """Return what approving each bin is worth."""
        worth = (1 - self.cost) * table[..., POSITIVE, :] - self.cost * table[..., NEGATIVE, :]
        return 2 * worth


class ThresholdSolver:
    """Finds `approval[group, bin]`, which never falls as the score rises.

    Groups with an unknown group, or too few rows to tell from the noise, get the pooled rule. With
    `blind`, every group gets the same rule.
    """

    def __init__(
        self, counts: Counts, notion: str, blind: bool, side: SideConstraints | None = None
    ) -> None:
        self._counts, self._rates, self._blind = counts, NOTIONS[notion], blind
        self._side = side or SideConstraints()
        self.estimate, self._groups = estimated(counts), margins.usable_groups(counts)

    def solve(self, max_gap: float | None) -> Floats:
        """Return the most accurate rule whose gap the counts can show to be within `max_gap`.

        Each group gives up the width of its own interval, so that the verdict can be "pass";
        among many groups, the distance that the farthest of their errors is likely to reach.
        With None, or if the intervals are wider than `max_gap`, aim for no gap at all.
        """
        errors = self.errors()
        return self.within(np.maximum((max_gap or 0.0) / 2 - margins.margins(errors), 0.0), errors)

    def exactly(self, max_gap: float) -> Floats:
        """Return the most accurate rule whose gap on these exact counts is at most `max_gap`."""
        everyone = np.ones_like(self._counts.values[:, 0])
        defined = [Tally.of(r, self._counts, everyone).defined[self._groups] for r in self._rates]
        slack = np.where(defined, max_gap / 2, 1.0)
        return self.within(slack, np.zeros_like(slack))

    def baseline(self) -> Floats:
        """Return the best single threshold, as a rule for every group."""
        gains = self._side.gains(self.estimate.sum(axis=0))
        return np.tile(_best_cut(gains), (len(self.estimate), 1))

    def rates(self, approval: Floats) -> Floats:
        """Estimate each group's first constrained rate."""
        return np.asarray((rows_of(self.estimate, self._rates[0]) * approval).sum(axis=-1))

    def errors(self) -> Floats:
        """Return the standard error of each constrained rate in each group, near the solution."""
        guess = np.full((len(self._rates), len(self._groups)), margins.SURE)
        approval = self.within(np.zeros_like(guess), guess)
        return margins.standard_errors(self._counts, approval, self._rates, self._groups)

    def within(self, slack: Floats, errors: Floats) -> Floats:
        """Keep each group's rates within `slack[rate, group]` of common values.

        The bound is soft where `errors` is large.
        """
        n_groups, side = len(self.estimate), self._side
        everyone, groups = self.estimate.sum(axis=0), self.estimate[self._groups]
        alone = len(groups) < 2
        if alone and side.floor is None and side.most_selected is None:
            return self.baseline()
        if alone:
            groups, slack, errors = everyone[None], *np.ones((2, len(self._rates), 1))
        gains = side.gains(groups) / everyone.sum()
        mixes = [rows_of(groups, rate) for rate in self._rates]
        sizes = groups.sum(axis=(1, 2)) / everyone.sum()
        penalties = margins.penalties(sizes, errors)
        if self._blind:
            # One rule for all can often close a gap only by approving nobody. Give up at most a
            # point of accuracy for a point of gap, and chase no gap that may be chance.
            penalties, slack = np.minimum(penalties, 1.0), np.maximum(slack, errors / 2)
        hard = self._hard_limits(groups, mixes[0])
        chosen, common = _solve_lp(gains, mixes, slack, penalties, self._blind, hard)
        if alone or self._blind:
            return np.tile(chosen[0], (n_groups, 1))
        if hard or not self._counts.noisy:  # the common value is loose wherever there is slack
            common = [np.average((mixes[0] * chosen).sum(axis=1), weights=sizes)]
        approval = np.tile(cut_at(rows_of(everyone, self._rates[0]), common[0]), (n_groups, 1))
        approval[self._groups] = chosen
        return approval

    def _hard_limits(self, groups: Floats, mix: Floats) -> list[Limit]:
        side, limits = self._side, []
        if side.most_selected is not None:
            limits.append((groups.sum(axis=1) / groups.sum(), np.array([side.most_selected])))
        if side.floor is not None:
            floors = mix @ self.baseline()[0] if side.floor == "baseline" else side.floor
            limits.append((-mix, -np.full(len(mix), floors)))
        return limits


def lottery_solver(counts: Counts, goal: FairnessConstraint) -> ThresholdSolver:
    side = SideConstraints() if goal.cost is None else SideConstraints(goal.cost)
    if goal.select is not None:
        side = SideConstraints(_NEARLY_FREE, goal.select)
    return ThresholdSolver(counts, goal.fairness or "demographic_parity", goal.group_blind, side)


def rows_of(table: Floats, rate: Rate) -> Floats:
    """Return how the rows that `rate` is about are spread over the bins."""
    rows = table[..., [label for label in rate.labels if label <= POSITIVE], :].sum(axis=-2)
    return np.asarray(rows / np.maximum(rows.sum(axis=-1, keepdims=True), 1e-300))


def _best_cut(gains: Floats) -> Floats:
    above = np.append(np.cumsum(gains[::-1])[::-1], 0.0)
    return (np.arange(len(gains)) >= np.argmax(above)).astype(np.float64)


def cut_at(mix: Floats, rate: Floats | float) -> Floats:
    """Approve from the top bin down until `rate` is reached."""
    above = _from_here_up(mix) - mix
    return np.asarray(np.clip((rate - above) / mix, 0, 1).round(6), dtype=np.float64)


def _solve_lp(
    gains: Floats,
    mixes: Sequence[Floats],
    slack: Floats,
    penalties: Floats,
    shared: bool,
    hard: Sequence[Limit],
) -> tuple[Floats, Any]:
    """Return the best approvals, and the common value of each rate.

    A rule is a mixture of thresholds. The variables are how much each bin raises the approval, one
    common value a rate, and one excess a rate and group.
    """
    (groups, bins), rates = gains.shape, len(mixes)
    rules = 1 if shared else groups
    width, cells = rules * bins, np.arange(rates * groups)
    rows, columns, values, ends = (list[Any]() for _ in range(4))

    def limit(weights: Floats, bounds: Floats) -> int:
        """Bound weighted sums of the steps. Return the first new row."""
        first, owners = sum(len(end) for end in ends), np.arange(len(weights))
        rows.append(np.repeat(first + owners % len(bounds), bins))
        columns.append(np.add.outer(owners % rules * bins, np.arange(bins)).ravel())
        values.append(weights.ravel())
        ends.append(bounds)
        return first

    for sign in (1.0, -1.0):
        first = limit(sign * _from_here_up(np.concatenate(mixes)), slack.ravel())
        rows += [first + cells] * 2
        columns += [width + cells // groups, width + rates + cells]
        values += [np.full(len(cells), -sign), -np.ones(len(cells))]
    limit(np.ones((rules, bins)), np.ones(rules))
    for weights, bounds in hard:
        limit(_from_here_up(weights), bounds)
    worth = _from_here_up(gains.sum(axis=0) if shared else gains).ravel()
    costs = np.concatenate([-worth, np.zeros(rates), penalties.ravel()])
    limits = sparse.coo_array(
        (np.concatenate(values), (np.concatenate(rows), np.concatenate(columns)))
    )
    # Every variable is bounded, and but for the hard limits approving nobody is feasible.
    found = linprog(
        costs,
        limits,
        np.concatenate(ends),
        bounds=(0, 1),
        method="highs-ds",
        options={"presolve": False},
    )
    if found.x is None:
        raise InputError(
            "The constraints are infeasible: no rule gives every group min_rate and stays within "
            "max_selected. Relax one of them."
        )
    steps = np.maximum(found.x[:width], 0).reshape(rules, bins)
    return np.round(np.minimum(steps.cumsum(axis=1), 1), 6), found.x[width:][:rates]


def _from_here_up(values: Floats) -> Floats:
    return values[..., ::-1].cumsum(axis=-1)[..., ::-1]
