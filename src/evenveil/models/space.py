"""Encoded rows as vectors of a known typical length.

Privacy argument. Only `Space.of` reads rows: through two quantiles of a length that each row
computes for itself, and one clipped sum.
"""

import math
from dataclasses import dataclass

import numpy as np

from evenveil._base import Floats, Mask
from evenveil.models.context import LearnerContext
from evenveil.privacy import allocation
from evenveil.privacy.discovery.encoding import Encoding
from evenveil.privacy.mechanisms.selection import quantile_of

_INTERCEPT = 0.5
_STEP = "Centre and scale the rows"


@dataclass(frozen=True)
class Space:
    """A row's vector is its entries less `centre`, times `scale`, and then `intercept`.

    `unit` is what became of one standard deviation of a number.
    """

    centre: Floats
    scale: Floats
    intercept: float
    unit: float

    @classmethod
    def of(cls, context: LearnerContext, entries: Floats, signal: float = 0.0) -> "Space":
        """Let a typical row be about 1 long, or shorter where `signal` over noise is ample.

        What is longer gets clipped, so shorter rows trade noise for less bias.
        """
        encoding, budget = context.encoding, context.discovery_budget
        centre, scale, fields = encoding.mean, standard_scale(encoding), len(encoding.fields)
        typical = math.sqrt(float(encoding.variance @ scale**2))
        numbers = max(int(numeric_entries(encoding).sum()), 1)
        if 100 * budget.deviation(0.01) < 2 * context.rows < 100 * budget.deviation(0.08, numbers):
            # The histograms of so many columns are mostly noise. Such rows are often sparse.
            sizes = (entries**budget.order).sum(axis=1) / fields
            most = quantile_of(budget, _STEP, allocation.VECTOR_LENGTH, sizes, 0.8, 200) + 0.005
            noisy = budget.sums(
                _STEP, allocation.VECTOR_MEAN, entries, (most * fields) ** (1 / budget.order)
            )
            centre, scale = np.clip(noisy.arrays[0] / context.rows, 0, 1), np.minimum(scale, 3.0)
            longest = float(np.linalg.norm(scale))
            lengths = np.linalg.norm((entries - centre) * scale, axis=1) / longest
            typical = longest * quantile_of(
                budget, _STEP, allocation.VECTOR_LENGTH, lengths, 0.5, 200
            )
        length = math.hypot(typical, _INTERCEPT) * slack(signal / (encoding.width + 1))
        return cls(centre, scale / length, _INTERCEPT / length, 0.5 / length)

    def vectors(self, entries: Floats) -> Floats:
        rows = np.full((len(entries), len(self.centre) + 1), self.intercept)
        np.subtract(entries, self.centre, out=rows[:, :-1])
        rows[:, :-1] *= self.scale
        return rows

    def line(self, weights: Floats) -> tuple[Floats, Floats]:
        """Turn a row of weights for each output into weights of the entries, and intercepts."""
        gradients = weights[:, :-1] * self.scale
        return gradients, weights[:, -1] * self.intercept - gradients @ self.centre


def slack(signal: float) -> float:
    """Return how many times its typical length a row may have before it is clipped."""
    return float(np.clip((signal / 400) ** 0.25, 0.9, 6.0))


def numeric_entries(encoding: Encoding) -> Mask:
    marks = [f.numeric and not place for f in encoding.fields for place in range(len(f.names))]
    return np.array(marks, dtype=bool)


def standard_scale(encoding: Encoding) -> Floats:
    """Give each number a deviation of one half, as an even 0/1 entry has."""
    return np.where(numeric_entries(encoding), 0.5 / np.sqrt(encoding.variance + 1e-4), 1.0)


@dataclass(frozen=True)
class Waves:
    """Random Fourier features (Rahimi and Recht 2007): unit vectors whose dot products are about
    exp(-γ·squared distance). `frequencies` has a row for each entry of the encoding."""

    frequencies: Floats

    @classmethod
    def of(
        cls, encoding: Encoding, gamma: float | None, features: int, rng: np.random.Generator
    ) -> "Waves":
        """Distances count numbers in standard deviations, and a 0/1 entry as 2.

        With no `gamma`, it is 1 over the total variance, as in scikit-learn's "scale".
        """
        scale = 2 * standard_scale(encoding)
        gamma = gamma or 1 / max(float(encoding.variance @ scale**2), 1e-3)
        drawn = rng.normal(0, math.sqrt(2 * gamma), (encoding.width, (features + 1) // 2))
        return cls(drawn * scale[:, None])

    @property
    def width(self) -> int:
        return 2 * int(self.frequencies.shape[1])

    def fits(self, encoding: Encoding) -> bool:
        return self.frequencies.ndim == 2 and len(self.frequencies) == encoding.width

    def vectors(self, entries: Floats) -> Floats:
        angles = entries @ self.frequencies
        return np.asarray(np.hstack([np.cos(angles), np.sin(angles)]) / math.sqrt(angles.shape[1]))


class DenseRows:
    """A matrix as the `Rows` that noisy descent takes."""

    def __init__(self, matrix: Floats, terms: int) -> None:
        self._matrix, self.terms, self.width = matrix, terms, int(matrix.shape[1])
        self.norms: Floats = np.sqrt(np.einsum("ij,ij->i", matrix, matrix))

    def scores(self, weights: Floats) -> Floats:
        return self._matrix @ weights

    def weighted_sum(self, weights: Floats) -> Floats:
        return weights @ self._matrix
