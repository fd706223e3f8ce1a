"""Weights under privacy: keep each row with a chance in proportion to its weight.

Any share among the rows that are kept estimates the weighted share, and they are a plain random
sample, so every interval that follows holds as it is.

Privacy argument. Whether a row is kept depends on its own weight, the public bound and a secret
coin of its own. Tables that differ by one unit can share all other coins, and then still differ by
at most that unit. One noisy histogram, in which a row counts once, checks the weights.
"""

from collections.abc import Callable

import numpy as np

from evenveil._base import Floats, InputError, Ints, Mask
from evenveil.privacy import allocation
from evenveil.privacy.accountant.base import Accountant
from evenveil.tables.headcount import Headcount
from evenveil.tables.shaping import Weighting

_CLEAR = 6  # deviations, which noise alone reaches once in a billion counts
_LIKELY = 3  # deviations, which it reaches once in 700
_CODES = 3  # a usable weight, none, and one over the bound
_MOST_UNUSABLE = 0.05  # of the rows


def kept_by_weight(
    budget: Accountant, weighting: Weighting, weights: Floats, note: Callable[[str], None]
) -> tuple[Mask, str | None]:
    """Mark the rows to keep, and give any doubt that the weights cast on a pass."""
    codes = _codes(weighting, weights)
    noisy = budget.histograms("Check the weights", allocation.WEIGHTS, [(codes, _CODES)])
    margins = budget.margin(noisy.sigma, _LIKELY), budget.margin(noisy.sigma, _CLEAR)
    doubt = _doubt(weighting, noisy.arrays[0], note, *margins)
    return np.asarray(budget.coins(len(weights)) < weighting.chances(weights)), doubt


def exact_doubt(weighting: Weighting, weights: Floats, note: Callable[[str], None]) -> str | None:
    """Check the weights as `kept_by_weight` does. Not private."""
    counts = np.bincount(_codes(weighting, weights), minlength=_CODES).astype(np.float64)
    return _doubt(weighting, counts, note, 0.0, 0.0)


def _codes(weighting: Weighting, weights: Floats) -> Ints:
    return np.select([~(weights >= 0), weights > weighting.most], [1, 2], 0)


def _doubt(
    weighting: Weighting, counts: Floats, note: Callable[[str], None], likely: float, clear: float
) -> str | None:
    """However few rows are over the bound, they could hold most of the weight. Those with no
    weight could be a whole group."""
    (_, unusable, heavy), rows = counts, float(counts.sum())
    column, bound = repr(weighting.column), f"{weighting.most:g}"
    lacking = f"About {unusable:,.0f} rows have a weight in {column} that is negative or no number"
    if unusable > clear + _MOST_UNUSABLE * rows:
        raise InputError(f"{lacking}, so the figures would be wrong.")
    if unusable > clear:
        note(f"{lacking}. Each counts as 0.")
    note(
        f"Rows were sampled in proportion to {column}, capped at {bound}. Rates and verdicts are "
        "for those capped weights, and numbers of rows are those of the sample."
    )
    if heavy > likely:
        over = f"About {heavy:,.0f} rows weigh more than the bound of {bound}"
        return f"{over}, and count for too little."
    missed = unusable > likely and Headcount(float(unusable)).matters(rows)
    return f"{lacking}, and are in no figure." if missed else None
