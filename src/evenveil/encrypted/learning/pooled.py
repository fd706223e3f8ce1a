"""A table that several owners encrypt, a ciphertext to a column, and its moments."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from evenveil._base import Floats, InputError, check_number, envelope
from evenveil.crypto.ciphertext import Ciphertext
from evenveil.crypto.keys import PublicKey
from evenveil.encrypted.learning.assisted import Assisted, Helper
from evenveil.encrypted.learning.protocol import add_up, read_numbers, several
from evenveil.tables.frames import check_aligned, column_names

Tables = bytes | Sequence[bytes | Sequence[bytes]]
"""Different rows, each given as one message or as several that hold its different columns."""

Batch = dict[str, list[Ciphertext]]
"""The columns of each role, for as many rows as a ciphertext holds. Rows of zeros fill it up."""

PRESENT = "present"
SHAPES = (
    "The evaluator learns how many rows and columns each owner has, and the names of the columns."
)
OWNERS = "The owners learn nothing."


@dataclass(frozen=True)
class Pool:
    batches: list[Batch]
    rows: int
    names: Sequence[str] = ()

    def width(self, role: str) -> int:
        return len(self.batches[0].get(role, ()))

    @property
    def lift(self) -> int:
        """The factor that keeps one row's share of a mean well above the cipher's noise."""
        return math.ceil(self.rows / 512)

    def means(self, helper: Helper, sums: Sequence[Ciphertext], factor: int = 1) -> Ciphertext:
        """Return the mean over the rows of each of `sums`, which are added up over the batches."""
        bound = max(total.bound for total in sums) / len(self.batches)
        slots = len(sums[0])
        gain = min(max(slots // self.rows, 1), 32)  # so that few rows are not lost in the padding
        lifted = sums if gain == 1 else [total * gain for total in sums]
        return helper.means(lifted, factor * slots / self.rows / gain).within(factor * bound)

    def moments(
        self, helper: Helper, left: Sequence[str], right: Sequence[str], factor: int = 1
    ) -> Ciphertext:
        """Return the mean product of each column of the roles `left` with each one of `right`."""
        sides = [
            [(role, place) for role in roles for place in range(self.width(role))]
            for roles in (left, right)
        ]
        sums: dict[frozenset[tuple[str, int]], Ciphertext] = {}
        for (a, i), (b, j) in itertools.product(*sides):
            if (pair := frozenset([(a, i), (b, j)])) not in sums:
                sums[pair] = add_up(batch[a][i] * batch[b][j] for batch in self.batches)
        return self.means(
            helper, [sums[frozenset(pair)] for pair in itertools.product(*sides)], factor
        )


@dataclass(frozen=True, kw_only=True)
class Pooled(Assisted):
    bound: float = 4.0
    _widest: ClassVar[int] = 63

    def __post_init__(self) -> None:
        object.__setattr__(self, "bound", check_number("bound", self.bound, 1.0, 16.0))

    def _features(self, X: Any) -> dict[str, Floats]:
        return {} if X is None else {"X": read_numbers(X, "X", self.bound).T}

    def _table(self, public: PublicKey, roles: dict[str, Floats], X: Any, **others: Any) -> bytes:
        """Encrypt `roles[name][column, row]`, which were read from `X` and the `others`."""
        check_aligned(X=X, **others)
        if not roles:
            raise InputError("There is nothing to encrypt.")
        slots, columns = self._fitting(public).slots, np.concatenate(list(roles.values()))
        rows = columns.shape[1]
        padded = np.pad(columns, [(0, 0), (0, -rows % slots)]).reshape(len(columns), -1, slots)
        vectors = (
            public.encrypt(column, bound=self.bound)
            for batch in padded.swapaxes(0, 1)
            for column in batch
        )
        widths = {role: len(part) for role, part in roles.items()}
        return self._seal("table", vectors, rows=rows, widths=widths, names=column_names(X) or [])

    def _pool(self, public: PublicKey, tables: Tables, needs: dict[str, int | None]) -> Pool:
        """Join the owners' messages. `needs` gives the width of each role, or None for any."""
        batches: list[Batch] = []
        total, layouts = 0, set()
        for entry in several(tables, "tables"):
            with envelope.checked("The table"):
                own, rows, names = self._side_by_side(public, several(entry, "tables"))
            layouts.add((*(len(own[0].get(role, ())) for role in needs), *names))
            batches, total = batches + own, total + rows
        if len(layouts) > 1:
            raise InputError("The owners' tables must have the same columns, in the same order.")
        pool = Pool(batches, total, names)
        for role, width in needs.items():
            if not pool.width(role):
                raise InputError(f"No owner gave {role}.")
            if width not in (None, pool.width(role)):
                raise InputError(f"Several owners gave {role} for the same rows.")
        if pool.width("X") > self._widest:
            raise InputError(f"X has {pool.width('X')} columns. The limit is {self._widest}.")
        return pool

    def _side_by_side(
        self, public: PublicKey, contents: Sequence[bytes]
    ) -> tuple[list[Batch], int, list[str]]:
        messages = [self._open(public, "table", content) for content in contents]
        rows, slots = messages[0].facts["rows"], public.slots
        if any(message.facts["rows"] != rows for message in messages):
            raise InputError("Owners of different columns must have the same rows, in one order.")
        batches: list[Batch] = [{} for _ in range(math.ceil(rows / slots))]
        for message in messages:
            roles = [role for role, width in message.facts["widths"].items() for _ in range(width)]
            places = itertools.product(batches, roles)
            for (batch, role), vector in zip(places, message.vectors, strict=True):
                batch.setdefault(role, []).append(vector)
        for start, batch in zip(range(0, rows, slots), batches, strict=True):
            batch[PRESENT] = [public.encrypt(np.arange(start, start + slots) < rows, bound=1)]
        return batches, rows, [name for message in messages for name in message.facts["names"]]


def dot(columns: Sequence[Ciphertext], weights: Sequence[Ciphertext]) -> Ciphertext:
    return add_up(column * weight for column, weight in zip(columns, weights, strict=True))
