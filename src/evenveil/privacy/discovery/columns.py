"""Discover each column's type, range and categories privately, and cut it into bins.

Privacy argument. Every read of the rows is a noisy histogram of codes that a row computes for
itself from released values, so each costs what the budget records. The first count names, for each
column, the words and the orders of magnitude that many rows hold; the column's type follows from
what was named. Later ones count rows in the bins made so far. All else is post-processing.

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

from evenveil._base import Floats, Ints
from evenveil.privacy import allocation
from evenveil.privacy.accountant.base import Accountant, Noisy
from evenveil.privacy.discovery import grid
from evenveil.tables.bins import Bins
from evenveil.tables.cells import BLANK, DATE, NUMBER, Cells, Keys, encode
from evenveil.tables.schema import Column

STEP = "Find column types, ranges and categories"
BUCKETS = 256
_BUCKET_NAMES = pl.Series([f"bucket {bucket}" for bucket in range(BUCKETS)])
_MOST_CATEGORIES = 200

# These are empirical. Levels of evidence are in standard deviations of the noise on a count.
_NAMED, _FLOOR = 1_200, 2_000  # the noise to aim for, and the fewest rows named, as 1 in so many
_HOPELESS = 1_000  # whole budgets that naming would need, at which it gets the most
_ZOOMS, _ZOOM_SIGNAL, _CROWDED = 3, 32, 0.25  # if the rows are so many noises, and so crowded
_INTERVALS, _LEAST_PER_INTERVAL = 24, 4  # for each count, and the noises that each must hold
_CLEAR_MAGNITUDE, _CLEAR_BUCKET = 7.5, 5.5
_LAPLACE_TAILS = 1.4  # how much further Laplace noise strays than Gaussian noise of its variance
_STRAYS = 10_000  # one row in so many is no evidence, however little the noise
_CLEAR, _WEAK, _CLEAR_RUN, _RUN, _MARGIN = 3, 2.5, 3.2, 5, 2  # see `_trim`
_WEIGHTY = 0.1  # of the rows
_SMALLER, _LARGER = 100, 500  # how far unseen tails may reach beyond the magnitudes that were named
_DECLARED_RESOLUTION = 1_000  # parts of a declared range, below which no magnitude gets a cut
_KINDS = ("whole", "number", "date")
_SPAN = len(grid.MAGNITUDES) - 1
FIRST_WORD = len(_KINDS) * _SPAN
"""In a first count, lower codes stand for a kind and an order of magnitude."""

Counter = Callable[[float, dict[int, Bins]], Noisy]
"""Spends a share on a histogram for each of these bins, which are keyed by their column's place."""


@dataclass(frozen=True)
class ColumnHistogram:
    """What is released about one column.

    `bounds` are the ends of its intervals, the outer two included, and `rows` estimates the rows
    in each bin, in the order of `Bins`. `noise` is that on these, once they have been counted.
    The intervals at `spikes` each hold one frequent value. `named` has only the rows that the first
    count found in frequent words and orders of magnitude.
    """

    name: str
    type: str
    bounds: Floats
    categories: tuple[str, ...]
    rows: Floats
    declared: bool = False
    noise: float = math.inf
    spikes: tuple[int, ...] = ()
    named: "ColumnHistogram | None" = None

    @property
    def bins(self) -> Bins:
        return Bins(self.name, self.type, self.bounds[1:-1], self.categories)

    @property
    def interval_rows(self) -> Floats:
        return self.rows[: self.bins.intervals]

    def with_intervals(self, bounds: Floats, rows: Floats) -> "ColumnHistogram":
        return replace(self, bounds=bounds, rows=np.append(rows, self.rows[self.bins.intervals :]))

    def finer(self, intervals: float, least: float = 1e-9) -> "ColumnHistogram":
        """Split into about this many intervals of at least `least` rows, more where rows are."""
        if self.type == "category":
            return self
        rows = self.interval_rows
        whole = self.type != "number"
        weight = np.sqrt(rows) * (np.diff(self.bounds) > (1 if whole else 1e-12))
        parts = np.minimum(intervals * weight / max(weight.sum(), 1e-9), rows / least)
        return self.with_intervals(*grid.split(self.bounds, rows, parts, whole))


