"""The directions in which noisy descent may move a table of points.

A basis is a matrix with a row for each cell. It is built from released counts alone. It lets
neighbouring intervals share strength, and spends no sensitivity on what all rows have in common.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from evenveil._base import Floats, Ints, Mask
from evenveil.privacy.discovery.columns import ColumnHistogram
from evenveil.scorecard.card import Axis

# All of these are empirical, and benchmarks/training_accuracy.py shows their effect.
_FILLED = 3.0  # deviations of the noise on a count
_OWN_LEVEL, _SMALLEST_RUN = 0.01, 0.02  # the share of rows for a category's level, and for a run
_LEVELLING = 8  # passes that cut spikes down to one run's weight
_SPACING, _EMPTY_SPACING = 0.3, 0.01  # intervals lie apart by this power of their share, plus a bit
_TREND_LENGTH, _TREND_HEIGHT = 0.2, 2  # of the broad kernel, on a column of length 1
_SPIKE_HEIGHT = 3.0
_BUMP_HEIGHT, _BUMP_NARROWNESS = 0.6, 40  # of the local kernel, where the rows will scale it
_THIN_RICHNESS, _THIN_LENGTH, _THIN_HEIGHT = (1.6, 2.5), 1.0, 0.05
"""With little signal for each column, curves start out as nearly straight lines."""
_DOUBT, _MOST_DOUBT, _FEW_CELLS = 0.6, 0.005, 24  # the noise that is added to a cell's share
_PAIR_DOUBT, _FAINT = 1e-3, 1e-7  # the same for a level of a pair; a variance that counts as none
# Where a basis stays fixed, it must suit the noise. Richness is the logarithm of the signal.
# Between its two values, the others are interpolated.
_BUMP_RICHNESS, _BUMP_HEIGHTS, _BUMP_NARROWNESSES = (2.7, 3.7), (0.2, 3), (10, 70)
_WHITENING_RICHNESS, _WHITENING = (2, 4), (0.05, 0.35)
_RIDGE, _UNIT_VARIANCE = 0.002, 0.255  # of a direction; the second is about that of a fair coin


@dataclass(frozen=True)
class Block:
    """A term of the scorecard while it is being learned. Its `spikes` move alone."""

    axes: tuple[Axis, ...]
    shares: Floats
    basis: Floats
    spikes: tuple[int, ...] = ()

    @property
    def energy(self) -> float:
        """The expected squared norm of a row's vector."""
        return float(self.shares @ np.square(self.basis).sum(axis=1))


@dataclass(frozen=True)
class Spectrum:
    """A `block` whose directions are uncorrelated over the rows, each of unit variance.

    `variances` says how far the points are expected to go along each, up to a common factor.
    """

    block: Block
    variances: Floats


@dataclass(frozen=True)
class _Kernel:
    """How alike the points of two intervals are: by a trend of this `length`, and by bumps."""

    length: float = _TREND_LENGTH
    height: float = _BUMP_HEIGHT
    narrowness: float = _BUMP_NARROWNESS

    def between(self, places: Floats) -> Floats:
        near = np.exp(-np.abs(places[:, None] - places) / self.length)
        return np.asarray(_TREND_HEIGHT * near + self.height * near**self.narrowness)


def shares_of(histogram: ColumnHistogram) -> Floats:
    return np.asarray((histogram.rows + 1e-9) / (histogram.rows + 1e-9).sum())


def unfilled(histogram: ColumnHistogram) -> Mask:
    """Mark the bins that cannot be told from empty, and have no neighbours to learn from."""
    bins = histogram.bins
    empty = histogram.rows <= (
        _FILLED * histogram.noise + 0.5 if histogram.noise < math.inf else -1.0
    )
    empty[: bins.intervals if histogram.declared else bins.other] = False  # rows have named those
    empty[np.argmax(histogram.rows)] = False
    return empty


def column_spectrum(column: int, histogram: ColumnHistogram, signal: float) -> Spectrum:
    """`signal` is the ratio of rows to noise that each column can have.

    A cell may hold more rows than its noisy count says, so none is taken to be quite empty.
    """
    cells, rows = len(histogram.rows), max(float(histogram.rows.sum()), 1.0)
    doubt = _DOUBT * min(histogram.noise / rows, _MOST_DOUBT) / max(cells / _FEW_CELLS, 1.0)
    rich = float(np.interp(math.log10(max(signal, 1.0)), _THIN_RICHNESS, (0, 1)))
    kernel = _Kernel(
        _TREND_LENGTH**rich * _THIN_LENGTH ** (1 - rich),
        _BUMP_HEIGHT**rich * _THIN_HEIGHT ** (1 - rich),
    )
    blank, intervals = _blank(column, histogram), histogram.bins.intervals
    return _spectrum(blank, intervals, unfilled(histogram), doubt, kernel)


