"""Each column as a few levels, and back again as cells of its own type.

Privacy argument. The rows are read by `discover_encoding`, by one `select_partitions` for
spellings, and by one histogram of each column. A cell is drawn from released edges and names alone.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from evenveil._base import Floats, InputError, Ints
from evenveil.privacy import allocation
from evenveil.privacy.accountant.base import Accountant
from evenveil.privacy.discovery.domains import count_rows
from evenveil.privacy.discovery.encoding import Field
from evenveil.privacy.discovery.features import discover_encoding
from evenveil.privacy.discovery.grid import TINY, plausible
from evenveil.tables.cells import as_text, keys_of, spellings
from evenveil.tables.schema import Schema
from evenveil.tables.table import Table

OTHER = "(other)"
_MOST_LEVELS = 24


@dataclass(frozen=True)
class MergedLevels:
    """`field` has `rows` in each of its bins, and each bin lies in the level `merged` gives."""

    field: Field
    words: tuple[str, ...]
    rows: Floats
    merged: Ints

    @property
    def name(self) -> str:
        return self.field.bins.name

    @property
    def size(self) -> int:
        return int(self.merged.max()) + 1

    @property
    def labels(self) -> list[str]:
        """Describe each level."""
        bins, said = self.field.bins, []
        names = [*bins.labels()[: bins.intervals], *self.words, OTHER, "(blank)"]
        for level in range(self.size):
            held = np.flatnonzero((self.merged == level) & (self.rows > 0)).tolist() or [bins.other]
            if held[-1] >= bins.intervals:
                said.append(" or ".join(names[place] for place in held))
            elif bins.type == "whole" and len(ends := self._ends(held)) == 1:
                said.append(f"{ends.pop():.0f}")
            else:
                said.append(bins.span(held[0], held[-1]))
        return said

    @property
    def _edges(self) -> Floats:
        field, top = self.field, self.field.high + (self.field.bins.type == "whole")
        return np.hstack([field.low, field.bins.edges, top]).clip(field.low, top)

    def _ends(self, places: list[int]) -> set[float]:
        return {math.ceil(self._edges[places[0]]), math.ceil(self._edges[places[-1] + 1]) - 1}

    def bins_for(self, levels: Ints, random: np.random.Generator) -> Ints:
        """Draw a bin within each level."""
        order = np.argsort(self.merged, kind="stable")
        ends = np.cumsum(self.rows[order] + 1e-12)
        totals = np.bincount(self.merged, self.rows + 1e-12)
        spots = np.cumsum(totals)[levels] - totals[levels] * random.uniform(
            1e-6, 1 - 1e-6, len(levels)
        )
        return np.asarray(order[np.searchsorted(ends, spots).clip(0, len(order) - 1)])

    def cells(self, places: Ints, random: np.random.Generator) -> pl.Series:
        """Draw a cell within each bin. Only a column of words can hold "(other)".

        The type follows what was released, since one row can change that of the real column.
        """
        count = self.field.bins.intervals
        words = pl.Series(
            [None] * count + [*self.words, None if count else OTHER, None], dtype=pl.String
        )
        if not count:
            return words[places].alias(self.name)
        values = self._values(places.clip(0, count - 1), random).set(
            pl.Series(places >= count), None
        )
        if self.words:
            return as_text(values).fill_null(words[places]).alias(self.name)
        return values.alias(self.name)

    def _values(self, places: Ints, random: np.random.Generator) -> pl.Series:
        field, whole, edges = self.field, self.field.bins.type != "number", self._edges
        low, high = edges[places], edges[places + 1]
        values = np.minimum(random.uniform(low, high), field.high)
        if whole:
            numbers = pl.Series(np.floor(values)).cast(pl.Int64, strict=False)
            return numbers.cast(pl.Date, strict=False) if field.bins.type == "date" else numbers
        digits = 2 - math.floor(math.log10(np.diff(edges)[np.diff(edges) > TINY].min(initial=1)))
        return pl.Series(np.where(high <= TINY, np.minimum(values, 0), values).round(digits) + 0.0)


@dataclass(frozen=True)
class Levelled:
    """`codes[column]` are the private rows' levels, or -1. The rest is released: `counts` are the
    noisy rows of each level, and `sigmas` their noise."""

    columns: list[MergedLevels]
    codes: list[Ints]
    rows: float
    counts: list[Floats]
    sigmas: list[Floats]

    @property
    def sizes(self) -> list[int]:
        return [column.size for column in self.columns]

    def place(self, name: str) -> int | None:
        return next((p for p, column in enumerate(self.columns) if column.name == name), None)


def cross(codes: Sequence[Ints], sizes: Sequence[int], columns: Sequence[int]) -> tuple[Ints, int]:
    """Return each row's cell in these columns' cross table, or -1, and the number of cells."""
    cells = np.zeros(len(codes[0]), dtype=np.int64)
    for column in columns:
        cells = np.where(
            (cells < 0) | (codes[column] < 0), -1, cells * sizes[column] + codes[column]
        )
    return cells, math.prod(sizes[column] for column in columns)


def cross_counts(codes: Sequence[Ints], sizes: Sequence[int], columns: Sequence[int]) -> Ints:
    cells, size = cross(codes, sizes, columns)
    return np.bincount(cells + 1, minlength=size + 1)[1:]


def discover_levels(
    budget: Accountant,
    table: Table,
    names: Sequence[str],
    schema: Schema,
    share: float,
    note: Callable[[str], None],
    unmerged: Sequence[str] = (),
    most: int = _MOST_LEVELS,
) -> Levelled:
    """Spend `share` on counting the columns, besides what discovery takes."""
    rows = count_rows(budget, table)
    encoding = discover_encoding(budget, table, names, schema, rows, note)
    if not (fields := encoding.fields):
        raise InputError(
            "No column stood out from the noise, and the budget is spent. Give a schema, or use "
            "more rows or a larger epsilon."
        )
    words, places = _spelled(budget, table, fields, schema, rows), encoding.place(table)
    sized = [(place, len(field.bins)) for place, field in zip(places, fields, strict=True)]
    noisy = budget.histograms("Count each column", share, sized)
    columns, counts, sigmas = [], [], []
    for field, spelled, counted in zip(fields, words, noisy.arrays, strict=True):
        held = _held(field, counted, noisy.sigma, rows)
        least = 0.0 if field.bins.name in unmerged else max(5 * noisy.sigma, rows / 400)
        while (merged := _merged(field, held, least)).max() >= most and least:
            least *= 1.2
        columns.append(MergedLevels(field, spelled, held, merged))
        counts.append(np.bincount(merged, held).astype(np.float64))
        sigmas.append(noisy.sigma * np.sqrt(np.bincount(merged, held > 0).clip(1)))
    codes = [column.merged[place] for column, place in zip(columns, places, strict=True)]
    return Levelled(columns, codes, rows, counts, sigmas)


def _spelled(
    budget: Accountant, table: Table, fields: Sequence[Field], schema: Schema, rows: float
) -> list[tuple[str, ...]]:
    """Spell each category as most rows do, or else in lower case."""
    words = [field.bins.categories for field in fields]
    found = [
        p for p, f in enumerate(fields) if words[p] and not schema.column(f.bins.name).categories
    ]
    if not found:
        return words
    read = [spellings(table[fields[place].bins.name]) for place in found]
    share = float(np.clip(budget.share_for(rows / 1500, len(read)), *allocation.SPELLINGS))
    named = budget.select_partitions(
        "Learn how categories are spelled", share, allocation.DELTA_DOMAINS, [r.codes for r in read]
    )
    for place, column, counts in zip(found, read, named.found, strict=True):
        rising = [name for _, name in sorted((n, column.names[code]) for code, n in counts.items())]
        spelling = dict(zip(keys_of(rising), rising, strict=True))
        words[place] = tuple(map(spelling.get, keys_of(words[place]), words[place]))
    return words


def _held(field: Field, counted: Floats, sigma: float, rows: float) -> Floats:
    """Estimate the rows of each bin, with none where there may be only noise."""
    real = counted > 3.5 * sigma
    real[: field.bins.intervals] |= counted[: field.bins.intervals] > 1.2 * sigma
    real[field.bins.intervals : field.bins.other] = True
    real[counted.argmax()] = True
    held = np.zeros(len(counted))
    held[real] = plausible(counted[real], float(np.clip(counted[real].sum(), 1, None)))
    return np.asarray(held * rows / held.sum())


def _merged(field: Field, held: Floats, least: float) -> Ints:
    """Join neighbouring intervals, and pool rare words, until each level has `least` rows."""
    merged, level, gathered = np.zeros(len(held), dtype=np.int64), 0, 0.0
    for place, rows in enumerate(held[: field.bins.intervals]):
        if gathered and rows and (gathered >= least or rows >= 4 * least):
            level, gathered = level + 1, 0.0
        merged[place], gathered = level, gathered + rows
    rest = held[field.bins.intervals :]
    merged[field.bins.intervals :] = (
        level + 1 + np.where(rest >= least, np.arange(len(rest)), len(rest))
    )
    used = np.unique(merged[held > 0])
    return np.asarray(np.searchsorted(used, merged).clip(0, len(used) - 1))
