"""Cut the rows into fairlets: small sets in which the groups are balanced."""

import math
from fractions import Fraction

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, milp
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from evenveil._base import Floats, InputError, Ints
from evenveil.cluster.geometry import means_of, sums_by

MAX_PAIRS = 250_000


def simplest_ratio(low: float, high: Fraction) -> Fraction:
    """Return the fraction from `low` to `high` with the least numerator: the smallest fairlets."""
    top = 1
    while (ratio := Fraction(top, math.ceil(top / high))) < low - 1e-12:
        top += 1
    return ratio


def tree_fairlets(values: Floats, groups: Ints, ratio: Fraction, most: float = math.inf) -> Ints:
    """Halve the rows again and again, keeping a balance of `ratio` in both halves.

    Each cut runs across the widest column, and each group is cut at its own quantile. As in the
    quadtree of Backurs and others (2019), the time is near linear; this tree is built from the top,
    and has no approximation bound. It stops before there are more than `most` fairlets.
    """
    count, top, bottom = int(groups.max()) + 1, ratio.numerator, ratio.denominator
    nodes, rows = np.zeros(len(values), dtype=np.int64), np.arange(len(values))
    while 2 * (size := int(nodes.max()) + 1) <= most:
        cells = nodes * count + groups
        held = np.bincount(cells, minlength=size * count).reshape(size, count)
        least = held.min(axis=1, keepdims=True)
        first = top * (least // top // 2)
        if not first.any():
            break
        wanted = np.rint(held * first / least).astype(np.int64)
        taken = wanted.clip(held - (least - first) * bottom // top, first * bottom // top)
        offsets = values - means_of(values, nodes, np.zeros((size, values.shape[1])))[nodes]
        widest = sums_by(nodes, size, np.square(offsets, out=offsets)).argmax(axis=1)
        order = np.lexsort((values[rows, widest[nodes]], cells))
        ranks = np.empty_like(rows)
        ranks[order] = rows - (np.cumsum(held) - held.ravel())[cells[order]]
        nodes = np.unique(2 * nodes + (ranks < taken.ravel()[cells]), return_inverse=True)[1]
    return nodes


def exact_fairlets(values: Floats, groups: Ints, ratio: Fraction) -> Ints:
    """Return the stars, of one row and at most 1/`ratio` of the other group, whose edges are
    shortest in total. This is the minimum-cost flow of Chierichetti and others (2017)."""
    first, second = np.flatnonzero(groups == 0), np.flatnonzero(groups == 1)
    if groups.max() > 1 or len(first) * len(second) > MAX_PAIRS:
        raise InputError(
            f"Exact fairlets take two groups, and at most {MAX_PAIRS:,} pairs of rows across them. "
            'Use method="tree".'
        )
    lengths = cdist(values[first], values[second]).ravel()
    ends = np.repeat(first, len(second)), np.tile(second, len(first))
    edges = np.tile(np.arange(len(lengths)), 2)
    degrees = csr_array((np.ones(len(edges)), (np.concatenate(ends), edges)))
    solved = milp(  # a bipartite graph's corners are whole; a fee per edge leaves only stars
        lengths / (lengths.mean() or 1.0) + 1e-5,
        bounds=Bounds(0, 1),
        constraints=LinearConstraint(degrees, 1, math.floor(1 / ratio)),
    )
    chosen = degrees[:, np.flatnonzero(solved.x > 0.5)]
    return np.asarray(connected_components(chosen @ chosen.T, directed=False)[1], dtype=np.int64)
