"""The rows that a scorecard learns from, as bins.

Privacy argument. The rows are read only by `column_histograms` and `discover_spikes`.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from evenveil._base import Ints
from evenveil.privacy import allocation
from evenveil.privacy.accountant.gaussian import GaussianAccountant
from evenveil.privacy.discovery.columns import ColumnHistogram
from evenveil.privacy.discovery.features import column_histograms
from evenveil.privacy.discovery.spikes import discover_spikes, with_spikes
from evenveil.tables.cells import clean
from evenveil.tables.notation import Notation
from evenveil.tables.schema import Schema
from evenveil.tables.table import Table

_RAREST = 0.01  # a noisy share of positive rows is kept this far from 0 and 1
_INTERVALS_PER_ROOT_SIGNAL, _INTERVALS = 2.5, (16, 160)  # empirical


@dataclass(frozen=True)
class Binned:
    """Private rows as bins, with what has been released about them.

    `count` is their exact number, good only for sizing arrays; `rows` is its released estimate.
    `rising` has the direction of each monotone column, by its place.
    """

    bins: Sequence[Ints]
    count: int
    histograms: Sequence[ColumnHistogram]
    rows: float
    positive_share: float
    rising: Mapping[int, bool] = field(default_factory=dict)

    @property
    def variance(self) -> float:
        """The variance of the label."""
        return self.positive_share * (1 - self.positive_share)


def bounded_rate(rate: float) -> float:
    return float(np.clip(rate, _RAREST, 1 - _RAREST))


def intervals_affordable(signal: float) -> float:
    """Return how finely to cut a numeric column, given the ratio of rows to noise."""
    return float(np.clip(_INTERVALS_PER_ROOT_SIGNAL * math.sqrt(signal), *_INTERVALS))


def bin_rows(
    budget: GaussianAccountant,
    table: Table,
    features: Sequence[str],
    schema: Schema,
    notation: Notation,
    rows: float,
    positive_share: float,
    note: Callable[[str], None],
) -> Binned:
    """Discover the `features`, and cut them as finely as the rest of the budget affords."""
    cells = [clean(table[name], notation) for name in features]
    declared = [replace(schema.column(name), name=name) for name in features]
    found = column_histograms(budget, cells, declared, rows, note, 1.0, allocation.DELTA_SCORECARD)
    cells = [column for column, histogram in zip(cells, found, strict=True) if histogram]
    coarse = [histogram for histogram in found if histogram]
    spikes = discover_spikes(budget, cells, coarse, rows)
    intervals = intervals_affordable(rows / budget.sigma(budget.left))
    fine = [with_spikes(*pair, intervals) for pair in zip(coarse, spikes, strict=True)]
    bins = [histogram.bins.place(column) for histogram, column in zip(fine, cells, strict=True)]
    return Binned(bins, len(table), fine, rows, positive_share)
