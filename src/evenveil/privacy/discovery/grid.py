"""A public grid of round numbers, and ways to split and merge its intervals.

Every edge that discovery can release lies on this grid or comes from a public schema, so no
row's value ever appears as an edge.
"""

import math

import numpy as np

from evenveil._base import Floats, Ints
from evenveil.tables.bins import intervals_of

_POSITIVE = [float(f"{digit}e{power}") for power in range(-12, 19) for digit in (1, 2, 5)]
TINY = 1e-30
MAGNITUDES = np.array([*(-m for m in reversed(_POSITIVE)), 0.0, TINY, *_POSITIVE])
"""Edges at ±1, ±2, ±5, ±10 and so on. Zero has an interval of its own."""


def magnitude(values: Floats) -> Ints:
    """Return the interval of MAGNITUDES that holds each value, or else the nearest one."""
    return intervals_of(MAGNITUDES[1:-1], values)


def points_between(low: float, high: float, parts: float, whole: bool) -> list[float]:
    """Return round numbers that cut (low, high) into about `parts` equal intervals."""
    if parts < 1.5 or high - low <= max(1e-12, abs(high) * 1e-9):
        return []
    wanted = (high - low) / parts
    power = math.floor(math.log10(wanted))
    steps = [(digit, power) for digit in (1, 2, 5, 10)]
    digit, power = min(steps, key=lambda step: abs(math.log(step[0] * 10.0 ** step[1] / wanted)))
    if whole and power < 0:
        digit, power = 1, 0
    step = digit * 10.0**power
    multiples = range(math.floor(low / step), math.ceil(high / step) + 1)
    return [p for m in multiples if low < (p := float(f"{m * digit}e{power}")) < high]


def split(bounds: Floats, rows: Floats, parts: Floats, whole: bool) -> tuple[Floats, Floats]:
    """Cut each interval into about its number of `parts`, and share out its rows by width."""
    inner = (
        points_between(low, high, count, whole)
        for low, high, count in zip(bounds[:-1], bounds[1:], parts, strict=True)
    )
    finer = np.unique(np.concatenate([bounds, *inner]))
    return finer, np.diff(np.interp(finer, bounds, np.append(0.0, np.cumsum(rows))))


def plausible(noisy: Floats, total: float) -> Floats:
    """Return the counts nearest to `noisy` that are not negative and add up to `total`."""
    ordered = np.sort(noisy)[::-1]
    shifts = (np.cumsum(ordered) - total) / np.arange(1, len(noisy) + 1)
    return np.asarray(np.maximum(noisy - shifts[np.flatnonzero(ordered > shifts)[-1]], 0.0))
