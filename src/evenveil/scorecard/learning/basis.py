"""The directions in which noisy descent may move a table of points.

A basis is a matrix with a row for each cell. It is built from released counts alone. It lets
neighbouring intervals share strength, and spends no sensitivity on what all rows have in common.
"""

import math
from dataclasses import dataclass

import numpy as np

from evenveil._base.types import Floats, Ints, Mask
from evenveil.privacy.discovery.columns import Sketch
from evenveil.scorecard.card import Axis

_FILLED = 3.0  # deviations of the noise on a count


@dataclass(frozen=True)
class Block:
    """A term of the scorecard while it is being learned."""

    axes: tuple[Axis, ...]
    shares: Floats
    basis: Floats

    @property
    def energy(self) -> float:
        """The expected squared norm of a row's vector."""
        return float(self.shares @ np.square(self.basis).sum(axis=1))


def shares_of(sketch: Sketch) -> Floats:
    return np.asarray((sketch.rows + 1e-9) / (sketch.rows + 1e-9).sum())


def unfilled(sketch: Sketch) -> Mask:
    """Mark the bins that cannot be told from empty, and have no neighbours to learn from."""
    bins = sketch.bins
    empty = sketch.rows <= (_FILLED * sketch.noise + 0.5 if sketch.noise < math.inf else -1.0)
    empty[: bins.intervals if sketch.declared else bins.other] = False  # rows have named those
    empty[np.argmax(sketch.rows)] = False
    return empty


def column_block(column: int, sketch: Sketch, signal: float) -> Block:
    shares = shares_of(sketch)
    axis = Axis(column, np.arange(len(shares), dtype=np.int32))
    return Block((axis,), shares, _basis(shares, sketch.bins.intervals, signal, unfilled(sketch)))


def coarse_block(column: int, sketch: Sketch, levels: int, signal: float) -> Block:
    """Merge the column's bins into about this many levels, each with a fair number of rows."""
    shares, intervals = shares_of(sketch), sketch.bins.intervals
    by_bin = np.zeros(len(shares), dtype=np.int32)
    if intervals:
        by_bin[:intervals] = runs(shares[:intervals], levels)
    ordered = int(by_bin.max()) + 1 if intervals else 0
    empty, largest = unfilled(sketch), np.argsort(-shares)[: 2 * levels]
    common = [p for p in largest if p >= intervals and shares[p] > 0.01 and not empty[p]]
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
    for _ in range(8):
        weights = np.minimum(weights, max(weights.sum() / levels, 0.02))
    middles = (np.cumsum(weights) - weights / 2) / max(weights.sum(), 0.02 * levels)
    return np.unique((middles * levels).astype(np.int32), return_inverse=True)[1]


def _basis(shares: Floats, intervals: int, signal: float, neutral: Mask) -> Floats:
    """No direction moves a `neutral` cell, since only noise would. It keeps the average points."""
    moving = _directions(shares[~neutral] / shares[~neutral].sum(), intervals, signal)
    basis = np.zeros((len(shares), moving.shape[1]))
    basis[~neutral] = moving
    return basis


def _directions(shares: Floats, intervals: int, signal: float) -> Floats:
    """The first `intervals` cells are ordered. `signal` is the ratio of rows to noise."""
    likeness = np.eye(len(shares))
    richness = math.log10(max(signal, 1.0))
    if intervals:
        steps = (shares[:intervals] + 0.01 / intervals) ** 0.3
        place = (np.cumsum(steps) - steps / 2) / steps.sum()
        near = np.exp(-np.abs(place[:, None] - place) / 0.2)
        # Broad trends, and local bumps that grow taller and narrower as the noise falls.
        height, narrowness = (np.interp(richness, [2.7, 3.7], by) for by in ([0.2, 3], [10, 70]))
        likeness[:intervals, :intervals] = 2 * near + height * near**narrowness
    vectors = np.linalg.cholesky(likeness)
    vectors -= shares @ vectors
    variances, directions = np.linalg.eigh((vectors.T * shares) @ vectors)
    # Whiten in part: rare directions gain, as far as the noise lets them be learned.
    power = np.interp(richness, [2, 4], [0.05, 0.35])
    gains = ((np.maximum(variances, 0) + 0.002) / 0.255) ** -power
    return np.asarray(vectors @ directions * gains)
