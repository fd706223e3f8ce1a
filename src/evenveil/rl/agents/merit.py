"""An agent that never favours a much worse action, even while it learns."""

from typing import Any, Self

import numpy as np

from evenveil._base import check_number
from evenveil.rl.agents.base import Agent
from evenveil.rl.agents.planning import Model, check_discount
from evenveil.rl.bandits.base import UNIT_RANGE
from evenveil.rl.policy import Rewards, among_best, hoeffding, zeros


class MeritocraticAgent(Agent):
    """Explore or exploit, among fair actions only (after Fair-E³, Jabbari, Joseph, Kearns,
    Morgenstern and Roth 2017). Not private.

    Except with probability `risk`, no action is ever likelier than one whose best discounted value
    is higher by `tolerance`. Values are those of rewards scaled to [0, 1]. A state is known once
    confidence bounds prove some action that good. Play is uniform in the others, and in known ones
    follows the upper bounds, which lead towards what is unknown. The steps needed grow steeply
    with the discount, as they must for any fair learner.
    """

    _KEPT = (*Agent._KEPT, "counts", "moves", "sums")

    def __init__(
        self,
        n_states: int,
        n_actions: int,
        *,
        tolerance: float = 0.2,
        risk: float = 0.05,
        discount: float = 0.5,
        horizon: int = 100,
        reward_range: Any = UNIT_RANGE,
        random_state: int | None = None,
    ) -> None:
        super().__init__(n_states, n_actions, horizon, random_state)
        self.tolerance = check_number("tolerance", tolerance, 0.0)
        self.risk, self.discount = check_number("risk", risk, 1e-12, 0.5), check_discount(discount)
        self._rewards, self.reward_range = Rewards(reward_range), reward_range
        self.moves = zeros(n_states, n_actions, n_states)
        self.counts, self.sums = np.zeros_like(self.policy), np.zeros_like(self.policy)

    def learn(self, env: Any, episodes: int) -> Self:
        """Play more episodes, and plan again after each."""
        self._check(env, episodes)
        for _ in range(episodes):
            played = [(move, self._rewards.read(move.reward, False)) for move in self._play(env)]
            for move, reward in played:
                self.counts[move.state, move.action] += 1
                self.sums[move.state, move.action] += reward
                self.moves[move.state, move.action, move.after] += not move.ended
            self._plan()
        return self

    def _plan(self) -> None:
        """A reward plus the next state's best value lies in a known range, so Hoeffding applies."""
        (least, most), seen = self._rewards.values(self.discount), np.maximum(self.counts, 1)
        doubt, moves = (
            (most - least) * hoeffding(self.counts, self.risk),
            self.moves / seen[..., None],
        )
        rewards = self.sums / seen - self._rewards.zero
        low, high = (
            Model(moves, rewards + sign * doubt).best_values(self.discount, least, most)
            for sign in (-1, 1)
        )
        others = np.where(np.eye(self.n_actions, dtype=bool), -np.inf, high[:, None]).max(axis=2)
        self.policy = among_best(np.where(low + self.tolerance > others, high, -1.0))
