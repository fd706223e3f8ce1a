"""Count the equal rows of a long table whose columns hold few values."""

import math

import numpy as np
import polars as pl

_SAMPLE = 1_000  # rows that suggest which values are common
_LONG = 50_000
_MOST_VALUES, _MOST_LINES = 10, 200  # beyond which hashing every row is quicker


def common_rows(frame: pl.DataFrame, counts: str) -> tuple[pl.DataFrame, pl.DataFrame] | None:
    """Return the lines made of common values with their `counts`, and the rows that are left.

    Each value is marked in a bitmap, and bitmaps are intersected. None if that would not pay.
    """
    plain = (
        kind.is_integer() or kind in (pl.String, pl.Boolean, pl.Float64) for kind in frame.dtypes
    )
    if frame.height < _LONG or not all(plain):
        return None
    sample = frame[np.random.default_rng(0).integers(frame.height, size=_SAMPLE)]
    values = [column.unique(maintain_order=True) for column in sample]
    if max(map(len, values)) > _MOST_VALUES or math.prod(map(len, values)) > _MOST_LINES:
        return None
    lines: list[tuple[tuple[int, ...], pl.Series | None]] = [((), None)]
    order = sorted(range(frame.width), key=lambda at: len(values[at]))  # for fewer intersections
    for column, own in ((frame.to_series(at), values[at]) for at in order):
        marks = [column.is_null() if value is None else column == value for value in own]
        lines = [
            ((*places, place), mark if held is None else held & mark)
            for places, held in lines
            for place, mark in enumerate(marks)
        ]
    found = [(places, held, n) for places, held in lines if held is not None and (n := held.sum())]
    columns = [
        own.gather([line[0][order.index(at)] for line in found]) for at, own in enumerate(values)
    ]
    merged = pl.DataFrame([*columns, pl.Series(counts, [line[2] for line in found], pl.Int64)])
    if sum(int(line[2]) for line in found) == frame.height:
        return merged, frame.clear()
    return merged, frame.filter(~pl.any_horizontal(line[1] for line in found).fill_null(False))
