"""Ridge regression on a table whose rows or columns have different owners."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from evenveil._base import Floats, InputError, check_number
from evenveil.crypto.keys import PublicKey, SecretKey
from evenveil.encrypted.learning.arithmetic import LEAST_EIGENVALUE, solve
from evenveil.encrypted.learning.assisted import MASKED, Ask, Helper
from evenveil.encrypted.learning.pooled import OWNERS, PRESENT, SHAPES, Pooled, Tables
from evenveil.encrypted.learning.protocol import read_column

DESIGN = ("X", PRESENT)
"""The features, and last the column of ones."""


@dataclass(frozen=True, kw_only=True)
class RidgeModel(Pooled):
    alpha: float = 1e-3
    _learns: ClassVar[tuple[str, ...]] = (
        f"The key holder learns the coefficients and the shapes of the tables. {MASKED} Exact "
        "coefficients of a few rows, or of two tables that differ by a row, can reveal that row.",
        SHAPES,
        OWNERS,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("alpha", self.alpha, 1e-5, 100.0)

    def decrypt(self, secret: SecretKey, result: bytes) -> tuple[Floats, float]:
        """As the key holder, return the coefficients and the intercept."""
        weights = self._reveal(secret, "result", result)[1][0]
        return weights[:-1], float(weights[-1])


@dataclass(frozen=True, kw_only=True)
class EncryptedLinearRegression(RidgeModel):
    """Ridge regression on data that is split by rows, by columns or both.

    After Hall, Fienberg and Nardi (2011), with CKKS and a key holder in place of threshold
    Paillier. The normal equations are formed and solved on ciphertexts, so that nobody sees them.
    It minimises the mean squared error plus `alpha` times the sum of the squared weights.

    Parameters
    ----------
    bound
        No feature or target is further from zero. Standardise them, by public figures.
    alpha
        Also applies to the intercept. It must be at least (columns · bound² + 1) / 2^20. Near
        that limit, columns that repeat one another may share their weight unevenly.
    """

    _title: ClassVar[str] = "Linear regression"

    def encrypt(self, public: PublicKey, X: Any = None, y: Any = None) -> bytes:
        """As an owner, encrypt the features or targets that you hold."""
        target = {} if y is None else {"y": read_column(y, "y", self.bound)[None]}
        return self._table(public, self._features(X) | target, X, y=y)

    def fit(self, public: PublicKey, tables: Tables, ask: Ask) -> bytes:
        """As the evaluator, return the encrypted weights.

        `tables` lists different rows. An entry that is itself a list holds different columns of
        the same rows. `ask` carries each request to the key holder's `assist`.
        """
        helper, pool = Helper(self, public, ask), self._pool(public, tables, {"X": None, "y": 1})
        trace = pool.width("X") * self.bound**2 + 1
        if self.alpha < trace * LEAST_EIGENVALUE:
            raise InputError(
                f"With {pool.width('X')} columns up to {self.bound:g}, the cipher's noise could "
                f"outweigh alpha. Raise it to {1.01 * trace * LEAST_EIGENVALUE:.3g}."
            )
        ridge = self.alpha * np.eye(pool.width("X") + 1).ravel()
        matrix = pool.moments(helper, DESIGN, DESIGN) + ridge
        right, longest = pool.moments(helper, DESIGN, ["y"]), self.bound / math.sqrt(self.alpha)
        return helper.result(solve(helper, matrix, right, self.alpha, trace + self.alpha, longest))