def column_block(column: int, histogram: ColumnHistogram, signal: float) -> Block:
    """Return a fixed basis for this `signal`, which is the ratio of rows to noise.

    Its bumps grow taller and narrower as the noise falls. It is whitened in part: rare directions
    gain, as far as the noise lets them be learned.
    """
    richness = math.log10(max(signal, 1.0))
    height = float(np.interp(richness, _BUMP_RICHNESS, _BUMP_HEIGHTS))
    narrowness = float(np.interp(richness, _BUMP_RICHNESS, _BUMP_NARROWNESSES))
    blank, intervals = _blank(column, histogram), histogram.bins.intervals
    found = _spectrum(
        blank, intervals, unfilled(histogram), 1e-6, _Kernel(height=height, narrowness=narrowness)
    )
    power = np.interp(richness, _WHITENING_RICHNESS, _WHITENING)
    gains = np.sqrt(found.variances) * ((found.variances + _RIDGE) / _UNIT_VARIANCE) ** -power
    return replace(blank, basis=found.block.basis * gains)


def _blank(column: int, histogram: ColumnHistogram) -> Block:
    shares = shares_of(histogram)
    axis = Axis(column, np.arange(len(shares), dtype=np.int32))
    return Block((axis,), shares, np.zeros((len(shares), 0)), histogram.spikes)


def coarse_spectrum(column: int, histogram: ColumnHistogram, levels: int) -> Spectrum:
    """Merge the column's bins into about this many levels, each with a fair number of rows."""
    shares, intervals = shares_of(histogram), histogram.bins.intervals
    by_bin = np.zeros(len(shares), dtype=np.int32)
    if intervals:
        by_bin[:intervals] = runs(shares[:intervals], levels)
    ordered = int(by_bin.max()) + 1 if intervals else 0
    empty, largest = unfilled(histogram), np.argsort(-shares)[: 2 * levels]
    common = [p for p in largest if p >= intervals and shares[p] > _OWN_LEVEL and not empty[p]]
    by_bin[intervals:] = ordered + len(common)
    by_bin[sorted(common)] = ordered + np.arange(len(common))
    by_bin[empty] = by_bin[~empty].max() + 1
    merged = np.bincount(by_bin, shares).astype(np.float64)
    neutral = np.isin(np.arange(len(merged)), by_bin[empty])
    blank = Block((Axis(column, by_bin),), merged, np.zeros((len(merged), 0)))
    return _spectrum(blank, ordered, neutral, _PAIR_DOUBT, _Kernel())


def crossed(first: Spectrum, second: Spectrum) -> Spectrum:
    """Cross two coarse columns. Both are centred, so the pair holds only their interaction."""

    def product(one: Floats, other: Floats) -> Floats:
        return np.kron(one, other).astype(np.float64)

    a, b = first.block, second.block
    block = Block(a.axes + b.axes, product(a.shares, b.shares), product(a.basis, b.basis))
    return Spectrum(block, product(first.variances, second.variances))


def runs(shares: Floats, levels: int) -> Ints:
    """Cut a sequence into runs of like weight. A spike counts as one run and no more."""
    weights = shares
    for _ in range(_LEVELLING):
        weights = np.minimum(weights, max(weights.sum() / levels, _SMALLEST_RUN))
    middles = (np.cumsum(weights) - weights / 2) / max(weights.sum(), _SMALLEST_RUN * levels)
    return np.unique((middles * levels).astype(np.int32), return_inverse=True)[1]


def _spectrum(
    blank: Block, intervals: int, neutral: Mask, doubt: float, kernel: _Kernel
) -> Spectrum:
    """The first `intervals` cells are ordered, and the spikes among them move alone.

    No direction moves a `neutral` cell, since only noise would. It keeps the average points.
    """
    shares = blank.shares[~neutral] / blank.shares[~neutral].sum()
    likeness, apart = np.eye(len(shares)), np.isin(np.arange(len(shares)), blank.spikes)
    if intervals:
        steps = (np.where(apart, 0.0, shares)[:intervals] + _EMPTY_SPACING / intervals) ** _SPACING
        likeness[:intervals, :intervals] = kernel.between(
            (np.cumsum(steps) - steps / 2) / steps.sum()
        )
        likeness = np.where(apart | apart[:, None], _SPIKE_HEIGHT * np.eye(len(shares)), likeness)
    vectors = np.linalg.cholesky(likeness)
    vectors -= shares @ vectors
    variances, directions = np.linalg.eigh((vectors.T * (shares + doubt)) @ vectors)
    kept = variances > _FAINT
    basis = np.zeros((len(neutral), kept.sum()))
    basis[~neutral] = vectors @ directions[:, kept] / np.sqrt(variances[kept])
    return Spectrum(replace(blank, basis=basis), variances[kept])
