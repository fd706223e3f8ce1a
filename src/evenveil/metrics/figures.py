"""A figure for each group, with its interval, and how it is written in a result."""

import math
from dataclasses import dataclass, replace
from typing import Protocol, Self

import numpy as np

from evenveil._base import Floats, Ints, Mask
from evenveil.metrics.rates import z_score
from evenveil.metrics.results import Figure


class Figures(Protocol):
    """Independent estimates. `value` is NaN where it is not `defined`."""

    @property
    def value(self) -> Floats: ...

    @property
    def defined(self) -> Mask: ...

    def interval(self, z: float) -> tuple[Floats, Floats]: ...

    def __getitem__(self, places: Ints | Mask) -> Self: ...


@dataclass(frozen=True)
class Estimates:
    """Figures that are about normal, with their standard errors and the range they lie in."""

    value: Floats
    error: Floats
    span: tuple[float, float] = (-math.inf, math.inf)

    @property
    def defined(self) -> Mask:
        return np.asarray(~np.isnan(self.value + self.error))

    def interval(self, z: float) -> tuple[Floats, Floats]:
        low, high = np.clip([self.value - z * self.error, self.value + z * self.error], *self.span)
        return low, high

    def __getitem__(self, places: Ints | Mask) -> Self:
        return replace(self, value=self.value[places], error=self.error[places])


def undefined(reason: str) -> Figure:
    return {"value": None, "low": None, "high": None, "reason": reason}


def written(value: Floats, low: Floats, high: Floats, reason: str) -> list[Figure]:
    """Write each figure, or the `reason` where it is NaN. An end that is not finite is null."""
    entries: list[Figure] = []
    for figure, *ends in zip(value.tolist(), low.tolist(), high.tolist(), strict=True):
        first, last = (end if math.isfinite(end) else None for end in ends)
        known = math.isfinite(figure)
        entries.append(
            {"value": figure, "low": first, "high": last} if known else undefined(reason)
        )
    return entries


def entries(figures: Figures, reason: str) -> list[Figure]:
    return written(figures.value, *figures.interval(z_score()), reason)


def difference(first: Figures, second: Figures, z: float) -> tuple[Floats, Floats, Floats]:
    """Return first - second with Newcombe's (1998) interval."""
    (low, high), (other_low, other_high) = first.interval(z), second.interval(z)
    value = first.value - second.value
    below = np.hypot(first.value - low, other_high - second.value)
    return value, value - below, value + np.hypot(high - first.value, second.value - other_low)


def ratio(first: Figures, second: Figures, z: float) -> tuple[Floats, Floats, Floats]:
    """Return first / second with Donner and Zou's (2012) interval, for figures that are ≥ 0."""
    (low, high), (other_low, other_high) = first.interval(z), second.interval(z)
    top, bottom = first.value, second.value
    product = top * bottom
    with np.errstate(divide="ignore", invalid="ignore"):
        a, c = other_high * (2 * bottom - other_high), low * (2 * top - low)
        least = np.where(c > 0, c / (product + np.sqrt(np.maximum(product**2 - a * c, 0))), 0.0)
        a, c = other_low * (2 * bottom - other_low), high * (2 * top - high)
        most = (product + np.sqrt(np.maximum(product**2 - a * c, 0))) / a
        return np.where(bottom > 0, top / bottom, np.nan), least, most
