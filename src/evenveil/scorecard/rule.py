"""The decision rule: what its tables of counts need, and the rule that those counts give.

A first table, over fine bins of the score, stays in the model and places the cut-offs. A second
counts each group closely around its own cut-off. That settles the cut-off, and carries the verdict.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from evenveil._base import Floats, Ints
from evenveil.metrics.counts import POSITIVE, Counts, known_groups
from evenveil.privacy import allocation
from evenveil.privacy.accountant.gaussian import GaussianAccountant
from evenveil.scorecard.learning.binning import bounded_rate
from evenveil.scorecard.model import Evidence
from evenveil.tables.groups import Attribute
from evenveil.thresholds.goal import FairnessConstraint
from evenveil.thresholds.margins import usable_groups
from evenveil.thresholds.placement import RATES, CutoffSolver
from evenveil.thresholds.smoothing import estimated
from evenveil.thresholds.solver import lottery_solver
from evenveil.thresholds.steps import as_steps, cutoffs_within

STEP, RECOUNT = "Count by group, label and score", "Count around each cut-off"
_MATTERS = 0.02  # a group with less of the rows has no say in the plan
_WANTED_SIGNAL = 1_100  # the smallest group's rows over the noise on a count; empirical
_MOST_LEFT = 0.6  # of what discovery has left, so that learning always gets some
_TINY_GROUP = (300, 800)  # rows; chance alone leaves a smaller group far from any pass
# Finer bins place a cut-off better, but each adds noise. Where the same table carries the verdict,
# it has the fewer. All of these are empirical.
_BINS_PER_ROOT_SIGNAL, _JUDGED_BINS_PER_ROOT_SIGNAL, _BINS = 1.3, 0.6, (4, 80)
_AROUND, _CLOSE_AROUND = (4, 2, 1, 0, -1, -2, -4), (1.5, 0, -1.5)  # the edges, in strides of rate
_STRIDE, _LEAST_STRIDE = 0.6, 0.0025  # in standard errors of the first table, and as a rate
_NOISY = 0.03  # from this standard error, the second table has the fewer edges
_ON_EDGE = 0.1  # a cut-off this close to an edge, as a share of its bin, moves onto it


@dataclass(frozen=True)
class GroupSizes:
    """The noisy rows of each group of these `attributes`, by label."""

    attributes: Sequence[Attribute]
    table: Floats

    @property
    def positive_share(self) -> float:
        return bounded_rate(self.table[:, POSITIVE].sum() / max(self.table.sum(), 1.0))

    @property
    def known(self) -> Floats:
        """The lines of the groups that have names."""
        return np.maximum(self.table[known_groups([a.n_groups for a in self.attributes])], 0.0)

    def smallest(self, fairness: str | None) -> float:
        """Return the effective size of the smallest group that matters."""
        known = self.known
        weighty = known[known.sum(axis=1) >= _MATTERS * known.sum()]
        if not len(weighty) and len(known):  # among very many groups, a middling one speaks for all
            weighty = np.median(known, axis=0)[None]
        rows = weighty.sum(axis=1)
        if fairness in ("equal_opportunity", "equalized_odds"):  # their rates are within a label
            rows = np.sqrt(rows * weighty.min(axis=1))
        return max(float(rows.min() if len(rows) else self.table.sum()), 1.0)


@dataclass(frozen=True)
class RulePlan:
    """The `share` and the score `bins` of the first table, the share to `recount`, and that for
    `checks` after both."""

    enforced: FairnessConstraint
    share: float
    bins: int
    checks: float
    recount: float = 0.0

    @property
    def reserved(self) -> float:
        """What learning must leave."""
        return self.share + self.recount + allocation.CALIBRATION + self.checks


def plan_rule(
    budget: GaussianAccountant,
    goal: FairnessConstraint,
    sizes: GroupSizes,
    more_checks: float = 0.0,
) -> RulePlan:
    """The smallest group that matters sets the shares and the bins."""
    smallest, (least, most) = sizes.smallest(goal.fairness), allocation.RULE
    if goal.fairness is None:
        most = allocation.UNCONSTRAINED_RULE if sizes.attributes else least
    else:
        most = float(np.interp(smallest, _TINY_GROUP, (allocation.TINY_RULE, most)))
    share = min(max((_WANTED_SIGNAL * budget.sigma(1.0) / smallest) ** 2, least), most)
    share = min(share, _MOST_LEFT * budget.left)
    drawn = goal.lottery and goal.fairness is not None
    recount = share * allocation.RECOUNT * (goal.needs_counts and not drawn)
    fineness = _BINS_PER_ROOT_SIGNAL if recount else _JUDGED_BINS_PER_ROOT_SIGNAL
    bins = np.clip(fineness * math.sqrt(smallest / budget.sigma(share - recount)), *_BINS)
    checks = allocation.DRAWS * drawn + more_checks
    return RulePlan(goal, share - recount, int(bins), checks, recount)


@dataclass(frozen=True)
class Rule:
    """`approval[group, bin]` over the bins between `edges`, and the `evidence` for its verdict.

    With none, the rule's bins are those of the first table, which is the evidence.
    """

    edges: Floats
    approval: Floats
    evidence: Evidence | None = None


def solve_rule(
    counts: Counts,
    grid: Floats,
    goal: FairnessConstraint,
    recount: Callable[[Floats], Counts] | None = None,
) -> Rule:
    """Solve from `counts`, whose edges are the `grid`.

    `recount` counts the rows again, between `edges[group, edge]`.
    """
    if goal.lottery and goal.fairness is not None:
        return Rule(grid, _with_draws(counts, goal))
    if not goal.needs_counts:
        return _at_break_even(counts, grid, goal)
    solver = CutoffSolver.within_bins(counts, goal)
    if recount is None:
        approval = solver.approval(solver.solve(reserve=0.5 / len(grid)))
        approval = np.where(
            np.abs(approval - approval.round()) < _ON_EDGE, approval.round(), approval
        )
        cutoffs = _cutoffs(counts, grid, goal, approval[:, None])[:, 0]
        return Rule(*as_steps(cutoffs), Evidence(counts, approval))
    places = _around(solver, counts, goal)
    groups = np.arange(len(places))
    edges = _cutoffs(counts, grid, goal, solver.approvals[groups[:, None], places])
    edges = np.maximum.accumulate(edges, axis=1)
    closely = solver.recounted(places, counted := recount(edges))
    chosen = closely.solve()
    return Rule(*as_steps(edges[groups, chosen]), Evidence(counted, closely.approval(chosen)))


def _at_break_even(counts: Counts, grid: Floats, goal: FairnessConstraint) -> Rule:
    """Cut the calibrated score where the two errors cost the same. Half of a split bin is a guess,
    and the evidence allows for any other part."""
    cut, groups = goal.break_even, len(counts.values)
    lows, highs = np.append(-np.inf, grid), np.append(grid, np.inf)
    approval = np.tile(np.where(lows >= cut, 1.0, 0.5 * (highs > cut)), (groups, 1))
    return Rule(*as_steps(np.full(groups, cut)), Evidence(counts, approval))


def _around(solver: CutoffSolver, counts: Counts, goal: FairnessConstraint) -> Ints:
    """Return for each group the candidates around its best one, in order of rising points."""
    best, errors, own = solver.solve(), solver.errors()[0], usable_groups(counts)
    least = float(errors.min(initial=_NOISY))
    strides = np.full(len(best), least)
    if goal.reads_groups and len(own) > 1:
        strides[own] = errors
    offsets = _AROUND if len(own) and np.median(strides[own]) < _NOISY else _CLOSE_AROUND
    rates = RATES[best, None] + np.outer(np.maximum(_STRIDE * strides, _LEAST_STRIDE), offsets)
    return np.asarray(np.abs(rates[..., None] - RATES).argmin(axis=-1))


def _cutoffs(counts: Counts, grid: Floats, goal: FairnessConstraint, approvals: Floats) -> Floats:
    """Turn `approvals[group, k, bin]` into points. Groups that share a rule share its points."""
    rows, own = estimated(counts).sum(axis=1), usable_groups(counts)
    apart = goal.reads_groups and len(own) > 1
    return np.array(
        [
            cutoffs_within(rows[group] if apart and group in own else rows.sum(axis=0), grid, each)
            for group, each in enumerate(approvals)
        ]
    )


def _with_draws(counts: Counts, goal: FairnessConstraint) -> Floats:
    gap = goal.max_gap
    if goal.min_ratio is not None:  # as a gap, at the rates that plain cut-offs would give
        plain = CutoffSolver.within_bins(counts, replace(goal, lottery=False))
        top = (plain.candidates.at(plain.solve()[:, None]).rates[0, counts.known]).max(initial=0.0)
        gap = min(float(top) * (1 - goal.min_ratio), 1.0 if gap is None else gap)
    return lottery_solver(counts, goal).solve(gap)
