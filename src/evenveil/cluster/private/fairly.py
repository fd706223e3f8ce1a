"""Fair centres and a fair rule, from released values and further noisy counts."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from evenveil._base import Floats, Ints, listing
from evenveil.cluster.assignment import Assigner, priced
from evenveil.cluster.bounded import alternate, cost_curve
from evenveil.cluster.geometry import Random, costs_of, means_of, nearest, plain_centres
from evenveil.cluster.private.steps import Hidden
from evenveil.cluster.private.synopsis import CLOUD, draw
from evenveil.metrics.makeup import share_bounds
from evenveil.privacy.accountant.base import Noisy
from evenveil.privacy.discovery.grid import plausible

_CORRECTIONS = 3
_AIM = 0.8  # of the tolerance, to leave room for noise


@dataclass(frozen=True)
class AssignmentRule:
    """`curve` is what each tolerance costs on the cloud."""

    centres: Floats
    prices: Floats | None = None
    curve: Floats | None = None


def social_centres(hidden: Hidden, centres: Floats, radius: float, share: float) -> Floats:
    """Take noisy steps of Ghadiri, Samadi and Vempala (2021). A group that is lost in the noise
    is ignored, or its made-up cost would steer the centres."""
    for part in (0.25, 0.25, 0.5):
        pulls = hidden.pulls(centres, nearest(hidden.points, centres), radius, share * part)
        clear = pulls.rows.sum(axis=0) > 20 * len(centres) * hidden.budget.deviation(share * part)
        if clear.any():
            centres = np.clip(centres + pulls.of_groups(clear).fairest_shifts(), *hidden.box)
    return centres


def fitted_cloud(
    hidden: Hidden, cloud: Floats, centres: Floats, radius: float, share: float
) -> Floats:
    """Move each cluster of the cloud to its centre, and give it the spread that its rows have."""
    labels = nearest(cloud, centres)
    offsets = cloud - means_of(cloud, labels, centres)[labels]
    lengths = np.minimum(np.linalg.norm(offsets, axis=1, keepdims=True), radius)
    have = means_of(lengths, labels, np.zeros((len(centres), 1))).clip(radius * 1e-9)
    want = hidden.spreads(centres, nearest(hidden.points, centres), radius, share)[:, None]
    return np.asarray(centres[labels] + offsets * np.minimum(want / have, 1.5)[labels])


def bounded_rule(
    hidden: Hidden,
    cloud: Floats,
    centres: Floats,
    objective: str,
    tolerance: float,
    share: float,
    random: Random,
    note: Callable[[str], None],
) -> AssignmentRule:
    """Return centres and prices under which each group's share of each cluster is bounded.

    The cloud's points get groups from noisy counts, and are clustered fairly. Then, a few times,
    the cloud is redrawn to match the noisy make-up that the rule really gives, and priced again.
    """
    count = len(hidden.kinds.incidence)
    affordable = hidden.rows / (40 * count * hidden.budget.deviation(share / 2))
    fine = plain_centres(
        cloud[::4], int(np.clip(affordable, len(centres), 64 + len(centres))), random
    )
    noisy = hidden.makeup(nearest(hidden.points, fine), len(fine), share / 2)
    cloud, group_ids = np.repeat(cloud, count, axis=0), np.tile(np.arange(count), len(cloud))
    weights = _raked(np.ones(len(group_ids)), nearest(cloud, fine), group_ids, noisy, hidden.rows)

    totals = noisy.arrays[0].sum(axis=0) @ hidden.kinds.incidence
    faint = totals < 5 * len(centres) * noisy.sigma * np.sqrt(hidden.kinds.totals())
    if faint.any():
        names = np.array(hidden.kinds.names)[faint].tolist()
        note(f"Too small to be told from noise, and so not bounded: {listing(names)}.")

    def assigner(picked: Ints) -> Assigner:
        members = hidden.members(group_ids[picked])
        lower, upper = share_bounds(members, members.totals() / CLOUD, tolerance * _AIM)
        return Assigner(members, np.where(faint, 0, lower), np.where(faint, 1, upper))

    picked = draw(weights, random)
    fit = alternate(cloud[picked], assigner(picked), centres, objective)
    blind, centres, prices = centres, fit.centres, fit.plan.prices
    costs, real = costs_of(cloud, centres, objective), costs_of(hidden.points, centres, objective)
    for _ in range(_CORRECTIONS):
        labels = priced(real, hidden.members(hidden.group_ids), prices).argmin(axis=1)
        seen = hidden.makeup(labels, len(centres), share / 2 / _CORRECTIONS)
        cells = priced(costs, hidden.members(group_ids), prices).argmin(axis=1)
        weights = _raked(weights, cells, group_ids, seen, hidden.rows)
        picked = draw(weights, random)
        prices = assigner(picked).solve(costs[picked]).prices
    few = draw(weights, random, CLOUD // 6)
    return AssignmentRule(
        centres, prices, cost_curve(cloud[few], hidden.members(group_ids[few]), blind, objective)
    )


def _raked(weights: Floats, cells: Ints, group_ids: Ints, noisy: Noisy, rows: float) -> Floats:
    """Rescale `weights` so that each cell and group holds about its noisy count.

    A cell's departure from the overall mix is believed only as far as it stands out from noise.
    """
    counts = noisy.arrays[0]
    sizes, mix = plausible(counts.sum(axis=1), rows), plausible(counts.sum(axis=0), rows) / rows
    apart = counts - counts.sum(axis=1, keepdims=True) * mix
    trust = 1 - len(mix) * noisy.sigma**2 / (np.square(apart).sum(axis=1, keepdims=True) + 1e-9)
    wanted = (sizes[:, None] * mix + apart * trust.clip(0) * (mix > 0)).clip(1e-3).ravel()
    codes = cells * len(mix) + group_ids
    held = np.bincount(codes, weights, counts.size).clip(1e-300)
    return np.asarray(weights / held[codes] * wanted[codes])
