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
_MOST_ODD = 0.05  # of the rows may have no weight, or one over the bound, before a run stops


def kept_by_weight(
    budget: Accountant, weighting: Weighting, weights: Floats, note: Callable[[str], None]
) -> Mask:
    """Mark the rows to keep. Stop if clearly many weights cannot be used as they are."""
    codes = np.select([~(weights >= 0), weights > weighting.most], [1, 2], 0)
    noisy = budget.histograms("Check the weights", allocation.WEIGHTS, [(codes, 3)])
    (_, unusable, heavy), rows = noisy.arrays[0], noisy.arrays[0].sum()
    column, bound = repr(weighting.column), f"{weighting.most:g}"
    for count, fault, effect in (
        (unusable, f"a weight in {column} that is blank, negative or no number", "as 0"),
        (heavy, f"a weight in {column} above the bound of {bound}", f"as {bound}"),
    ):
        if count > _CLEAR * noisy.sigma + _MOST_ODD * rows:
            raise InputError(f"About {count:,.0f} rows have {fault}, so figures would be wrong.")
        if count > _CLEAR * noisy.sigma:
            note(f"About {count:,.0f} rows have {fault}. Each counts {effect}.")
    note(
        f"Rows were sampled in proportion to {column}. Rates are weighted, and numbers of rows are "
        "those of the sample."
    )
    return np.asarray(budget.coins(len(weights)) < weighting.chances(weights))
