"""The directions in which noisy descent may move a table of points.

A basis is a matrix with a row for each cell. It is built from released counts alone. It lets
neighbouring intervals share strength, and spends no sensitivity on what all rows have in common.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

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
_BUMP_RICHNESS, _BUMP_HEIGHTS, _BUMP_NARROWNESS = (2.7, 3.7), (0.2, 3), (10, 70)
_WHITENING_RICHNESS, _WHITENING = (2, 4), (0.05, 0.35)
"""Richness is the logarithm of the signal. Between its two values, the others are interpolated."""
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


def column_block(column: int, histogram: ColumnHistogram, signal: float) -> Block:
    shares = shares_of(histogram)
    axis = Axis(column, np.arange(len(shares), dtype=np.int32))
    ordered, neutral = histogram.bins.intervals, unfilled(histogram)
    return Block(
        (axis,),
        shares,
        _basis(shares, ordered, signal, neutral, histogram.spikes),
        histogram.spikes,
    )


def coarse_block(column: int, histogram: ColumnHistogram, levels: int, signal: float) -> Block:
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
    return Block((Axis(column, by_bin),), merged, _basis(merged, ordered, signal, neutral))


def pair_block(first: Block, second: Block) -> Block:
    """Cross two coarse blocks. Both are centred, so the pair holds only their interaction."""
    shares = np.kron(first.shares, second.shares).astype(np.float64)
    return Block(
        first.axes + second.axes, shares, np.kron(first.basis, second.basis).astype(np.float64)
    )


def runs(shares: Floats, levels: int) -> Ints:
    """Cut a sequence into runs of like weight. A spike counts as one run and no more."""
    weights = shares
    for _ in range(_LEVELLING):
        weights = np.minimum(weights, max(weights.sum() / levels, _SMALLEST_RUN))
    middles = (np.cumsum(weights) - weights / 2) / max(weights.sum(), _SMALLEST_RUN * levels)
    return np.unique((middles * levels).astype(np.int32), return_inverse=True)[1]


def _basis(
    shares: Floats, intervals: int, signal: float, neutral: Mask, spikes: Sequence[int] = ()
) -> Floats:
    """No direction moves a `neutral` cell, since only noise would. It keeps the average points."""
    moving = _directions(shares[~neutral] / shares[~neutral].sum(), intervals, signal, spikes)
    basis = np.zeros((len(shares), moving.shape[1]))
    basis[~neutral] = moving
    return basis


def _directions(shares: Floats, intervals: int, signal: float, spikes: Sequence[int]) -> Floats:
    """The first `intervals` cells are ordered, and the `spikes` among them move alone.

    `signal` is the ratio of rows to noise.
    """
    likeness = np.eye(len(shares))
    richness = math.log10(max(signal, 1.0))
    if intervals:
        trend = np.where(np.isin(np.arange(intervals), spikes), 0.0, shares[:intervals])
        steps = (trend + _EMPTY_SPACING / intervals) ** _SPACING
        place = (np.cumsum(steps) - steps / 2) / steps.sum()
        near = np.exp(-np.abs(place[:, None] - place) / _TREND_LENGTH)
        # Broad trends, and local bumps that grow taller and narrower as the noise falls.
        height = np.interp(richness, _BUMP_RICHNESS, _BUMP_HEIGHTS)
        narrowness = np.interp(richness, _BUMP_RICHNESS, _BUMP_NARROWNESS)
        likeness[:intervals, :intervals] = _TREND_HEIGHT * near + height * near**narrowness
        apart = np.isin(np.arange(len(shares)), spikes)
        likeness = np.where(apart | apart[:, None], _SPIKE_HEIGHT * np.eye(len(shares)), likeness)
    vectors = np.linalg.cholesky(likeness)
    vectors -= shares @ vectors
    variances, directions = np.linalg.eigh((vectors.T * shares) @ vectors)
    # Whiten in part: rare directions gain, as far as the noise lets them be learned.
    power = np.interp(richness, _WHITENING_RICHNESS, _WHITENING)
    gains = ((np.maximum(variances, 0) + _RIDGE) / _UNIT_VARIANCE) ** -power
    return np.asarray(vectors @ directions * gains)
