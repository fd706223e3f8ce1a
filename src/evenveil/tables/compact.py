"""Text columns in a fraction of the memory. How one is stored has no effect on how it is read.

A compact column holds each spelling once, and a code for each cell. A rule then runs once for each
spelling. Measurements seldom repeat, so a column of them is split instead: each plain number is
kept as its `value`, and its `text` is replaced by a stand-in that votes as it does. A split column
can be cleaned, but no longer read as names.
"""

from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from evenveil._base import Floats, Ints
from evenveil.tables.notation import PLAIN_POINT
from evenveil.tables.table import Table

_STAND_INS = {PLAIN_POINT: "0.5", r"^-?[0-9]+$": "0"}
_SAMPLE, _MEASURED = 5_000, 0.2  # cells, and the share of them that are different numbers
_MOST_DISTINCT, _ANYHOW = 0.5, 100_000  # a share of the cells, and a number of spellings
_ONE_BYTE = 250  # spellings


def compacted(batches: Iterable[Table], features: Collection[str] = ()) -> Table:
    """Put the `batches` of one table end to end, holding only one at a time as plain text.

    Only `features` may be split. Text in which few spellings come twice stays plain.
    """
    columns: dict[str, _Growing] = {}
    for batch in batches:
        for column in batch.frame:
            if column.name not in columns:
                columns[column.name] = _Growing(column.name in features and _measures(column))
            columns[column.name].add(column)
        last = replace(batch, frame=pl.DataFrame(), start=0)
    return replace(last, frame=pl.DataFrame([columns.pop(name).whole() for name in list(columns)]))


def _measures(column: pl.Series) -> bool:
    if column.dtype != pl.String:
        return False
    sample = column.head(_SAMPLE)
    return sample.cast(pl.Float64, strict=False).n_unique() > _MEASURED * len(sample)


class _Growing:
    """The parts of one column."""

    def __init__(self, split: bool) -> None:
        self._split = split
        self._parts: list[pl.Series] = []
        self._values: list[Floats] = []
        self._kind: pl.DataType = pl.Categorical(pl.Categories.random())

    def add(self, column: pl.Series) -> None:
        if column.dtype != pl.String:
            self._parts.append(column)
            return
        self._parts.append(
            self._without_numbers(column) if self._split else column.cast(self._kind)
        )
        most = max(_MOST_DISTINCT * sum(map(len, self._parts)), _ANYHOW)
        if is_compact(self._parts[-1]) and _spellings_in(self._parts[-1]) > most:
            self._kind, self._parts = pl.String(), [part.cast(pl.String) for part in self._parts]

    def _without_numbers(self, column: pl.Series) -> pl.Series:
        """Keep the values of the plain numbers, and return the text with their stand-ins."""
        stand_ins = list(_STAND_INS.values())
        places, rows, rest = np.zeros(len(column), dtype=np.uint32), np.arange(len(column)), column
        for place, pattern in enumerate(_STAND_INS):
            found = rest.str.contains(pattern).fill_null(False)
            marked = found.to_numpy()
            places[rows[marked]], rows, rest = place, rows[~marked], rest.filter(~found)
        places[rows] = len(stand_ins) + np.arange(len(rows))
        values = column.cast(pl.Float64, strict=False).to_numpy(writable=True)
        values[rows] = np.nan
        self._values.append(values)
        return pl.concat([pl.Series(column.name, stand_ins), rest]).cast(self._kind).gather(places)

    def whole(self) -> pl.Series:
        column = pl.concat(self._parts)
        if is_compact(column) and _spellings_in(column) <= _ONE_BYTE:
            spellings, places = unpacked(column)
            narrow = pl.Categorical(pl.Categories.random(physical=pl.UInt8))
            column = spellings.cast(narrow).gather(places).alias(column.name)
        if not self._split:
            return column
        parts = {"text": column.rechunk(), "value": np.concatenate(self._values)}
        return pl.DataFrame(parts).to_struct(column.name)


def _spellings_in(column: pl.Series) -> int:
    """Count the spellings up to the last that `column` holds. Codes are given out in order."""
    last = column.to_physical().max()
    return last + 1 if isinstance(last, int) else 0


def is_compact(column: pl.Series) -> bool:
    return isinstance(column.dtype, pl.Categorical)


def is_split(column: pl.Series) -> bool:
    return isinstance(column.dtype, pl.Struct)


def is_text(column: pl.Series) -> bool:
    return isinstance(column.dtype, pl.String | pl.Categorical | pl.Struct)


def text_in(column: pl.Series) -> pl.Series:
    """Return a split column's text, with its stand-ins, and any other column as it is."""
    return column.struct.field("text") if is_split(column) else column


def unpacked(column: pl.Series) -> tuple[pl.Series, Ints]:
    """Return a compact column's spellings, which end with a null, and each cell's place there.

    A spelling that no cell holds any more is null too.
    """
    codes, count = column.to_physical(), _spellings_in(column)
    spellings = pl.Series(np.arange(count)).cast(codes.dtype).cat.to(column.dtype)
    places = codes.fill_null(count).to_numpy().astype(np.intp)
    held = np.zeros(count + 1, dtype=bool)
    held[places] = True
    named = spellings.cast(pl.String).extend_constant(None, 1)
    return named.set(pl.Series(~held), None), places


def for_each_cell(column: pl.Series, rule: Callable[[pl.Series], NDArray[Any]]) -> NDArray[Any]:
    """Apply a `rule` for plain text to any text column. It must read each cell alone, and make the
    same of a plain number as of its stand-in."""
    if not is_compact(text := text_in(column)):
        return rule(text)
    spellings, places = unpacked(text)
    return rule(spellings)[places]
