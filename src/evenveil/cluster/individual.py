"""Clusterings that are fair to rows or coalitions of rows, and need no groups."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.special import softmax

from evenveil._base import Floats, check_choice, check_number, settings
from evenveil.cluster.base import Clusters, Found, Placer, Points
from evenveil.cluster.geometry import costs_of, nearest, some_rows
from evenveil.metrics.clustering import complaints

_ROWS = 4_000
_SITES = 1_000
_MOVES = 30


@settings
class ProportionalClustering(Placer):
    """Centres from which no n/k rows would all break away to a much nearer one.

    That is proportionality (Chen, Fain, Lyu and Munagala 2019). Centres are picked among the rows.
    Beyond 1,000 rows they are picked among a sample of that size, and beyond 4,000 a sample of
    4,000 rows stands for all, so the bound is then approximate. Not private.

    Parameters
    ----------
    method
        "greedy" is Greedy Capture: no such rows can all come 1 + √2 times nearer. "local" goes on
        with Local Capture, from there and from k-means, and keeps the most proportional centres.
    """

    _USES_GROUPS = False

    n_clusters: int = field(default=8, kw_only=False)
    method: str = "local"
    random_state: Any = None

    def _find(self, points: Points) -> Found:
        check_choice("method", self.method, ("greedy", "local"))
        values = points.values[some_rows(len(points.values), _ROWS, points.random)]
        sites = values[some_rows(len(values), _SITES, points.random)]
        centres = greedy_capture(values, sites, points.clusters)
        if self.method == "local":
            tried = [_local_capture(values, sites, start) for start in (points.plain(), centres)]
            centres = min(tried, key=lambda pair: pair[0])[1]
        return Found(centres, nearest(points.values, centres))


def greedy_capture(values: Floats, sites: Floats, clusters: int) -> Floats:
    """Grow a ball round every site. One opens when it holds n/k free rows, and captures all that
    it reaches from then on. Centres left over go where they save most, which harms nobody."""
    apart, coalition = costs_of(sites, values, "median"), math.ceil(len(values) / clusters)
    served, opened = np.full(len(values), np.inf), list[int]()
    radii = np.partition(apart, coalition - 1, axis=1)[:, coalition - 1]  # never too large
    while len(opened) < clusters and np.isfinite(radius := radii[site := int(radii.argmin())]):
        free = apart[site, served > radius]
        needed = (
            np.partition(free, coalition - 1)[coalition - 1] if len(free) >= coalition else np.inf
        )
        if needed <= radius:
            opened.append(site)
            served = np.minimum(served, apart[site])
        else:
            radii[site] = needed
    while len(opened) < clusters:
        opened.append(int(np.square(np.minimum(served, apart)).sum(axis=1).argmin()))
        served = np.minimum(served, apart[opened[-1]])
    return sites[opened]


def _local_capture(values: Floats, sites: Floats, centres: Floats) -> tuple[float, Floats]:
    """Swap the least wanted centre for the most wanted site, until nobody has a complaint."""
    coalition, best = math.ceil(len(values) / len(centres)), (math.inf, centres)
    for _ in range(_MOVES):
        apart = costs_of(values, centres, "median")
        factors = complaints(values, apart.min(axis=1), sites, coalition)
        best = min(best, (max(float(factors.max()), 1.0), centres), key=lambda pair: pair[0])
        if factors.max() <= 1:
            break
        centres = centres.copy()
        demand = np.bincount(apart.argmin(axis=1), minlength=len(centres))
        centres[demand.argmin()] = sites[factors.argmax()]
    return best


@dataclass(frozen=True)
class SoftClusters(Clusters):
    sharpness: float


@settings
class FuzzyKMeans(Placer):
    """Soft assignments that differ little between rows that are close (Anderson and others 2020).

    The memberships are the softmax of -s times the distances to the k-means centres. Between rows
    that are d apart, the log-odds of any two clusters differ by at most 2sd. So the total variation
    is at most sd/2 and the KL divergence at most 2sd, for new rows too. Not private.

    Parameters
    ----------
    lipschitz
        The most that the divergence may be, per unit of distance.
    divergence
        "total_variation" or "kl".
    """

    _state: SoftClusters = field(init=False)
    _USES_GROUPS = False

    n_clusters: int = field(default=8, kw_only=False)
    lipschitz: float = 1.0
    divergence: str = "total_variation"
    random_state: Any = None

    def predict_proba(self, X: Any) -> Floats:
        """Return each row's memberships. Only these are fair; `predict` gives the largest."""
        apart = costs_of(self._read(X), self._state.centres, "median")
        return np.asarray(softmax(-self._state.sharpness * apart, axis=1))

    def _find(self, points: Points) -> Found:
        check_choice("divergence", self.divergence, ("total_variation", "kl"))
        lipschitz, centres = check_number("lipschitz", self.lipschitz, 0.0, 1e100), points.plain()
        sharpness = lipschitz * (0.5 if self.divergence == "kl" else 2.0)
        return Found(centres, nearest(points.values, centres), more={"sharpness": sharpness})
