"""The cheapest fractional assignment in which each group's share of each cluster is bounded.

This is the linear programme of Bera and others (2019), solved without ever writing it down. Points
that are alike under the current prices move as one bundle, and only a programme over the bundles
is solved. Its dual gives new prices, and a lower bound that certifies the result. Bundles are cut
afresh each round in such a way that the last solution stays feasible, so the cost never rises.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import linprog
from scipy.sparse import csr_array

from evenveil._base import Floats, InputError, Ints, Mask
from evenveil.cluster.geometry import sums_by
from evenveil.metrics.membership import Membership

_WHOLE = 1 - 1e-7
_MOST_ROUNDS = 60
_MOST_SINGLES = 4_000


@dataclass(frozen=True)
class Assignment:
    """Point i sends `shares[bundles[i], j]` of itself to cluster j.

    `prices[g, j]` is added to the cost of cluster j for a member of group g, and the last row for
    everyone. At the optimum, each point goes where its cost plus its prices is least.
    """

    bundles: Ints
    shares: Floats
    prices: Floats
    cost: float

    @property
    def labels(self) -> Ints:
        return np.asarray(self.shares.argmax(axis=1)[self.bundles])

    @property
    def split(self) -> Mask:
        """Which bundles go to more than one cluster."""
        return np.asarray(self.shares.max(axis=1) < _WHOLE)


def priced(costs: Floats, members: Membership, prices: Floats) -> Floats:
    return np.asarray(costs + (members.incidence @ prices[:-1] + prices[-1])[members.kinds])


class Assigner:
    """Assigns the points of `members` within the bounds `lower` and `upper` on each share."""

    def __init__(self, members: Membership, lower: Floats, upper: Floats) -> None:
        overall = members.totals() / len(members.kinds)
        for group in np.flatnonzero((overall < lower - 1e-12) | (overall > upper + 1e-12)):
            raise InputError(
                f"No clustering can meet the bounds: {members.names[group]!r} is "
                f"{overall[group]:.1%} of all rows, but must be {lower[group]:.1%} to "
                f"{upper[group]:.1%} of every cluster."
            )
        self.members, self.lower, self.upper = members, lower, upper
        rough = np.unique(np.rint(members.incidence * 6), axis=0, return_inverse=True)[1]
        self._looks = rough.ravel()[members.kinds]

    def solve(
        self, costs: Floats, start: Assignment | None = None, gap: float = 2e-4
    ) -> Assignment:
        """Return a plan that costs at most 1 + `gap` times the least, if rounds allow."""
        clusters = costs.shape[1]
        if start is None:
            bundles = _numbered(self._looks, costs.argmin(axis=1))
            plan = self._solve_lp(costs, bundles, np.ones((bundles.max() + 1, clusters), bool))
        else:
            means = sums_by(start.bundles, len(start.shares), costs)
            plan = replace(start, cost=float((means * start.shares).sum()))
        assert plan is not None  # sharing every bundle evenly meets the bounds
        bound = -np.inf
        for _ in range(_MOST_ROUNDS):
            adjusted = priced(costs, self.members, plan.prices)
            bound = max(bound, float(adjusted.min(axis=1).sum()))
            if plan.cost - bound <= gap * plan.cost:
                break
            plan = self._solve_lp(costs, *self._recut(adjusted, plan)) or plan
        return plan

    def within(self, costs: Floats, radius: float) -> Assignment | None:
        """Return a plan that sends no point beyond `radius`, if there is one.

        Points that can reach the same centres are interchangeable (Harb and Lam 2020).
        """
        reach = costs <= radius
        bundles = _numbered(self._looks, *np.packbits(reach, axis=1).T)
        options = sums_by(bundles, int(bundles.max()) + 1, reach.astype(np.float64)) > 0
        return self._solve_lp(costs, bundles, options) if options.any(axis=1).all() else None

    def to_singles(self, costs: Floats, plan: Assignment) -> Assignment:
        """Cut up the split bundles, at no more cost, until only single points are split."""
        for _ in range(_MOST_ROUNDS):
            torn = np.flatnonzero(plan.split[plan.bundles])
            if len(torn) == np.count_nonzero(plan.split):
                break
            shares, own = plan.shares[plan.bundles[torn]], costs[torn]
            keenness = own[np.arange(len(torn)), shares.argmax(axis=1)] - (own * shares).sum(axis=1)
            order = torn[np.lexsort((keenness, plan.bundles[torn]))]
            pieces = np.zeros(len(costs), dtype=np.int64)
            pieces[order] = np.arange(len(torn)) // -(-len(torn) // _MOST_SINGLES)
            bundles = _numbered(_courses(plan), pieces)
            finer = self._solve_lp(costs, bundles, _support(plan, bundles))
            if finer is None:
                break
            plan = replace(finer, prices=plan.prices)
        return plan

    def _recut(self, adjusted: Floats, plan: Assignment) -> tuple[Ints, Mask]:
        """Bundle the points by where they are, where else they would go, and how keenly."""
        rows, current = np.arange(len(adjusted)), plan.labels
        here = adjusted[rows, current]
        adjusted[rows, current] = np.inf
        other = adjusted.argmin(axis=1)
        gain = here - adjusted[rows, other]
        # The points that want to move show how wrong the prices still are.
        typical = np.median(gain[gain > 0]) if np.any(gain > 0) else np.abs(gain).mean() / 100
        step = np.floor(np.log2(np.abs(gain) / (typical + 1e-300) + 0.25) + 2).clip(0, 6)
        settled = (gain < 0) & (step == 6)
        other[settled] = current[settled]
        keenness = (2 * step + (gain > 0)).astype(np.int64)
        bundles = _numbered(self._looks, _courses(plan), other, keenness)
        options = _support(plan, bundles)
        options[bundles, other] = True
        return bundles, options

    def _solve_lp(self, costs: Floats, bundles: Ints, options: Mask) -> Assignment | None:
        """Solve for the bundles, each of which may go only to its `options`."""
        count, clusters = options.shape
        sizes = np.bincount(bundles).astype(np.float64)
        totals = sums_by(bundles, count, costs)
        held = self.members.by_cluster(bundles, count) / sizes[:, None]
        excess = np.hstack([held - self.upper, self.lower - held])
        free = options.sum(axis=1) > 1
        shares = (options & ~free[:, None]).astype(np.float64)
        room = -(shares.T * sizes) @ excess
        duals = np.zeros_like(room)
        if free.any():
            bundle, cluster = np.nonzero(options & free[:, None])
            width, columns = excess.shape[1], np.arange(len(bundle))
            places = (cluster[:, None] * width + np.arange(width)).ravel()
            entries = (excess[bundle].ravel(), (places, columns.repeat(width)))
            means = totals[bundle, cluster] / sizes[bundle]
            unit = max(float(np.median(means)), float(means.max()) * 1e-9, 1e-300)
            solved = linprog(
                means / unit,
                A_ub=csr_array(entries, shape=(room.size, len(bundle))),
                b_ub=room.ravel() + 1e-7,
                A_eq=csr_array((np.ones(len(bundle)), (np.cumsum(free)[bundle] - 1, columns))),
                b_eq=sizes[free],
                method="highs-ds",
            )
            if not solved.success:
                return None
            shares[bundle, cluster] = np.where(solved.x > 1e-5, solved.x, 0.0)
            shares /= shares.sum(axis=1, keepdims=True)
            duals = -unit * solved.ineqlin.marginals.reshape(clusters, width)
        elif np.any(room < -1e-6):
            return None
        over, under = np.split(duals, 2, axis=1)
        prices = np.vstack([(over - under).T, under @ self.lower - over @ self.upper])
        return Assignment(bundles, shares, prices, float((totals * shares).sum()))


def _courses(plan: Assignment) -> Ints:
    """Number the points so that those with the same number have the same shares."""
    own = plan.shares.shape[1] + np.cumsum(plan.split)
    return np.asarray(np.where(plan.split, own, plan.shares.argmax(axis=1))[plan.bundles])


def _support(plan: Assignment, bundles: Ints) -> Mask:
    """Say where each of the new `bundles` goes under the old plan."""
    old = np.zeros(bundles.max() + 1, dtype=np.int64)
    old[bundles] = plan.bundles
    return np.asarray(plan.shares[old] > 1 - _WHOLE)


def _numbered(*parts: Ints) -> Ints:
    """Number the distinct combinations of these small whole numbers, from 0."""
    codes: Ints = np.zeros(len(parts[0]), dtype=np.int64)
    span = 1
    for part in parts:
        size = int(part.max()) + 1
        if span * size > 1 << 62:
            codes, span = _numbered(codes), len(codes)
        codes, span = codes * size + part, span * size
    if span > 8 * len(codes):
        return np.unique(codes, return_inverse=True)[1]
    return np.asarray((np.cumsum(np.bincount(codes) > 0) - 1)[codes])
