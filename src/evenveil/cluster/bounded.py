"""Clusters in which each group's share is bounded."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from evenveil._base import Floats, InputError, Ints, check_choice, check_number, settings
from evenveil.cluster.assignment import Assigner, Assignment
from evenveil.cluster.base import Found, Placer, Points
from evenveil.cluster.geometry import OBJECTIVES, centres_of, costs_of, nearest, total_cost
from evenveil.cluster.rounding import rounded
from evenveil.metrics.makeup import share_bounds
from evenveil.metrics.membership import Membership
from evenveil.tables.frames import check_aligned

TOLERANCES = (1.0, 0.75, 0.5, 0.3, 0.2, 0.1, 0.05, 0.0)
_SETTLED = 1e-3
_MOST_ROUNDS = 40


@settings
class FairKMeans(Placer):
    """k-means in which every cluster holds about its share of every group.

    Rows are assigned to the centres by a linear programme, which is then rounded (Bera and others
    2019); the centres move, and so on until the cost settles. With one attribute no bound is missed
    by 2 rows. Not private.

    Parameters
    ----------
    tolerance
        A group whose overall share is r holds (1 - tolerance)·r to r/(1 - tolerance) of each
        cluster. Each sensitive column is bounded by itself, so groups may overlap.
    bounds
        A (lowest, highest) share for all groups, or a mapping from a group, or a (column, group),
        to one. It replaces `tolerance` for those groups.
    objective
        "means" adds up squared distances, "median" distances, and "center" takes the largest
        (Ahmadian and others 2019; Harb and Lam 2020).
    max_cost
        The most to pay, as a multiple of the group-blind cost. All bounds are widened by the least
        amount that fits (Esmaeili, Brubach, Srinivasan and Dickerson 2021).

    Attributes
    ----------
    labels_, cluster_centers_, inertia_
        As in scikit-learn. `inertia_` is the value of `objective`.
    """

    n_clusters: int = field(default=8, kw_only=False)
    tolerance: float = field(default=0.2, kw_only=False)
    bounds: Any = None
    objective: str = "means"
    max_cost: float | None = None
    random_state: Any = None

    def fit(
        self,
        X: Any,
        y: Any = None,
        *,
        sensitive_features: Any = None,
        group_probabilities: Any = None,
    ) -> Self:
        """Cluster the rows of `X`, which hold numbers or dates. Blanks take their column's mean.

        Where groups are only estimated, give `group_probabilities`, a column for each group. The
        bounds then hold in expectation (Esmaeili, Brubach, Tsepenekas and Dickerson 2020).
        """
        members = _chances(X, sensitive_features, group_probabilities)
        return self._fit(X, sensitive_features, members)

    def predict(
        self, X: Any, *, sensitive_features: Any = None, group_probabilities: Any = None
    ) -> Ints:
        """Return each row's cluster: where its cost, plus a price for its groups, is least.

        New rows meet the bounds approximately, if they resemble the fitted ones.
        """
        members = _chances(X, sensitive_features, group_probabilities)
        return self._place(X, sensitive_features, members)

    def _find(self, points: Points) -> Found:
        check_choice("objective", self.objective, OBJECTIVES)
        if self.max_cost is not None:
            check_number("max_cost", self.max_cost, 1.0)
        values, members, objective = points.values, points.members, self.objective
        overall = members.totals() / len(values)
        assigner = Assigner(members, *share_bounds(members, overall, self.tolerance, self.bounds))
        centres = points.plain(objective)
        labels = nearest(values, centres)
        if not members.names:
            return Found(centres, labels, None, objective)
        if self.max_cost is None:
            fit = alternate(values, assigner, centres, objective)
        else:
            cap = self.max_cost * total_cost(values, centres, labels, objective)
            fit = _within_cap(points, assigner, centres, objective, cap)
        labels = fit.labels(values, objective)
        if objective == "center":
            prices = points.prices_keeping(labels, fit.centres, objective)
            return Found(fit.centres, labels, prices, objective)
        centres = centres_of(values, labels, fit.centres, objective)
        plan = fit.assigner.solve(costs_of(values, centres, objective), fit.plan)
        return Found(centres, labels, plan.prices, objective)


@dataclass(frozen=True)
class Fit:
    assigner: Assigner
    centres: Floats
    plan: Assignment
    cost: float

    def labels(self, values: Floats, objective: str) -> Ints:
        return rounded(self.assigner, costs_of(values, self.centres, objective), self.plan)


def assign(
    values: Floats,
    assigner: Assigner,
    centres: Floats,
    objective: str,
    start: Assignment | None = None,
) -> Fit:
    """Return the best fair assignment to these centres."""
    costs = costs_of(values, centres, objective)
    if objective != "center":
        plan = assigner.solve(costs, start)
        return Fit(assigner, centres, plan, plan.cost)
    low, high = float(costs.min(axis=1).max()), float(costs.max())
    if (tight := assigner.within(costs, low)) is not None:
        return Fit(assigner, centres, tight, low)
    best = assigner.within(costs, high)
    while high - low > 1e-4 * high:
        middle = (low + high) / 2
        if (found := assigner.within(costs, middle)) is None:
            low = float(costs[costs > middle].min())
        else:
            best, high = found, float(costs[costs <= middle].max())
    best = assigner.within(costs, low) or best
    assert best is not None  # with every centre in reach, an even spread meets the bounds
    return Fit(assigner, centres, best, high)


def alternate(values: Floats, assigner: Assigner, centres: Floats, objective: str) -> Fit:
    """Assign fairly and move the centres, in turn, until the cost settles."""
    fit = assign(values, assigner, centres, objective)
    for _ in range(_MOST_ROUNDS * (objective != "center")):
        centres = centres_of(values, fit.plan.labels, fit.centres, objective)
        last, fit = fit, assign(values, assigner, centres, objective, fit.plan)
        if fit.cost >= last.cost * (1 - _SETTLED):
            return min(last, fit, key=lambda tried: tried.cost)
    return fit


def cost_curve(values: Floats, members: Membership, centres: Floats, objective: str) -> Floats:
    """Return the cost at each of `TOLERANCES`, as a multiple of that with no bounds."""
    overall, costs = members.totals() / len(values), []
    for tolerance in TOLERANCES:
        assigner = Assigner(members, *share_bounds(members, overall, tolerance))
        fit = alternate(values, assigner, centres, objective)
        centres = fit.centres
        costs.append(fit.cost)
    least = np.minimum.accumulate(costs[::-1])[::-1]  # what meets tight bounds meets looser ones
    return np.asarray(least / least[0] if least[0] else np.ones(len(least)))


def _within_cap(points: Points, wanted: Assigner, start: Floats, objective: str, cap: float) -> Fit:
    """Find the least widening of the bounds at which the cost is at most `cap`."""

    def widened(slack: float, centres: Floats) -> Fit:
        lower, upper = np.maximum(wanted.lower - slack, 0), np.minimum(wanted.upper + slack, 1)
        fit = alternate(points.values, Assigner(points.members, lower, upper), centres, objective)
        labels = fit.labels(points.values, objective)
        return replace(fit, cost=total_cost(points.values, fit.centres, labels, objective))

    if (best := widened(0.0, start)).cost <= cap:
        return best
    low, high, best = 0.0, 1.0, widened(1.0, start)
    while high - low > 1e-3:
        middle = (low + high) / 2
        if (tried := widened(middle, best.centres)).cost <= cap:
            best, high = tried, middle
        else:
            low = middle
    points.notes.append(f"To keep within max_cost, every bound was widened by {high:.3f}.")
    return best


def _chances(X: Any, sensitive_features: Any, chances: Any) -> Membership | None:
    if chances is None:
        return None
    if sensitive_features is not None:
        raise InputError("Give sensitive_features or group_probabilities, not both.")
    check_aligned(X=X, group_probabilities=chances)
    return Membership.of_chances(chances)
