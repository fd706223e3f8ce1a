"""How much each example's gradient counts.

A rule only wishes: `privacy.training.Run` holds every example to `bound`, and scales the noise to
it. What a rule remembers, in `state`, comes from noisy tallies alone.
"""

import numpy as np

from evenveil._base import Floats, Ints


class Flat:
    """Every gradient is cut to one length (Abadi et al. 2016). Groups are numbered from 0, and
    `groups` itself stands for unknown."""

    def __init__(self, clip: float, groups: int, batch_size: float, sigma: float) -> None:
        self.clip, self.groups, self.batch_size, self.sigma = clip, groups, batch_size, sigma
        self.state = np.zeros(self.width)

    @property
    def width(self) -> int:
        """The number of cells that it tallies."""
        return 0

    @property
    def bound(self) -> float:
        return self.clip

    def weights(self, norms: Floats, groups: Ints) -> Floats:
        return np.ones(len(norms))

    def cells(self, norms: Floats, losses: Floats, groups: Ints) -> Ints:
        raise NotImplementedError

    def update(self, counts: Floats) -> None:
        raise NotImplementedError


class Adaptive(Flat):
    """The length follows the median norm (Andrew, Thakkar, McMahan and Ramaswamy 2021)."""

    width = 2
    _ABOVE = 0.5

    @property
    def level(self) -> float:
        return float(self.clip * np.exp(self.state[0]))

    @property
    def bound(self) -> float:
        return self.level

    def cells(self, norms: Floats, losses: Floats, groups: Ints) -> Ints:
        return (norms > self.level).astype(np.int64)

    def update(self, counts: Floats) -> None:
        excess = (counts[1] - self._ABOVE * counts.sum()) / max(self.batch_size, 5 * self.sigma)
        rate = 0.1 / self._ABOVE
        self.state[0] = np.clip(self.state[0] + np.clip(rate * excess, -0.2, 0.2), -10, 10)


class Global(Adaptive):
    """All gradients under a high level shrink by one factor, so their sum keeps its direction
    (Esipova, Ghomi, Luo and Cresswell 2023). The level follows the largest few."""

    _ABOVE = 0.02

    @property
    def bound(self) -> float:
        return self.clip

    def weights(self, norms: Floats, groups: Ints) -> Floats:
        return np.full(len(norms), self.clip / self.level)

    def update(self, counts: Floats) -> None:
        excess = (counts[1] - self._ABOVE * counts.sum()) / max(self.batch_size, 5 * self.sigma)
        self.state[0] = np.clip(self.state[0] + np.clip(excess, -0.2, 0.2), 0, 10)


class ByGroup(Flat):
    """Groups that are cut more often get a longer bound (after Liu 2020; Xu, Du and Wu 2020).

    The bound goes with the square of the share that is cut; the linear rule of Xu and others does
    too little for a rare class. The longest is `clip`, so the noise is that of flat clipping.
    """

    _MOST = 10.0

    @property
    def width(self) -> int:
        return 2 * (self.groups + 1)

    def rates(self) -> Floats:
        """Return the share of each group's rows that are in their second cell."""
        counts = np.maximum(self.state.reshape(-1, 2), 0.0)
        overall = max(counts[:, 1].sum() / max(counts.sum(), 1e-9), 0.01)
        doubt = 0.1 * self.sigma + 1e-3
        return np.asarray((counts[:, 1] + doubt * overall) / (counts.sum(axis=1) + doubt))

    def shares(self) -> Floats:
        lengths = self.rates() ** 2 + 1e-4
        return np.asarray(np.clip(lengths / lengths[:-1].max(), 1 / self._MOST, 1.0))

    def weights(self, norms: Floats, groups: Ints) -> Floats:
        return np.minimum(self.clip * self.shares()[groups] / np.maximum(norms, 1e-30), 1.0)

    def cells(self, norms: Floats, losses: Floats, groups: Ints) -> Ints:
        return 2 * groups + (norms > self.clip)

    def update(self, counts: Floats) -> None:
        self.state += 0.05 * (counts - self.state)


class WorstGroup(ByGroup):
    """Groups whose loss is more often above a coin's count for more (after Sagawa, Koh, Hashimoto
    and Liang 2020), and a small group counts as much as a large one."""

    def shares(self) -> Floats:
        sizes = np.maximum(self.state.reshape(-1, 2).sum(axis=1), 0.1 * self.sigma + 1e-3)
        wanted = np.exp(5 * self.rates()) / sizes
        shares = np.clip(wanted / wanted[:-1].max(), 1 / self._MOST, 1.0)
        shares[-1] = shares[:-1].min()
        return np.asarray(shares)

    def weights(self, norms: Floats, groups: Ints) -> Floats:
        return self.shares()[groups] * np.minimum(self.clip / np.maximum(norms, 1e-30), 1.0)

    def cells(self, norms: Floats, losses: Floats, groups: Ints) -> Ints:
        return np.asarray(2 * groups + (losses > np.log(2)))


RULES = {
    "flat": Flat,
    "adaptive": Adaptive,
    "global": Global,
    "group": ByGroup,
    "worst_group": WorstGroup,
}
