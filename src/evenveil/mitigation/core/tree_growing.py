"""Grow one decision tree by any rule for splitting."""

from collections.abc import Callable

import numpy as np

from evenveil._base import Floats, Ints
from evenveil.store.trees import Trees

Merit = Callable[[Floats, Floats, int], Floats]
"""Given the sums on the left of each possible split, those of the node, and its depth."""

_BINS = 64


def grow(matrix: Floats, sums: Floats, merit: Merit, depth: int, fewest: int) -> tuple[Trees, Ints]:
    """Return the tree, with values of 0, and the leaf of each row.

    `sums` has a row of numbers for each row, and `merit` sees them added up as
    `[feature, cut, number]`. A node is split where the merit is highest, if that is positive.
    """
    from scipy import sparse

    rows, width = matrix.shape
    cuts = [_cuts(column) for column in matrix.T]
    codes = np.empty((rows, width), dtype=np.int32)
    for place, own in enumerate(cuts):
        codes[:, place] = np.searchsorted(own, matrix[:, place]) + place * _BINS
    counted = np.column_stack([np.ones(rows), sums])
    nodes, leaves = [(0, 0.0, -1, -1)], np.zeros(rows, dtype=np.intp)
    waiting = [(0, np.arange(rows), 0)]
    while waiting:
        node, held, level = waiting.pop()
        leaves[held] = node
        if level >= depth or len(held) < 2 * fewest:
            continue
        entries = (
            np.ones(len(held) * width),
            codes[held].ravel(),
            np.arange(len(held) + 1) * width,
        )
        marks = sparse.csc_array(entries, shape=(width * _BINS, len(held)))
        left = (marks @ counted[held]).reshape(width, _BINS, -1).cumsum(axis=1)
        allowed = (left[..., 0] >= fewest) & (len(held) - left[..., 0] >= fewest)
        merits = np.where(allowed, merit(left[..., 1:], left[0, -1, 1:], level), 0.0)
        feature, cut = divmod(int(np.argmax(merits)), _BINS)
        if merits[feature, cut] > 0:
            lower = matrix[held, feature] <= cuts[feature][cut]
            nodes[node] = (feature, cuts[feature][cut], len(nodes), len(nodes) + 1)
            waiting += [(len(nodes) + k, held[lower != k], level + 1) for k in (0, 1)]
            nodes += [(0, 0.0, -1, -1)] * 2
    features, thresholds, lefts, rights = map(np.array, zip(*nodes, strict=True))
    split = (features, thresholds, np.zeros(len(nodes), dtype=bool), lefts, rights)
    return Trees(width, np.zeros(1, int), *split, np.zeros((len(nodes), 1)), np.zeros(1)), leaves


def _cuts(column: Floats) -> Floats:
    """Cut between values: half of the cuts evenly among the rows, and half among the values."""
    values, counts = np.unique(column, return_counts=True)
    steps = np.arange(len(values) - 1)
    if len(values) > _BINS:
        marks = np.arange(1, _BINS // 2) / (_BINS // 2)
        by_rows = np.searchsorted(counts.cumsum(), marks * len(column))
        steps = np.unique(np.append(by_rows, (marks * len(values)).astype(int)).clip(0, steps[-1]))
    return np.asarray((values[steps] + values[steps + 1]) / 2)
