"""Added points that steer ordinary k-means to fairer centres."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from evenveil._base import Floats, InputError, Ints, check_choice, check_number, settings
from evenveil.cluster.base import Clusters, Found, Placer, Points
from evenveil.cluster.geometry import costs_of, lloyd, means_of, nearest, some_rows
from evenveil.cluster.social import fair_lloyd, worst_cost
from evenveil.metrics.makeup import Makeup
from evenveil.metrics.membership import Membership

_SEARCH_ROWS = 5_000
_TRIES = 800


@dataclass(frozen=True)
class AntidoteClusters(Clusters):
    sites: Floats
    copies: Ints

    def __post_init__(self) -> None:
        super().__post_init__()
        rows = 0 if self.labels is None else len(self.labels)
        if self.copies.shape != self.sites.shape[:1] or self.copies.sum(dtype=float) > rows:
            raise ValueError("the antidote does not fit the rows")


@settings
class AntidoteKMeans(Placer):
    """Find points to add to the data, so that unchanged k-means gives fairer clusters.

    The points lie within the columns' ranges, and fairness is measured on the original rows (after
    Chhabra, Singla and Mohapatra 2022). Labels are those of the nearest centre, and read no group.
    Not private.

    Parameters
    ----------
    fairness
        "balance" raises `cluster_balance`; "social" lowers `social_cost`.
    method
        "search" looks for fairer centres without derivatives. "convex", for social fairness, solves
        for them. The points that make those centres stationary then follow in closed form.
    max_added
        The most points to add, as a share of the rows.

    Attributes
    ----------
    antidote_
        The points. k-means on the rows and these, started at `cluster_centers_`, stays there; from
        another start it may not get there.
    """

    _state: AntidoteClusters = field(init=False)
    n_clusters: int = field(default=8, kw_only=False)
    fairness: str = "social"
    method: str = "search"
    max_added: float = 0.1
    random_state: Any = None

    def _adopt(self, state: Any) -> Self:
        self.antidote_ = np.repeat(state.sites, state.copies, axis=0)
        return super()._adopt(state)

    def _find(self, points: Points) -> Found:
        check_choice("fairness", self.fairness, ("balance", "social"))
        check_choice("method", self.method, ("search", "convex"))
        if (self.method, self.fairness) == ("convex", "balance"):
            raise InputError('Balance is not convex. Use method="search" or fairness="social".')
        most = int(check_number("max_added", self.max_added, 0.0, 1.0) * len(points.values))
        values, members, centres = points.values, points.members, points.plain()
        sites, copies = centres, np.zeros(len(centres), dtype=np.int64)
        if members.names:
            harm = _imbalance if self.fairness == "balance" else worst_cost
            if self.method == "convex":
                wanted = fair_lloyd(values, members, centres)
            else:
                wanted = _searched(points, centres, self.max_added, harm)
            sites, needed = _holding(values, wanted, nearest(values, wanted))
            copies = np.floor(needed * min(most / needed.sum(), 1)).astype(np.int64)
            steered = lloyd(
                np.vstack([values, sites]), wanted, np.append(np.ones(len(values)), copies)
            )
            before, after = (
                harm(values, members, tried, nearest(values, tried)) for tried in (centres, steered)
            )
            if after < before:
                centres = steered
            else:
                copies = np.zeros_like(copies)
                points.notes.append("No added points were found that make the clusters fairer.")
        return Found(centres, nearest(values, centres), more={"sites": sites, "copies": copies})


def _imbalance(values: Floats, members: Membership, centres: Floats, labels: Ints) -> float:
    """Emptying a cluster does not count as balancing it."""
    makeup = Makeup.of(labels, members)
    return len(centres) - len(makeup.shares) - makeup.balance() + 1e-3 * makeup.fairness_cost()


def _holding(values: Floats, centres: Floats, labels: Ints) -> tuple[Floats, Floats]:
    """Return the sites, and the copies of each, that make every centre its cluster's mean.

    A site lies beyond its centre, nearly as far out as the cell and the ranges allow.
    """
    away = centres - means_of(values, labels, centres)
    walls = np.where(away > 0, values.max(axis=0), values.min(axis=0)) - centres
    closing = 2 * (away @ centres.T - (away * centres).sum(axis=1, keepdims=True))
    np.fill_diagonal(closing, 0)
    room, speed = np.hstack([walls, costs_of(centres, centres)]), np.hstack([away, closing.clip(0)])
    moving = np.abs(speed) > 1e-9 * np.abs(speed).max()
    reach = np.divide(room, speed, out=np.full_like(room, 1e9), where=moving).min(axis=1).clip(1e-9)
    sizes = np.bincount(labels, minlength=len(centres))
    copies = np.ceil(sizes / (0.9 * reach))
    return centres + away * (sizes / np.maximum(copies, 1))[:, None], copies


def _searched(points: Points, centres: Floats, added: float, harm: Callable[..., float]) -> Floats:
    """Nudge the centres at random, and keep what helps if few enough points can hold it."""
    chosen = some_rows(len(points.values), _SEARCH_ROWS, points.random)
    values, members, random = points.values[chosen], points.members.rows(chosen), points.random
    least, spread = harm(values, members, centres, nearest(values, centres)), values.std(axis=0)
    for _ in range(_TRIES):
        moving = random.uniform(size=(len(centres), 1)) < 2 / len(centres)
        steps = random.standard_normal(centres.shape) * random.choice([0.02, 0.07, 0.25])
        tried = centres + moving * steps * spread
        labels = nearest(values, tried)
        found = harm(values, members, tried, labels)
        if found < least and _holding(values, tried, labels)[1].sum() <= 0.9 * added * len(values):
            least, centres = found, tried
    return centres
