"""Discover each column's type, range and categories privately, and cut it into bins.

Privacy argument. Every look at the rows is a noisy histogram of codes that a row computes for
itself from released values, so each costs what the budget records. The first look names, for each
column, the words and the orders of magnitude that many rows hold; the column's type follows from
what was named. Later looks count rows in the bins made so far. All else is post-processing.

With δ = 0 no word can be named, since a word that only one row holds would need a like chance of
being named without that row. Words are then hashed into public buckets, and every bucket and every
order of magnitude gets noise, whether it holds rows or not.
"""

import hashlib
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from evenveil._base.types import Floats, Ints
from evenveil.privacy.accountant.base import Noisy, Spending
from evenveil.privacy.discovery import grid
from evenveil.tables.bins import Bins
from evenveil.tables.cells import DATE, NUMBER, Cells, Keys
from evenveil.tables.schema import Column

STEP = "Find column types, ranges and categories"
_COUNTING = {2: 0.04, 1: 0.08}  # by the budget's order
BUCKETS = 256
_BUCKET_NAMES = pl.Series([f"bucket {bucket}" for bucket in range(BUCKETS)])
_MOST_CATEGORIES = 200
_ZOOMS = 3
_KINDS = ("whole", "number", "date")
_SPAN = len(grid.MAGNITUDES) - 1
FIRST_WORD = len(_KINDS) * _SPAN
"""In a first look, lower codes stand for a kind and an order of magnitude."""

Counter = Callable[[float, dict[int, Bins]], Noisy]
"""Spends a share on a histogram for each of these bins, which are keyed by their column's place."""


@dataclass(frozen=True)
class Sketch:
    """What is released about one column.

    `bounds` are the ends of its intervals, the outer two included, and `rows` estimates the rows
    in each bin, in the order of `Bins`. `noise` is that on these, once they have been counted.
    """

    name: str
    type: str
    bounds: Floats
    categories: tuple[str, ...]
    rows: Floats
    declared: bool = False
    noise: float = math.inf

    @property
    def bins(self) -> Bins:
        return Bins(self.name, self.type, self.bounds[1:-1], self.categories)

    @property
    def interval_rows(self) -> Floats:
        return self.rows[: self.bins.intervals]

    def with_intervals(self, bounds: Floats, rows: Floats) -> "Sketch":
        return replace(self, bounds=bounds, rows=np.append(rows, self.rows[self.bins.intervals :]))

    def finer(self, intervals: float, least: float = 1e-9) -> "Sketch":
        """Split into about this many intervals of at least `least` rows, more where rows are."""
        if self.type == "category":
            return self
        rows = self.interval_rows
        whole = self.type != "number"
        weight = np.sqrt(rows) * (np.diff(self.bounds) > (1 if whole else 1e-12))
        parts = np.minimum(intervals * weight / max(weight.sum(), 1e-9), rows / least)
        return self.with_intervals(*grid.split(self.bounds, rows, parts, whole))


def discover_columns(
    budget: Spending,
    cells: Sequence[Cells],
    declared: Sequence[Column],
    rows: float,
    effort: float = 1.0,
    naming: float = 0.7,
) -> list[Sketch | None]:
    """Sketch each column, or give None where too few rows agree on anything to use it.

    `rows` is a released estimate of the number of rows. This spends at most 0.32·`effort`, and the
    part `naming` of the δ for names. With a budget that cannot name words, columns with no
    declared categories must be `hashed` first.
    """
    sketches = [from_schema(column, rows) for column in declared]
    unknown = [place for place, sketch in enumerate(sketches) if sketch is None]
    if unknown:
        # Aim to name whatever one row in 200 holds, as far as a fair part of the budget allows.
        needed = budget.share_for(rows / 1200, len(unknown))
        fair = 0.08 + 0.17 * min(needed / 1000, 1.0) if budget.order == 2 else 0.16
        share = min(max(needed, 0.01), fair) * effort
        floor = 1 + int(rows / 2000)
        seen = {p: _numbered(budget, cells[p], declared[p], floor) for p in unknown}
        looks = [first_look(column) for column in seen.values()]
        if budget.can_name:
            named = budget.frequent(STEP, share, naming, looks, floor).found
        else:
            named = _clear_codes(budget, share, looks, rows)
        for place, found in zip(unknown, named, strict=True):
            sketch = from_first_look(declared[place], seen[place].words, found)
            if sketch and budget.order == 1 and not declared[place].categories:
                # Laplace noise grows with the columns counted, so count none twice.
                sigma = budget.deviation(share, len(unknown))
                sketch = _as_named(sketch, cells[place], found, rows, sigma)
            sketches[place] = sketch

    def count(share: float, bins: dict[int, Bins]) -> Noisy:
        return budget.histograms(
            STEP, share, [(b.place(cells[p]), len(b)) for p, b in bins.items()]
        )

    return refine(budget, sketches, rows, effort, count)


