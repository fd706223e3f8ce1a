"""Bandits that play the highest upper confidence bound."""

from typing import Any

import numpy as np

from evenveil._base import Floats, InputError, check_number
from evenveil.rl.bandits.base import UNIT_RANGE, CountingBandit
from evenveil.rl.bandits.ridge import LinearBandit
from evenveil.rl.policy import Names, among_best, numbers, zeros


class UCB(CountingBandit):
    """UCB1 (Auer, Cesa-Bianchi and Fischer 2002): neither fair nor private, but a learner to wrap.

    `exploration` scales its bonus. Lower values suit rewards that vary little, such as clicks.
    """

    def __init__(
        self,
        arms: Any,
        *,
        exploration: float = 1.0,
        reward_range: Any = UNIT_RANGE,
        random_state: int | None = None,
    ) -> None:
        super().__init__(arms, reward_range, random_state)
        self.exploration = check_number("exploration", exploration, 1e-6, 1e6)

    def probabilities(self, context: Any = None) -> Floats:
        return among_best(self._optimistic(self.exploration))


class LinUCB(LinearBandit):
    """A linear model for each arm (Li, Chu, Langford and Schapire 2010), which can also narrow the
    gap in mean reward between groups of users (Huang, Labille, Wu, Lee and Heffernan 2022).

    A context is `n_features` numbers; include a constant for an intercept. Not private.

    Parameters
    ----------
    groups
        The users' groups. With them, `update` takes `group`, and arms get a bonus as far as they
        have served the worst-off group better than the best-off one.
    strength
        The bonus is at most this many of the narrowest confidence width. The paper's bound on
        regret holds up to 1, but a gap closes only with far more, and at a cost.
    """

    _KEPT = (*LinearBandit._KEPT, "group_counts", "group_sums")

    def __init__(
        self,
        arms: Any,
        n_features: int,
        *,
        exploration: float = 1.0,
        groups: Any = None,
        strength: float = 1.0,
        reward_range: Any = UNIT_RANGE,
        random_state: int | None = None,
    ) -> None:
        super().__init__(arms, reward_range, random_state)
        self._start(n_features, len(self.arms))
        self.exploration = check_number("exploration", exploration, 0.0, 1e6)
        self.strength = check_number("strength", strength, 0.0, 1e6)
        self._groups = None if groups is None else Names("groups", groups, 1_000)
        self.groups = None if self._groups is None else self._groups.names
        self.group_counts = zeros(len(self.groups or ()), len(self.arms))
        self.group_sums = self.group_counts.copy()

    def probabilities(self, context: Any = None) -> Floats:
        row = self._context(context)
        widths = self.exploration * self._widths(row)
        scores = self.weights @ row + widths
        if self.groups:
            scores += self.strength * widths.min() * (self._evening() + 1) / 2
        return among_best(scores)

    def update(self, arm: Any, reward: float, context: Any = None, group: Any = None) -> None:
        """Learn from a reward, its round's context and its user's group, if that is known."""
        (place, scaled), row = self._read(arm, reward), self._context(context)
        if group is not None:
            if self._groups is None:
                raise InputError("To give a group, list the groups when the policy is made.")
            member = self._groups.find(group)
            self.group_counts[member, place] += 1
            self.group_sums[member, place] += scaled
        self._regress(place, row, scaled)

    def _context(self, context: Any) -> Floats:
        return numbers("The context", context, self.n_features)

    def _evening(self) -> Floats:
        """Say, from -1 to 1, how much better each arm serves the worst-off group."""
        counts, sums = self.group_counts, self.group_sums
        pooled = (sums.sum() + 0.5) / (counts.sum() + 1)
        overall = (sums.sum(axis=1) + pooled) / (counts.sum(axis=1) + 1)
        means = (sums + pooled) / (counts + 1)
        return np.asarray(means[overall.argmin()] - means[overall.argmax()])
