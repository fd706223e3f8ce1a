"""Values that a model did not meet in training, which are the mark of a broken feed.

All of this reads new rows exactly, so nothing private may call it.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

import numpy as np
import polars as pl

from evenveil._base import Floats, InputError, Ints, Mask
from evenveil.tables.bins import Bins
from evenveil.tables.cells import BLANK, keys
from evenveil.tables.groups import Attribute
from evenveil.tables.notation import Notation
from evenveil.tables.shaping import Span
from evenveil.tables.table import Table
from evenveil.tables.votes import count_spellings, notation_to_decide

_WORDS = ("", "unreadable", "unknown", "out of range", "blank")
_USUAL, _UNREADABLE, _UNKNOWN, _OUTSIDE, _BLANK = range(len(_WORDS))
_FEWEST_ROWS, _ENOUGH_ROWS = 10, 1_000  # to speak of most rows, and to tell how many
_MOST = 0.5
_RARE = 0.05  # a blank or a rare category is no surprise where more of the training rows had one
_WIDTHS, _DWARFED = 2, 200  # out of range: so far beyond the ends, or so much smaller than usual
_FULL = 0.25  # with this share in its last band, a column's end was not seen
_allowed = ContextVar("unusual", default=False)


@dataclass(frozen=True)
class Expected:
    """A column's `bins`, and the shares of training rows that were "other", blank, and in its
    first and last interval. The column is worked out from two others if it is a `span`."""

    bins: Bins
    other: float
    blank: float
    ends: tuple[float, float] = (0.0, 0.0)
    span: Span | None = None

    @classmethod
    def of(cls, bins: Bins, shares: Floats) -> "Expected":
        """`shares` estimates those of the training rows in each bin."""
        first, last, other, blank = shares[[0, bins.intervals - 1, bins.other, -1]].tolist()
        return cls(bins, other, blank, (first, last))

    @property
    def name(self) -> str:
        return self.bins.name

    @property
    def shares(self) -> Floats:
        """The share of training rows with each of the `codes`."""
        return np.array([1.0, self.other, self.other, 0.0, self.blank])

    def codes(self, table: Table, notation: Notation) -> Ints:
        bins = self.bins
        cells = bins.read(
            self.span.days(table, notation) if self.span else table[bins.name], notation
        )
        placed, codes = bins.place(cells), np.zeros(len(table), dtype=np.int8)
        if bins.usual:
            codes[(placed < bins.intervals) & self._outside(cells.values)] = _OUTSIDE
        codes[placed == bins.other] = _UNREADABLE if bins.intervals else _UNKNOWN
        codes[placed > bins.other] = _BLANK
        return codes

    def surprises(self, table: Table, notation: Notation) -> Ints:
        """Return the `codes`, less those that training often saw."""
        codes = self.codes(table, notation)
        return np.where((self.shares[codes] > _RARE) & (codes != _UNREADABLE), _USUAL, codes)

    def _outside(self, values: Floats) -> Mask:
        low, middle, high = self.bins.usual
        width = high - low
        if width < 1e-9:
            return np.zeros(len(values), dtype=bool)
        below = (values < low - _WIDTHS * width) & (self.ends[0] < _FULL)
        if self.bins.type == "date":  # new rows are bound to be later
            return np.asarray(below)
        above = (values > high + _WIDTHS * width) & (self.ends[1] < _FULL)
        # A middle in an interval that reaches down to 0 says nothing of the unit.
        apart = np.ptp(np.searchsorted(self.bins.edges, [middle / _DWARFED, middle], "right")) > 0
        return np.asarray(below | above | (apart & (values > 0) & (values < middle / _DWARFED)))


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
    coded = [(column.name, column.surprises(table, notation)) for column in expected]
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
        seen = np.bincount(column.codes(table, notation), minlength=len(_WORDS)) / len(table)
        if (excess := (seen - column.shares).clip(0)).sum() > _MOST:
            word = _WORDS[excess.argmax()]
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


def checked_notation(
    table: Table,
    features: Sequence[str],
    known: Notation,
    fitted: Notation,
    expected: Sequence[Expected] = (),
) -> Notation:
    """Say how rows to predict are written. Stop if that is unclear, or the feed looks broken."""
    table.check_copies_agree(features)
    notation = notation_to_decide(count_spellings(features, table), known, fitted)
    check_feed(table, expected, notation)
    return notation
