"""Lloyd's k-means on an encrypted table."""

import itertools
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from evenveil._base import Floats, InputError, check_number
from evenveil.crypto.ciphertext import Ciphertext
from evenveil.crypto.keys import PublicKey, SecretKey
from evenveil.encrypted.learning import arithmetic
from evenveil.encrypted.learning.assisted import MASKED, Ask, Helper
from evenveil.encrypted.learning.pooled import OWNERS, PRESENT, SHAPES, Pool, Pooled, Tables, dot
from evenveil.encrypted.learning.protocol import read_numbers


@dataclass(frozen=True, kw_only=True)
class EncryptedKMeans(Pooled):
    """k-means in which nobody sees a row, a distance, an assignment or a centre on its way.

    After Wu and others (2020) and Catak and others (2020), with CKKS. Each pair of centres is
    compared by a polynomial, so a round's time grows with the square of `n_clusters`. A row whose
    two squared distances differ by less than columns · bound² / 4,096 is shared between them. A
    centre counts as one more row of its own cluster, so that an empty one stays where it is.

    Parameters
    ----------
    rounds
        All are run, since stopping early would show when the centres settled.
    bound
        No value is further from zero. Standardise the columns, by public figures.
    """

    n_clusters: int = 3
    rounds: int = 8
    _title: ClassVar[str] = "k-means"
    _learns: ClassVar[tuple[str, ...]] = (
        f"The key holder learns the final centres and the shapes of the tables. {MASKED} The "
        "centre of a cluster of one row gives that row away.",
        SHAPES,
        OWNERS,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("n_clusters", self.n_clusters, 2, 16)
        check_number("rounds", self.rounds, 1, 1000)

    def encrypt(self, public: PublicKey, X: Any) -> bytes:
        """As an owner, encrypt your rows or columns."""
        return self._table(public, self._features(X), X)

    def fit(self, public: PublicKey, tables: Tables, ask: Ask, *, init: Any = None) -> bytes:
        """As the evaluator, return the encrypted centres. See `EncryptedLinearRegression.fit`.

        `init` holds the first centres, which are by default fixed points near zero.
        """
        helper, pool = Helper(self, public, ask), self._pool(public, tables, {"X": None})
        shape = (self.n_clusters, pool.width("X"))
        if init is None:
            init = np.random.default_rng(0).uniform(-1, 1, shape) * self.bound / 8
        start = read_numbers(init, "init", self.bound)
        if start.shape != shape or len(np.unique(start, axis=0)) < len(start):
            raise InputError(f"init must hold {shape[0]} different centres of {shape[1]} columns.")
        centres = public.encrypt(start.ravel(), bound=self.bound)
        for _ in range(self.rounds):
            centres = self._round(helper, pool, centres)
        return helper.result(centres)

    def decrypt(self, secret: SecretKey, result: bytes) -> Floats:
        """As the key holder, return the centres as rows."""
        return np.reshape(self._reveal(secret, "result", result)[1][0], (self.n_clusters, -1))

    def _round(self, helper: Helper, pool: Pool, centres: Ciphertext) -> Ciphertext:
        sizes, slots = {"k": self.n_clusters, "j": pool.width("X")}, helper.public.slots
        flat = helper.split([centres], "kj->kjn", len(centres), n=slots, **sizes)
        each = [flat[start : start + sizes["j"]] for start in range(0, len(flat), sizes["j"])]
        batches = [b | {"members": self._nearest(helper, b["X"], each)} for b in pool.batches]
        joined = Pool(batches, pool.rows + 1)
        lift, own = joined.lift, joined.lift / joined.rows
        sums = joined.moments(helper, ["members"], ["X"], lift) + helper.scaled(centres, own)
        counts = helper.move(joined.moments(helper, ["members"], [PRESENT], lift), "k->kj", **sizes)
        return arithmetic.divide(helper, sums, counts + own, 1 / joined.rows, self.bound, lift)

    def _nearest(
        self, helper: Helper, columns: list[Ciphertext], centres: list[list[Ciphertext]]
    ) -> list[Ciphertext]:
        """Return, for each centre, 1 in the rows to which it is the nearest."""
        # The squared distance, less the row's own square, as a share of the largest there can be.
        shrink = 1 / (4 * len(columns) * self.bound**2)
        distances = [
            dot([c - 2 * x for c, x in zip(centre, columns, strict=True)], centre) * shrink
            for centre in centres
        ]
        wins: list[list[Ciphertext]] = [[] for _ in centres]
        for a, b in itertools.combinations(range(len(centres)), 2):
            nearer = arithmetic.step(helper, distances[b] - distances[a])
            wins[a].append(nearer)
            wins[b].append((1 - nearer).within(1))
        members = []
        for member, *others in wins:
            for other in others:
                (member,) = helper.fresh(member * other, levels=1)
            members.append(member)
        return members
