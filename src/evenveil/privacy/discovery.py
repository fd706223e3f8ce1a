"""Find a table's `Encoding` from a public schema, by private discovery, or both.

Privacy argument. The rows are read only by `columns`, `outline` and histograms of codes that each
row computes for itself. With δ = 0 no word can be named, since a word that only one row holds
would need the same chance of being named without that row. So words are hashed into public
buckets, and every bucket and every order of magnitude gets noise, whether it holds rows or not.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from evenveil._base.errors import InputError, listing
from evenveil._base.types import Floats, Ints
from evenveil.privacy import grid
from evenveil.privacy.budget import Budget
from evenveil.privacy.columns import STEP, Sketch, discover_columns
from evenveil.privacy.columns import _from_schema as declared_sketch
from evenveil.privacy.encoding import BUCKETS, Encoding, Field, bucket_name, buckets_of, hashed
from evenveil.privacy.outline import discover_notation
from evenveil.privacy.spending import Spending
from evenveil.tables.cells import DATE, NUMBER, Cells, clean
from evenveil.tables.schema import Column, Schema
from evenveil.tables.table import Table

_SPAN = len(grid.MAGNITUDES) - 1
_INTERVALS = 32
_LOOK = 0.04
Note = Callable[[str], None]


def public_encoding(schema: Schema, names: Sequence[str]) -> Encoding:
    """Encode these columns from the schema alone, at no cost. It must describe them all."""
    columns = [replace(schema.column(name), name=name) for name in names]
    sketches = [declared_sketch(column, 1.0) for column in columns]
    if missing := [name for name, sketch in zip(names, sketches, strict=True) if sketch is None]:
        raise InputError(f"The schema must give a range or categories for {listing(missing)}.")
    fields = (_field(s, c, math.inf, False) for s, c in zip(sketches, columns, strict=True) if s)
    return Encoding(tuple(fields), schema.notation)


def is_declared(schema: Schema, names: Sequence[str]) -> bool:
    """Say whether the schema gives a range or categories for each of these columns."""
    return all(declared_sketch(schema.column(name), 1.0) for name in names)


def discover_encoding(
    budget: Spending, table: Table, names: Sequence[str], schema: Schema, rows: float, note: Note
) -> Encoding:
    """Encode these columns of the admitted `table`. `rows` is a released estimate of its size.

    This costs about 5% of the budget where the schema describes every column, and at most 40%
    where it describes none. A column on which too few rows agree is left out, with a `note`.
    """
    columns = [replace(schema.column(name), name=name) for name in names]
    written = [c.name for c in columns if c.type != "category" and table[c.name].dtype == pl.String]
    notation = schema.notation
    if written:
        notation = discover_notation(budget, table, written, notation, rows, note)
    cells = [clean(table[name], notation) for name in names]
    if isinstance(budget, Budget):
        sketches, bucketed = discover_columns(budget, cells, columns, rows), [False] * len(names)
    else:
        sketches, bucketed = _discover_purely(budget, cells, columns, rows)
    if unused := [name for name, sketch in zip(names, sketches, strict=True) if sketch is None]:
        note(
            f"Left out, because no value or range is shared by enough rows to be named: "
            f"{listing(unused, 20)}. A public schema can describe such columns."
        )
    noise = budget.deviation(_LOOK, len(names))
    fields = (
        _field(sketch, column, noise, in_buckets)
        for sketch, column, in_buckets in zip(sketches, columns, bucketed, strict=True)
        if sketch is not None
    )
    return Encoding(tuple(fields), notation)


def _field(sketch: Sketch, column: Column, noise: float, in_buckets: bool) -> Field:
    """`noise` is that on the sketch's counts."""
    low, high = 0.0, 1.0
    if sketch.type != "category":
        low, high = _range(sketch, noise)
        if column.low is not None and column.high is not None:
            low, high = column.low, column.high
        if high - low <= abs(low) * 1e-12:
            high = low + max(1.0, abs(low) * 1e-9)
        if len(sketch.bounds) < _INTERVALS:
            sketch = sketch.finer(_INTERVALS)
    missing = sketch.rows[sketch.bins.other :].sum()
    flagged = sketch.type != "category" and missing > max(4 * noise, sketch.rows.sum() / 500)
    shares = (sketch.rows + 1e-9) / (sketch.rows + 1e-9).sum()
    return Field(sketch.bins, float(low), float(high), shares, bool(flagged), in_buckets)


def _range(sketch: Sketch, noise: float) -> tuple[float, float]:
    """Leave out the intervals at either end that, even together, may hold only noise."""
    rows, bounds, whole = sketch.interval_rows, sketch.bounds, sketch.type == "whole"
    excess, least = rows - 0.7 * noise, 2.5 * noise + 0.5  # empty intervals average 0.4·noise
    from_left, from_right = np.cumsum(excess) > least, np.cumsum(excess[::-1]) > least
    first, last = int(np.argmax(from_left)), len(rows) - 1 - int(np.argmax(from_right))
    first, last = sorted([first, last])
    low, high = float(bounds[first]), float(bounds[last + 1])
    margin = (high - low) / 8 * (noise > 0.5)  # the tails lie somewhere just beyond
    wider = max(low - margin, bounds[max(first - 1, 0)], 0.0 if low >= 0 else -math.inf)
    low, high = wider, min(high + margin, bounds[min(last + 2, len(rows))])
    if whole:
        return math.ceil(low), math.floor(high) - 1
    return (0.0, 1e-12) if 0 <= low < high <= grid.TINY * 2 else (low, high)


