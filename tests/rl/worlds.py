"""Small made-up environments."""

import gymnasium
import numpy as np


def coins(means, seed=0):
    """Bernoulli rewards, with a mean for each arm or for each round and arm."""
    random, means = np.random.default_rng(seed), np.asarray(means)
    return lambda arm, t: float(
        random.random() < (means[arm] if means.ndim == 1 else means[t, arm])
    )


def customers(rounds, seed=0):
    """Unit contexts, and each of three arms' mean reward, which is linear in them."""
    angles = np.random.default_rng([seed, 1]).uniform(0, np.pi / 2, rounds)
    contexts = np.column_stack([np.cos(angles), np.sin(angles)])
    return contexts, contexts @ np.array([[0.9, 0.0], [0.0, 0.9], [0.1, 0.1]]).T


class Table(gymnasium.Env):
    """`moves[s, a, t]` and Bernoulli `rewards[s, a]`."""

    def __init__(self, moves, rewards, start=None, **parts):
        self.moves, self.rewards = np.asarray(moves, float), np.asarray(rewards, float)
        states, actions = self.rewards.shape
        self.observation_space = gymnasium.spaces.Discrete(states)
        self.action_space = gymnasium.spaces.Discrete(actions)
        self.initial_state_distrib = np.eye(states)[0] if start is None else np.asarray(start)
        self.P = [
            [
                [(p, t, self.rewards[s, a], False) for t, p in enumerate(self.moves[s, a])]
                for a in range(actions)
            ]
            for s in range(states)
        ]
        self.ends = self.moves.cumsum(axis=2)
        self.__dict__.update(parts)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = int(self.initial_state_distrib.cumsum().searchsorted(self.np_random.random()))
        return self.state, {}

    def step(self, action):
        reward = float(self.np_random.random() < self.rewards[self.state, action])
        self.state = int(self.ends[self.state, action].searchsorted(self.np_random.random()))
        return self.state, reward, False, False, {}

    def value(self, policy, discount, rewards=None):
        """Each state's discounted mean reward per step under `policy`, by one linear solve."""
        gains = (policy * (self.rewards if rewards is None else rewards)).sum(axis=1)
        chain = np.einsum("sa,sat->st", policy, self.moves)
        return (1 - discount) * np.linalg.solve(np.eye(len(chain)) - discount * chain, gains)


def corridor(length=3, forward=1, lure=0.1):
    """Going back pays a little at once; going forward pays well, but only at the far end."""
    moves, rewards = np.zeros((length, 2, length)), np.zeros((length, 2))
    moves[:, 1 - forward, 0] = 1
    moves[range(length), forward, np.minimum(np.arange(length) + 1, length - 1)] = 1
    rewards[0, 1 - forward], rewards[-1, forward] = lure, 1
    return Table(moves, rewards)