def refine(
    budget: Spending, sketches: Sequence[Sketch | None], rows: float, effort: float, count: Counter
) -> list[Sketch | None]:
    """Count the rows in each sketch's bins, and look closer where they crowd together."""
    usable = {place: sketch for place, sketch in enumerate(sketches) if sketch is not None}
    pending = {place: sketch for place, sketch in usable.items() if sketch.noise == math.inf}
    for look in range(1 + _ZOOMS):
        if not pending:
            break
        share = (0.01 if look else _COUNTING[budget.order]) * effort
        counted = _count(budget, count, pending, rows, share)
        usable = usable | counted
        pending = {place: sketch for place, sketch in counted.items() if _crowded(sketch)}
        if 32 * budget.deviation(0.01 * effort, len(pending)) > rows:
            break  # a closer look would show only noise
    return [usable.get(place) for place in range(len(sketches))]


def _numbered(budget: Spending, cells: Cells, column: Column, floor: int) -> Cells:
    """Number the words for the first look. With no δ, their ranks will not do: one new word would
    move every later one. So words that the caller has left unhashed are hashed for this look."""
    if column.categories and not budget.can_name:
        return hashed(cells)
    words = budget.alike(Keys(cells.codes, cells.words), floor)
    return Cells(words.codes, cells.values, words.names)


def _clear_codes(
    budget: Spending, share: float, looks: Sequence[Ints], rows: float
) -> list[dict[int, float]]:
    """Count every public code, held or not, and keep those that stand clear of the noise."""
    measures = len(_KINDS) * _SPAN
    noisy = budget.histograms(STEP, share, [(codes, measures + BUCKETS) for codes in looks])
    # Laplace noise passes 7.5 standard deviations once in 80,000 counts, and 5.5 once in 5,000.
    # A stray bucket does little harm, but a stray order of magnitude can change a column's type.
    levels = np.repeat([7.5, 5.5], [measures, BUCKETS]) * noisy.sigma + 0.5 + rows / 2000
    return [
        {int(code): float(counts[code]) for code in np.flatnonzero(counts > levels)}
        for counts in noisy.arrays
    ]


def hashed(cells: Cells) -> Cells:
    """Replace each word by its bucket. Stored models rely on these exact steps."""
    digests = b"".join(hashlib.blake2b(w.encode(), digest_size=1).digest() for w in cells.words)
    buckets = np.append(np.frombuffer(digests, dtype=np.uint8).astype(np.int32), [-3, -2, -1])
    return replace(cells, codes=buckets[cells.codes], words=_BUCKET_NAMES)


def from_schema(column: Column, rows: float) -> Sketch | None:
    """Sketch a column whose range or categories are declared, with its rows spread evenly."""
    if column.type == "category" and column.categories:
        bounds = np.empty(0)
    elif column.type is not None and column.low is not None and column.high is not None:
        whole = column.type != "number"
        high = column.high + whole if column.high + whole > column.low else column.low + 1
        marks = grid.MAGNITUDES
        smallest = max((high - column.low) / 1000, whole)
        inside = (marks > column.low) & (marks < high) & ((abs(marks) >= smallest) | (marks == 0))
        bounds = np.array([column.low, *marks[inside], high])
        if not whole and column.low <= 0 < high:
            bounds = np.unique(np.append(bounds, grid.TINY))
    else:
        return None
    widths = np.diff(bounds)
    guess = np.append(rows * widths / max(widths.sum(), 1e-300), [0] * (len(column.categories) + 2))
    return Sketch(column.name, column.type, bounds, column.categories, guess, declared=True)


def first_look(cells: Cells) -> Ints:
    """Code each number or date by its kind and order of magnitude, and each word by itself."""
    codes = np.where(cells.codes >= 0, cells.codes + FIRST_WORD, -1)
    measured = (cells.codes == NUMBER) | (cells.codes == DATE)
    values = cells.values[measured]
    kinds = np.where(cells.codes[measured] == DATE, 2, values != np.floor(values))
    codes[measured] = kinds * _SPAN + grid.magnitude(values)
    return codes


