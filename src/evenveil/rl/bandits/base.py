"""The interface of every bandit."""

from typing import Any, ClassVar

import numpy as np

from evenveil._base import Floats
from evenveil.rl.policy import Names, Policy, Rewards, draw

UNIT_RANGE = (0.0, 1.0)


class Bandit(Policy):
    """`arms` is a number of arms or a list of their names. Rewards lie in `reward_range`."""

    def __init__(self, arms: Any, reward_range: Any, random_state: int | None) -> None:
        super().__init__(random_state)
        self._arms, self._rewards = Names("arms", arms), Rewards(reward_range)
        self.arms, self.reward_range = self._arms.names, reward_range

    def probabilities(self, context: Any = None) -> Floats:
        """Return the chance that the next `select` gives each of `arms`. This changes nothing."""
        raise NotImplementedError

    def select(self, context: Any = None) -> Any:
        """Choose an arm. Its reward may come later, out of order, or never."""
        return self.arms[draw(self.probabilities(context), self._random)]

    def update(self, arm: Any, reward: float, context: Any = None) -> None:
        """Learn from a reward, and the context of its round. What is refused changes nothing."""
        self._learn(*self._read(arm, reward), context)

    def _read(self, arm: Any, reward: float) -> tuple[int, float]:
        return self._arms.find(arm), self._rewards.read(reward, self._sum is not None)

    def _learn(self, arm: int, reward: float, context: Any) -> None:
        raise NotImplementedError

    def _even(self) -> Floats:
        return np.full(len(self.arms), 1 / len(self.arms))


class CountingBandit(Bandit):
    """It keeps each arm's number of rewards, and their sum."""

    _KEPT: ClassVar[tuple[str, ...]] = ("counts", "sums")

    def __init__(self, arms: Any, reward_range: Any, random_state: int | None) -> None:
        super().__init__(arms, reward_range, random_state)
        self.counts, self.sums = np.zeros(len(self.arms)), np.zeros(len(self.arms))

    def _learn(self, arm: int, reward: float, context: Any) -> None:
        self.counts[arm] += 1
        self.sums[arm] += reward

    def _optimistic(self, exploration: float) -> Floats:
        """Return each mean plus `exploration`·√(2 ln t/n), which is huge for an untried arm."""
        seen = np.maximum(self.counts, 1e-30)
        bonus = exploration * np.sqrt(2 * np.log(self.counts.sum() + 1.001) / seen)
        return np.asarray(self.sums / seen + bonus)
