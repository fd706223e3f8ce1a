"""Exact answers for an environment whose transitions are known."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from evenveil._base import Floats, InputError, check_number
from evenveil.rl.policy import zeros


@dataclass(frozen=True)
class Model:
    """`moves[s, a, t]` is the chance of going on to t. What it lacks of 1 ends the episode."""

    moves: Floats
    rewards: Floats

    @classmethod
    def of(cls, env: Any) -> "Model":
        """Read the table `P` that Gymnasium's toy-text environments have."""
        table = getattr(getattr(env, "unwrapped", env), "P", None)
        if table is None:
            raise InputError("This needs an environment with its table of transitions in P.")
        moves = zeros(len(table), len(table[0]), len(table))
        rewards = np.zeros(moves.shape[:2])
        for state, action in np.ndindex(rewards.shape):
            for chance, after, reward, ended in table[state][action]:
                moves[state, action, after] += chance * (not ended)
                rewards[state, action] += chance * reward
        return cls(moves, rewards)

    def best_values(self, discount: float, low: float = -np.inf, high: float = np.inf) -> Floats:
        """Iterate Bellman's equation, with each value held from `low` to `high`."""
        values, change = np.zeros_like(self.rewards), np.inf
        while change > 1e-10 * (1 + np.abs(values).max()):
            last = values
            values = (self.rewards + discount * self.moves @ last.max(axis=1)).clip(low, high)
            change = np.abs(values - last).max()
        return values


def check_discount(discount: Any) -> float:
    return check_number("discount", discount, 0.0, 0.9999)


def action_values(env: Any, discount: float = 0.9) -> Floats:
    """Return the best discounted reward after each action in each state, for `merit_violations`.

    `env` must list its transitions.
    """
    return Model.of(env).best_values(check_discount(discount))
