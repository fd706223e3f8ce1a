"""Bandits that treat similar arms alike (Liu, Radanovic, Dimitrakakis, Mandal and Parkes 2017)."""

import functools
from typing import Any

import numpy as np

from evenveil._base import Floats, InputError, check_number
from evenveil.rl.bandits.base import UNIT_RANGE, Bandit, CountingBandit
from evenveil.rl.policy import hoeffding, zeros

_quadrature = functools.cache(np.polynomial.legendre.leggauss)


def chance_of_best(means: Floats) -> Floats:
    """Return each arm's chance of the highest Bernoulli reward, with ties broken at random.

    1/(1 + the other successes) is the integral of t to that power, which quadrature gives exactly.
    """
    nodes, weights = _quadrature(min(len(means) // 2 + 1, 200))
    factors = 1 - means[:, None] * (1 - nodes) / 2
    wins = means * (factors.prod(axis=0) / factors @ weights / 2)
    return np.asarray(wins + (1 - means).prod() / len(means))


class SmoothThompson(CountingBandit):
    """Play each arm as often as it would realise the best reward. Not private.

    It plays uniformly until all means are known well enough, then by Thompson sampling of the
    rewards themselves. Except with probability `risk`, in every round, two arms' probabilities
    differ by at most their means do, plus `tolerance`. A reward between the ends of its range
    counts as the chance of a success.
    """

    def __init__(
        self,
        arms: Any,
        *,
        tolerance: float = 0.2,
        risk: float = 0.05,
        reward_range: Any = UNIT_RANGE,
        random_state: int | None = None,
    ) -> None:
        super().__init__(arms, reward_range, random_state)
        self.tolerance = check_number("tolerance", tolerance, 0.0, 1.0)
        self.risk = check_number("risk", risk, 1e-12, 0.5)

    def probabilities(self, context: Any = None) -> Floats:
        errors = hoeffding(self.counts, self.risk) + 1 / (self.counts + 2)
        if 2 * errors.max() > self.tolerance:
            return self._even()
        return chance_of_best((self.sums + 1) / (self.counts + 2))


class DuellingBandit(Bandit):
    """The same aim from comparisons, under the Plackett-Luce model. Not private.

    `select` gives a pair, each drawn from `probabilities`, so it may be one arm twice.
    `update(pair, reward)` takes 1 if the first won and 0 if the second did. Play is uniform until
    every pair's chance of winning is known within `tolerance`, except with probability `risk`.
    """

    _KEPT = ("wins",)

    def __init__(
        self,
        arms: Any,
        *,
        tolerance: float = 0.1,
        risk: float = 0.05,
        random_state: int | None = None,
    ) -> None:
        super().__init__(arms, UNIT_RANGE, random_state)
        self.tolerance = check_number("tolerance", tolerance, 0.0, 1.0)
        self.risk = check_number("risk", risk, 1e-12, 0.5)
        self.wins = zeros(len(self.arms), len(self.arms))

    def probabilities(self, context: Any = None) -> Floats:
        duels = (self.wins + self.wins.T)[np.triu_indices(len(self.arms), 1)]
        if hoeffding(duels, self.risk).max(initial=0) > self.tolerance:
            return self._even()
        strengths = 1 / ((self.wins.T + 1) / (self.wins + 1)).sum(axis=1)
        return np.asarray(strengths / strengths.sum())

    def select(self, context: Any = None) -> Any:
        return super().select(), super().select()

    def update(self, arm: Any, reward: float, context: Any = None) -> None:
        if not isinstance(arm, tuple | list) or len(arm) != 2:
            raise InputError("A duel is a pair of arms, as select gave it.")
        (first, won), second = self._read(arm[0], reward), self._arms.find(arm[1])
        self.wins[first, second] += won
        self.wins[second, first] += 1 - won
