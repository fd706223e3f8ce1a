"""Columns that must hold numbers. The errors quote a cell, so they are for exact runs only."""

import numpy as np
import polars as pl

from evenveil._base import Floats, InputError, Mask
from evenveil.tables.cells import BLANK, NUMBER, clean
from evenveil.tables.notation import Notation


def numbers_in(column: pl.Series, notation: Notation) -> Floats:
    """Read a column as numbers, with NaN for any other cell. This one never fails."""
    cells = clean(column, notation)
    return np.where(cells.codes == NUMBER, cells.values, np.nan)


def only_numbers(
    column: pl.Series,
    notation: Notation,
    what: str,
    start: int = 0,
    *,
    blanks: bool = True,
    span: tuple[float, float] = (-1e60, 1e60),
) -> Floats:
    """Read a column of `what`, with NaN for blanks. `start` counts the rows before it."""
    cells = clean(column, notation)
    is_valid: Mask = (cells.codes == NUMBER) & (cells.values >= span[0]) & (cells.values <= span[1])
    odd = np.flatnonzero(~(is_valid | (blanks & (cells.codes == BLANK))))
    if len(odd):
        cell = column[int(odd[0])]
        raise InputError(
            f"Row {start + odd[0] + 1:,} of {column.name!r} "
            f"{'is blank' if cell is None else f'holds {cell!r}'}, which is no {what}."
        )
    return cells.values
