"""Values that a model did not meet in training, which are the mark of a broken feed.

All of this reads new rows exactly, so nothing private may call it.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

import numpy as np
import polars as pl

from evenveil._base.errors import InputError
from evenveil._base.types import Floats, Ints
from evenveil.tables.bins import Bins
from evenveil.tables.cells import BLANK, keys
from evenveil.tables.groups import Attribute
from evenveil.tables.notation import Notation
from evenveil.tables.table import Table

_WORDS = ("", "unreadable", "unknown", "out of range", "blank")
_USUAL, _UNREADABLE, _UNKNOWN, _OUTSIDE, _BLANK = range(len(_WORDS))
_FEWEST_ROWS, _ENOUGH_ROWS = 10, 1_000  # to speak of most rows, and to tell how many
_MOST = 0.5
_RARE = 0.02  # a blank is expected where more of the training rows had one
_allowed = ContextVar("unusual", default=False)


@dataclass(frozen=True)
class Expected:
    """A column's `bins`, and the shares of training rows that were "other", blank or outside
    the usual range."""

    bins: Bins
    other: float
    blank: float
    outside: float = 0.0

    @classmethod
    def of(cls, bins: Bins, shares: Floats) -> "Expected":
        """`shares` estimates those of the training rows in each bin."""
        outside = 0.0
        if bins.usual:
            first, last = np.searchsorted(bins.edges, bins.usual[::2], side="right")
            outside = float(shares[:first].sum() + shares[last + 1 : bins.intervals].sum())
        return cls(bins, float(shares[bins.other]), float(shares[bins.other + 1]), outside)

    @property
    def name(self) -> str:
        return self.bins.name

    @property
    def share(self) -> float:
        """The share of training rows that `codes` would have marked."""
        return self.other + self.outside + self.blank * (self.blank <= _RARE)

    def codes(self, table: Table, notation: Notation) -> Ints:
        bins = self.bins
        cells = bins.read(table[bins.name], notation)
        placed, codes = bins.place(cells), np.zeros(len(table), dtype=np.int8)
        if bins.usual:
            low, _, high = bins.usual
            late = (cells.values > high) & (bins.type != "date")  # new rows are bound to be later
            codes[(placed < bins.intervals) & ((cells.values < low) | late)] = _OUTSIDE
        codes[placed == bins.other] = _UNREADABLE if bins.intervals else _UNKNOWN
        codes[placed > bins.other] = _BLANK if self.blank <= _RARE else _USUAL
        return codes

    def lost_blanks(self, table: Table) -> bool:
        """Say whether a column that was only sometimes blank now nearly always is."""
        share = np.mean(keys(table[self.name]).codes == BLANK) if self.blank > _RARE else 0.0
        return bool(share > _MOST + self.blank)


@dataclass(frozen=True)
class ExpectedGroup:
    """A sensitive column that a decision reads."""

    attribute: Attribute
    column: pl.Series

    def codes(self) -> Ints:
        named = self.attribute.place(self.column) < len(self.attribute.named)
        return np.select([named, keys(self.column).codes == BLANK], [_USUAL, _BLANK], _UNKNOWN)


def flags_of(
    table: Table,
    expected: Sequence[Expected],
    notation: Notation,
    groups: Sequence[ExpectedGroup] = (),
) -> pl.Series:
    """Name each row's unusual values, as in "age: out of range; city: unknown"; else null."""
    coded = [(column.name, column.codes(table, notation)) for column in expected]
    coded += [(group.attribute.column, group.codes()) for group in groups]
    texts = [
        pl.Series([None, *(f"{name}: {word}" for word in _WORDS[1:])]).gather(codes)
        for name, codes in coded
        if codes.any()
    ]
    if not texts:
        return pl.Series("flags", dtype=pl.String).clear(len(table))
    joined = pl.concat_str(map(pl.lit, texts), separator="; ", ignore_nulls=True)
    return pl.select(flags=joined.replace("", None)).to_series()


def complaints(table: Table, expected: Sequence[Expected], notation: Notation) -> Iterator[str]:
    """Tell of each column in which most values are unusual, beyond what training saw."""
    if len(table) < _FEWEST_ROWS:
        return
    if len(table) > _ENOUGH_ROWS:
        table = table.rows(np.random.default_rng(0).integers(len(table), size=_ENOUGH_ROWS))
    for column in expected:
        counts = np.bincount(column.codes(table, notation), minlength=len(_WORDS))[1:]
        word = (
            _WORDS[1 + counts.argmax()]
            if counts.sum() > len(table) * (_MOST + column.share)
            else ""
        )
        if word := word or _WORDS[_BLANK] * column.lost_blanks(table):
            yield f"Most values of {column.name!r} are {word}, unlike those in training."


def check_feed(table: Table, expected: Sequence[Expected], notation: Notation) -> None:
    if not _allowed.get() and (found := list(complaints(table, expected, notation))):
        raise InputError(
            f"{' '.join(found[:3])} Is the column written differently here, or in other units? To "
            "decide these rows anyway, give --allow-unusual (in Python, with ev.allow_unusual():)."
        )


@contextmanager
def allow_unusual() -> Iterator[None]:
    """Within this, models decide rows even if most of a column is unlike their training rows."""
    token = _allowed.set(True)
    try:
        yield
    finally:
        _allowed.reset(token)
