"""Text columns that hold each spelling once, and a 4-byte code for each cell.

They take a quarter of the memory, and a rule runs once for each spelling. How a column is stored
has no effect on how any cell is read.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from evenveil._base import Ints
from evenveil.tables.table import Table

_MOST_DISTINCT, _ANYHOW = 0.5, 100_000  # a share of the cells, and a number of spellings


def compacted(batches: Iterable[Table]) -> Table:
    """Put the `batches` of one table end to end, holding only one at a time as plain text.

    A column in which few spellings come twice stays plain, since codes would save nothing.
    """
    parts: dict[str, list[pl.Series]] = {}
    for batch in batches:
        for column in batch.frame:
            _add(parts.setdefault(column.name, []), column)
        last = replace(batch, frame=pl.DataFrame(), start=0)
    return replace(last, frame=pl.DataFrame([pl.concat(each) for each in parts.values()]))


def _add(parts: list[pl.Series], column: pl.Series) -> None:
    if column.dtype != pl.String or (parts and not is_compact(parts[0])):
        parts.append(column)
        return
    parts.append(column.cast(parts[0].dtype if parts else pl.Categorical(pl.Categories.random())))
    if _spellings_in(parts[-1]) > max(_MOST_DISTINCT * sum(map(len, parts)), _ANYHOW):
        parts[:] = [part.cast(pl.String) for part in parts]


def _spellings_in(column: pl.Series) -> int:
    """Count the spellings up to the last that `column` holds. Codes are given out in order."""
    last = column.to_physical().max()
    return last + 1 if isinstance(last, int) else 0


def is_compact(column: pl.Series) -> bool:
    return isinstance(column.dtype, pl.Categorical)


def is_text(column: pl.Series) -> bool:
    return isinstance(column.dtype, pl.String | pl.Categorical)


def unpacked(column: pl.Series) -> tuple[pl.Series, Ints]:
    """Return a compact column's spellings, which end with a null, and each cell's place there.

    A spelling that no cell holds any more is null too.
    """
    codes, count = column.to_physical(), _spellings_in(column)
    spellings = pl.int_range(count, dtype=pl.UInt32, eager=True).cat.to(column.dtype)
    places = codes.fill_null(count).to_numpy().astype(np.intp)
    held = np.zeros(count + 1, dtype=bool)
    held[places] = True
    named = spellings.cast(pl.String).extend_constant(None, 1)
    return named.set(pl.Series(~held), None), places


def for_each_cell(column: pl.Series, rule: Callable[[pl.Series], NDArray[Any]]) -> NDArray[Any]:
    """Apply a `rule` for plain text, which must read each cell alone, to any text column."""
    if not is_compact(column):
        return rule(column)
    spellings, places = unpacked(column)
    return rule(spellings)[places]