def from_first_look(column: Column, names: pl.Series, found: dict[int, float]) -> Sketch | None:
    by_kind = np.zeros((len(_KINDS), _SPAN))
    words = []
    for code, count in found.items():
        if code < FIRST_WORD:
            by_kind[divmod(code, _SPAN)] = count
        else:
            words.append((-count, names[code - FIRST_WORD]))
    categories = column.categories or tuple(sorted(w for _, w in sorted(words)[:_MOST_CATEGORIES]))
    rest = np.zeros(len(categories) + 2)

    wholes, fractions, dates = by_kind.sum(axis=1)
    if column.type == "date" or (column.type is None and dates > wholes + fractions):
        kind, counts = "date", by_kind[2]
    else:
        kind, counts = "number" if fractions else "whole", by_kind[0] + by_kind[1]
    if not counts.any():
        return (
            Sketch(column.name, "category", np.empty(0), categories, rest) if categories else None
        )

    # Thin tails are too small to be named, yet often say the most. Leave room for them.
    seen = np.flatnonzero(counts)
    zero = int(grid.magnitude(np.zeros(1))[0])
    sizes = np.abs(grid.MAGNITUDES[[place + (place < zero) for place in seen if place != zero]])
    nearest = 1.0 if kind != "number" else float(sizes.min()) / 100
    farthest = float(sizes.max()) if len(sizes) else 1e3
    marks = grid.MAGNITUDES
    inside = (np.abs(marks) >= nearest) & (np.abs(marks) <= max(farthest, nearest) * 500)
    inside &= (marks > 0) | (seen[0] < zero)
    bounds = np.unique([*marks[inside], -nearest, 0.0, *([grid.TINY] if kind == "number" else [])])
    spread = np.diff(np.interp(bounds, marks, np.append(0.0, np.cumsum(counts))))
    return Sketch(column.name, kind, bounds, categories, np.append(spread, rest))


def _as_named(
    sketch: Sketch, cells: Cells, found: dict[int, float], rows: float, noise: float
) -> Sketch:
    """Give a column of categories the counts that named them. The other rows count as "other"."""
    if sketch.type != "category":
        return sketch
    named = {cells.words[code - FIRST_WORD]: n for code, n in found.items() if code >= FIRST_WORD}
    counts = [named[word] for word in sketch.categories]
    counts += [rows - sum(counts), 0.0]
    return replace(sketch, rows=grid.plausible(np.array(counts), rows), noise=noise)


def _count(
    budget: Spending, count: Counter, sketches: dict[int, Sketch], rows: float, share: float
) -> dict[int, Sketch]:
    """Split the intervals, count the rows in each bin, and shed those that turn out empty."""
    sigma = budget.deviation(share, len(sketches))
    sketches = {place: sketch.finer(24, 4 * sigma) for place, sketch in sketches.items()}
    noisy = count(share, {place: sketch.bins for place, sketch in sketches.items()})
    doubt, counted = sigma * (1.0 if budget.order == 2 else 1.4), {}  # Laplace tails are longer
    for (place, sketch), counts in zip(sketches.items(), noisy.arrays, strict=True):
        sketch = replace(sketch, rows=grid.plausible(counts, rows), noise=sigma)
        if sketch.type != "category":
            evidence = counts[: sketch.bins.intervals] / max(doubt, rows / 10_000)
            sketch = sketch.with_intervals(*_trim(sketch.bounds, sketch.interval_rows, evidence))
        counted[place] = sketch
    return counted


def _trim(bounds: Floats, rows: Floats, evidence: Floats) -> tuple[Floats, Floats]:
    """Keep from the first to the last interval that clearly holds rows, and two more each side.

    `evidence` is each interval's noisy count in standard deviations. Weak neighbours add up.
    """
    weak = np.convolve(np.minimum(evidence, 2.5), np.ones(5))[2:-2]
    clear = np.flatnonzero((evidence > 3) | (weak > 3.2 * math.sqrt(5)))
    if len(clear) > 1:  # a lone spike says nothing of where the other rows lie
        first, last = max(clear[0] - 2, 0), min(clear[-1] + 2, len(rows) - 1)
        starts = np.append(0, np.arange(first + 1, last + 1))
        bounds, rows = bounds[first : last + 2], np.add.reduceat(rows, starts)
    return bounds, rows


def _crowded(sketch: Sketch) -> bool:
    """Say whether an interval that could be split holds over a quarter of the rows."""
    if sketch.type == "category":
        return False
    wide = np.diff(sketch.bounds) > (1e-12 if sketch.type == "number" else 1)
    return bool(np.any(sketch.interval_rows[wide] > sketch.rows.sum() / 4))
