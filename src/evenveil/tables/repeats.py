"""Count the equal rows of a long table whose columns hold few values."""

import math
from typing import Any

import numpy as np
import polars as pl

_SAMPLE = 1_000  # rows that suggest which values are common
_LONG = 50_000
_MOST_VALUES, _MOST_LINES = 10, 200  # beyond which hashing every row is quicker


def common_rows(frame: pl.DataFrame, counts: str) -> tuple[pl.DataFrame, pl.DataFrame] | None:
    """Return the lines made of common values with their `counts`, and the rows that are left.

    Each value is marked in a bitmap, and bitmaps are intersected. None if that would not pay.
    """
    if frame.height < _LONG or not all(map(_is_plain, frame.dtypes)):
        return None
    sample = frame[np.random.default_rng(0).integers(frame.height, size=_SAMPLE)]
    values = {column.name: column.unique(maintain_order=True).to_list() for column in sample}
    sizes = list(map(len, values.values()))
    if max(sizes) > _MOST_VALUES or math.prod(sizes) > _MOST_LINES:
        return None
    first, *others = sorted(values, key=lambda name: len(values[name]))  # for fewer intersections
    lines = [({first: value}, bits) for value, bits in _bitmaps(frame[first], values[first])]
    for name in others:
        marks = _bitmaps(frame[name], values[name])
        lines = [(own | {name: v}, held & bits) for own, held in lines for v, bits in marks]
    found = [own | {counts: rows} for own, held in lines if (rows := held.sum())]
    merged = pl.DataFrame(
        [
            pl.Series(name, [line[name] for line in found], kind)
            for name, kind in [*frame.schema.items(), (counts, pl.Int64())]
        ]
    )
    if sum(line[counts] for line in found) == frame.height:
        return merged, frame.clear()
    return merged, frame.filter(~pl.any_horizontal(held for _, held in lines).fill_null(False))


def _is_plain(kind: pl.DataType) -> bool:
    return kind.is_integer() or kind in (pl.String, pl.Boolean, pl.Float64)


def _bitmaps(column: pl.Series, values: list[Any]) -> list[tuple[Any, pl.Series]]:
    return [(value, column.is_null() if value is None else column == value) for value in values]
