"""Time `select` plus `update` beside MABWiser, and watch memory as the rounds go on."""

import time
import tracemalloc

import numpy as np
from mabwiser.mab import MAB, LearningPolicy

from evenveil import rl

ARMS, FEATURES = 20, 10
random = np.random.default_rng(0)
CONTEXTS, REWARDS = random.random((1000, FEATURES)) / 3, random.random(1000)


def ours(policy):
    return lambda x, reward: policy.update(policy.select(x), reward, x)


def theirs(learning, contextual):
    peer, start = MAB(list(range(ARMS)), learning), CONTEXTS[:ARMS] if contextual else None
    peer.fit(list(range(ARMS)), REWARDS[:ARMS], start)

    def play(x, reward):
        rows = x[None] if contextual else None
        peer.partial_fit([peer.predict(rows)], [reward], rows)

    return play


def microseconds(play, rounds=2000):
    start = time.process_time()
    for t in range(rounds):
        play(CONTEXTS[t % 1000], REWARDS[t % 1000])
    return 1e6 * (time.process_time() - start) / rounds


if __name__ == "__main__":
    peers = {
        False: min(microseconds(theirs(LearningPolicy.UCB1(), False)) for _ in range(3)),
        True: min(microseconds(theirs(LearningPolicy.LinUCB(), True)) for _ in range(3)),
    }
    print(f"MABWiser: UCB1 {peers[False]:.0f} µs, LinUCB {peers[True]:.0f} µs")
    for policy in (
        rl.UCB(ARMS),
        rl.QuotaBandit([0.01] * ARMS),
        rl.MeritocraticBandit(ARMS),
        rl.PrivateUCB(ARMS),
        rl.LinUCB(ARMS, FEATURES),
        rl.PrivateLinUCB(ARMS, FEATURES),
    ):
        each = min(microseconds(ours(policy)) for _ in range(3))
        tracemalloc.start()
        microseconds(ours(policy), 1000)
        early = tracemalloc.get_traced_memory()[0]
        microseconds(ours(policy), 20_000)
        grown = tracemalloc.get_traced_memory()[0] - early
        tracemalloc.stop()
        times = peers[hasattr(policy, "n_features")] / each
        print(f"{type(policy).__name__}: {each:.0f} µs ({times:.1f} times); {grown:+} bytes")
