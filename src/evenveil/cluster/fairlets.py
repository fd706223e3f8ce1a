"""Clusters and hierarchies that are balanced because they are unions of fairlets."""

import math
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any, Self

import numpy as np
from scipy.cluster import hierarchy
from scipy.spatial import KDTree

from evenveil._base import Floats, InputError, Ints, check_choice, check_number, settings
from evenveil.cluster.base import Clusters, Found, Placer, Points
from evenveil.cluster.decomposition import exact_fairlets, simplest_ratio, tree_fairlets
from evenveil.cluster.geometry import centres_of, means_of, nearest, plain_centres

MAX_LEAVES = 4_096


@dataclass(frozen=True)
class FairletClusters(Clusters):
    fairlets: Ints
    hierarchy: Floats | None


@settings
class FairletClustering(Placer):
    """Cut the rows into small balanced sets, then cluster those sets whole.

    In every cluster, the smallest group's rows over the largest's is then at least `balance`
    (Chierichetti and others 2017). Several sensitive columns are intersected. Not private.

    Parameters
    ----------
    balance
        At most that of the whole table. By default 90% of it, or 1/t for the least whole t that is
        possible if the method is "exact".
    method
        "tree" takes near-linear time (after Backurs and others 2019). "exact" finds the cheapest
        fairlets, for two groups and about 1,000 rows.
    objective
        "means" or "median".
    linkage
        "average", "complete", "single" or "ward" builds a hierarchy over at most 4,096 fairlets,
        every level of which is balanced (Ahmadian and others 2020), and cuts it at `n_clusters`.

    Attributes
    ----------
    fairlets_
        Each row's fairlet.
    hierarchy_
        SciPy's linkage matrix over the fairlets, or None.
    """

    _state: FairletClusters = field(init=False)
    n_clusters: int = field(default=8, kw_only=False)
    balance: float | None = None
    method: str = "tree"
    objective: str = "means"
    linkage: str | None = None
    random_state: Any = None

    def _adopt(self, state: Any) -> Self:
        self.fairlets_, self.hierarchy_ = state.fairlets, state.hierarchy
        return super()._adopt(state)

    def _find(self, points: Points) -> Found:
        check_choice("method", self.method, ("tree", "exact"))
        check_choice("objective", self.objective, ("means", "median"))
        check_choice("linkage", self.linkage, (None, "average", "complete", "single", "ward"))
        values, fairlets, tree = points.values, self._fairlets(points), None
        middles = _middles(values, fairlets)
        if len(middles) < points.clusters:
            raise InputError(
                f"The rows form only {len(middles)} balanced sets, too few for {points.clusters} "
                "clusters. Lower balance or n_clusters, or merge the smallest groups."
            )
        if self.linkage is None or len(middles) == 1:
            start = plain_centres(middles[fairlets], points.clusters, points.random, self.objective)
            labels = nearest(middles, start)[fairlets]
        else:
            tree = hierarchy.linkage(middles, self.linkage)
            labels = hierarchy.fcluster(tree, points.clusters, "maxclust")[fairlets] - 1
        labels = np.unique(labels, return_inverse=True)[1]
        centres = centres_of(values, labels, _middles(values, labels), self.objective)
        prices = points.prices_keeping(labels, centres, self.objective)
        more = {"fairlets": fairlets, "hierarchy": tree}
        return Found(centres, labels, prices, self.objective, more)

    def _fairlets(self, points: Points) -> Ints:
        """Rows with a blank group join the nearest fairlet afterwards."""
        members, values = points.members, points.values
        known = (members.incidence.sum(axis=1) == len(members.attributes))[members.kinds]
        if not known.any():
            known[:] = True
        groups = np.unique(members.kinds[known], return_inverse=True)[1]
        ratio = self._ratio(np.bincount(groups))
        if self.method == "exact" and groups.any():
            found = exact_fairlets(values[known], groups, ratio)
        else:
            most = MAX_LEAVES if self.linkage else math.inf
            found = tree_fairlets(values[known], groups, ratio, most)
        if self.linkage and found.max() >= MAX_LEAVES:
            raise InputError(f'A hierarchy takes {MAX_LEAVES:,} fairlets. Use method="tree".')
        fairlets = np.empty(len(values), dtype=np.int64)
        fairlets[known] = found
        if not known.all():
            fairlets[~known] = KDTree(_middles(values[known], found)).query(values[~known])[1]
        return fairlets

    def _ratio(self, sizes: Ints) -> Fraction:
        overall = Fraction(int(sizes.min()), int(sizes.max()))
        highest = Fraction(1, math.ceil(1 / overall)) if self.method == "exact" else overall
        if self.balance is None:
            return simplest_ratio(0.9 * highest, highest)
        if check_number("balance", self.balance, 1e-6, 1.0) > highest + 1e-12:
            raise InputError(
                f"No {self.method} fairlets can have a balance of {self.balance:g}: the smallest "
                f"group has {sizes.min():,} rows and the largest {sizes.max():,}, so the most is "
                f"{math.floor(highest * 1000) / 1000:g}."
            )
        if self.method == "exact":
            return Fraction(1, math.floor(1 / self.balance + 1e-9))
        ratio = simplest_ratio(self.balance, highest)
        return Fraction(ratio.numerator, math.floor(ratio.numerator / self.balance + 1e-9))


def _middles(values: Floats, labels: Ints) -> Floats:
    return means_of(values, labels, np.zeros((int(labels.max()) + 1, values.shape[1])))
