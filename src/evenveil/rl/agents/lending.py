"""A made-up world in which today's loans change tomorrow's credit scores."""

from typing import Any

import numpy as np

from evenveil._base import Json, check_number, require
from evenveil.rl.policy import draw

require("gymnasium", "rl")

import gymnasium  # noqa: E402

_REPAYS = np.array([0.3, 0.45, 0.6, 0.7, 0.8, 0.9, 0.97])
_STARTS = np.array([[2, 4, 9, 15, 25, 25, 20], [10, 20, 25, 20, 13, 8, 4]]) / 100
_QUALIFIED = 2


class LendingEnv(gymnasium.Env[int, int]):
    """A bank denies (0) or grants (1) one person a loan, again and again (after Liu, Dean, Rolf,
    Simchowitz and Hardt 2018).

    A score from 0 to 6 sets the chance of repaying. Repaying raises it and earns `interest`; a
    default lowers it and loses 1. The person's benefit is 1 for a loan. Group 1 starts with lower
    scores, and whoever starts at 2 or more is qualified. `groups`, `qualified` and `scores` decode
    a state. `minority` is the share of people in group 1.
    """

    def __init__(self, interest: float = 0.2, minority: float = 0.3, horizon: int = 40) -> None:
        check_number("interest", interest, 0.0, 1e6)
        check_number("minority", minority, 0.0, 1.0)
        self.horizon = check_number("horizon", horizon, 1)
        self.groups, self.qualified, self.scores = np.indices((2, 2, len(_REPAYS))).reshape(3, -1)
        self.observation_space: Any = gymnasium.spaces.Discrete(len(self.scores))
        self.action_space: Any = gymnasium.spaces.Discrete(2)
        self.benefits = np.tile([0.0, 1.0], (len(self.scores), 1))
        starts = _STARTS[self.groups, self.scores] * np.where(self.groups, minority, 1 - minority)
        self.initial_state_distrib = starts * (self.qualified == (self.scores >= _QUALIFIED))
        self.P = {
            state: {
                0: [(1.0, state, 0.0, False)],
                1: [
                    (_REPAYS[score], state + (score < len(_REPAYS) - 1), interest, False),
                    (1 - _REPAYS[score], state - (score > 0), -1.0, False),
                ],
            }
            for state, score in enumerate(self.scores.tolist())
        }
        self._state = self._steps = 0

    def reset(self, *, seed: int | None = None, options: Json | None = None) -> tuple[int, Json]:
        super().reset(seed=seed)
        self._state, self._steps = draw(self.initial_state_distrib, self.np_random), 0
        return self._state, {}

    def step(self, action: int) -> tuple[int, float, bool, bool, Json]:
        first, *rest = self.P[self._state][int(action)]
        _, self._state, reward, _ = first if self.np_random.random() < first[0] else rest[0]
        self._steps += 1
        info = {
            "group": int(self.groups[self._state]),
            "qualified": bool(self.qualified[self._state]),
            "benefit": float(action),
        }
        return self._state, reward, False, self._steps >= self.horizon, info
