"""Principal components of an encrypted table."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from evenveil._base import Floats, InputError, check_number
from evenveil.crypto.ciphertext import Ciphertext
from evenveil.crypto.keys import PublicKey, SecretKey
from evenveil.encrypted.learning import arithmetic
from evenveil.encrypted.learning.assisted import MASKED, Ask, Helper
from evenveil.encrypted.learning.pooled import OWNERS, PRESENT, SHAPES, Pooled, Tables

_FAINTEST = 2.0**-14  # the least variance that is analysed, as a share of the most there can be
_RIDGE = _FAINTEST / 2


@dataclass(frozen=True, kw_only=True)
class EncryptedPCA(Pooled):
    """Principal components by the power method, on a covariance that nobody sees.

    After Panda (2021). The covariance is squared and divided by its trace `rounds` times, which is
    2^`rounds` steps of the power method, and leaves the projection onto the first component. That
    is taken off, and so on. Two variances must differ by about 10 / 2^`rounds` of their size,
    and a component needs a variance of columns · bound² / 16,384.

    Parameters
    ----------
    bound
        No value is further from zero. Standardise the columns, by public figures.
    """

    n_components: int = 2
    rounds: int = 8
    _title: ClassVar[str] = "Principal components"
    _learns: ClassVar[tuple[str, ...]] = (
        "The key holder learns the components, their variances and the shapes of the tables; where "
        f"two variances are too close to tell apart, a blend of both components. {MASKED}",
        SHAPES,
        OWNERS,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("n_components", self.n_components, 1, self._widest)
        check_number("rounds", self.rounds, 1, 16)

    def encrypt(self, public: PublicKey, X: Any) -> bytes:
        """As an owner, encrypt your rows or columns."""
        return self._table(public, self._features(X), X)

    def fit(self, public: PublicKey, tables: Tables, ask: Ask) -> bytes:
        """As the evaluator, return the encrypted result. See `EncryptedLinearRegression.fit`."""
        helper, pool = Helper(self, public, ask), self._pool(public, tables, {"X": None})
        size = pool.width("X")
        if size < self.n_components:
            raise InputError(f"{size} columns have no {self.n_components} components.")
        sizes, top = {"i": size, "j": size}, size * self.bound**2
        mean = pool.moments(helper, ["X"], [PRESENT])
        outer = helper.move(mean, "i->ij", **sizes) * helper.move(mean, "j->ij", **sizes)
        covariance = (pool.moments(helper, ["X"], ["X"]) - outer).within(self.bound**2)
        found = []
        for _ in range(self.n_components):
            # Where no variance is left, the cipher's noise could make a trace negative, and the
            # division would run away. A ridge, and squaring as P Pᵀ, keep each trace positive.
            ridged = helper.scaled(covariance, 1 / top) + _RIDGE * np.eye(size).ravel()
            power = _unit_trace(helper, ridged, _RIDGE)
            for _ in range(self.rounds):
                turned = helper.move(power, "ij->ji", **sizes)
                power = _unit_trace(helper, arithmetic.product(helper, power, turned), 1 / size)
            power, covariance = helper.fresh(power, covariance)
            variance = helper.move(power * covariance, "n->", size**2, n=size**2).within(top)
            covariance = (covariance - variance * power).within(top)
            found += [power, variance]
        return helper.result(*found)

    def decrypt(self, secret: SecretKey, result: bytes) -> tuple[Floats, Floats]:
        """As the key holder, return the components as rows, and the variance along each."""
        values, components = self._reveal(secret, "result", result)[1], []
        variances = np.concatenate(values[1::2])
        for number, (projection, variance) in enumerate(
            zip(values[::2], variances, strict=True), 1
        ):
            weights, axes = np.linalg.eigh(projection.reshape(math.isqrt(len(projection)), -1))
            if not (
                abs(weights[-1] - 1) < 0.01 and variance > _FAINTEST * len(axes) * self.bound**2
            ):
                raise InputError(
                    f"Component {number} did not settle: its variance is too small, or too close "
                    "to the next. Ask for fewer components, or more `rounds`."
                )
            components.append(axes[:, -1] * np.sign(max(axes[:, -1], key=abs)))
        return np.array(components), variances


def _unit_trace(helper: Helper, matrix: Ciphertext, floor: float) -> Ciphertext:
    size, matrix = math.isqrt(len(matrix)), matrix.within(1)
    trace = helper.move(matrix * np.eye(size).ravel(), "n->m", size**2, n=size**2, m=size**2)
    return arithmetic.divide(helper, matrix, trace, floor, 1)
