"""The condition of each row of a private table, from that row alone, for a noisy count."""

import numpy as np
import polars as pl

from evenveil._base import Ints, Mask
from evenveil.tables.compact import for_each_cell, is_text, text_in
from evenveil.tables.table import UNDECODED, Table

UNUSABLE, USABLE, UNDECODABLE, MISSHAPEN = CONDITIONS = range(4)


def conditions(table: Table, usable: Mask | None = None) -> Ints:
    """A line of a text file that did not fit its header has been read as all null."""
    codes = np.full(len(table), USABLE, dtype=np.int8) if usable is None else usable.astype(np.int8)
    for column in filter(is_text, table.frame):
        codes[for_each_cell(column, _undecoded)] = UNDECODABLE
    if table.separator:
        blank = pl.select(pl.all_horizontal(text_in(c).is_null() for c in table.frame)).to_series()
        codes[blank.to_numpy()] = MISSHAPEN
    return codes


def _undecoded(text: pl.Series) -> Mask:
    return np.asarray(text.str.contains(UNDECODED).fill_null(False).to_numpy())