def discover_columns(
    budget: Accountant,
    cells: Sequence[Cells],
    declared: Sequence[Column],
    rows: float,
    effort: float = 1.0,
    naming: float = allocation.DELTA_COLUMNS,
) -> list[ColumnHistogram | None]:
    """Make a histogram of each column, or give None where too few rows agree on anything to use it.

    `rows` is a released estimate of the number of rows. This spends at most 0.32·`effort`, and the
    part `naming` of the δ for names. With a budget that cannot name words, columns with no
    declared categories must be `hashed` first.
    """
    histograms = [from_schema(column, rows) for column in declared]
    unknown = [place for place, histogram in enumerate(histograms) if histogram is None]
    if unknown:
        # Aim to name whatever one row in 200 holds, as far as a fair part of the budget allows.
        needed = budget.share_for(rows / _NAMED, len(unknown))
        least, most = allocation.COLUMN_TYPES
        most += allocation.SMALL_COLUMN_TYPES * min(needed / _HOPELESS, 1.0)
        most = most if budget.order == 2 else allocation.PURE_COLUMN_TYPES
        share = min(max(needed, least), most) * effort
        floor = naming_floor(rows)
        seen = {p: _numbered(budget, cells[p], declared[p], floor) for p in unknown}
        coded = [coarse_codes(column) for column in seen.values()]
        if budget.has_delta:
            named = budget.select_partitions(STEP, share, naming, coded, floor).found
        else:
            named = _clear_codes(budget, share, coded, rows)
        for place, found in zip(unknown, named, strict=True):
            histogram = from_coarse_codes(declared[place], seen[place].words, found)
            if histogram and budget.order == 1 and not declared[place].categories:
                # Laplace noise grows with the columns counted, so count none twice.
                sigma = budget.deviation(share, len(unknown))
                histogram = _as_named(histogram, cells[place], found, rows, sigma)
            histograms[place] = histogram

    def count(share: float, bins: dict[int, Bins]) -> Noisy:
        return budget.histograms(
            STEP, share, [(b.place(cells[p]), len(b)) for p, b in bins.items()]
        )

    return refine(budget, histograms, rows, effort, count)


def naming_floor(rows: float) -> int:
    """Return how many rows must hold a value before it gets any noise, and so a chance."""
    return 1 + int(rows / _FLOOR)


def refine(
    budget: Accountant,
    histograms: Sequence[ColumnHistogram | None],
    rows: float,
    effort: float,
    count: Counter,
) -> list[ColumnHistogram | None]:
    """Count the rows in each histogram's bins, and look closer where they crowd together."""
    usable = {
        place: histogram for place, histogram in enumerate(histograms) if histogram is not None
    }
    pending = {
        place: histogram for place, histogram in usable.items() if histogram.noise == math.inf
    }
    first = allocation.COLUMN_COUNTS if budget.order == 2 else allocation.PURE_COLUMN_COUNTS
    for zoom in range(1 + _ZOOMS):
        if not pending:
            break
        share = (allocation.COLUMN_ZOOM if zoom else first) * effort
        counted = _count(budget, count, pending, rows, share)
        usable = usable | counted
        pending = {place: histogram for place, histogram in counted.items() if _crowded(histogram)}
        if _ZOOM_SIGNAL * budget.deviation(allocation.COLUMN_ZOOM * effort, len(pending)) > rows:
            break  # a closer count would show only noise
    return [usable.get(place) for place in range(len(histograms))]


def _numbered(budget: Accountant, cells: Cells, column: Column, floor: int) -> Cells:
    """Number the words for the first count. With no δ, their ranks will not do: one new word would
    move every later one. So words that the caller has left unhashed are hashed for this count."""
    if column.categories and not budget.has_delta:
        return hashed(cells)
    if column.type == "category" and budget.has_delta:
        cells = _numbers_as_words(cells)
    words = budget.align_codes(Keys(cells.codes, cells.words), floor)
    return Cells(words.codes, cells.values, words.names)


def _numbers_as_words(cells: Cells) -> Cells:
    """Spell each number in one way, so that a code can be named as a category."""
    numeric = cells.codes == NUMBER
    distinct, places = np.unique(cells.values[numeric], return_inverse=True)
    spelled = pl.Series([f"{value + 0.0:.15g}" for value in distinct], dtype=pl.String)
    merged = encode(pl.concat([cells.words, spelled]))
    codes = np.where(cells.codes >= 0, cells.codes, -1)
    codes[numeric] = len(cells.words) + places
    return replace(cells, codes=np.append(merged.codes, BLANK)[codes], words=merged.names)


