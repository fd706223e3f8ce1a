"""Rates read from counts, with intervals that cover both sampling and privacy noise."""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from evenveil._base.types import Floats, Ints, Mask
from evenveil.metrics.counts import LABELS, NEGATIVE, POSITIVE, Counts


def z_score(comparisons: int = 1) -> float:
    """Return the width of 95% intervals that must hold together, in standard deviations."""
    return NormalDist().inv_cdf(1 - 0.025 / comparisons)


@dataclass(frozen=True)
class Rate:
    """Among the rows with one of `labels`, the share approved or, if `correct`, decided rightly."""

    name: str
    labels: tuple[int, ...]
    population: str
    correct: bool = False


SELECTION = Rate("selection_rate", LABELS, "rows")
TRUE_POSITIVE = Rate("true_positive_rate", (POSITIVE,), "rows with the positive label")
FALSE_POSITIVE = Rate("false_positive_rate", (NEGATIVE,), "rows with the negative label")
ACCURACY = Rate("accuracy", (NEGATIVE, POSITIVE), "labelled rows", correct=True)
RATES = (SELECTION, TRUE_POSITIVE, FALSE_POSITIVE, ACCURACY)


@dataclass(frozen=True)
class Tally:
    """The sums behind one rate, for each slot; they add up when slots are merged.

    The five rows of `sums` are the hits, the total, and of the noise on them: the variance of the
    hits, the covariance of both, and the variance of the total.
    """

    sums: Floats

    @classmethod
    def of(cls, rate: Rate, counts: Counts, approval: Floats) -> "Tally":
        """`approval[slot, bin]` is the chance of a positive decision."""
        among = np.isin(LABELS, rate.labels).astype(np.float64)[:, None]
        hits = approval[:, None, :] * among
        if rate.correct:
            hits[:, NEGATIVE] = 1 - hits[:, NEGATIVE]
        values, variance = counts.values, counts.variance
        parts = [
            hits * values,
            among * values,
            hits**2 * variance,
            hits * variance,
            among * variance,
        ]
        return cls(np.stack([part.sum(axis=(1, 2)) for part in parts]))

    def merged(self, shape: tuple[int, ...], kept: tuple[int, ...]) -> "Tally":
        """Add up over all attributes but those `kept`."""
        others = tuple(1 + axis for axis in range(len(shape)) if axis not in kept)
        return Tally(self.sums.reshape(5, *shape).sum(axis=others).reshape(5, -1))

    def __getitem__(self, slots: Ints | Mask) -> "Tally":
        return Tally(self.sums[:, slots])

    @property
    def hits(self) -> Floats:
        return np.asarray(self.sums[0])

    @property
    def total(self) -> Floats:
        return np.asarray(self.sums[1])

    @property
    def defined(self) -> Mask:
        """Whether there are rows to divide by; under noise, whether they stand clear of it."""
        return np.asarray(self.total > z_score() * np.sqrt(self.sums[4]))

    @property
    def value(self) -> Floats:
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.where(self.defined, np.clip(self.hits / self.total, 0, 1), np.nan)

    def interval(self, z: float) -> tuple[Floats, Floats]:
        """Return the rates r for which hits - r·total lies within `z` standard deviations of 0.

        The variance is binomial plus that of the noise. This is Fieller's (1954) interval for a
        ratio, and without noise it is Wilson's (1927).
        """
        _, total, hit_noise, shared_noise, total_noise = self.sums
        value = self.value
        hits = value * total
        a = total**2 + z**2 * (total - total_noise)
        b = hits * total + z**2 * (total / 2 - shared_noise)
        c = hits**2 - z**2 * hit_noise
        with np.errstate(divide="ignore", invalid="ignore"):
            root = np.sqrt(np.maximum(b**2 - a * c, 0))
            low, high = np.where(a > 0, (b - root) / a, 0), np.where(a > 0, (b + root) / a, 1)
        return np.clip(low, 0, value), np.clip(high, value, 1)
