"""Collaborative filtering on encrypted ratings."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from evenveil._base import Floats, InputError, check_number
from evenveil.crypto.keys import PublicKey, SecretKey
from evenveil.encrypted.learning import arithmetic
from evenveil.encrypted.learning.assisted import MASKED, Ask, Helper
from evenveil.encrypted.learning.pooled import Pool, Pooled, Tables, dot
from evenveil.encrypted.learning.protocol import read_numbers
from evenveil.tables.frames import column_names

_GRID = 128  # a taste's entries are whole multiples of one over this
_SHRINK = 0.4  # keeps a rounded cosine, less the threshold, within [-1, 1]
_BLUR = 1e-3  # covers the comparison's noise, which each user's ratings multiply


@dataclass(frozen=True, kw_only=True)
class EncryptedRecommender(Pooled):
    """Each item's mean rating among the users whose taste is like the asker's.

    After Erkin, Veugen, Toft and Lagendijk (2012), with CKKS, and the asker as the key holder.
    Taste is the cosine between two users' ratings, each less that user's mean. Which items anyone
    has rated is encrypted too.

    Tastes are rounded, which moves a cosine by about 0.003, and the threshold lies midway between
    two cosines that can then arise. So nobody counts in part: the fractions in the sums would
    spell out that user's ratings.

    Parameters
    ----------
    threshold
        The cosine above which a user is a neighbour.
    bound
        No rating is further from zero.
    """

    threshold: float = 0.3
    bound: float = 5.0
    _title: ClassVar[str] = "Recommendation"
    _widest: ClassVar[int] = 1000
    _learns: ClassVar[tuple[str, ...]] = (
        "The key holder, who asks, learns for each item how many neighbours rated it and their "
        f"mean rating, and the shapes of the tables. {MASKED} Where one neighbour rated an item, "
        "that is their rating, and chosen or repeated queries can single a user out.",
        "The evaluator learns how many users each owner has, the names of the items, and that a "
        "query was made.",
        "The owners learn nothing.",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("threshold", self.threshold, 0.001, 0.999)

    def encrypt(self, public: PublicKey, ratings: Any) -> bytes:
        """As an owner, encrypt a row for each user and a column for each item. Unrated is blank."""
        values = read_numbers(ratings, "ratings", self.bound, blanks=True)
        rated = ~np.isnan(values)
        roles = {"X": _tastes(values), "ratings": np.nan_to_num(values), "rated": rated}
        return self._table(public, {role: part.T * 1.0 for role, part in roles.items()}, ratings)

    def query(self, public: PublicKey, ratings: Any) -> bytes:
        """As the asker, encrypt your own rating of each item, in the order of the columns."""
        values = read_numbers(ratings, "ratings", self.bound, blanks=True)
        if 1 not in values.shape:
            raise InputError("A query holds the ratings of one user.")
        taste = self._fitting(public).encrypt(_tastes(values.reshape(1, -1))[0], bound=1)
        return self._seal("query", [taste], names=column_names(ratings) or [])

    def recommend(self, public: PublicKey, tables: Tables, query: bytes, ask: Ask) -> bytes:
        """As the evaluator, return the encrypted sums. `tables` hold different users."""
        if not isinstance(tables, bytes) and not all(isinstance(t, bytes) for t in tables):
            raise InputError("Each owner must hold all the ratings of its users.")
        helper, pool = Helper(self, public, ask), self._pool(public, tables, {"X": None})
        asked, items = self._open(public, "query", query), pool.width("X")
        names = asked.facts.get("names") or pool.names
        if [*map(len, asked.vectors)] != [items] or names != (pool.names or names):
            raise InputError(f"The query must rate the table's {items} items, in their order.")
        each = helper.split(asked.vectors, "j->j", items, _SHRINK, j=items)
        spacing = _SHRINK / _GRID**2
        cut = (math.floor(self.threshold * _GRID**2) + 0.5) * spacing
        batches = [
            batch | {"near": [arithmetic.step(helper, dot(batch["X"], each) - cut, spacing / 4)]}
            for batch in pool.batches
        ]
        means = Pool(batches, pool.rows).moments(helper, ["ratings", "rated"], ["near"])
        return helper.result(means * pool.rows, blur=_BLUR)

    def decrypt(self, secret: SecretKey, result: bytes) -> tuple[Floats, Floats]:
        """As the asker, return each item's mean rating, or NaN, and how many ratings it is of."""
        sums, counts = np.split(self._reveal(secret, "result", result)[1][0], 2)
        counts = counts.round() + 0.0
        return sums / np.where(counts > 0, counts, np.nan), counts


def _tastes(ratings: Floats) -> Floats:
    """Centre each row's ratings, scale it to length 1 and round it. An even row has no taste."""
    rated = ~np.isnan(ratings)
    means = np.nansum(ratings, axis=1, keepdims=True) / rated.sum(axis=1, keepdims=True).clip(1)
    centred = np.where(rated, ratings - means, 0.0)
    lengths = np.linalg.norm(centred, axis=1, keepdims=True)
    return np.asarray(np.rint(_GRID * centred / np.where(lengths > 1e-9, lengths, np.inf)) / _GRID)
