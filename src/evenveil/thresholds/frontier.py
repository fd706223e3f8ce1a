"""What other tolerances would have given, read from the model's own noisy counts for free."""

import numpy as np

from evenveil._base import Floats, Json
from evenveil.metrics.counts import Counts
from evenveil.metrics.gaps import NOTIONS, largest_gap
from evenveil.metrics.rates import ACCURACY, SELECTION, Tally
from evenveil.thresholds.solver import ThresholdSolver

_POINTS = 9


def position(counts: Counts, approval: Floats, notion: str) -> Json | None:
    """Return the estimated gap and accuracy of one rule, or None if either is undefined."""
    gap = largest_gap([Tally.of(rate, counts, approval)[counts.known] for rate in NOTIONS[notion]])
    accuracy = Tally.of(ACCURACY, counts, approval).merged(counts.shape, ())
    if gap is None or not accuracy.defined[0]:
        return None
    return {"gap": gap.value, "accuracy": float(accuracy.value[0])}


def frontier(counts: Counts, notion: str, blind: bool) -> list[Json]:
    """Return the best rule's gap and accuracy at tolerances from none to no constraint at all."""
    solver = ThresholdSolver(counts, notion, blind)
    errors = solver.errors()

    def at(tolerance: float) -> Json | None:
        return position(counts, solver.within(np.full_like(errors, tolerance / 2), errors), notion)

    free = at(1.0)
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
