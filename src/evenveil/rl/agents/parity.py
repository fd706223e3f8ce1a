"""Policies under which groups of people benefit alike in the long run."""

import warnings
from typing import Any, Self

import numpy as np
from scipy.optimize import linprog
from scipy.special import softmax

from evenveil._base import EvenveilWarning, Floats, InputError, check_choice, check_number
from evenveil.rl.agents.base import Agent, episode
from evenveil.rl.agents.planning import Model, check_discount
from evenveil.rl.policy import numbers

_CANDIDATES, _ELITE, _GENERATIONS = 24, 5, 15


class GroupFairAgent(Agent):
    """The most rewarding policy under which groups' benefits differ by at most `max_gap` (Wen,
    Bastani and Topcu 2021). Not private.

    An episode follows one person. Their benefit, like the reward, is its discounted mean per step.

    Parameters
    ----------
    fairness
        "demographic_parity" compares everyone, and "equal_opportunity" those who start qualified.
        None sets no constraint.

    Attributes
    ----------
    reward, gap
        Those of `policy`: exact after `solve`, and estimated on fresh episodes after `learn`.
    """

    _KEPT = (*Agent._KEPT, "reward", "gap")

    def __init__(
        self,
        n_states: int,
        n_actions: int,
        *,
        fairness: str | None = "demographic_parity",
        max_gap: float = 0.05,
        discount: float = 0.9,
        horizon: int = 100,
        random_state: int | None = None,
    ) -> None:
        super().__init__(n_states, n_actions, horizon, random_state)
        check_choice("fairness", fairness, ("demographic_parity", "equal_opportunity", None))
        self.fairness, self.max_gap = fairness, check_number("max_gap", max_gap, 0.0)
        self.discount, self.reward, self.gap = check_discount(discount), 0.0, 0.0

    def solve(self, env: Any) -> Self:
        """Find the best policy by a linear programme over how much each state and action is used.

        The environment must have `P` and `initial_state_distrib`, as Gymnasium's toy-text ones do,
        `benefits[state, action]`, and each state's `groups` and, for equal opportunity, whether it
        is `qualified`. No transition may change either.
        """
        self._check(env, 1)
        model, (states, actions) = Model.of(env), self.policy.shape
        start = numbers("initial_state_distrib", _part(env, "initial_state_distrib"), states)
        benefits = numbers("benefits", _part(env, "benefits"), states, actions)
        cohorts = np.unique(_part(env, "groups"), return_inverse=True)[1]
        if self.fairness == "equal_opportunity":
            cohorts = np.where(numbers("qualified", _part(env, "qualified"), states), cohorts, -1)
        if cohorts.shape != (states,) or model.moves.sum(axis=1)[cohorts[:, None] != cohorts].any():
            raise InputError("Each state needs a group and qualification that no move changes.")
        inside = np.array([cohorts == c for c in np.unique(cohorts[(start > 0) & (cohorts >= 0)])])
        if not len(inside):
            raise InputError("Nobody starts qualified.")
        means = ((inside / (inside @ start)[:, None])[..., None] * benefits).reshape(
            len(inside), -1
        )
        gaps = (means[:, None] - means).reshape(len(means) ** 2, -1) * (self.fairness is not None)
        flow = (
            np.repeat(np.eye(states), actions, axis=1)
            - self.discount * model.moves.reshape(-1, states).T
        )
        limits = np.full(len(gaps), self.max_gap)
        solved = linprog(-model.rewards.ravel(), gaps, limits, flow, (1 - self.discount) * start)
        if not solved.success:
            raise InputError(f"No policy keeps the gap within {self.max_gap:g}. Raise max_gap.")
        use = solved.x.reshape(states, actions).clip(0) + 1e-300
        self.policy = use / use.sum(axis=1, keepdims=True)
        self.reward, self.gap = -float(solved.fun), float(np.ptp(means @ solved.x))
        return self

    def learn(self, env: Any, episodes: int, features: Any = None) -> Self:
        """Search for a policy by the cross-entropy method, in about this many episodes.

        It needs no model: the `info` of each step gives the person's "group", their "benefit" and,
        for equal opportunity, whether they are "qualified". The log-odds of the actions are linear
        in `features`, a row for each state; fewer columns need fewer episodes.
        """
        self._check(env, episodes)
        basis = np.eye(self.n_states) if features is None else features
        basis = numbers("features", basis, self.n_states, -1)
        each = max(episodes // (_CANDIDATES * (_GENERATIONS + 1)), 1)
        mean = np.zeros((basis.shape[1], self.n_actions))
        spread = mean + 2
        for _ in range(_GENERATIONS):
            tried = self._random.normal(mean, spread, (_CANDIDATES, *mean.shape))
            seeds = self._random.integers(2**62, size=each).tolist()  # the same people for all
            scores = [
                self._tried(env, softmax(basis @ weights, axis=1), seeds) for weights in tried
            ]
            rewards, gaps = np.transpose(scores)
            excess = (gaps - self.max_gap).clip(0) * (self.fairness is not None)
            elite = tried[np.lexsort((-rewards, excess))[:_ELITE]]
            mean, spread = (
                0.4 * mean + 0.6 * elite.mean(axis=0),
                0.7 * spread + 0.3 * elite.std(axis=0),
            )
        self.policy = softmax(basis @ mean, axis=1)
        fresh = self._random.integers(2**62, size=each * _CANDIDATES).tolist()
        self.reward, self.gap = self._tried(env, self.policy, fresh)
        if self.fairness and self.gap > self.max_gap:
            message = (
                f"On fresh episodes the gap is {self.gap:.3g}, over max_gap. Use more episodes."
            )
            warnings.warn(message, EvenveilWarning, stacklevel=2)
        return self

    def _tried(self, env: Any, policy: Floats, seeds: list[int]) -> tuple[float, float]:
        rewards, benefits = [], dict[Any, list[float]]()
        fading = (1 - self.discount) * self.discount ** np.arange(self.horizon)
        for seed in seeds:
            moves = list(episode(env, lambda state, _: policy[state], self.horizon, seed))
            try:
                paid = numbers(
                    "Rewards and benefits", [(m.reward, m.info["benefit"]) for m in moves], -1, 2
                )
                reward, benefit = fading[: len(moves)] @ paid
                if self.fairness != "equal_opportunity" or moves[0].info["qualified"]:
                    benefits.setdefault(moves[0].info["group"], []).append(benefit)
            except KeyError as error:
                raise InputError(f"The info of each step must hold {error}.") from None
            rewards.append(reward)
        return float(np.mean(rewards)), float(
            np.ptp([float(np.mean(b)) for b in benefits.values()] or [0.0])
        )


def _part(env: Any, name: str) -> Any:
    if not hasattr(inner := getattr(env, "unwrapped", env), name):
        raise InputError(f"To solve an environment, it needs {name}. Otherwise use learn.")
    return getattr(inner, name)