def _clear_codes(
    budget: Accountant, share: float, coded: Sequence[Ints], rows: float
) -> list[dict[int, float]]:
    """Count every public code, held or not, and keep those that stand clear of the noise."""
    measures = len(_KINDS) * _SPAN
    noisy = budget.histograms(STEP, share, [(codes, measures + BUCKETS) for codes in coded])
    # Laplace noise passes 7.5 standard deviations once in 80,000 counts, and 5.5 once in 5,000.
    # A stray bucket does little harm, but a stray order of magnitude can change a column's type.
    levels = np.repeat([_CLEAR_MAGNITUDE, _CLEAR_BUCKET], [measures, BUCKETS]) * noisy.sigma
    levels += 0.5 + rows / _FLOOR
    return [
        {int(code): float(counts[code]) for code in np.flatnonzero(counts > levels)}
        for counts in noisy.arrays
    ]


def hashed(cells: Cells) -> Cells:
    """Replace each word by its bucket. Stored models rely on these exact steps."""
    digests = b"".join(hashlib.blake2b(w.encode(), digest_size=1).digest() for w in cells.words)
    buckets = np.append(np.frombuffer(digests, dtype=np.uint8).astype(np.int32), [-3, -2, -1])
    return replace(cells, codes=buckets[cells.codes], words=_BUCKET_NAMES)


def from_schema(column: Column, rows: float) -> ColumnHistogram | None:
    """Describe a column whose range or categories are declared, with its rows spread evenly."""
    if column.type == "category" and column.categories:
        bounds = np.empty(0)
    elif column.type is not None and column.low is not None and column.high is not None:
        whole = column.type != "number"
        high = column.high + whole if column.high + whole > column.low else column.low + 1
        marks = grid.MAGNITUDES
        smallest = max((high - column.low) / _DECLARED_RESOLUTION, whole)
        inside = (marks > column.low) & (marks < high) & ((abs(marks) >= smallest) | (marks == 0))
        bounds = np.array([column.low, *marks[inside], high])
        if not whole and column.low <= 0 < high:
            bounds = np.unique(np.append(bounds, grid.TINY))
    else:
        return None
    widths = np.diff(bounds)
    guess = np.append(rows * widths / max(widths.sum(), 1e-300), [0] * (len(column.categories) + 2))
    return ColumnHistogram(
        column.name, column.type, bounds, column.categories, guess, declared=True
    )


def coarse_codes(cells: Cells) -> Ints:
    """Code each number or date by its kind and order of magnitude, and each word by itself."""
    codes = np.where(cells.codes >= 0, cells.codes + FIRST_WORD, -1)
    measured = (cells.codes == NUMBER) | (cells.codes == DATE)
    values = cells.values[measured]
    kinds = np.where(cells.codes[measured] == DATE, 2, values != np.floor(values))
    codes[measured] = kinds * _SPAN + grid.magnitude(values)
    return codes.astype(np.min_scalar_type(-FIRST_WORD - len(cells.words)))


def from_coarse_codes(
    column: Column, names: pl.Series, found: dict[int, float]
) -> ColumnHistogram | None:
    by_kind = np.zeros((len(_KINDS), _SPAN))
    words = []
    for code, count in found.items():
        if code < FIRST_WORD:
            by_kind[divmod(code, _SPAN)] = count
        else:
            words.append((-count, names[code - FIRST_WORD]))
    categories = column.categories or tuple(sorted(w for _, w in sorted(words)[:_MOST_CATEGORIES]))
    rest, counted = np.zeros(len(categories) + 2), {word: -count for count, word in words}

    def of(kind: str, bounds: Floats, rows: Floats) -> ColumnHistogram:
        histogram = ColumnHistogram(column.name, kind, bounds, categories, np.append(rows, rest))
        if column.categories:
            return histogram
        named = np.concatenate([rows, [counted[word] for word in categories], np.zeros(2)])
        return replace(histogram, named=replace(histogram, rows=named))

    wholes, fractions, dates = by_kind.sum(axis=1)
    if column.type == "date" or (column.type is None and dates > wholes + fractions):
        kind, counts = "date", by_kind[2]
    else:
        kind, counts = "number" if fractions else "whole", by_kind[0] + by_kind[1]
    if not counts.any():
        return of("category", np.empty(0), np.empty(0)) if categories else None

    # Thin tails are too small to be named, yet often say the most. Leave room for them.
    seen = np.flatnonzero(counts)
    zero = int(grid.magnitude(np.zeros(1))[0])
    sizes = np.abs(grid.MAGNITUDES[[place + (place < zero) for place in seen if place != zero]])
    nearest = 1.0 if kind != "number" else float(sizes.min()) / _SMALLER
    farthest = float(sizes.max()) if len(sizes) else 1e3
    marks = grid.MAGNITUDES
    inside = (np.abs(marks) >= nearest) & (np.abs(marks) <= max(farthest, nearest) * _LARGER)
    inside &= (marks > 0) | (seen[0] < zero)
    bounds = np.unique([*marks[inside], -nearest, 0.0, *([grid.TINY] if kind == "number" else [])])
    spread = np.diff(np.interp(bounds, marks, np.append(0.0, np.cumsum(counts))))
    return of(kind, bounds, spread)


