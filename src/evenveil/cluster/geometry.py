"""Group-blind clustering: distances, centres and the three objectives."""

import warnings

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

from evenveil._base import Floats, Ints

OBJECTIVES = ("means", "median", "center")
_SEEDING_ROWS = 20_000
Random = np.random.RandomState


def costs_of(points: Floats, centres: Floats, objective: str = "means") -> Floats:
    """Return what each point would cost at each centre."""
    metric = "sqeuclidean" if objective == "means" else "euclidean"
    return np.asarray(cdist(points, centres, metric))


def own_costs(points: Floats, centres: Floats, labels: Ints, objective: str = "means") -> Floats:
    offsets = points - centres[labels]
    squares = np.einsum("ij,ij->i", offsets, offsets)
    return np.asarray(squares if objective == "means" else np.sqrt(squares))


def total_cost(points: Floats, centres: Floats, labels: Ints, objective: str = "means") -> float:
    costs = own_costs(points, centres, labels, objective)
    return float(costs.max() if objective == "center" else costs.sum())


def nearest(points: Floats, centres: Floats) -> Ints:
    return np.asarray(costs_of(points, centres).argmin(axis=1))


def sums_by(labels: Ints, count: int, values: Floats, weights: Floats | None = None) -> Floats:
    """Add up the rows of `values` that have each label."""
    weights = np.ones(len(labels)) if weights is None else weights
    picks = csr_array((weights, labels, np.arange(len(labels) + 1)), shape=(len(labels), count))
    return np.asarray(picks.T @ values)


def means_of(points: Floats, labels: Ints, old: Floats, weights: Floats | None = None) -> Floats:
    """Return each cluster's mean. An empty cluster keeps its `old` centre."""
    mass = np.bincount(labels, weights, len(old))[:, None]
    sums = sums_by(labels, len(old), points, weights)
    return np.asarray(np.divide(sums, mass, out=old.copy(), where=mass > 0))


def centres_of(points: Floats, labels: Ints, old: Floats, objective: str) -> Floats:
    """Return means, or else step towards geometric medians (Weiszfeld 1937)."""
    if objective == "means":
        return means_of(points, labels, old)
    for _ in range(4):
        apart = own_costs(points, old, labels, objective)
        old = means_of(points, labels, old, 1 / np.maximum(apart, 1e-4 * apart.mean() + 1e-150))
    return old


def some_rows(rows: int, most: int, random: Random) -> Ints:
    """Pick at most `most` of the rows, in order."""
    return np.arange(rows) if rows <= most else np.sort(random.choice(rows, most, replace=False))


def lloyd(points: Floats, start: Floats, weights: Floats | None = None) -> Floats:
    """Run ordinary k-means from these centres."""
    return _k_means(KMeans(len(start), init=start, n_init=1, random_state=0), points, weights)


def plain_centres(
    points: Floats,
    count: int,
    random: Random,
    objective: str = "means",
    weights: Floats | None = None,
) -> Floats:
    """Return group-blind centres. `weights` are used for k-means only."""
    if objective == "center":
        return _farthest_first(points, count, random)
    rows = some_rows(len(points), max(_SEEDING_ROWS, 10 * count), random)
    search = KMeans(count, n_init=10, random_state=random)
    centres = _k_means(search, points[rows], None if weights is None else weights[rows])
    if len(rows) < len(points):
        centres = lloyd(points, centres, weights)
    cost = np.inf
    while objective == "median":
        labels = nearest(points, centres)
        centres = centres_of(points, labels, centres, objective)
        last, cost = cost, total_cost(points, centres, labels, objective)
        if cost >= last * (1 - 1e-4):
            break
    return centres


def _k_means(model: KMeans, points: Floats, weights: Floats | None) -> Floats:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # empty clusters are reported later
        return np.asarray(model.fit(points, sample_weight=weights).cluster_centers_)


def _farthest_first(points: Floats, count: int, random: Random) -> Floats:
    """Within twice the best radius (Gonzalez 1985)."""
    chosen, apart = [random.randint(len(points))], np.full(len(points), np.inf)
    while len(chosen) < count:
        apart = np.minimum(apart, costs_of(points, points[chosen[-1:]])[:, 0])
        chosen.append(int(apart.argmax()))
    return points[chosen]
