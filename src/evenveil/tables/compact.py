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

_MOST_DISTINCT = 0.6  # of a first batch's cells; with more, codes would save nothing


def compacted(batches: Iterable[Table]) -> Table:
    """Put the `batches` of one file end to end, never holding more than one as plain text."""
    parts: list[Table] = []
    kinds: dict[str, pl.Categorical] = {}
    for batch in batches:
        if not parts:
            names = [column.name for column in batch.frame if _repeats(column)]
            kinds = {name: pl.Categorical(pl.Categories.random()) for name in names}
        columns = [c.cast(kinds[c.name]) if c.name in kinds else c for c in batch.frame]
        parts.append(replace(batch, frame=pl.DataFrame(columns)))
    return replace(parts[0], frame=pl.concat(part.frame for part in parts))


def _repeats(column: pl.Series) -> bool:
    return column.dtype == pl.String and column.n_unique() <= _MOST_DISTINCT * len(column)


def is_compact(column: pl.Series) -> bool:
    return isinstance(column.dtype, pl.Categorical)


def is_text(column: pl.Series) -> bool:
    return isinstance(column.dtype, pl.String | pl.Categorical)


def unpacked(column: pl.Series) -> tuple[pl.Series, Ints]:
    """Return a compact column's spellings, which end with a null, and each cell's place there.

    A spelling that no cell holds any more is null too.
    """
    assert isinstance(column.dtype, pl.Categorical)
    spellings = column.dtype.categories.to_series()
    places = column.to_physical().fill_null(len(spellings)).to_numpy().astype(np.intp)
    held = np.zeros(len(spellings) + 1, dtype=bool)
    held[places] = True
    return spellings.extend_constant(None, 1).set(pl.Series(~held), None), places


def for_each_cell(column: pl.Series, rule: Callable[[pl.Series], NDArray[Any]]) -> NDArray[Any]:
    """Apply a `rule` for plain text, which must read each cell alone, to any text column."""
    if not is_compact(column):
        return rule(column)
    spellings, places = unpacked(column)
    return rule(spellings)[places]
