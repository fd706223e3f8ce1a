"""k-means that trades its cost against balance."""

from dataclasses import field
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from evenveil._base import Floats, Ints, check_choice, check_number, settings
from evenveil.cluster.assignment import priced
from evenveil.cluster.base import Found, Placer, Points
from evenveil.cluster.geometry import costs_of, means_of, nearest, own_costs, some_rows, sums_by
from evenveil.metrics.makeup import Makeup
from evenveil.metrics.membership import Membership

_ROUNDS = 150
_STAGES = 8
_DESCENT = {"maxiter": 15, "ftol": 1e-5}


@settings
class BalancedKMeans(Placer):
    """k-means with a dial, rather than bounds, for balance. Not private.

    Parameters
    ----------
    method
        "variational" adds the KL divergence between the overall shares of the groups and each
        cluster's to the cost (after Ziko, Yuan, Granger and Ben Ayed 2021). "swaps" alternates
        k-means steps on a few rows with swaps into the least balanced cluster (after Liu and
        Vicente 2023).
    strength
        0 is plain k-means. It is the price of a mean divergence of 0.1, in plain costs, or
        the swaps for every 50 rows that k-means revisits.
    """

    n_clusters: int = field(default=8, kw_only=False)
    method: str = "variational"
    strength: float = 1.0
    random_state: Any = None

    def _find(self, points: Points) -> Found:
        check_choice("method", self.method, ("variational", "swaps"))
        weight = check_number("strength", self.strength, 0.0, 1e6)
        centres = points.plain()
        if not (points.members.names and weight):
            return Found(centres, nearest(points.values, centres))
        return (_variational if self.method == "variational" else _swaps)(points, centres, weight)


def _variational(points: Points, centres: Floats, weight: float) -> Found:
    """The best soft assignment is a softmax of the cost plus one price for each group and cluster.
    So descend over those prices, move the centres, and harden the softmax."""
    values, members = points.values, points.members
    unit = float(own_costs(values, centres, nearest(values, centres)).mean()) or 1.0
    prices = np.zeros((len(members.names) + 1, points.clusters))
    for heat in np.geomspace(0.5, 0.02, _STAGES):
        costs = costs_of(values, centres) / unit
        terms = costs, members, 10 * weight, heat
        flat = minimize(_soft_cost, prices.ravel(), terms, "L-BFGS-B", True, options=_DESCENT).x
        prices = flat.reshape(prices.shape)
        centres = means_of(values, priced(costs, members, prices).argmin(axis=1), centres)
    prices *= unit
    return Found(centres, priced(costs_of(values, centres), members, prices).argmin(axis=1), prices)


def _soft_cost(
    flat: Floats, costs: Floats, members: Membership, weight: float, heat: float
) -> tuple[float, Floats]:
    """Return the mean cost plus `weight` times the mean divergence, and its gradient in the prices.

    Each cluster is lent one row of the overall mix, so that an absent group costs a finite amount.
    """
    (rows, clusters), incidence = costs.shape, members.incidence
    soft = softmax(priced(costs, members, flat.reshape(-1, clusters)) / -heat, axis=1)
    overall, sizes = members.totals()[:, None] / rows, soft.sum(axis=0) + 1
    held = incidence.T @ sums_by(members.kinds, len(incidence), soft) + overall
    divergence = (overall * np.log(overall * sizes / held)).sum() / clusters
    gradients = np.vstack([-overall / held, overall.sum() / sizes]) * weight / clusters
    steep = priced(costs / rows, members, gradients)
    steep = soft * ((soft * steep).sum(axis=1, keepdims=True) - steep) / heat
    by_kind = sums_by(members.kinds, len(incidence), steep)
    gradient = np.vstack([incidence.T @ by_kind, by_kind.sum(axis=0)])
    return float((soft * costs).sum() / rows + weight * divergence), gradient.ravel()


def _swaps(points: Points, centres: Floats, weight: float) -> Found:
    values, labels = points.values, nearest(points.values, centres)
    batch, left = max(len(values) // 50, 1), 0.0
    for _ in range(_ROUNDS):
        revisited = some_rows(len(values), batch, points.random)
        labels[revisited] = nearest(values[revisited], centres)
        left = min(left + weight * batch / 50, len(values))
        for _ in range(2 * points.clusters):
            if not (swapped := _swap(points, centres, labels, int(left))):
                break
            left -= swapped
        centres = means_of(values, labels, centres)
    return Found(centres, labels, points.prices_keeping(labels, centres, "means"))


def _swap(points: Points, centres: Floats, labels: Ints, most: int) -> int:
    """Trade up to `most` rows of the group that some cluster lacks most, and say how many."""
    members = points.members
    makeup = Makeup.of(labels, members)
    due = makeup.sizes[:, None] * makeup.overall
    filled, surplus = (makeup.counts + 1) / (due + 1), makeup.counts - due
    poor, scarce = divmod(int(filled.argmin()), filled.shape[1])
    span = next(span for span in members.spans if span.start <= scarce < span.stop)
    ample = span.start + int(surplus[poor, span].argmax())
    rich = int((surplus[:, scarce] - surplus[:, ample]).argmax())
    count = min(most, round(min(-surplus[poor, scarce], surplus[rich, scarce])))
    if count <= 0:
        return 0
    movers = []
    for group, source, target in ((scarce, rich, poor), (ample, poor, rich)):
        rows = np.flatnonzero((labels == source) & (members.incidence[members.kinds, group] > 0))
        costs = costs_of(points.values[rows], centres[[source, target]])
        movers.append(rows[np.argsort(costs[:, 1] - costs[:, 0])[:count]])
    count = min(map(len, movers))
    labels[movers[0][:count]], labels[movers[1][:count]] = poor, rich
    return count
