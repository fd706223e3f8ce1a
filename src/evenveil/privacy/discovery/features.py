"""Find a table's `Encoding` from a public schema, by private discovery, or both.

Privacy argument. The rows are read only by `columns`, `identifiers` and `outline`.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from evenveil._base.errors import InputError, listing
from evenveil.privacy.accountant.base import Noisy, Spending
from evenveil.privacy.discovery import grid
from evenveil.privacy.discovery.columns import STEP, Sketch, discover_columns, from_schema, hashed
from evenveil.privacy.discovery.domains import discover_notation
from evenveil.privacy.discovery.encoding import Encoding, Field
from evenveil.privacy.discovery.identifiers import PERSON_HINT, distinct_codes, without_identifiers
from evenveil.tables.bins import Bins
from evenveil.tables.cells import Cells, clean
from evenveil.tables.schema import Column, Schema
from evenveil.tables.table import Table

_INTERVALS = 32
Note = Callable[[str], None]


def public_encoding(schema: Schema, names: Sequence[str]) -> Encoding:
    """Encode these columns from the schema alone, at no cost. It must describe them all."""
    columns = [replace(schema.column(name), name=name) for name in names]
    sketches = [from_schema(column, 1.0) for column in columns]
    if missing := [name for name, sketch in zip(names, sketches, strict=True) if sketch is None]:
        raise InputError(f"The schema must give a range or categories for {listing(missing)}.")
    fields = (_field(s, c, False) for s, c in zip(sketches, columns, strict=True) if s)
    return Encoding(tuple(fields), schema.notation)


def discover_encoding(
    budget: Spending,
    table: Table,
    names: Sequence[str],
    schema: Schema,
    rows: float,
    note: Note,
    effort: float = 1.0,
    naming: float = 0.7,
) -> Encoding:
    """Encode these columns of the admitted `table`. `rows` is a released estimate of its size.

    This spends under 0.12·`effort` where the schema describes every column, and never more than
    0.015 + 0.32·`effort`. A column on which too few rows agree is left out, with a `note`.
    """
    columns = [replace(schema.column(name), name=name) for name in names]
    # Typed columns take part too: one row can turn a column into text, and the steps are told.
    written = [column.name for column in columns if column.type != "category"]
    notation = schema.notation
    if written:
        notation = discover_notation(budget, table, written, notation, rows)
    bucketed = [not (budget.can_name or c.categories or from_schema(c, 1.0)) for c in columns]
    cells = [clean(table[name], notation) for name in names]
    cells = [
        hashed(plain) if wanted else plain for plain, wanted in zip(cells, bucketed, strict=True)
    ]
    sketches = sketch_columns(budget, cells, columns, rows, note, effort, naming)
    fields = (
        _field(sketch, column, in_buckets)
        for sketch, column, in_buckets in zip(sketches, columns, bucketed, strict=True)
        if sketch is not None
    )
    return Encoding(tuple(fields), notation)


def sketch_columns(
    budget: Spending,
    cells: Sequence[Cells],
    columns: Sequence[Column],
    rows: float,
    note: Note,
    effort: float = 1.0,
    naming: float = 0.7,
) -> list[Sketch | None]:
    """Run `discover_columns`, and tell `note` of those that it had to leave out."""
    found = discover_columns(budget, cells, columns, rows, effort, naming)
    note_unused(columns, found, note)
    if budget.by_person or not budget.can_name:  # then no one person's value has been named
        return found

    def count_values(share: float, places: list[int]) -> Noisy:
        return budget.histograms(STEP, share, [distinct_codes(cells[place]) for place in places])

    return without_identifiers(found, count_values, columns, note)


def note_unused(columns: Sequence[Column], found: Sequence[Sketch | None], note: Note) -> None:
    if unused := [c.name for c, sketch in zip(columns, found, strict=True) if sketch is None]:
        note(
            f"Left out, because no value or range is shared by enough rows to be named: "
            f"{listing(unused, 20)}. A public schema can describe such columns. {PERSON_HINT}"
        )


def _field(sketch: Sketch, column: Column, in_buckets: bool) -> Field:
    low, high, noise = 0.0, 1.0, sketch.noise
    if sketch.type != "category":
        (low, high), bulk = (
            _range(sketch, noise, 0.0),
            _range(sketch, noise, sketch.rows.sum() / 2000),
        )
        if 0 < bulk[1] - bulk[0] < (high - low) / 10:  # a few stray values would squash the rest
            low, high = bulk
        if column.low is not None and column.high is not None:
            low, high = column.low, column.high
        if low == high == 1:  # most likely a 0/1 column whose zeros are too few to see
            low = 0.0
        if high - low <= abs(low) * 1e-12:
            high = low + max(1.0, abs(low) * 1e-9)
        intervals = _INTERVALS * (4 if sketch.rows.sum() > 1_000 * noise else 1)
        if len(sketch.bounds) < intervals:
            sketch = sketch.finer(intervals)
    missing = sketch.rows[sketch.bins.other :].sum()
    flagged = sketch.type != "category" and missing > max(4 * noise, sketch.rows.sum() / 500)
    shares = (sketch.rows + 1e-9) / (sketch.rows + 1e-9).sum()
    return Field(with_extent(sketch), float(low), float(high), shares, bool(flagged), in_buckets)


def with_extent(sketch: Sketch) -> Bins:
    """Return the column's bins, with the values that are usual in it."""
    if sketch.type == "category":
        return sketch.bins
    low, high = sketch.bounds[[0, -1]]
    reached = np.append(0.0, np.cumsum(sketch.interval_rows + 1e-9))
    middle = np.interp(reached[-1] / 2, reached, sketch.bounds)
    return replace(sketch.bins, usual=(float(low), float(middle), float(high)))


def _range(sketch: Sketch, noise: float, strays: float) -> tuple[float, float]:
    """Leave out the intervals at either end that, even together, may be noise and `strays`."""
    rows, bounds, whole = sketch.interval_rows, sketch.bounds, sketch.type == "whole"
    excess = rows - 0.7 * noise  # empty intervals average 0.4·noise
    least = 2.5 * noise + 0.5 + strays
    if len(rows) > 4 and noise > 0.5:
        excess[[0, -1]] = 0.0  # they have gathered the noise of all that was shed beyond them
    from_left, from_right = np.cumsum(excess) > least, np.cumsum(excess[::-1]) > least
    from_left[np.argmax(rows)] = from_right[np.argmax(rows[::-1])] = True  # the fullest one stays
    first, last = int(np.argmax(from_left)), len(rows) - 1 - int(np.argmax(from_right))
    low, high = float(bounds[first]), float(bounds[last + 1])
    margin = (high - low) / 8 * (noise > 0.5)  # the tails lie somewhere just beyond
    wider = max(low - margin, bounds[max(first - 1, 0)], 0.0 if low >= 0 else -math.inf)
    low, high = wider, min(high + margin, bounds[min(last + 2, len(rows))])
    if whole:
        return math.ceil(low), math.floor(high) - 1
    return (0.0, 1e-12) if 0 <= low < high <= grid.TINY * 2 else (low, high)
