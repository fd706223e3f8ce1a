"""Draft a schema from the rows, for its owner to review. Nothing here is private."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from evenveil._base import InputError, PathLike
from evenveil.tables.cells import BLANK, DATE, NUMBER, clean
from evenveil.tables.groups import exact_values, in_order
from evenveil.tables.io.files import open_table
from evenveil.tables.io.headers import holds_numbers
from evenveil.tables.notation import Notation
from evenveil.tables.schema import DAYS, MAX_CATEGORIES, Column, Schema
from evenveil.tables.votes import exact_notation

_RARE = 5


def draft_schema(
    path: PathLike,
    header: bool | None,
    names: Sequence[str],
    note: Callable[[str], None],
    known: Schema | None = None,
) -> Schema:
    """Describe the file at `path`. With `header` None, a first row with numbers is no header."""
    known = known or Schema()
    file = open_table(path, schema=known)
    source = file.opened
    if header is None:
        header = not (source.separator and (names or holds_numbers(source.header.names)))
    if not header:
        if not source.separator:
            raise InputError("Only a text file can do without a header. Add one to this file.")
        names = names or [f"column_{place + 1}" for place in range(source.width)]
        if len(names) != source.width:
            raise InputError(
                f"{len(names)} names are given, but {path} has {source.width} columns."
            )
        columns = tuple(map(Column, names))
        layout = replace(known, columns=columns, header=False, separator=source.separator)
        file = open_table(path, schema=layout)
        note("The file was read as having no header, so the schema names its columns in order.")
    table = file.read()
    notation = exact_notation(table, table.header.names, known.notation, note, Notation())
    columns = tuple(_describe(column, notation) for column in table.frame)
    return replace(
        known, columns=columns, public=False, header=header, separator=source.separator or ","
    )


def _describe(column: pl.Series, notation: Notation) -> Column:
    """Leave out rare categories and round ranges outwards, which a reviewer would have to do."""
    cells = clean(column, notation)
    filled = np.count_nonzero(cells.codes != BLANK)
    rare = _RARE if filled >= 20 * _RARE else 0

    def common(part: pl.Series) -> tuple[str, ...]:
        names = [name for name, rows in exact_values(part).items() if rows >= rare]
        return in_order(names[:MAX_CATEGORIES])

    for kind in (NUMBER, DATE):
        values = cells.values[(cells.codes == kind) & (np.abs(cells.values) < 1e29)]
        if len(values) > filled / 2:
            values.sort()
            low, high = values[rare], values[-1 - rare]
            unit = 10.0 ** math.floor(math.log10(high - low) - 0.5) if high - low > 1e-30 else 1.0
            whole = kind == DATE or bool(np.all(values == np.floor(values)))
            unit = max(unit, 1.0) if whole else unit
            low, high = math.floor(low / unit) * unit, math.ceil(high / unit) * unit
            if kind == DATE:
                low, high = np.clip([low, high], *DAYS)
            name = "date" if kind == DATE else "whole" if whole else "number"
            words = common(column.filter(cells.codes >= 0))
            return Column(column.name, name, float(f"{low:.12g}"), float(f"{high:.12g}"), words)
    categories = common(column)
    return Column(column.name, "category" if categories else "ignore", categories=categories)
