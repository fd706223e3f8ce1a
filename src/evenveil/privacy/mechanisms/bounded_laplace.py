"""Laplace noise that is redrawn until the result is in range."""

import math

import numpy as np

from evenveil.privacy.accountant.pure import PureAccountant

_GRID = 1 << 24
_BATCH = 4_096


def bounded_scale(sensitivity: float, epsilon: float, width: float) -> float:
    """Return the least scale at which Laplace noise, redrawn until in range, is ε-DP.

    Near an end less of the noise is in range, so the usual scale is too small (Holohan, Antonatos,
    Braghin and Mac Aonghusa 2018).
    """
    shift = min(sensitivity, width)

    def cost(scale: float) -> float:
        inside = -math.expm1(-shift / scale) - math.expm1((shift - width) / scale)
        return shift / scale + math.log(inside / -math.expm1(-width / scale))

    low, high = shift / epsilon, 2 * shift / epsilon
    for _ in range(50):
        middle = (low + high) / 2
        low, high = (low, middle) if cost(middle) <= epsilon else (middle, high)
    return high


def bounded_value(
    budget: PureAccountant, name: str, value: float, sensitivity: float, low: float, high: float
) -> float:
    """Spend what is left on `value`, with Laplace noise that keeps it within [`low`, `high`].

    The noise is exact on a grid of 2⁻²⁴ of the sensitivity, which the budget's margin covers.
    """
    mechanism = "bounded Laplace noise, drawn exactly"
    epsilon = 1 / budget._spend(name, mechanism, budget.left, 1.0)
    cells = math.ceil((high - low) / min(sensitivity, high - low) * _GRID)
    step = (high - low) / cells
    scale = bounded_scale(sensitivity / step + 1, epsilon, cells)
    start = np.full(min(4 + int(4 * scale / cells), _BATCH), round((value - low) / step))
    while True:
        drawn = budget._noise.laplace(start, scale)
        inside = drawn[(drawn >= 0) & (drawn <= cells)]
        if len(inside):
            return min(low + float(inside[0]) * step, high)
