"""(ε, δ)-differential privacy: Gaussian noise, and costs that add up in squares."""

import math
from collections.abc import Mapping, Sequence
from statistics import NormalDist
from typing import Protocol

import numpy as np

from evenveil._base import Floats, InputError, Ints
from evenveil.privacy.accountant.base import Accountant, clamp
from evenveil.privacy.accounting.filter import Gaussian
from evenveil.privacy.accounting.gdp import gaussian_mu
from evenveil.privacy.config import PrivacyConfig
from evenveil.privacy.guarantee import Step
from evenveil.tables.schema import Schema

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


def clipped(vectors: RowVectors, weights: Floats, clip: float) -> Floats:
    """Return the exact sum that `GaussianAccountant.clipped_sum` adds noise to."""
    norms = vectors.norms
    limits = np.divide(clip, norms, out=np.zeros(len(norms)), where=norms > 1e-150)
    return vectors.weighted_sum(clamp(weights, limits))


class GaussianAccountant(Accountant):
    """The (ε, δ) of one release, spent in shares of Gaussian differential privacy.

    Privacy argument. Three quarters of δ buy a total μ. A call with share s adds Gaussian noise
    of σ = kΔ/(μ√s), where Δ bounds how far one row moves its result, so it is μ√s-GDP. Shares may
    depend on earlier results; their sum is held to 1, so the whole is μ-GDP. `select_partitions`
    can also name a value that only the added unit brought over its floor. Whatever the other noise,
    all such events together have probability at most d = δ/4. So a set of results with probability
    P in the μ-GDP run has between (1 - d)P and P + d here, which adds d to δ in either direction.
    """

    order = 2
    _NAMING = 0.25
    _COUNTS = "counts with exact discrete Gaussian noise"
    _SUMS = "clipped sums with floating-point Gaussian noise"
    _PER_LOG_ODDS = math.sqrt(math.pi / 8)  # the steepest slope of the probit against the log-odds

    def __init__(self, privacy: PrivacyConfig, purpose: str, schema: Schema) -> None:
        if not privacy.delta:
            raise InputError(
                "This method adds Gaussian noise, so delta must be a positive number, such as "
                "1e-6. The learners in evenveil.models can do with delta = 0."
            )
        super().__init__(privacy, purpose, schema)
        self._total_mu = self.gaussian_cost(privacy).mu

    @classmethod
    def gaussian_cost(cls, privacy: PrivacyConfig) -> Gaussian:
        mu = gaussian_mu(privacy.epsilon, privacy.delta * (1 - cls._NAMING))
        return Gaussian(mu, privacy.delta * cls._NAMING)

    @property
    def mu_per_row(self) -> float:
        """The μ that one row's worth of sensitivity can buy. Public."""
        return self._total_mu / self._privacy.max_contributions

    def sigma(self, share: float, sensitivity: float = 1.0) -> float:
        """Return the noise that `share` buys for a result that one row moves by `sensitivity`."""
        return sensitivity / (self.mu_per_row * math.sqrt(share))

    def deviation(self, share: float, histograms: int = 1) -> float:
        return self.sigma(share, math.sqrt(histograms))

    def clipped_sum(
        self, name: str, share: float, vectors: RowVectors, weights: Floats, clip: float
    ) -> Floats:
        """Sum weight times vector over the rows, each term first shrunk to norm `clip` = Δ.

        A row whose norm is 0, infinite or NaN gets no weight.
        """
        sigma = self._spend(name, self._SUMS, share, clip)
        return self._noisy_floats(clipped(vectors, weights, clip), sigma, clip)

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
        pick is `exponential_mechanism` among the pairs left and "stop", which scores 0.
        """
        weights = clamp(weights, clip)
        tables = []
        for first, second in handicaps:
            cells = columns[first].astype(np.intp) * (int(columns[second].max(initial=0)) + 1)
            tables.append(np.asarray(np.bincount(cells + columns[second], weights), float))
        pooled = zip(handicaps.items(), self._pooled(tables), strict=True)
        scores = {pair: float(np.abs(sums).sum()) - handicap for (pair, handicap), sums in pooled}
        picked: list[tuple[int, int]] = []
        while scores and len(picked) < most:
            winner = self.exponential_mechanism(
                name, share / most, np.array([*scores.values(), 0.0]), 2 * clip
            )
            if winner == len(scores):
                break
            picked.append(list(scores)[winner])
            del scores[picked[-1]]
        return picked

    def _pooled(self, sums: list[Floats]) -> list[Floats]:
        """Add the sums of any others who hold rows."""
        return sums

    def _scale(self, share: float, sensitivity: float) -> float:
        return self.sigma(share, sensitivity)

    def _step(self, name: str, mechanism: str, share: float, delta: float) -> Step:
        return Step(name, mechanism, share, self._total_mu * math.sqrt(share), delta)

    def _tail(self, scale: float, chance: float) -> int:
        return math.ceil(-NormalDist().inv_cdf(chance) * scale + 0.5 + 1e-3)

    def _count_deviation(self, scale: float) -> float:
        return math.hypot(scale, min(scale, 12**-0.5))  # rounding adds variance

    def _noisy_integers(self, exact: Ints, scale: float) -> Floats:
        return (exact + self._noise.rounded_gaussian(scale, len(exact))).astype(np.float64)

    def _noisy_floats(self, exact: Floats, scale: float, sensitivity: float) -> Floats:
        self._caveats[_FLOATS] = None
        return self._noise.add_float_gaussian(exact, scale)
