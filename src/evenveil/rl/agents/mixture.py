"""Private learning where the transitions are an unknown mixture of known ones."""

from typing import Any

import numpy as np
from scipy.special import softmax

from evenveil._base import DEFAULT_DELTA, Floats, InputError, check_choice, check_number
from evenveil.privacy.discovery.grid import plausible
from evenveil.rl.agents.private import PrivateAgent
from evenveil.rl.bandits.base import UNIT_RANGE
from evenveil.rl.policy import among_best, numbers, zeros

_LEVELS = 6


class PrivateMixtureAgent(PrivateAgent):
    """Optimistic learning in a linear mixture MDP, under joint differential privacy for each
    episode (after Zhou 2022). It maximises the total reward of `horizon` steps.

    The mixture is learned by regressing the next state's value on what each kernel expects of it.

    Privacy argument. The values are released, so an episode's regression moments and its tallies of
    visits and rewards depend on it alone. They go as one vector of length at most 1 into a
    `RunningSum`.

    Parameters
    ----------
    kernels
        Public: `kernels[i, s, a, t]` is the chance of moving from s to t under the i-th model.
    method
        "value" acts greedily on the optimistic values; "policy" takes mirror ascent steps on them.

    Attributes
    ----------
    mixture
        The released weights of the kernels.
    """

    _KEPT = (*PrivateAgent._KEPT, "values", "logits", "mixture")

    def __init__(
        self,
        kernels: Any,
        *,
        horizon: int = 10,
        method: str = "value",
        epsilon: float = 1.0,
        delta: float = DEFAULT_DELTA,
        batch_size: int = 100,
        exploration: float = 1.0,
        reward_range: Any = UNIT_RANGE,
        ledger: Any = None,
        noise: Any = None,
        random_state: int | None = None,
    ) -> None:
        self.kernels = kernels = numbers("kernels", kernels, -1, -1, -1, -1)
        count, states, actions, afters = kernels.shape
        if states != afters or kernels.min() < 0 or not np.allclose(kernels.sum(axis=3), 1):
            raise InputError("Each kernel must give, for each state and action, chances of states.")
        super().__init__(states, actions, horizon, random_state)
        check_choice("method", method, ("value", "policy"))
        self.method, self.exploration = method, check_number("exploration", exploration, 0.0, 1e6)
        self.logits, self.values = zeros(horizon, states, actions), np.zeros((horizon + 1, states))
        self.policy, self.mixture = self.logits + 1 / actions, np.full(count, 1 / count)
        size = zeros(count, count + 1).size + 2 * states * actions
        self._open((epsilon, delta, ledger, noise), batch_size, reward_range, size, 1.0, _LEVELS)

    def _chances(self, state: int, step: int) -> Floats:
        return np.asarray(self.policy[min(step, self.horizon - 1), state])

    def _vector(self, states: Any, actions: Any, rewards: Any, afters: Any, going: Any) -> Floats:
        """The weights add up to 1, so values may be shifted and scaled, and the kernels centred."""
        steps, values = np.arange(len(states)), self.values[1 : len(states) + 1]
        values = values / np.ptp(values, axis=1, keepdims=True).clip(1e-9)
        expected = np.einsum("iht,ht->hi", self.kernels[:, states, actions], values)
        rows = np.column_stack([expected, values[steps, afters]]) - expected.mean(axis=1)[:, None]
        cells, size = states * self.n_actions + actions, self.n_states * self.n_actions
        # An episode that has ended earns nothing in its last state, whatever is done there.
        idle = (not going[-1]) * (self.horizon - len(states)) / self.n_actions
        cells = np.append(cells, afters[-1] * self.n_actions + np.arange(self.n_actions))
        visits = np.append(np.ones(len(states)), np.full(self.n_actions, idle))
        rewards = np.append(rewards, np.full(self.n_actions, np.clip(self._rewards.zero, 0, 1)))
        tallies = (
            np.bincount(cells, visits * (rewards - 0.5), size),
            np.bincount(cells, visits, size) / 2,
        )
        return np.asarray(
            np.concatenate([4 * (rows[:, :-1].T @ rows).ravel(), *tallies]) * 2 / self.horizon
        )

    def _improve(self, total: Floats, sigma: float) -> None:
        count, unit = len(self.mixture), self.horizon / 2
        moments = total[: count * (count + 1)].reshape(count, -1) * unit / 4
        centred, halves = total[moments.size :].reshape(2, self.n_states, -1) * unit
        sigma, visits = sigma * unit, 2 * halves.clip(0) + 1
        rewards = (0.5 + centred / visits).clip(0, 1)
        rewards += self.exploration * (0.5 / np.sqrt(visits) + sigma / visits)
        sizes, axes = np.linalg.eigh(moments[:, :-1] + moments[:, :-1].T)
        sizes = sizes.clip(0) / 2 + 0.1 + sigma / 4
        self.mixture = plausible(1 / count + axes / sizes @ axes.T @ moments[:, -1], 1.0)
        doubt = axes * np.sqrt(0.25 / sizes + (sigma / 4 / sizes) ** 2)
        for step in reversed(range(self.horizon)):
            expected = np.moveaxis(self.kernels @ self.values[step + 1], 0, -1)
            bonus = np.linalg.norm(
                (expected - expected.mean(axis=-1, keepdims=True)) @ doubt, axis=-1
            )
            worth = rewards.clip(0, 1) + expected @ self.mixture + self.exploration * bonus
            self.logits[step] += worth - worth.max(axis=1, keepdims=True)
            greedy = self.method == "value"
            self.policy[step] = among_best(worth) if greedy else softmax(self.logits[step], axis=1)
            self.values[step] = (self.policy[step] * worth).sum(axis=1)
