"""What agents share: running an episode, and a policy that is a table."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from evenveil._base import Floats, InputError, Json, check_number
from evenveil.rl.policy import Policy, draw, zeros


@dataclass(frozen=True, slots=True)
class Move:
    """`ended` says that nothing follows `after`, rather than that time ran out."""

    state: Any
    action: int
    reward: Any
    after: Any
    ended: bool
    info: Json


def episode(
    env: Any, chances: Callable[[Any, int], Floats], horizon: int, seed: int
) -> Iterator[Move]:
    """Play at most `horizon` steps. All its randomness comes from `seed`, so how it goes leaves no
    trace in later episodes."""
    random = np.random.default_rng([seed, 1])
    state, _ = env.reset(seed=seed)
    for step in range(horizon):
        action = draw(chances(state, step), random)
        after, reward, ended, cut, info = env.step(action)
        yield Move(state, action, reward, after, bool(ended), info)
        if ended or cut:
            return
        state = after


class Agent(Policy):
    """Its `policy` holds each action's probability in each state. Both are numbered from 0."""

    _KEPT: ClassVar[tuple[str, ...]] = ("policy",)

    def __init__(
        self, n_states: int, n_actions: int, horizon: int, random_state: int | None
    ) -> None:
        super().__init__(random_state)
        self.n_states = int(check_number("n_states", n_states, 1))
        self.n_actions = int(check_number("n_actions", n_actions, 1))
        self.horizon = int(check_number("horizon", horizon, 1, 100_000))
        self.policy = zeros(self.n_states, self.n_actions) + 1 / self.n_actions

    def probabilities(self, state: Any, step: int = 0) -> Floats:
        """Return each action's probability in `state`, `step` steps into an episode."""
        state = check_number("state", state, 0, self.n_states - 1)
        return np.array(self._chances(int(state), int(check_number("step", step, 0))))

    def select(self, state: Any, step: int = 0) -> int:
        """Choose an action."""
        return draw(self.probabilities(state, step), self._random)

    def _chances(self, state: int, step: int) -> Floats:
        return np.asarray(self.policy[state])

    def _check(self, env: Any, episodes: int) -> None:
        check_number("episodes", episodes, 1)
        spaces = [getattr(env, f"{name}_space", None) for name in ("observation", "action")]
        found = [(getattr(space, "n", None), getattr(space, "start", 0)) for space in spaces]
        if found != [(self.n_states, 0), (self.n_actions, 0)]:
            raise InputError(
                f"The environment must have Discrete({self.n_states}) observations and "
                f"Discrete({self.n_actions}) actions, not {spaces[0]} and {spaces[1]}."
            )

    def _play(self, env: Any, chances: Callable[[Any, int], Floats] | None = None) -> list[Move]:
        seed = int(self._random.integers(2**62))
        return list(episode(env, chances or self._chances, self.horizon, seed))
