import numpy as np

from evenveil import InsecureSeed, rl
from evenveil.catalogue import methods_in

METHODS = methods_in("reinforcement learning")

PRIVATE = {"noise": InsecureSeed(0), "batch_size": 7}
ROW, ROWS = [0.6, -0.3], [[0.6, -0.3], [0.1, 0.2], [0.0, 0.9]]
KERNELS = np.random.default_rng(0).dirichlet(np.ones(28), (2, 28, 2))
BANDITS = {  # how to make it, and a context
    "UCB": (lambda **more: rl.UCB(3, **more), None),
    "LinUCB": (lambda **more: rl.LinUCB(3, 2, groups=["a", "b"], **more), ROW),
    "MeritocraticBandit": (lambda **more: rl.MeritocraticBandit(["x", "y", "z"], **more), None),
    "MeritocraticLinearBandit": (lambda **more: rl.MeritocraticLinearBandit(3, 2, **more), ROW),
    "SmoothThompson": (lambda **more: rl.SmoothThompson(3, tolerance=1, **more), None),
    "DuellingBandit": (lambda **more: rl.DuellingBandit(3, tolerance=1, **more), None),
    "QuotaBandit": (lambda **more: rl.QuotaBandit({"x": 0.1, "y": 0.3, "z": 0.2}, **more), None),
    "SleepingQuotaBandit": (lambda **more: rl.SleepingQuotaBandit([0.1, 0.3, 0.2], **more), [0, 2]),
    "ContextualQuotaBandit": (
        lambda **more: rl.ContextualQuotaBandit([0.2] * 3, [0.5] * 2, **more),
        1,
    ),
    "MetricLearningBandit": (lambda **more: rl.MetricLearningBandit(3, 2, **more), ROWS),
    "PrivateUCB": (lambda **more: rl.PrivateUCB(3, **PRIVATE, **more), None),
    "PrivateLinUCB": (lambda **more: rl.PrivateLinUCB(3, 2, **PRIVATE, **more), ROW),
}
AGENTS = {
    "MeritocraticAgent": lambda **more: rl.MeritocraticAgent(28, 2, reward_range=(-1, 1), **more),
    "GroupFairAgent": lambda **more: rl.GroupFairAgent(28, 2, max_gap=1, horizon=3, **more),
    "PrivateQLearning": lambda **more: rl.PrivateQLearning(28, 2, **PRIVATE, **more),
    "PrivateMixtureAgent": lambda **more: rl.PrivateMixtureAgent(KERNELS, **PRIVATE, **more),
}


def used_bandit(name, rounds=40, **settings):
    make, context = BANDITS[name]
    policy = make(random_state=0, **settings)
    for t in range(rounds):
        policy.update(policy.select(context), t * 7 % 10 / 9, context)
    return policy


def _recommender(**settings):
    made = rl.FairRecommender(ROWS, "aab", {"a": 0.5, "b": 0.5}, 2, random_state=0, **settings)
    made.actor += np.arange(made.actor.size).reshape(made.actor.shape) % 3 / 2
    made.record(2, 1)
    return made


def _example(method):
    name, settings = method.object.split(":")[1], method.settings
    if name in BANDITS:
        return lambda: used_bandit(name, **settings), lambda p: p.probabilities(BANDITS[name][1])
    if name in AGENTS:
        return lambda: AGENTS[name](random_state=0, **settings).learn(
            rl.LendingEnv(), 10
        ), lambda agent: agent.policy.ravel()[:56]
    return lambda: _recommender(**settings), lambda made: made.probabilities(ROW)


EXAMPLES = {method.name: _example(method) for method in METHODS}
