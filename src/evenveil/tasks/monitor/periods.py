"""Which period each row is in, and the order of the periods."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from evenveil._base import InputError, listing
from evenveil.tables.cells import DATE, NUMBER, clean
from evenveil.tables.context import in_context
from evenveil.tables.notation import Notation

MAX_PERIODS = 1_000
WHOLE = "all"
LENGTHS = {"day": "%Y-%m-%d", "week": "%G-W%V", "month": "%Y-%m", "quarter": "%Y-Q%q", "year": "%Y"}
_LAST_DAY = 2_932_896  # of the year 9999
_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_MONTHS = {
    name[:length]: number
    for number, name in enumerate(_MONTH_NAMES.split(), 1)
    for length in (3, 4, len(name))
}


def check_length(by: str | None, every: str | None) -> None:
    if every is not None and by is None:
        raise InputError("--every cuts the dates in a column into periods, so it goes with --by.")
    if every is not None and every not in LENGTHS:
        raise InputError(f"--every must be one of {listing(LENGTHS)}, not {every!r}.")


def period_names(column: pl.Series, every: str | None, notation: Notation) -> pl.Series:
    """Name each row's period from its own cell. With `every`, a cell that is no date has none."""
    if every is None:
        return column
    cells = in_context(clean(column, notation), True, ())
    dated = (cells.codes == DATE) & (np.abs(cells.values) < _LAST_DAY)
    days = pl.Series(np.floor(np.where(dated, cells.values, np.nan))).fill_nan(None)
    return days.cast(pl.Int32).cast(pl.Date).dt.to_string(LENGTHS[every]).alias(column.name)


def in_time_order(names: Sequence[str], notation: Notation) -> list[str]:
    """Sort numbers and dates by value, and other names by any year, then by their months, numbers
    and words."""
    cells = clean(pl.Series(names, dtype=pl.String), notation)
    if np.all(cells.codes == NUMBER) or np.all(cells.codes == DATE):
        return [names[place] for place in np.argsort(cells.values, kind="stable")]
    return sorted(names, key=_spelled_order)


def _spelled_order(name: str) -> tuple[list[str], list[tuple[int, str]]]:
    parts = re.findall(r"[0-9]{1,18}|[^\W0-9_]+", name.lower())
    years = [part for part in parts if re.fullmatch(r"(19|20)[0-9]{2}", part)]
    numbered = [
        (int(p), "") if p.isascii() and p.isdigit() else (_MONTHS.get(p, 0), p) for p in parts
    ]
    return years[:1], numbered
