"""Weights under privacy: keep each row with a chance in proportion to its weight.

Any share among the rows that are kept estimates the weighted share, and they are a plain random
sample, so every interval that follows holds as it is.

Privacy argument. Whether a row is kept depends on its own weight, the public bound and a secret
coin of its own. Tables that differ by one unit can share all other coins, and then still differ by
at most that unit. One noisy histogram, in which a row counts once, checks the weights.
"""

from collections.abc import Callable

import numpy as np

from evenveil._base import Floats, InputError, Mask
from evenveil.privacy import allocation
from evenveil.privacy.accountant.base import Accountant
from evenveil.tables.shaping import Weighting

_CLEAR = 6  # deviations, which noise alone reaches once in a billion counts
_LIKELY = 3  # deviations, which it reaches once in 700
_MOST_UNUSABLE = 0.05  # of the rows


def kept_by_weight(
    budget: Accountant, weighting: Weighting, weights: Floats, note: Callable[[str], None]
) -> tuple[Mask, str | None]:
    """Mark the rows to keep, and give any doubt that the weights cast on a pass.

    However few rows are over the bound, they could hold most of the weight.
    """
    codes = np.select([~(weights >= 0), weights > weighting.most], [1, 2], 0)
    noisy = budget.histograms("Check the weights", allocation.WEIGHTS, [(codes, 3)])
    (_, unusable, heavy), clear = noisy.arrays[0], budget.margin(noisy.sigma, _CLEAR)
    column, bound = repr(weighting.column), f"{weighting.most:g}"
    lacking = f"About {unusable:,.0f} rows have a weight in {column} that is negative or no number"
    if unusable > clear + _MOST_UNUSABLE * noisy.arrays[0].sum():
        raise InputError(f"{lacking}, so the figures would be wrong.")
    if unusable > clear:
        note(f"{lacking}. Each counts as 0.")
    note(
        f"Rows were sampled in proportion to {column}, capped at {bound}. Rates and verdicts are "
        "for those capped weights, and numbers of rows are those of the sample."
    )
    doubt = (
        f"About {heavy:,.0f} rows weigh more than the bound of {bound}, and count for too little."
    )
    return np.asarray(budget.coins(len(weights)) < weighting.chances(weights)), (
        doubt if heavy > budget.margin(noisy.sigma, _LIKELY) else None
    )
