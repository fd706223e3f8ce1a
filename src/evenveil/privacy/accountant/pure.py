"""Pure ε-differential privacy: Laplace noise, and costs that simply add up."""

import math
from statistics import NormalDist

import numpy as np

from evenveil._base import Floats, Ints
from evenveil.privacy.accountant.base import Accountant
from evenveil.privacy.accountant.gaussian import GaussianAccountant
from evenveil.privacy.config import PrivacyConfig
from evenveil.privacy.guarantee import Step
from evenveil.tables.schema import Schema

_MARGIN = 1e-5
_GRID = 2.0**-20


class PureAccountant(Accountant):
    """The ε of one release, spent in shares. It needs no δ.

    Privacy argument. A call with share s adds Laplace noise of scale kΔ/(sε), where Δ bounds how
    far one row moves its result in the L1 norm, so it is sε-DP (Dwork, McSherry, Nissim and Smith
    2006). Shares may depend on earlier results; their sum is held to 1, so the whole is ε-DP
    (Rogers, Roth, Ullman and Vadhan 2016). The noise is drawn exactly, on whole numbers. Other
    values are first rounded to a grid so fine that Δ grows by one part in a million; a margin of
    one part in 100,000 covers that, and the rounding of sums.

    If the settings do grant a δ, half of it lets `select_partitions` name values, as in
    `GaussianAccountant`, and half is there for one step that needs a δ of its own.
    """

    order = 1
    _NAMING = 0.5
    _COUNTS = "counts with exact discrete Laplace noise"
    _SUMS = "bounded values with exact discrete Laplace noise"
    _PER_LOG_ODDS = 1.0

    def epsilon(self, share: float) -> float:
        """Return the ε that `share` allows each row. Public."""
        return share * self._privacy.epsilon * (1 - _MARGIN) / self._privacy.max_contributions

    def deviation(self, share: float, histograms: int = 1) -> float:
        return math.sqrt(2) * self._scale(share, histograms)

    def margin(self, sigma: float, deviations: float) -> float:
        """Laplace noise exceeds k with a chance under pᵏ, where σ² = 2p/(1 - p)²."""
        ratio = sigma**2 / (1 + sigma**2 + math.sqrt(1 + 2 * sigma**2))
        return math.log(NormalDist().cdf(-deviations)) / math.log(ratio)

    def _scale(self, share: float, sensitivity: float) -> float:
        return sensitivity / self.epsilon(share)

    def _step(self, name: str, mechanism: str, share: float, delta: float) -> Step:
        return Step(name, mechanism, share, 0.0, delta, share * self._privacy.epsilon)

    def _tail(self, scale: float, chance: float) -> int:
        return math.ceil(-scale * math.log(chance) + 1e-3)

    def _count_deviation(self, scale: float) -> float:
        return max(math.sqrt(2 * math.exp(-1 / scale)) / -math.expm1(-1 / scale), 1e-9)

    def _noisy_integers(self, exact: Ints, scale: float) -> Floats:
        return self._noise.laplace(exact, scale)

    def _noisy_floats(self, exact: Floats, scale: float, sensitivity: float) -> Floats:
        step = sensitivity * _GRID / max(exact.size, 1)
        whole = np.rint(np.clip(exact / step, -(2.0**62), 2.0**62)).astype(np.int64)
        return self._noise.laplace(whole.ravel(), scale / step).reshape(exact.shape) * step


def open_accountant(privacy: PrivacyConfig, purpose: str, schema: Schema) -> Accountant:
    """Charge the ledger, and return a Gaussian budget, or a pure one if δ is 0."""
    return (GaussianAccountant if privacy.delta else PureAccountant)(privacy, purpose, schema)
