"""Noisy counts and sums of the clusters.

Privacy argument. A row's cluster and offset depend on that row and on released centres alone. It
joins one sum or count, with a vector that the budget clips to the length that it is charged for.
"""

from dataclasses import dataclass

import numpy as np

from evenveil._base import Floats, Ints
from evenveil.cluster.social import Pulls
from evenveil.cluster.space import PointSpace
from evenveil.metrics.membership import Membership
from evenveil.privacy.accountant.base import Accountant, Noisy
from evenveil.privacy.mechanisms.selection import quantile_of
from evenveil.tables.groups import Attribute

_MOVE = "Move the centres"
_DECADES = 5


@dataclass(frozen=True)
class Hidden:
    """The private `points` and their `group_ids` among the groups. All else here is released."""

    budget: Accountant
    points: Floats
    group_ids: Ints
    space: PointSpace
    attributes: tuple[Attribute, ...]
    rows: float

    @property
    def width(self) -> int:
        return len(self.space.columns)

    @property
    def box(self) -> tuple[Floats, Floats]:
        return self.space.low / self.space.unit, self.space.high / self.space.unit

    @property
    def diameter(self) -> float:
        return max(float(np.linalg.norm(np.subtract(*self.box), self.budget.order)), 1e-30)

    @property
    def kinds(self) -> Membership:
        """One member of each group."""
        count = int(np.prod([attribute.n_groups for attribute in self.attributes]))
        return Membership.of_group_ids(self.attributes, np.arange(count))

    def members(self, group_ids: Ints) -> Membership:
        return Membership(self.attributes, group_ids, self.kinds.incidence)

    def radius(self, centres: Floats, labels: Ints, level: float, share: float) -> float:
        """Pick a length that this `level` of the offsets stay within."""
        lengths = np.linalg.norm(self.points - centres[labels], self.budget.order, axis=1)
        scaled = 1 + np.log10(lengths / self.diameter + 1e-300) / _DECADES
        found = quantile_of(self.budget, "Choose how far to clip", share, scaled, level, 100)
        return float(self.diameter * 10 ** (_DECADES * (found - 1 + 1 / 100)))

    def step(self, centres: Floats, labels: Ints, radius: float, share: float) -> Floats:
        """Move each centre to the mean of its rows, those beyond `radius` weighing less.

        That is Lloyd's step for a large radius and Weiszfeld's for a small one. A move is
        shortened as far as it could be noise.
        """
        offsets = self.points - centres[labels]
        weights = radius / np.maximum(np.linalg.norm(offsets, self.budget.order, axis=1), radius)
        vectors = np.column_stack([offsets / radius, np.full(len(offsets), 0.5)]) * weights[:, None]
        noisy = self._sums(share, vectors, [1, 0.5], labels, len(centres))
        pulls, mass = noisy.arrays[0][:, :-1], 2 * noisy.arrays[0][:, -1:]
        signal = np.square(pulls).sum(axis=1, keepdims=True) + 1e-300
        trust = np.maximum(1 - self.width * noisy.sigma**2 / signal, 0)
        shifts = radius * trust * pulls / np.maximum(mass, 4 * noisy.sigma + 0.1)
        return np.asarray(np.clip(centres + shifts, *self.box))

    def pulls(self, centres: Floats, labels: Ints, radius: float, share: float) -> Pulls:
        """Estimate what each group's cost depends on, with offsets cut to `radius`."""
        incidence, offsets = self.kinds.incidence, self.points - centres[labels]
        offsets /= np.maximum(np.linalg.norm(offsets, self.budget.order, axis=1), radius)[:, None]
        squares = np.square(offsets).sum(axis=1)
        vectors = np.column_stack([offsets, squares, np.full(len(offsets), 0.5)])
        cells, count = labels * len(incidence) + self.group_ids, len(centres) * len(incidence)
        noisy = self._sums(share, vectors, [1, 1, 0.5], cells, count)
        sums = incidence.T @ noisy.arrays[0].reshape(len(centres), len(incidence), -1)
        rows = np.maximum(2 * sums[..., -1], 4 * noisy.sigma + 0.1)
        return Pulls(rows, radius * sums[..., :-2], radius**2 * sums[..., -2].sum(axis=0).clip(0))

    def spreads(self, centres: Floats, labels: Ints, radius: float, share: float) -> Floats:
        """Estimate each cluster's mean distance from its centre, each distance cut to `radius`."""
        lengths = np.linalg.norm(self.points - centres[labels], axis=1) / radius
        vectors = np.column_stack([np.minimum(lengths, 1), np.full(len(lengths), 0.5)])
        noisy = self._sums(share, vectors, [1, 0.5], labels, len(centres))
        total, mass = np.maximum(noisy.arrays[0], 2 * noisy.sigma + 1e-9).T
        return np.asarray(radius * np.minimum(total / mass / 2, 1))

    def makeup(self, labels: Ints, clusters: int, share: float) -> Noisy:
        """Count the rows of each group in each cluster."""
        n_groups = len(self.kinds.incidence)
        codes = [(labels * n_groups + self.group_ids, clusters * n_groups)]
        noisy = self.budget.histograms("Count the groups in each cluster", share, codes)
        return Noisy([noisy.arrays[0].reshape(clusters, n_groups)], noisy.sigma)

    def _sums(
        self, share: float, vectors: Floats, parts: list[float], cells: Ints, count: int
    ) -> Noisy:
        clip = float(np.linalg.norm(parts, self.budget.order))
        return self.budget.sums(_MOVE, share, vectors, clip, (cells, count))
