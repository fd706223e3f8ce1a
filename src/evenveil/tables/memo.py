"""Answers that are kept in memory, so that a few rows need not pay what a column's rules cost.

Each call into polars takes about 0.1 ms however few its rows. Nothing here is part of a model, so
no cell can reach a file, a pickle or a copy by way of it.
"""

import functools
import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Generic, TypeVar

import polars as pl

from evenveil._base import Ints

FEW = 256
"""Up to so many rows are looked up one at a time."""
_LONGEST = 100  # letters of a cell that is kept
K = TypeVar("K")
V = TypeVar("V")


class Memo(Generic[V]):
    """What the rules made of at `most` so many cells. It holds no rule of its own."""

    def __init__(self, most: int) -> None:
        self._known: dict[Hashable, V] = {}
        self._most = most
        self.get = self._known.get

    def keep(self, cells: Sequence[Hashable], answers: Sequence[V]) -> None:
        if len(self._known) + len(cells) > self._most:
            self._known.clear()
        for cell, answer in zip(cells, answers, strict=True):
            if not isinstance(cell, str) or len(cell) <= _LONGEST:
                self._known[cell] = answer


def once_each(work: Callable[[K], V]) -> Callable[[K], V]:
    """Keep what `work` makes of a frozen object while that lives. It must not refer to it."""
    known: dict[int, V] = {}

    @functools.wraps(work)
    def recall(owner: K) -> V:
        if id(owner) not in known:
            known[id(owner)] = work(owner)
            weakref.finalize(owner, known.pop, id(owner), None)
        return known[id(owner)]

    return recall


def picked(values: pl.Series, places: Ints, name: str) -> pl.Series:
    """Return the one of `values` at each of the `places`."""
    if len(places) > FEW or len(values) > FEW:
        return values.gather(places).alias(name)
    listed = values.to_list()
    return pl.Series(name, [listed[place] for place in places.tolist()], dtype=values.dtype)


def texts_at(texts: Sequence[str | None], places: Ints, name: str = "") -> pl.Series:
    """Do the same for a list of `texts`."""
    if len(places) > FEW:
        return pl.Series(name, texts, dtype=pl.String).gather(places)
    return pl.Series(name, [texts[place] for place in places.tolist()], dtype=pl.String)