def _as_named(
    histogram: ColumnHistogram, cells: Cells, found: dict[int, float], rows: float, noise: float
) -> ColumnHistogram:
    """Give a column of categories the counts that named them. The other rows count as "other"."""
    if histogram.type != "category":
        return histogram
    named = {cells.words[code - FIRST_WORD]: n for code, n in found.items() if code >= FIRST_WORD}
    counts = [named[word] for word in histogram.categories]
    counts += [rows - sum(counts), 0.0]
    return replace(histogram, rows=grid.plausible(np.array(counts), rows), noise=noise)


def _count(
    budget: Accountant,
    count: Counter,
    histograms: dict[int, ColumnHistogram],
    rows: float,
    share: float,
) -> dict[int, ColumnHistogram]:
    """Split the intervals, count the rows in each bin, and shed those that turn out empty."""
    sigma = budget.deviation(share, len(histograms))
    histograms = {
        place: histogram.finer(_INTERVALS, _LEAST_PER_INTERVAL * sigma)
        for place, histogram in histograms.items()
    }
    noisy = count(share, {place: histogram.bins for place, histogram in histograms.items()})
    doubt, counted = sigma * (1.0 if budget.order == 2 else _LAPLACE_TAILS), {}
    for (place, histogram), counts in zip(histograms.items(), noisy.arrays, strict=True):
        histogram = replace(histogram, rows=grid.plausible(counts, rows), noise=sigma)
        if histogram.type != "category":
            evidence = counts[: histogram.bins.intervals] / max(doubt, rows / _STRAYS)
            histogram = _trim(histogram, evidence, rows)
        counted[place] = histogram
    return counted


def _trim(histogram: ColumnHistogram, evidence: Floats, total: float) -> ColumnHistogram:
    """Keep from the first to the last interval that clearly holds rows, and two more each side.

    `evidence` is each interval's noisy count in standard deviations. Weak neighbours add up. An
    order of magnitude that was named for many rows stays, even if this count misses it.
    """
    bounds, rows, named = histogram.bounds, histogram.interval_rows, histogram.named
    weak = np.convolve(np.minimum(evidence, _WEAK), np.ones(_RUN))[_RUN // 2 : -(_RUN // 2)]
    clear = np.flatnonzero((evidence > _CLEAR) | (weak > _CLEAR_RUN * math.sqrt(_RUN)))
    if len(clear) < 2:  # a lone spike says nothing of where the other rows lie
        return histogram
    first, last = max(clear[0] - _MARGIN, 0), min(clear[-1] + _MARGIN, len(rows) - 1)
    if named is not None:
        for place in np.flatnonzero(named.interval_rows > _WEIGHTY * total):
            low, high = named.bounds[place : place + 2]
            own = np.flatnonzero((bounds[1:] > low) & (bounds[:-1] < high))
            if len(own) and not np.isin(own, clear).any():
                first, last = min(first, own[0]), max(last, own[-1])
    starts = np.append(0, np.arange(first + 1, last + 1))
    return histogram.with_intervals(bounds[first : last + 2], np.add.reduceat(rows, starts))


def _crowded(histogram: ColumnHistogram) -> bool:
    """Say whether an interval that could be split holds over a quarter of the rows."""
    if histogram.type == "category":
        return False
    wide = np.diff(histogram.bounds) > (1e-12 if histogram.type == "number" else 1)
    return bool(np.any(histogram.interval_rows[wide] > histogram.rows.sum() * _CROWDED))
