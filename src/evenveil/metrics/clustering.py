"""How fair a clustering is. All of these are exact, so not private."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl
from scipy.spatial.distance import cdist
from scipy.special import rel_entr

from evenveil._base import Floats, InputError, Ints
from evenveil.metrics.makeup import Makeup, share_bounds
from evenveil.metrics.membership import Membership
from evenveil.tables.cells import BLANK, keys
from evenveil.tables.frames import as_column, as_columns, check_aligned

MAX_PAIRED_ROWS = 100_000
_BLOCK = 1 << 22


def cluster_balance(labels: Any, *, sensitive_features: Any, relative: bool = True) -> float:
    """Return the balance of the worst cluster, from 0 up to at most 1.

    If `relative`, that is the worst ratio, either way up, of a group's share of a cluster to its
    overall share (Bera and others 2019). Otherwise it is the smallest group's rows over the
    largest's (Chierichetti and others 2017), which cannot exceed that of the whole table.
    """
    return _makeup(labels, sensitive_features).balance(relative)


def representation_violation(
    labels: Any, *, sensitive_features: Any, tolerance: float = 0.2, bounds: Any = None
) -> float:
    """Return by how many rows the worst bound on a group's share of a cluster is missed.

    A group whose overall share is r may hold (1 - `tolerance`)·r to r/(1 - `tolerance`) of each
    cluster (Bera and others 2019), unless `bounds` maps it to its (lowest, highest) share.
    """
    makeup = _makeup(labels, sensitive_features)
    return makeup.violation(*share_bounds(makeup.members, makeup.overall, tolerance, bounds))


def max_fairness_cost(labels: Any, *, sensitive_features: Any) -> float:
    """Return the largest L1 distance between a cluster's shares of an attribute's groups and the
    overall shares (Chhabra and Mohapatra 2020)."""
    return _makeup(labels, sensitive_features).fairness_cost()


def social_cost(X: Any, labels: Any, *, sensitive_features: Any, centers: Any = None) -> float:
    """Return the worst group's mean squared distance to its centres (Ghadiri, Samadi and Vempala
    2021). The centres are the clusters' means, unless given; then `labels` are their positions."""
    check_aligned(X=X, labels=labels)
    points, (codes, members) = _matrix(X, "X"), _read(labels, sensitive_features)
    if centers is None:
        sums = np.stack([np.bincount(codes, column) for column in points.T], axis=1)
        own = (sums / np.bincount(codes)[:, None])[codes]
    else:
        centres, places = _centres(centers, points), np.asarray(labels)
        if places.dtype.kind not in "iu" or not 0 <= places.min() <= places.max() < len(centres):
            raise InputError("With centers, each label must be the position of a centre.")
        own = centres[places]
    return float(members.means(np.square(points - own).sum(axis=1)).max())


def fuzzy_violations(
    X: Any, memberships: Any, *, lipschitz: float = 1.0, divergence: str = "total_variation"
) -> float:
    """Return the share of pairs of rows whose soft assignments differ by more than `lipschitz`
    times their distance (Anderson and others 2020). `divergence` may also be "kl", both ways.

    `memberships` has each row's share in each cluster.
    """
    check_aligned(X=X, memberships=memberships)
    points, chances = _matrix(X, "X"), _matrix(memberships, "memberships")
    if np.any(chances < 0) or not np.allclose(chances.sum(axis=1), 1):
        raise InputError("Each row of memberships must be probabilities that add up to 1.")
    if divergence not in ("total_variation", "kl") or not 0 <= lipschitz < math.inf:
        raise InputError('divergence must be "total_variation" or "kl", and lipschitz at least 0.')
    broken = 0
    for rows, apart in _blocks(points, points, chances.shape[1]):
        if divergence == "kl":
            own = chances[rows, None]
            unlike = np.maximum(rel_entr(own, chances).sum(-1), rel_entr(chances, own).sum(-1))
        else:
            unlike = cdist(chances[rows], chances, "cityblock") / 2
        broken += int(np.count_nonzero(unlike > lipschitz * apart + 1e-9))
    return broken / max(len(points) * (len(points) - 1), 1)


