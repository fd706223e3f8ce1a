"""(ε, δ)-differential privacy: Gaussian noise, and costs that add up in squares."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import Protocol

import numpy as np

from evenveil._base.errors import InputError
from evenveil._base.types import Floats, Ints
from evenveil.privacy.accounting import gaussian_mu
from evenveil.privacy.guarantee import Step
from evenveil.privacy.spending import Spending, bounded
from evenveil.privacy.terms import Terms
from evenveil.tables.schema import Schema

_THRESHOLD_DELTA = 0.25
"""The part of δ that pays for naming values that were not declared."""

_FLOATS = (
    "Sums get floating-point noise from a secure generator, with the low bits rounded away; it is "
    "treated as an ideal Gaussian."
)


class RowVectors(Protocol):
    """A finite vector for each row, computed from that row and public values alone."""

    @property
    def norms(self) -> Floats:
        """The Euclidean norm of each row's vector, or an upper bound on it."""

    def weighted_sum(self, weights: Floats) -> Floats: ...


@dataclass(frozen=True)
class Frequent:
    """For each column, the noisy count of every code that reached `threshold`."""

    found: list[dict[int, float]]
    sigma: float
    threshold: float


class Budget(Spending):
    """The (ε, δ) of one release, spent in shares of Gaussian differential privacy.

    Privacy argument. Three quarters of δ buy a total μ. A call with share s adds Gaussian noise
    of σ = kΔ/(μ√s), where Δ bounds how far one row moves its result, so it is μ√s-GDP. Shares may
    depend on earlier results; their sum is held to 1, so the whole is μ-GDP. `frequent` can also
    name a value that only the added unit brought over its floor. Whatever the other noise, all
    such events together have probability at most d = δ/4. So a set of results with probability P
    in the μ-GDP run has between (1 - d)P and P + d here, which adds d to δ in either direction.
    """

    order = 2
    _COUNTS = "counts with exact discrete Gaussian noise"
    _SUMS = "clipped sums with floating-point Gaussian noise"
    _PER_LOG_ODDS = math.sqrt(math.pi / 8)  # the steepest slope of the probit against the log-odds

    def __init__(self, terms: Terms, purpose: str, schema: Schema) -> None:
        if not terms.delta:
            raise InputError(
                "This method adds Gaussian noise, so delta must be a positive number, such as "
                "1e-6. The learners in evenveil.models can do with delta = 0."
            )
        super().__init__(terms, purpose, schema)
        self._total_mu = gaussian_mu(terms.epsilon, terms.delta * (1 - _THRESHOLD_DELTA))

    @property
    def strength(self) -> float:
        """The μ that one row's worth of sensitivity can buy. Public."""
        return self._total_mu / self._terms.rows_per_person

    def sigma(self, share: float, sensitivity: float = 1.0) -> float:
        """Return the noise that `share` buys for a result that one row moves by `sensitivity`."""
        return sensitivity / (self.strength * math.sqrt(share))

    def deviation(self, share: float, histograms: int = 1) -> float:
        return self.sigma(share, math.sqrt(histograms))

    def frequent(
        self, name: str, share: float, delta_share: float, columns: Sequence[Ints], floor: int = 1
    ) -> Frequent:
        """Name the codes that many rows hold, where the possible codes are not public.

        This is the Gaussian sparse histogram (Wilkins, Kifer, Zhang and Karrer 2022). Codes with
        fewer than `floor` rows get no noise and are never named; negative codes count nowhere.
        Those at or over the floor in both neighbours are a histogram, with Δ = √(columns). A unit
        lifts at most k codes a column over the floor, each to at most floor - 1 + k, and the
        threshold lies so far above this that any passes with probability at most this call's δ.

        The codes themselves may be ranks among the rows' values: callers must turn them back into
        values and use neither their size nor their order.
        """
        delta = self._take_delta(delta_share) * _THRESHOLD_DELTA
        sigma = self._spend(name, self._COUNTS, share, math.sqrt(len(columns)), delta)
        rows = self._terms.rows_per_person
        tail = -NormalDist().inv_cdf(delta / (rows * len(columns)))
        threshold = floor - 1 + rows + math.ceil(tail * sigma + 0.5 + 1e-3)
        counts = [np.bincount(codes[codes >= 0]) for codes in columns]
        present = [np.flatnonzero(count >= max(floor, 1)) for count in counts]
        noisy = self._blur_counts([c[p] for c, p in zip(counts, present, strict=True)], sigma)
        found = [
            {int(code): float(n) for code, n in zip(codes, values, strict=True) if n >= threshold}
            for codes, values in zip(present, noisy, strict=True)
        ]
        return Frequent(found, sigma, threshold)

    def clipped_sum(
        self, name: str, share: float, vectors: RowVectors, weights: Floats, clip: float
    ) -> Floats:
        """Sum weight times vector over the rows, each term first shrunk to norm `clip` = Δ.

        A row whose norm is 0, infinite or NaN gets no weight.
        """
        sigma = self._spend(name, self._SUMS, share, clip)
        norms = vectors.norms
        limits = np.divide(clip, norms, out=np.zeros(len(norms)), where=norms > 1e-150)
        return self._blur_values(vectors.weighted_sum(bounded(weights, limits)), sigma, clip)

    def worst_pairs(
        self,
        name: str,
        share: float,
        columns: Sequence[Ints],
        handicaps: Mapping[tuple[int, int], float],
        weights: Floats,
        clip: float,
        most: int,
    ) -> list[tuple[int, int]]:
        """Pick up to `most` pairs of columns in whose cross table the weights cancel out least.

        A pair scores the sizes of its cells' sums, added up, less its public handicap. A row moves
        one cell by at most `clip`, and so the difference of two scores by at most twice that. Each
        pick is `choose` among the pairs left and "stop", which scores 0.
        """
        weights = bounded(weights, clip)
        scores = {}
        for (first, second), handicap in handicaps.items():
            cells = columns[first].astype(np.intp) * (int(columns[second].max(initial=0)) + 1)
            sums = np.bincount(cells + columns[second], weights)
            scores[first, second] = float(np.abs(sums).sum()) - handicap
        picked: list[tuple[int, int]] = []
        while scores and len(picked) < most:
            winner = self.choose(name, share / most, np.array([*scores.values(), 0.0]), 2 * clip)
            if winner == len(scores):
                break
            picked.append(list(scores)[winner])
            del scores[picked[-1]]
        return picked

    def _scale(self, share: float, sensitivity: float) -> float:
        return self.sigma(share, sensitivity)

    def _step(self, name: str, mechanism: str, share: float, delta: float) -> Step:
        return Step(name, mechanism, share, self._total_mu * math.sqrt(share), delta)

    def _count_deviation(self, scale: float) -> float:
        return math.hypot(scale, min(scale, 12**-0.5))  # rounding adds variance

    def _blur_whole(self, exact: Ints, scale: float) -> Floats:
        return (exact + self._noise.whole(scale, len(exact))).astype(np.float64)

    def _blur_values(self, exact: Floats, scale: float, sensitivity: float) -> Floats:
        self._caveats[_FLOATS] = None
        return self._noise.blur(exact, scale)
