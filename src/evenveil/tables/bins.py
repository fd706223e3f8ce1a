"""How one column is cut into bins."""

import datetime
import functools
import math
from dataclasses import dataclass

import numpy as np
import polars as pl

from evenveil._base import Floats, Ints
from evenveil.tables.cells import BLANK, DATE, NUMBER, Cells, clean, keys_of, lookup
from evenveil.tables.context import in_context
from evenveil.tables.notation import Notation
from evenveil.tables.schema import EPOCH, TYPES

MAX_BINS = 4_096
_AT_ONCE = 1 << 15  # values, which fit in the processor's cache
EXACT_WIDTH = 2.0**-12  # of the interval that one whole number has to itself among fractions


@functools.lru_cache(maxsize=256)
def _cleaned(categories: tuple[str, ...], edition: int) -> Cells:
    """Each cleaning takes milliseconds, and every batch or site needs the same one."""
    return clean(pl.Series(categories, dtype=pl.String), Notation(edition=edition))


def intervals_of(edges: Floats, values: Floats) -> Ints:
    """Count the `edges` at or below each value that is not NaN.

    Many values halve their ranges all together, which spares the processor a guess at each step.
    """
    if len(values) < _AT_ONCE:
        return edges.searchsorted(values, side="right").astype(np.uint16)
    steps = [1 << power for power in reversed(range(len(edges).bit_length()))]
    padded = np.concatenate([edges, np.full(len(edges) + 1, np.nan)])
    found = np.zeros(len(values), dtype=np.uint16)
    for start in range(0, len(values), _AT_ONCE):
        part, own = values[start : start + _AT_ONCE], found[start : start + _AT_ONCE]
        for step in steps:
            own += (padded[step - 1 :].take(own, mode="clip") <= part) * np.uint16(step)
    return found


@dataclass(frozen=True)
class Bins:
    """The bins of a column, in order: its intervals, its categories, "other" and "blank".

    The `edges` lie between intervals and belong to the upper one. The two outer intervals are
    open, so an extreme value counts like any other in its interval. A category column has none.
    `usual` is the lowest, the middle and the highest value that training clearly saw.
    """

    name: str
    type: str
    edges: Floats
    categories: tuple[str, ...] = ()
    usual: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        rising = self.edges.ndim == 1 and bool(np.all(np.diff(self.edges) > 0))
        if (
            not rising
            or len(self.usual) not in (0, 3)
            or len(self) > MAX_BINS
            or self.type not in TYPES
        ):
            raise ValueError("a column's bins are not in order, too many or of no known type")

    @property
    def intervals(self) -> int:
        return 0 if self.type == "category" else len(self.edges) + 1

    @property
    def other(self) -> int:
        return self.intervals + len(self.categories)

    def __len__(self) -> int:
        return self.other + 2

    @property
    def extent(self) -> tuple[float, ...]:
        """`usual`, or else what the edges suggest; nothing if there are none."""
        if self.usual or not len(self.edges):
            return self.usual
        return tuple(np.quantile(self.edges, [0, 0.5, 1]).tolist())

    def read(self, column: pl.Series, notation: Notation) -> Cells:
        """Clean a column of new rows, each cell as this column's training rows suggest."""
        cells = clean(column, notation)
        return in_context(cells, self.type == "date", self.extent) if self.intervals else cells

    def place(self, cells: Cells) -> Ints:
        """Return the bin of each cell."""
        wanted = keys_of(self.categories) if self.categories else []
        by_kind = [self.other, self.other, self.other + 1]  # DATE, NUMBER and BLANK are -3 to -1
        by_word = lookup(cells.words, wanted) + self.intervals
        table = np.concatenate([by_word, by_kind]).astype(np.uint16)
        if self.intervals:
            bins = intervals_of(self.edges, cells.values)
            others = np.flatnonzero(cells.codes != (DATE if self.type == "date" else NUMBER))
            bins[others] = table[cells.codes[others]]
            return bins
        # A category may be written as a number or a date, as a code often is.
        bins, named = table.take(cells.codes), _cleaned(tuple(wanted), cells.edition)
        for place in np.flatnonzero(named.codes < BLANK):
            alike = (cells.codes == named.codes[place]) & (cells.values == named.values[place])
            bins[alike] = place
        return bins

    def labels(self) -> list[str]:
        spans = [self.span(place, place) for place in range(self.intervals)]
        return [*spans, *self.categories, "(other)", "(blank)"]

    def span(self, first: int, last: int) -> str:
        """Describe the intervals from `first` to `last` as one."""
        low = float(self.edges[first - 1]) if first > 0 else None
        high = float(self.edges[last]) if last < len(self.edges) else None
        if low is None:
            below = "before" if self.type == "date" else "under"
            return "any value" if high is None else f"{below} {self.show(high)}"
        if high is None:
            return f"{self.show(low)} or {'later' if self.type == 'date' else 'more'}"
        if self.type == "whole":
            low, high = math.ceil(low), math.ceil(high) - 1
            return self.show(low) if high <= low else f"{self.show(low)} to {self.show(high)}"
        if low == 0 and high < 1e-20:
            return "0"
        if low.is_integer() and high - low == EXACT_WIDTH:
            return self.show(low)
        return f"{self.show(low)} to under {self.show(high)}"

    def show(self, value: float) -> str:
        if self.type == "date" and abs(value) < 700_000:
            return (EPOCH + datetime.timedelta(days=math.floor(value))).isoformat()
        return "just over 0" if 0 < value < 1e-20 else f"{value + 0.0:.12g}"
