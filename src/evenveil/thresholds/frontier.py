"""What other tolerances would have given, read from the model's own noisy counts for free."""

from dataclasses import replace

import numpy as np

from evenveil._base import Floats, Json
from evenveil.metrics.counts import Counts
from evenveil.metrics.gaps import NOTIONS, largest_gap
from evenveil.metrics.rates import ACCURACY, SELECTION, Tally
from evenveil.thresholds.goal import FairnessConstraint
from evenveil.thresholds.placement import CutoffSolver
from evenveil.thresholds.solver import lottery_solver

_POINTS = 9


def position(counts: Counts, approval: Floats, notion: str) -> Json | None:
    """Return the estimated gap and accuracy of one rule, or None if either is undefined."""
    gap = largest_gap([Tally.of(rate, counts, approval)[counts.known] for rate in NOTIONS[notion]])
    accuracy = Tally.of(ACCURACY, counts, approval).merged(counts.shape, ())
    if gap is None or not accuracy.defined[0]:
        return None
    return {"gap": gap.value, "accuracy": float(accuracy.value[0])}


def frontier(counts: Counts, goal: FairnessConstraint) -> list[Json]:
    """Return the best rule's gap and accuracy at tolerances from none to no constraint at all."""
    notion = goal.fairness or "demographic_parity"
    goal = replace(goal, fairness=notion)
    solver = (
        lottery_solver(counts, goal) if goal.lottery else CutoffSolver.within_bins(counts, goal)
    )
    errors = solver.errors()

    def at(tolerance: float) -> Json | None:
        if isinstance(solver, CutoffSolver):
            rule = solver.approval(solver.within(tolerance, None, errors, 0 * errors))
        else:
            rule = solver.within(np.full_like(errors, tolerance / 2), errors)
        return position(counts, rule, notion)

    free = at(2.0)
    if free is None:
        return []
    points = [*map(at, np.linspace(0, free["gap"], _POINTS)[:-1]), free]
    distinct = {round(point["gap"], 4): point for point in points if point is not None}
    return [distinct[gap] for gap in sorted(distinct)]


def randomised_share(counts: Counts, approval: Floats) -> float | None:
    """Estimate the share of rows whose decision is drawn at random."""
    drawn = ((approval > 0) & (approval < 1)).astype(np.float64)
    tally = Tally.of(SELECTION, counts, drawn).merged(counts.shape, ())
    return float(tally.value[0]) if tally.defined[0] else None


def differs_by_group(counts: Counts, approval: Floats) -> bool:
    """Say whether the same score can have another chance of approval in another group."""
    return len(np.unique(approval[counts.known], axis=0)) > 1