def _discover_purely(
    budget: Spending, cells: Sequence[Cells], columns: Sequence[Column], rows: float
) -> tuple[list[Sketch | None], list[bool]]:
    """Sketch each column with no δ, and say for each whether its words are hashed."""
    sketches = [declared_sketch(column, rows) for column in columns]
    unknown = [place for place, sketch in enumerate(sketches) if sketch is None]
    bucketed = [place in unknown and not c.categories for place, c in enumerate(columns)]
    if unknown:
        share = min(max(budget.share_for(rows / 1500, len(unknown)), 0.02), 0.2)
        size = 3 * _SPAN + BUCKETS
        noisy = budget.histograms(STEP, share, [(_public_codes(cells[p]), size) for p in unknown])
        for place, counts in zip(unknown, noisy.arrays, strict=True):
            sketches[place] = _from_public_codes(columns[place], counts, noisy.sigma)
    usable = {place: sketch for place, sketch in enumerate(sketches) if sketch is not None}
    if usable:
        noise = budget.deviation(_LOOK, len(usable))
        usable = {place: sketch.finer(24, 6 * noise) for place, sketch in usable.items()}
        codes = [
            (sketch.bins.place(hashed(cells[p]) if bucketed[p] else cells[p]), len(sketch.rows))
            for p, sketch in usable.items()
        ]
        noisy = budget.histograms(STEP, _LOOK, codes)
        for (place, sketch), counts in zip(usable.items(), noisy.arrays, strict=True):
            sketches[place] = replace(sketch, rows=grid.plausible(counts, rows))
    return sketches, bucketed


def _public_codes(cells: Cells) -> Ints:
    """Code whole numbers, fractions and dates by order of magnitude, and words by bucket."""
    codes = np.append(3 * _SPAN + buckets_of(cells.words), [-1] * 3)[cells.codes]
    measured = (cells.codes == NUMBER) | (cells.codes == DATE)
    values = cells.values[measured]
    kinds = np.where(cells.codes[measured] == DATE, 2, values != np.floor(values))
    codes[measured] = kinds * _SPAN + grid.magnitude(values)
    return codes


def _from_public_codes(column: Column, counts: Floats, noise: float) -> Sketch | None:
    # Laplace noise passes 7.5 standard deviations about once in 80,000 counts, and 5.5 once in
    # 5,000. A stray bucket does little harm, but a stray order of magnitude ruins a range.
    buckets = np.flatnonzero(counts[3 * _SPAN :] > 5.5 * noise + 0.5)
    categories = column.categories or tuple(map(bucket_name, buckets.tolist()))
    rest = np.zeros(len(categories) + 2)
    by_kind = counts[: 3 * _SPAN].reshape(3, _SPAN)
    clear = by_kind * (by_kind > 7.5 * noise + 0.5)
    wholes, fractions, dates = clear.sum(axis=1)
    if column.type == "date" or (column.type is None and dates > wholes + fractions):
        kind, kinds = "date", [2]
    else:
        kind, kinds = ("number", [0, 1]) if fractions else ("whole", [0])
    seen = np.flatnonzero(clear[kinds].sum(axis=0))
    if column.type == "category" or not len(seen):
        sketch = Sketch(column.name, "category", np.empty(0), categories, rest)
        return sketch if categories else None

    # Weaker evidence will do near what is clear, or anywhere likely if only zero is.
    marks, tally = grid.MAGNITUDES, by_kind[kinds].sum(axis=0)
    zero = int(grid.magnitude(np.zeros(1))[0])
    near = np.abs(np.arange(_SPAN)[:, None] - seen).min(axis=1) <= 3
    if list(seen) == [zero]:
        near = (marks[:-1] >= 1) & (marks[:-1] < 1e7)
    seen = np.union1d(seen, np.flatnonzero(near & (tally > 3.5 * noise * len(kinds) + 0.5)))
    bounds = marks[max(seen[0] - 1, 0) : seen[-1] + 3]
    smallest = np.abs(bounds).max() / 1000 if kind == "number" else 0.5
    bounds = bounds[(np.abs(bounds) > smallest) | (bounds == 0)]
    if kind != "number" or len(bounds) < 2:
        bounds = np.union1d(bounds, [np.floor(marks[seen[0]]), np.floor(marks[seen[0]]) + 1])
    held = np.append(0.0, np.cumsum(np.where(np.isin(np.arange(_SPAN), seen), tally, 0.0)))
    spread = np.maximum(np.diff(np.interp(bounds, marks, held)), 0.0)
    return Sketch(column.name, kind, bounds, categories, np.append(spread, rest))