def average_distance_violations(X: Any, labels: Any) -> float:
    """Return the share of rows that are, on average, farther from the rest of their own cluster
    than from some other cluster (Kleindessner, Awasthi and Morgenstern 2020)."""
    check_aligned(X=X, labels=labels)
    points, codes = _matrix(X, "X"), _codes(labels)
    order, sizes = np.argsort(codes, kind="stable"), np.bincount(codes)
    broken = 0
    for rows, apart in _blocks(points, points[order]):
        totals = np.add.reduceat(apart, np.cumsum(sizes) - sizes, axis=1)
        own = np.arange(len(totals)), codes[rows]
        inside = totals[own] / np.maximum(sizes[own[1]] - 1, 1)
        totals[own] = np.inf
        broken += int(np.count_nonzero(inside > (totals / sizes).min(axis=1) * (1 + 1e-9)))
    return broken / len(points)


def proportionality(
    X: Any, centers: Any, *, n_clusters: int | None = None, candidates: Any = None
) -> float:
    """Return the largest factor by which some ⌈n/k⌉ rows could all come closer to one of the
    `candidates`, by default the rows (Chen and others 2019). Up to 1 is proportional."""
    points = _matrix(X, "X")
    centres = _centres(centers, points)
    sites = points if candidates is None else _centres(candidates, points)
    coalition = math.ceil(len(points) / (n_clusters or len(centres)))
    return float(complaints(points, cdist(points, centres).min(axis=1), sites, coalition).max())


def complaints(points: Floats, nearest: Floats, sites: Floats, coalition: int) -> Floats:
    """Return, for each site, the factor by which the `coalition` keenest on it would all gain."""
    factors = np.empty(len(sites))
    for rows, apart in _blocks(sites, points):
        gains = np.divide(nearest, apart, out=np.full_like(apart, np.inf), where=apart > 0)
        gains[:, nearest == 0] = 0
        factors[rows] = np.partition(gains, -coalition, axis=1)[:, -coalition]
    return factors


def _blocks(first: Floats, second: Floats, depth: int = 1) -> Iterator[tuple[slice, Floats]]:
    """Yield the distances between two sets of points, a few rows at a time."""
    if len(first) * len(second) > MAX_PAIRED_ROWS**2:
        raise InputError(
            f"This compares every pair of rows; the limit is {MAX_PAIRED_ROWS:,}. Use a sample."
        )
    step = max(_BLOCK // (len(second) * depth), 1)
    for start in range(0, len(first), step):
        yield slice(start, start + step), cdist(first[start : start + step], second)


def _matrix(data: Any, what: str) -> Floats:
    values = as_columns(data, what).frame.cast(pl.Float64, strict=False).to_numpy()
    if not (values.size and np.isfinite(values).all()):
        raise InputError(f"{what} must hold finite numbers, with no blanks.")
    return values


def _centres(data: Any, points: Floats) -> Floats:
    centres = _matrix(data, "centers")
    if centres.shape[1] != points.shape[1]:
        raise InputError("The centres and candidates must have the columns of X.")
    return centres


def _codes(labels: Any) -> Ints:
    codes = keys(as_column(labels, "labels")).codes
    if not len(codes) or np.any(codes == BLANK):
        raise InputError("Every row needs a cluster label.")
    return codes


def _read(labels: Any, sensitive_features: Any) -> tuple[Ints, Membership]:
    check_aligned(labels=labels, sensitive_features=sensitive_features)
    codes, columns = _codes(labels), as_columns(sensitive_features, "sensitive_features").frame
    members = Membership.of_columns(columns.get_columns(), len(codes))
    if not members.names:
        raise InputError("sensitive_features holds no group.")
    return codes, members


def _makeup(labels: Any, sensitive_features: Any) -> Makeup:
    return Makeup.of(*_read(labels, sensitive_features))
