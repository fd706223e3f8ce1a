"""The mean and the deviation of amounts, where their public range may be far too wide.

Privacy argument. Each pass is one `unit_moments` of values that are clamped around released ones.
"""

import math
from dataclasses import dataclass

import numpy as np

from evenveil._base import Floats
from evenveil.privacy.accountant.base import Accountant
from evenveil.privacy.mechanisms.moments import unit_moments

_PASSES = 3
_REACH, _NOISY_REACH = 4.0, 2.5  # deviations, at which values are clamped
_NOISY, _TOO_NOISY = 0.007, 0.018
"""A pass's noise over the rows. A wide clamp, and then any further pass, would only add doubt."""
_SURE = 2.5  # standard errors


@dataclass(frozen=True)
class Spread:
    """The true deviation is very likely `least` or more, since clamping only lowers one."""

    mean: float
    deviation: float
    least: float


def measure_spread(
    budget: Accountant, share: float, values: Floats, guess: Spread, rows: float
) -> Spread:
    """Close in from a `guess`. `rows` is a released estimate of the number of values."""
    mean, most = guess.mean, guess.deviation
    noise = budget.deviation(share / _PASSES) / rows
    passes = _PASSES if noise < _TOO_NOISY else 1
    for _ in range(passes):
        reach = (_REACH if noise < _NOISY else _NOISY_REACH) * most
        scaled = np.clip((values - mean) / reach, -1, 1)[:, None]
        (shift,), (square,), doubt = unit_moments(budget, share / passes, scaled)
        variance = max(square - shift**2, 0.0)
        # The noise on the sum of squares, that on its divisor, and chance.
        error = math.hypot(doubt / math.sqrt(2), math.sqrt(square * budget.rows_per_unit / rows))
        mean, most = mean + reach * shift, reach * math.sqrt(variance + _SURE * error)
    least = reach * math.sqrt(max(variance - _SURE * error, 0.0))
    return Spread(float(mean), max(reach * math.sqrt(variance), most / 2), least)
