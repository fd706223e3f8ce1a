"""Whole numbers that far more rows hold than their neighbours, such as the code 999.

Privacy argument. Each row has one code a column, its own value, and `select_partitions` names only
those that many rows hold. Which columns take part, and all the rest, follows from released values.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from evenveil._base import Floats
from evenveil.privacy import allocation
from evenveil.privacy.accountant.base import Accountant
from evenveil.privacy.discovery import grid
from evenveil.privacy.discovery.columns import STEP, ColumnHistogram
from evenveil.tables.bins import EXACT_WIDTH
from evenveil.tables.cells import BLANK, NUMBER, Cells, Keys

_FREQUENT = 0.01  # of the rows
_VISIBLE = 50  # rows over the noise on a count, under which not even a tenth of them could be named
_TALLER, _NEARBY = 3, 2  # than an even spread over its interval, and so far around it, would be
_LARGEST = 1e12

Spikes = dict[float, float]
"""Values, and the noisy number of rows that hold each."""


def discover_spikes(
    budget: Accountant, cells: Sequence[Cells], histograms: Sequence[ColumnHistogram], rows: float
) -> list[Spikes]:
    """Return the spikes of each column."""
    found: list[Spikes] = [{} for _ in cells]
    wide = [place for place, histogram in enumerate(histograms) if _could_hide_one(histogram)]
    if not wide or rows < _VISIBLE * budget.deviation(allocation.SPIKES, len(wide)):
        return found
    floor = 1 + int(_FREQUENT * rows / 2)
    keys = [budget.align_codes(_whole_numbers(cells[place]), floor) for place in wide]
    shares = allocation.SPIKES, allocation.DELTA_SPIKES
    named = budget.select_partitions(STEP, *shares, [each.codes for each in keys], floor).found
    for place, each, counts in zip(wide, keys, named, strict=True):
        values = sorted((float(each.names[code]), count) for code, count in counts.items())
        found[place] = {v: n for v, n in values if _stands_out(histograms[place], v, n)}
    return found


def with_spikes(histogram: ColumnHistogram, spikes: Spikes, intervals: float) -> ColumnHistogram:
    """Cut into about this many `intervals`, and give each of the `spikes` one of its own."""
    if not spikes:
        return histogram.finer(intervals)
    values, rest = np.array(list(spikes)), _without(histogram, spikes).finer(intervals)
    ends = values + (1.0 if histogram.type == "whole" else EXACT_WIDTH)
    low, high = min(rest.bounds[0], values[0] - 1), max(rest.bounds[-1], ends[-1] + 1)
    # The outer intervals are open, so neither may be a spike's.
    return spread_over(np.unique([*rest.bounds, *values, *ends, low, high]), histogram, spikes)


def spread_over(bounds: Floats, histogram: ColumnHistogram, spikes: Spikes) -> ColumnHistogram:
    """Share out each interval's rows evenly between finer `bounds`, but for those of `spikes`."""
    if histogram.type == "category":
        return histogram
    below = np.append(0.0, np.cumsum(_without(histogram, spikes).interval_rows))
    rows = np.diff(np.interp(bounds, histogram.bounds, below))
    own = np.searchsorted(bounds, list(spikes))
    rows[own] += list(spikes.values())
    return replace(histogram.with_intervals(bounds, rows), spikes=tuple(map(int, np.ravel(own))))


def _without(histogram: ColumnHistogram, spikes: Spikes) -> ColumnHistogram:
    rows = histogram.interval_rows.copy()
    holders = np.searchsorted(histogram.bounds[1:-1], list(spikes), side="right")
    np.subtract.at(rows, holders, list(spikes.values()))
    return histogram.with_intervals(histogram.bounds, np.maximum(rows, 0.0))


def _could_hide_one(histogram: ColumnHistogram) -> bool:
    if histogram.type not in ("whole", "number"):
        return False
    full = histogram.interval_rows > _FREQUENT * histogram.rows.sum()
    full[1:-1] &= np.diff(histogram.bounds)[1:-1] > (_TALLER if histogram.type == "whole" else 0)
    return bool(full.any())


def _stands_out(histogram: ColumnHistogram, value: float, count: float) -> bool:
    bounds = histogram.bounds
    if not bounds[0] <= value < bounds[-1]:
        return True
    place = int(np.searchsorted(bounds, value, side="right")) - 1
    width = bounds[place + 1] - bounds[place]
    if width <= grid.TINY or (histogram.type == "whole" and width <= 1):
        return False
    # Where a column has fractions, rounding alone can make every whole number frequent.
    window = np.array(
        [min(bounds[place], value - _NEARBY), max(bounds[place + 1], value + _NEARBY + 1)]
    )
    nearby = np.ptp(np.interp(window, bounds, np.append(0.0, np.cumsum(histogram.interval_rows))))
    return bool(count * np.ptp(window) > _TALLER * nearby)


def _whole_numbers(cells: Cells) -> Keys:
    values = np.where(cells.codes == NUMBER, cells.values, np.inf)
    whole = (np.abs(values) < _LARGEST) & (values == np.floor(values))
    distinct, places = np.unique(values[whole].astype(np.int64), return_inverse=True)
    codes = np.full(len(values), BLANK, dtype=np.int32)
    codes[whole] = places
    return Keys(codes, pl.Series(distinct).cast(pl.String))
