"""Full binary trees over the bins of an encoding, and the splits that they may use."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from evenveil._base import Floats, Ints
from evenveil.models.context import LearnerState
from evenveil.privacy.discovery.encoding import Encoding
from evenveil.scorecard.learning.basis import runs

MAX_DEPTH = 12


@dataclass(frozen=True)
class FullTrees(LearnerState):
    """`splits[tree, node]` is a (field, low, high): bins from low up to high go to the right.

    Nodes are listed level by level. A row's scores are `base` plus `leaves[tree, leaf]` of each.
    """

    splits: Ints
    leaves: Floats
    base: Floats

    def is_valid(self) -> bool:
        trees, leaves, outputs = self.leaves.shape
        fields = self.splits[..., 0]
        return (
            self.splits.shape == (trees, leaves - 1, 3)
            and leaves.bit_count() == 1
            and self.base.shape == (outputs,)
            and outputs in (self.outputs, len(self.labels))
            and bool(np.all((fields >= 0) & (fields < len(self.encoding.fields))))
        )

    def scores(self, bins: Ints) -> Floats:
        total = np.tile(self.base, (bins.shape[1], 1))
        for splits, leaves in zip(self.splits, self.leaves, strict=True):
            nodes: Ints = np.zeros(bins.shape[1], dtype=np.intp)
            width = 1
            while width < len(leaves):
                nodes, width = children(bins, nodes, splits[width - 1 : 2 * width - 1]), 2 * width
            total += leaves[nodes]
        return total


def children(bins: Ints, nodes: Ints, splits: Ints) -> Ints:
    """Move each row from its node of one level, which has these `splits`, to the next level."""
    fields, low, high = np.ascontiguousarray(splits.T)
    held = bins.ravel()[fields[nodes] * len(nodes) + np.arange(len(nodes))]
    return np.asarray(2 * nodes + ((held >= low[nodes]) & (held < high[nodes])))


class Candidates:
    """The `splits` on offer: a few thresholds of each number, and each category against the rest.

    They come from the encoding alone, never from the rows.
    """

    def __init__(self, encoding: Encoding, thresholds: int) -> None:
        listed, shares = [], []
        for place, field in enumerate(encoding.fields):
            ordered, size = field.bins.intervals, len(field.bins)
            roots = np.sqrt(np.abs(field.shares[:ordered]))  # thin tails often say the most
            cuts = np.flatnonzero(np.diff(runs(roots / max(roots.sum(), 1e-9), thresholds)))
            spans = [(0, int(cut) + 1) for cut in cuts]
            spans += [(p, p + 1) for p in range(ordered, size) if field.shares[p] > 2e-3]
            for low, high in spans or [(0, 1)]:
                listed.append((place, low, high))
                shares.append(field.shares[low:high].sum())
        self.splits: Ints = np.array(listed, dtype=np.int64).reshape(-1, 3)
        self.shares: Floats = np.array(shares)
        self._sizes = [len(field.bins) for field in encoding.fields]

    def of(self, fields: Sequence[int] | Ints) -> Ints:
        return np.flatnonzero(np.isin(self.splits[:, 0], fields))

    def sums(
        self, offered: Ints, bins: Ints, cells: Ints, size: int, weights: Floats | None = None
    ) -> tuple[Floats, Floats]:
        """Return at [cell, split] the exact weight of the rows that go left, and that go right."""
        fields, lows, highs = self.splits[offered].T
        left, right = np.empty((2, size, len(offered)))
        for field in np.unique(fields):
            width, mine = self._sizes[field] + 1, fields == field
            table = np.bincount(cells * width + bins[field] + 1, weights, size * width)
            below = table.reshape(size, width).cumsum(axis=1)
            right[:, mine] = below[:, highs[mine]] - below[:, lows[mine]]
            left[:, mine] = below[:, -1:] - right[:, mine]
        return left, right
