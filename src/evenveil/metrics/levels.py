"""A column cut into a few levels, to be crossed with groups."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from evenveil._base import Floats, Ints
from evenveil.privacy.discovery.columns import ColumnHistogram
from evenveil.tables.bins import Bins
from evenveil.tables.cells import BLANK, DATE, NUMBER, Cells
from evenveil.tables.groups import Attribute

_PARTS = 5
_CATEGORIES = 20


@dataclass(frozen=True)
class Levels:
    """A column, as the attribute whose groups are its bins, and each row's bin."""

    attribute: Attribute
    codes: Ints

    @classmethod
    def of(cls, bins: Bins, cells: Cells) -> "Levels":
        return cls(Attribute(bins.name, tuple(bins.labels())), bins.place(cells).astype(np.intp))


def exact_bins(name: str, cells: Cells) -> Bins:
    """Cut numbers or dates into fifths, and keep the commonest words. Not private."""
    rows = np.bincount(cells.codes[cells.codes >= 0], minlength=len(cells.words))
    words = _commonest(cells.words.to_list(), rows)
    for kind in (NUMBER, DATE):
        values = cells.values[(cells.codes == kind) & np.isfinite(cells.values)]
        if len(values) > np.count_nonzero(cells.codes != BLANK) / 2:
            distinct, rows = np.unique(values, return_counts=True)
            whole = "whole" if np.all(distinct == np.floor(distinct)) else "number"
            return Bins(name, "date" if kind == DATE else whole, _fifths(distinct, rows), words)
    return Bins(name, "category", np.empty(0), words)


def discovered_bins(histogram: ColumnHistogram) -> Bins:
    """Do the same from what has been released about a column."""
    bins = histogram.bins
    edges = (
        _fifths(histogram.bounds[:-1], histogram.interval_rows) if bins.intervals else bins.edges
    )
    words = _commonest(bins.categories, histogram.rows[bins.intervals : bins.other])
    return Bins(bins.name, bins.type, edges, words)


def _fifths(starts: Floats, rows: Floats | Ints) -> Floats:
    """A value that holds over a fifth of the rows is cut off on both sides."""
    if len(starts) <= _PARTS:
        return starts[1:]
    reached = np.searchsorted(np.cumsum(rows), rows.sum() * np.arange(1, _PARTS) / _PARTS)
    cuts = np.union1d(reached + 1, np.flatnonzero(rows > rows.sum() / _PARTS))
    return np.asarray(starts[cuts[(cuts > 0) & (cuts < len(starts))]])


def _commonest(words: Sequence[str], rows: Floats | Ints) -> tuple[str, ...]:
    kept = np.sort(np.argsort(-rows, kind="stable")[:_CATEGORIES])
    return tuple(words[place] for place in kept.tolist())
