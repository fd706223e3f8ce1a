"""Recommenders that care for the items' exposure as well as for clicks."""

from typing import Any, Self

import numpy as np
from scipy.special import softmax

from evenveil._base import Floats, InputError, check_choice, check_number
from evenveil.rl.agents.base import Move, episode
from evenveil.rl.agents.planning import check_discount
from evenveil.rl.bandits.base import UNIT_RANGE
from evenveil.rl.policy import Policy, Rewards, draw, numbers, shares_of, zeros

_MEMORY = 500
_LONGEST = 1_000


class FairRecommender(Policy):
    """An actor turns the user's state into a query that scores the items, and a critic judges it.

    Both are linear, and items are drawn from a softmax, so that each has a known probability. The
    environment's observation is the user's state, `n_features` numbers of about unit size, and its
    action is an item. Not private.

    Parameters
    ----------
    item_features, item_groups
        A row of numbers, and a group, for each item.
    targets
        Each group's share.
    method
        "allocation" steers each group's share of the positive feedback to its target: the state
        holds the shortfalls, and feedback earns more in a group that is short (after FairRec, Liu
        and others 2020). "frontier" learns all trade-offs at once between feedback and exposure of
        the groups with high targets; `preference` picks one (after MoFIR, Ge and others 2022).
    strength
        For "allocation", what a shortfall adds to the reward.
    """

    _KEPT = ("actor", "critic", "squares", "allocation")

    def __init__(
        self,
        item_features: Any,
        item_groups: Any,
        targets: Any,
        n_features: int,
        *,
        method: str = "allocation",
        strength: float = 10.0,
        discount: float = 0.5,
        learning_rate: float = 0.02,
        reward_range: Any = UNIT_RANGE,
        random_state: int | None = None,
    ) -> None:
        super().__init__(random_state)
        check_choice("method", method, ("allocation", "frontier"))
        groups, shares = shares_of("targets", targets)
        self._groups = np.array([groups.find(group) for group in item_groups], dtype=np.intp)
        self.item_features = numbers("item_features", item_features, len(self._groups), -1)
        if shares.sum() < 1 - 1e-9:
            raise InputError("The targets must add up to 1.")
        self.item_groups = [groups.names[place] for place in self._groups]
        self.targets, self._shares = dict(zip(groups.names, shares.tolist(), strict=True)), shares
        self.n_features, self.method = int(check_number("n_features", n_features, 1)), method
        self.strength = check_number("strength", strength, 0.0, 1e6)
        self.learning_rate = check_number("learning_rate", learning_rate, 1e-9, 1.0)
        self._rewards, self.reward_range = Rewards(reward_range), reward_range
        self._items = np.hstack([self.item_features, np.eye(len(shares))[self._groups]])
        size = 2 * (n_features + 1) if method == "frontier" else n_features + 1 + len(shares)
        self.actor, self.critic = zeros(self._items.shape[1], size), np.zeros((2, size))
        self.squares, self.allocation = np.ones_like(self.actor), shares.copy()
        self.discount = check_discount(discount)

    def probabilities(self, state: Any, preference: float = 0.5) -> Floats:
        """Return each item's chance. A `preference` of 0 is all for feedback, 1 for exposure."""
        return self._chances(self._seen(state, check_number("preference", preference, 0.0, 1.0)))

    def select(self, state: Any, preference: float = 0.5) -> int:
        """Choose an item."""
        return draw(self.probabilities(state, preference), self._random)

    def record(self, item: int, reward: float) -> None:
        """Count feedback towards the recent allocation. In service, call it for each item."""
        group = self._groups[int(check_number("item", item, 0, len(self._groups) - 1))]
        step = self._rewards.read(reward, False) / _MEMORY
        self.allocation = self.allocation * (1 - step) + step * (
            np.arange(len(self._shares)) == group
        )

    def learn(self, env: Any, episodes: int) -> Self:
        """Play more episodes, of at most 1,000 steps."""
        if getattr(getattr(env, "action_space", None), "n", None) != len(self._groups):
            raise InputError(f"The environment must have Discrete({len(self._groups)}) actions.")
        for _ in range(int(check_number("episodes", episodes, 1))):
            self._episode(env, self._random.random(), int(self._random.integers(2**62)))
        return self

    def _episode(self, env: Any, preference: float, seed: int) -> None:
        for move in episode(
            env, lambda state, _: self.probabilities(state, preference), _LONGEST, seed
        ):
            self._step(move, preference)

    def _step(self, move: Move, preference: float) -> None:
        seen, group = self._seen(move.state, preference), self._groups[move.action]
        feedback = self._rewards.read(move.reward, False)
        if self.method == "frontier":
            fair, weights = self._shares[group] / self._shares.max(), [1 - preference, preference]
        else:
            fair, weights = (feedback * (self._shares - self.allocation)[group], [1, self.strength])
        self.record(move.action, move.reward)
        ahead = self.discount * (not move.ended) * self._seen(move.after, preference)
        errors = np.array([feedback - self._rewards.zero, fair]) + self.critic @ (ahead - seen)
        self.critic += 0.05 * np.outer(errors, seen) / (1 + seen @ seen)
        surprise = self._items[move.action] - self._chances(seen) @ self._items
        gradient = (errors @ weights) * np.outer(surprise, seen)
        self.squares += 0.01 * (gradient**2 - self.squares)
        self.actor += self.learning_rate * (
            gradient / np.sqrt(self.squares + 1e-2) - 1e-3 * self.actor
        )

    def _seen(self, state: Any, preference: float) -> Floats:
        user = np.append(numbers("The state", state, self.n_features), 1.0)
        if self.method == "frontier":
            return np.append(user * (1 - preference), user * preference)
        return np.append(user, 10 * (self._shares - self.allocation))

    def _chances(self, seen: Floats) -> Floats:
        return np.asarray(softmax(self._items @ (self.actor @ seen)))
