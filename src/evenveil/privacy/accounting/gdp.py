"""Gaussian differential privacy (Dong, Roth and Su 2022) in closed form.

A Gaussian release with sensitivity Δ and standard deviation σ is μ-GDP for μ = Δ/σ. Releases
compose by adding μ², even when each μ is chosen from earlier results, as long as the total is
fixed beforehand (Smith and Thakurta 2022).
"""

import math
import numbers
from typing import Any

from evenveil._base import InputError

_EPSILONS, _DELTAS = (1e-4, 1e9), (1e-15, 1e-2)


def check_privacy(epsilon: float, delta: float) -> None:
    """Refuse an ε or δ that means nothing, or that lies outside what the samplers can honour.

    A δ of exactly 0 asks for pure ε-DP.
    """
    for name, value, (low, high) in (("epsilon", epsilon, _EPSILONS), ("delta", delta, _DELTAS)):
        if isinstance(value, bool) or not isinstance(value, numbers.Real):
            raise InputError(f"{name} must be a number, not {value!r}.")
        if not (low <= float(value) <= high or (name == "delta" and value == 0)):
            raise InputError(
                f"{name} must be a positive, finite number from {low:g} to {high:g}"
                f"{' (or 0, for pure epsilon)' * (name == 'delta')}, not {float(value):g}."
            )


def check_range(name: str, value: Any, low: float, high: float, whole: bool = False) -> None:
    """Refuse a setting that is no number from `low` to `high`."""
    kind = numbers.Integral if whole else numbers.Real
    if isinstance(value, bool) or not isinstance(value, kind) or not low <= float(value) <= high:
        raise InputError(
            f"{name} must be a {'whole ' * whole}number from {low:g} to {high:g}, not {value!r}."
        )


def check_amounts(epsilon: float, delta: float) -> None:
    """Refuse what is no (ε, δ) at all. Unlike `check_privacy`, this takes useless ones."""
    check_range("epsilon", epsilon, 0, 1e300)
    check_range("delta", delta, 0, 1)


def check_bounds(bounds: Any) -> tuple[float, float]:
    if not hasattr(bounds, "__len__") or len(bounds) != 2:
        raise InputError("bounds must be a pair of numbers: (low, high).")
    for bound in bounds:
        check_range("Each bound", bound, -1e30, 1e30)
    low, high = map(float, bounds)
    if not high - low > 1e-30:
        raise InputError("The lower bound must lie below the upper one.")
    return low, high


def gaussian_delta(mu: float, epsilon: float) -> float:
    """Return the least δ for which μ-GDP implies (ε, δ)-DP (Balle and Wang 2018)."""
    from scipy.special import log_ndtr  # slow to import, and exact audits never get here

    first = float(log_ndtr(mu / 2 - epsilon / mu))
    second = epsilon + float(log_ndtr(-mu / 2 - epsilon / mu))
    return math.exp(first) * -math.expm1(min(second - first, 0.0))


def gaussian_mu(epsilon: float, delta: float) -> float:
    """Return the largest μ that is (ε, δ)-DP, less a margin of one part in a million."""
    if not delta > 0:
        raise InputError("Gaussian noise needs a positive delta, such as 1e-6.")
    low, high = 1e-12, 1e6
    for _ in range(60):
        middle = math.sqrt(low * high)
        low, high = (middle, high) if gaussian_delta(middle, epsilon) <= delta else (low, middle)
    return low * (1 - 1e-6)


def attacker_accuracy(epsilon: float, delta: float = 0.0) -> float:
    """Bound how often anyone can tell whether a unit was in the data, from even odds."""
    check_amounts(epsilon, delta)
    return (1 + delta * math.exp(-epsilon)) / (1 + math.exp(-epsilon))
