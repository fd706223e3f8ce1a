"""Centres that serve the worst-served group best."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.optimize import minimize

from evenveil._base import Floats, Ints, Mask, check_choice, settings
from evenveil.cluster.base import Found, Placer, Points
from evenveil.cluster.geometry import costs_of, means_of, nearest, own_costs
from evenveil.metrics.membership import Membership

_MOST_ROUNDS = 200


@settings
class SociallyFairKMeans(Placer):
    """k-means that lowers the worst group's mean squared distance to its centres. Not private.

    Parameters
    ----------
    method
        "lloyd" puts the centres, in each of Lloyd's steps, where the worst group's cost is least
        (Ghadiri, Samadi and Vempala 2021). "moves" keeps the centres at the means, and moves the
        rows that help the worst group at the least cost to the rest (after Simoes, Deepak and
        MacCarthaigh 2022); `predict` knows nothing of those moves.
    """

    n_clusters: int = field(default=8, kw_only=False)
    method: str = "lloyd"
    random_state: Any = None

    def _find(self, points: Points) -> Found:
        check_choice("method", self.method, ("lloyd", "moves"))
        values, members, centres = points.values, points.members, points.plain()
        if members.names and self.method == "moves":
            return _rawlsian(values, members, centres)
        if members.names:
            centres = fair_lloyd(values, members, centres)
        return Found(centres, nearest(values, centres))


@dataclass(frozen=True)
class Pulls:
    """The rows of each cluster and group, their summed offsets from the cluster's centre, and each
    group's summed squared offsets. That is all that the groups' costs depend on."""

    rows: Floats
    offsets: Floats
    squares: Floats

    @classmethod
    def of(cls, values: Floats, members: Membership, centres: Floats, labels: Ints) -> "Pulls":
        offsets, count = values - centres[labels], len(centres)
        sums = np.stack([members.by_cluster(labels, count, column) for column in offsets.T], axis=2)
        squares = members.totals(np.square(offsets).sum(axis=1))
        return cls(members.by_cluster(labels, count), sums, squares)

    def of_groups(self, kept: Mask) -> "Pulls":
        return Pulls(self.rows[:, kept], self.offsets[:, kept], self.squares[kept])

    def fairest_shifts(self) -> Floats:
        """Return how to move the centres so that the highest of the groups' mean costs is least.

        By duality, they are the means under the weights on groups that cost most.
        """
        sizes = np.maximum(self.rows.sum(axis=0), 1e-300)
        rows, offsets = self.rows / sizes, self.offsets / sizes[:, None]
        before = self.squares / sizes
        unit = max(float(before.max()), 1e-300)

        def shifts(weights: Floats) -> Floats:
            mass = np.maximum(rows @ weights, 1e-300)[:, None]
            return np.asarray(np.einsum("kgd,g->kd", offsets, weights) / mass)

        def dual(weights: Floats) -> tuple[float, Floats]:
            moved = shifts(weights)
            gains = 2 * np.einsum("kgd,kd->g", offsets, moved) - np.square(moved).sum(axis=1) @ rows
            return float((gains - before) @ weights) / unit, (gains - before) / unit

        solved = minimize(
            dual,
            sizes / sizes.sum(),
            jac=True,
            method="SLSQP",
            bounds=[(1e-7, 1.0)] * len(sizes),
            constraints={"type": "eq", "fun": lambda w: w.sum() - 1, "jac": np.ones_like},
            options={"ftol": 1e-12},
        )
        return shifts(solved.x)


def worst_cost(values: Floats, members: Membership, centres: Floats, labels: Ints) -> float:
    return float(members.means(own_costs(values, centres, labels)).max())


def fair_lloyd(values: Floats, members: Membership, centres: Floats) -> Floats:
    labels = nearest(values, centres)
    cost = worst_cost(values, members, centres, labels)
    for _ in range(_MOST_ROUNDS):
        moved = centres + Pulls.of(values, members, centres, labels).fairest_shifts()
        labels = nearest(values, moved)
        last, cost = cost, worst_cost(values, members, moved, labels)
        if cost < last:
            centres = moved
        if cost >= last * (1 - 1e-5):
            break
    return centres


def _rawlsian(values: Floats, members: Membership, centres: Floats) -> Found:
    """Make the best moves in batches, halving the batch whenever it does not really help."""
    labels, batch = nearest(values, centres), max(len(values) // 200, 2)
    centres = means_of(values, labels, centres)
    cost = worst_cost(values, members, centres, labels)
    for _ in range(_MOST_ROUNDS):
        rows, targets = _best_moves(values, members, centres, labels)
        while batch:
            tried = labels.copy()
            tried[rows[:batch]] = targets[:batch]
            moved = means_of(values, tried, centres)
            if (lower := worst_cost(values, members, moved, tried)) < cost:
                labels, centres, cost = tried, moved, lower
                break
            batch //= 2
        else:
            break
    return Found(centres, labels)


def _best_moves(
    values: Floats, members: Membership, centres: Floats, labels: Ints
) -> tuple[Ints, Ints]:
    """Rank the moves that help the worst group, by their cost to all per unit of that help.

    A move changes the row's own cost, and shifts two centres; that is taken to first order.
    """
    rows, pulls = np.arange(len(values)), Pulls.of(values, members, centres, labels)
    worst = int((pulls.squares / members.totals().clip(1e-300)).argmax())
    costs, sizes = costs_of(values, centres), np.bincount(labels, minlength=len(centres))
    extra = costs - costs[rows, labels, None]
    pull = pulls.offsets[:, worst]
    along = 2 * (values @ pull.T - (centres * pull).sum(axis=1))
    gain = along / (sizes + 1) - (along / np.maximum(sizes - 1, 1))[rows, labels, None]
    gain -= members.incidence[members.kinds, worst, None] * extra
    gain[rows, labels], gain[sizes[labels] < 2] = 0, 0
    price = np.divide(extra, gain, out=np.full_like(gain, np.inf), where=gain > 0)
    best = price.min(axis=1)
    order = np.argsort(best)[: np.count_nonzero(np.isfinite(best))]
    return order, price[order].argmin(axis=1)
