"""The rows of a table as vectors in a scorecard's bases, without ever forming those vectors."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array

from evenveil._base import Floats, Ints
from evenveil.scorecard.card import cells_of
from evenveil.scorecard.learning.basis import Block

INTERCEPT = 0.2  # its entry in a row's vector, which is about 1 long; empirical
_CHUNK = 16_384  # rows that stay in the processor's cache
_MOST_JOINT_CELLS = 2_048


class Design:
    """Row i's vector is `intercept`, followed by the basis row of its cell in each block.

    Work goes with the number of look-ups a row needs, so small blocks share one look-up in a
    table over their joint cells.
    """

    def __init__(
        self, blocks: Sequence[Block], intercept: float, bins: Sequence[Ints], rows: int
    ) -> None:
        self._bases = [np.full((1, 1), intercept), *(block.basis for block in blocks)]
        sizes = [len(basis) for basis in self._bases]
        self._cell_starts = np.cumsum([0, *sizes])
        self._weight_starts = np.cumsum([0, *(basis.shape[1] for basis in self._bases)])
        packs = _packs(sizes)
        self._spread = _spread(packs, sizes, self._cell_starts)
        self._gather = self._spread.T.tocsr()

        lookups = np.empty((rows, len(packs)), dtype=np.int32)
        start = 0
        for place, pack in enumerate(packs):
            joint = np.zeros(rows, dtype=np.int32)
            for member in pack:
                if member:
                    joint = joint * sizes[member] + cells_of(blocks[member - 1].axes, bins)
            lookups[:, place] = joint + start
            start += math.prod(sizes[member] for member in pack)

        ones = np.ones(min(rows, _CHUNK) * len(packs))
        self._chunks = []
        for first in range(0, rows, _CHUNK):
            part = lookups[first : first + _CHUNK]
            ends = np.arange(0, part.size + 1, len(packs), dtype=np.int32)
            matrix = csr_array((ones[: part.size], part.ravel(), ends), shape=(len(part), start))
            self._chunks.append((slice(first, first + _CHUNK), matrix, matrix.T))
        self._rows, self.terms = rows, len(blocks)
        squares = np.concatenate([np.square(basis).sum(axis=1) for basis in self._bases])
        self.norms: Floats = np.sqrt(self._row_totals(squares))

    @property
    def width(self) -> int:
        return int(self._weight_starts[-1])

    def tables(self, weights: Floats) -> list[Floats]:
        """Return the points that `weights` give to the intercept and to each block's cells."""
        starts = self._weight_starts
        return [basis @ weights[starts[k] : starts[k + 1]] for k, basis in enumerate(self._bases)]

    def scores(self, weights: Floats) -> Floats:
        return self._row_totals(np.concatenate(self.tables(weights)))

    def weighted_sum(self, weights: Floats) -> Floats:
        joint = np.zeros(self._spread.shape[0])
        for rows, _, transposed in self._chunks:
            joint += transposed @ weights[rows]
        cells, starts = self._gather @ joint, self._cell_starts
        return np.concatenate(
            [cells[starts[k] : starts[k + 1]] @ basis for k, basis in enumerate(self._bases)]
        )

    def _row_totals(self, by_cell: Floats) -> Floats:
        joint, totals = self._spread @ by_cell, np.empty(self._rows)
        for rows, matrix, _ in self._chunks:
            totals[rows] = matrix @ joint
        return totals


def _packs(sizes: Sequence[int]) -> list[list[int]]:
    """Put each block, largest first, in the first pack whose joint table has room for it."""
    packs: list[list[int]] = []
    for member in sorted(range(len(sizes)), key=lambda member: -sizes[member]):
        room = _MOST_JOINT_CELLS / sizes[member]
        pack = next((p for p in packs if math.prod(sizes[m] for m in p) <= room), None)
        if pack is None:
            packs.append([member])
        else:
            pack.append(member)
    return packs


def _spread(packs: list[list[int]], sizes: Sequence[int], starts: Ints) -> csr_array:
    """Return the matrix that adds up, for each joint cell, the cells that it stands for."""
    joint, cells, start = [], [], 0
    for pack in packs:
        parts = np.indices([sizes[member] for member in pack]).reshape(len(pack), -1)
        for member, part in zip(pack, parts, strict=True):
            joint.append(start + np.arange(len(part)))
            cells.append(starts[member] + part)
        start += parts.shape[1]
    where = (np.concatenate(joint), np.concatenate(cells))
    return csr_array((np.ones(len(where[0])), where), shape=(start, starts[-1]))


class StackedDesign:
    """A `design` for each of several `outputs`, whose weights stand end to end."""

    def __init__(self, design: Design, outputs: int) -> None:
        self._design, self._outputs = design, outputs
        self.norms, self.terms, self.width = design.norms, design.terms, design.width * outputs

    def scores(self, weights: Floats) -> Floats:
        return np.array([self._design.scores(own) for own in np.split(weights, self._outputs)]).T

    def weighted_sum(self, weights: Floats) -> Floats:
        columns = np.ascontiguousarray(weights.T)
        return np.concatenate([self._design.weighted_sum(own) for own in columns])
