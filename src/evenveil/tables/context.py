"""Spellings that mean one thing in a column of dates or of large numbers, and another elsewhere.

What a cell becomes depends on that cell and on what a model has released about its column.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from evenveil._base import Floats
from evenveil.tables.cells import DATE, NUMBER, Cells
from evenveil.tables.compact import is_text

_SERIALS = (3_653, 73_051)  # a spreadsheet's day numbers, from 1910 to 2100
_SERIAL_OF_1970 = 25_569
_PACKED = (19_000_101, 21_001_231)  # dates written as YYYYMMDD
_NO_FRACTION = 5.0  # a column whose middle is this high holds percentages as 45, not as 0.45

_FAR = 10


def against(column: pl.Series, cuts: Sequence[float]) -> pl.Series:
    """Prepare a column to be cut. If the `cuts` are above 1, `72%` stands for 72."""
    in_points = is_text(column) and np.abs(cuts).max(initial=0) > 1
    return column.cast(pl.String).str.replace("%", "") if in_points else column


def in_context(cells: Cells, dated: bool, extent: Sequence[float]) -> Cells:
    """`extent` is the lowest, the middle and the highest usual value, if those are known."""
    if cells.abridged is None and not (cells.codes == (NUMBER if dated else DATE)).any():
        return cells
    codes, values = cells.codes.copy(), cells.values.copy()
    abridged = np.zeros(len(codes), dtype=bool) if cells.abridged is None else cells.abridged
    numbers, dates = codes == NUMBER, codes == DATE
    if dated:
        rows = np.flatnonzero(numbers & ~abridged)
        days = _as_days(values[rows])
        rows, days = rows[~np.isnan(days)], days[~np.isnan(days)]
        codes[rows], values[rows] = DATE, days
        if extent and cells.edition > 1 and np.any(short := dates & abridged):
            values[short] = _nearest_century(values[short], extent[0], extent[-1])
        return replace(cells, codes=codes, values=values)
    if extent and _PACKED[0] <= extent[1] <= _PACKED[1] and dates.any():
        codes[dates] = NUMBER
        values[dates] = _dates(values[dates]).dt.to_string("%Y%m%d").cast(pl.Float64).to_numpy()
    if extent and abs(extent[1]) >= _NO_FRACTION and cells.edition > 1:
        # In a column of 300% to 900%, the points would lie far beyond all that is usual.
        short = numbers & abridged & (np.abs(values) <= np.abs(extent).max() / (100 / _FAR))
        values[short] = np.round(100 * values[short], 10)
    return replace(cells, codes=codes, values=values)


def _dates(days: Floats) -> pl.Series:
    return pl.Series(np.floor(days).astype(np.int32)).cast(pl.Date)


def _as_days(numbers: Floats) -> Floats:
    """Read day numbers and packed dates. Any other number becomes NaN."""
    serial = (numbers >= _SERIALS[0]) & (numbers < _SERIALS[1])
    packed = (numbers >= _PACKED[0]) & (numbers <= _PACKED[1]) & (numbers == np.floor(numbers))
    text = pl.Series(np.where(packed, numbers, 0).astype(np.int64)).cast(pl.String)
    days = text.str.to_date("%Y%m%d", strict=False).cast(pl.Float64).to_numpy()
    return np.where(serial, numbers - _SERIAL_OF_1970, np.where(packed, days, np.nan))


def _nearest_century(days: Floats, low: float, high: float) -> Floats:
    """Move a date by a hundred years if that brings it nearer to the usual ones."""
    moved = (_dates(days).dt.offset_by(years).cast(pl.Float64) for years in ("-100y", "100y"))
    options = np.array([days, *(each.to_numpy() + days % 1 for each in moved)])
    distances = np.maximum(np.maximum(low - options, options - high), 0)
    return np.asarray(np.take_along_axis(options, distances.argmin(axis=0)[None], axis=0)[0])
