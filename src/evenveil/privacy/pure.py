"""Pure ε-differential privacy: Laplace noise, and costs that simply add up."""

import math
from dataclasses import replace

import numpy as np

from evenveil._base.types import Floats, Ints
from evenveil.privacy.budget import Budget
from evenveil.privacy.guarantee import Step
from evenveil.privacy.noise import Noise
from evenveil.privacy.spending import Spending
from evenveil.privacy.terms import Terms
from evenveil.tables.schema import Schema

_MARGIN = 1e-5
_GRID = 2.0**-20


class PureBudget(Spending):
    """The ε of one release, spent in shares. It needs no δ.

    Privacy argument. A call with share s adds Laplace noise of scale kΔ/(sε), where Δ bounds how
    far one row moves its result in the L1 norm, so it is sε-DP (Dwork, McSherry, Nissim and Smith
    2006). Shares may depend on earlier results; their sum is held to 1, so the whole is ε-DP
    (Rogers, Roth, Ullman and Vadhan 2016). The noise is drawn exactly, on whole numbers. Other
    values are first rounded to a grid so fine that Δ grows by one part in a million; a margin of
    one part in 100,000 covers that, and the rounding of sums.

    If the terms do grant a δ, only `lend` and other steps that say so use it, and theirs add up.
    """

    order = 1
    _COUNTS = "counts with exact discrete Laplace noise"
    _SUMS = "bounded values with exact discrete Laplace noise"
    _PER_LOG_ODDS = 1.0

    @property
    def has_delta(self) -> bool:
        """Whether any δ is left."""
        return self._terms.delta > 0 and self._delta_left > 1e-9

    def epsilon(self, share: float) -> float:
        """Return the ε that `share` allows each row. Public."""
        return share * self._terms.epsilon * (1 - _MARGIN) / self._terms.rows_per_person

    def deviation(self, share: float, histograms: int = 1) -> float:
        return math.sqrt(2) * self._scale(share, histograms)

    def lend(self, name: str, share: float, delta_share: float) -> Budget:
        """Turn these shares of ε and δ into a Gaussian budget, which can name categories."""
        delta = self._take_delta(delta_share)
        self._spend(name, "Gaussian mechanisms under one (ε, δ)", share, 1.0, delta)
        return _Loan(self, self.epsilon(share) * self._terms.rows_per_person, delta)

    def _scale(self, share: float, sensitivity: float) -> float:
        return sensitivity / self.epsilon(share)

    def _step(self, name: str, mechanism: str, share: float, delta: float) -> Step:
        return Step(name, mechanism, share, 0.0, delta, share * self._terms.epsilon)

    def _count_deviation(self, scale: float) -> float:
        return max(math.sqrt(2 * math.exp(-1 / scale)) / -math.expm1(-1 / scale), 1e-9)

    def _blur_whole(self, exact: Ints, scale: float) -> Floats:
        return self._noise.laplace(exact, scale)

    def _blur_values(self, exact: Floats, scale: float, sensitivity: float) -> Floats:
        step = sensitivity * _GRID / max(exact.size, 1)
        whole = np.rint(np.clip(exact / step, -(2.0**62), 2.0**62)).astype(np.int64)
        return self._noise.laplace(whole.ravel(), scale / step).reshape(exact.shape) * step


class _Loan(Budget):
    """A part of a `PureBudget`, which has already paid for it."""

    def __init__(self, lender: PureBudget, epsilon: float, delta: float) -> None:
        self._lender = lender
        terms = replace(lender._terms)
        vars(terms).update(epsilon=epsilon, delta=delta)  # a part may lie under the usual limits
        super().__init__(terms, "", lender._schema)
        self._caveats = lender._caveats

    def _pay(self, purpose: str) -> Noise:
        return self._lender._noise


def open_budget(terms: Terms, purpose: str, schema: Schema) -> Spending:
    """Charge the ledger, and return a Gaussian budget, or a pure one if δ is 0."""
    return (Budget if terms.delta else PureBudget)(terms, purpose, schema)
