import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linprog

from evenveil import InsecureSeed, rl
from evenveil.rl.bandits.merit import chained
from evenveil.rl.bandits.smooth import chance_of_best
from tests.rl.worlds import coins, customers

MEANS = np.array([0.9, 0.5, 0.1])


def flattens(curve, factor=0.5):
    """Say whether the last quarter adds well under what the first did."""
    quarter = len(curve) // 4
    return curve[-1] - curve[-quarter] < factor * curve[quarter]


class Stubborn:
    """A learner from outside the library that only ever wants one arm."""

    def __init__(self, arm):
        self.arm = arm

    def select(self, context):
        return self.arm


@given(
    st.lists(st.integers(0, 30), min_size=1, max_size=7),
    st.integers(0, 5),
    st.integers(0, 2),
    st.sampled_from(["deficit", "slots"]),
)
def test_any_quotas_hold_in_every_round(parts, spare, tolerance, schedule):
    whole, pulls = max(sum(parts) + spare, 1), [0] * len(parts)
    policy = rl.QuotaBandit(
        [p / whole for p in parts], Stubborn(0), tolerance=tolerance, schedule=schedule
    )
    for t in range(1, 400):
        pulls[policy.select()] += 1
        assert all(n >= p * t // whole - tolerance for n, p in zip(pulls, parts, strict=True))


@pytest.mark.parametrize("delay", [0, 50])
def test_quotas_leave_little_regret_beyond_what_they_force(delay):
    quotas = [0.1, 0.2, 0.2]
    log = rl.simulate(rl.QuotaBandit(quotas, random_state=0), coins(MEANS), 3000, delay=delay)
    plain = rl.simulate(rl.UCB(3, random_state=0), coins(MEANS), 3000, delay=delay)
    assert rl.quota_shortfall(log.played, quotas) == 0 < rl.quota_shortfall(plain.played, quotas)
    assert rl.regret(log.played, MEANS, quotas=quotas)[-1] < 10
    assert rl.regret(plain.played, MEANS)[-1] < 8 * np.log(3000) * (1 / 0.4 + 1 / 0.8)


def test_random_slots_give_every_arm_its_chance():
    log = rl.simulate(
        rl.QuotaBandit([0.2] * 3, schedule="random", random_state=0), coins(MEANS), 2000
    )
    assert log.probabilities.min() == pytest.approx(0.2)
    assert np.bincount(log.played) / 2000 == pytest.approx([0.6, 0.2, 0.2], abs=0.03)


def test_sleeping_arms_meet_their_quotas_in_the_long_run():
    quotas, random = np.array([0.5, 0.6, 0.4]), np.random.default_rng(0)
    policy, pulls, reward = (
        rl.SleepingQuotaBandit(quotas, n_plays=2, patience=20),
        np.zeros(3),
        coins(MEANS),
    )
    for t in range(3000):
        awake = np.flatnonzero(random.random(3) < [0.9, 0.8, 0.7])
        for arm in (played := policy.select(awake)):
            pulls[arm] += 1
            policy.update(arm, reward(arm, t))
        assert set(played) <= set(awake)
        assert len(played) == min(2, len(awake))
    assert np.all(pulls / 3000 > quotas - 0.01)
    assert pulls[0] / 3000 > 0.87
    assert rl.SleepingQuotaBandit([0.5, 0.5]).select([]) is None


def test_contextual_rates_hold_and_approach_the_best_fair_policy():
    often, quotas = np.array([0.5, 0.5]), np.array([0.3, 0.3])
    means, contexts = np.array([[0.9, 0.1], [0.6, 0.5]]), np.arange(3000) % 2
    policy = rl.ContextualQuotaBandit(quotas, often, random_state=0)
    reward, values = coins(means[contexts]), []
    for t, context in enumerate(contexts):
        arm, table = policy.select(context), np.array([policy.probabilities(c) for c in (0, 1)])
        assert np.all(often @ table >= quotas - 1e-9)
        values.append(often @ (table * means).sum(axis=1))
        policy.update(arm, reward(arm, t), context)
    best = linprog(
        -(means / 2).ravel(),
        -np.tile(np.eye(2), 2) / 2,
        -quotas,
        np.repeat(np.eye(2), 2, 1),
        [1, 1],
    )
    assert flattens(np.cumsum(-best.fun - np.array(values)), 0.3)


def test_the_chain_is_transitive():
    assert chained(np.array([0.9, 0.7, 0.5, 0.1]), np.full(4, 0.11)) == pytest.approx(
        [1 / 3] * 3 + [0]
    )


def test_fair_bandits_never_favour_a_worse_arm_and_ucb_does():
    def unfair_runs(make):
        logs = [rl.simulate(make(3, random_state=s), coins(MEANS, s), 500) for s in range(40)]
        return np.mean([rl.merit_violations(log.probabilities, MEANS) > 0 for log in logs])

    assert unfair_runs(rl.MeritocraticBandit) <= 0.05
    assert unfair_runs(rl.UCB) > 0.9
    log = rl.simulate(rl.MeritocraticBandit(3, random_state=0), coins(MEANS), 3000, delay=20)
    assert rl.merit_violations(log.probabilities, MEANS) == 0
    assert flattens(rl.regret(log.played, MEANS), 0.1)


@pytest.mark.parametrize("accuracy", [None, 0.15])
def test_the_contextual_form_is_fair_and_learns(accuracy):
    contexts, means = customers(8000)
    policy = rl.MeritocraticLinearBandit(3, 2, accuracy=accuracy, random_state=0)
    log = rl.simulate(policy, coins(means), 8000, contexts=contexts)
    assert rl.merit_violations(log.probabilities, means) == 0
    assert flattens(rl.regret(log.played, means))


def test_linucb_is_ridge_regression_and_learns_but_is_not_meritocratic():
    contexts, means = customers(2000)
    log = rl.simulate(
        policy := rl.LinUCB(3, 2, random_state=0), coins(means), 2000, contexts=contexts
    )
    X, y = contexts[log.played == 0], log.rewards[log.played == 0]
    assert policy.weights[0] == pytest.approx(np.linalg.solve(X.T @ X + np.eye(2), X.T @ y))
    assert flattens(rl.regret(log.played, means))
    assert rl.merit_violations(log.probabilities, means) > 0


@given(st.lists(st.floats(0, 1), min_size=1, max_size=6))
def test_the_chance_of_the_best_reward_by_enumeration(means):
    means, expected = np.array(means), 0
    for outcome in map(np.array, itertools.product([0, 1], repeat=len(means))):
        best = outcome == outcome.max()
        expected += np.where(outcome, means, 1 - means).prod() * best / best.sum()
    assert chance_of_best(means) == pytest.approx(expected, abs=1e-12)


def test_thompson_is_smooth_and_calibrated_where_ucb_is_not():
    means = np.array([0.7, 0.65, 0.2])
    log = rl.simulate(rl.SmoothThompson(3, tolerance=0.3, random_state=0), coins(means), 6000)
    plain = rl.simulate(rl.UCB(3, random_state=0), coins(means), 1000)
    assert (
        rl.smoothness_gap(log.probabilities, means)
        <= 0.3
        < rl.smoothness_gap(plain.probabilities, means)
    )
    assert flattens(rl.fairness_regret(log.probabilities, means), 0.1)


def test_duels_approach_the_plackett_luce_chances():
    strengths, random = np.array([0.6, 0.3, 0.1]), np.random.default_rng(0)
    policy = rl.DuellingBandit(3, tolerance=0.15, random_state=0)
    for t in range(5000):
        if t == 500:
            assert policy.probabilities() == pytest.approx([1 / 3] * 3)
        first, second = policy.select()
        policy.update(
            (first, second), random.random() < strengths[first] / strengths[[first, second]].sum()
        )
    assert policy.probabilities() == pytest.approx(strengths, abs=0.03)


def test_the_metric_is_learned_from_boundedly_many_complaints():
    random, stretch = np.random.default_rng(0), np.array([0.8, 0.2])
    policy, complaints, gains = rl.MetricLearningBandit(3, 2, random_state=0), [], []
    for _ in range(400):
        rows = random.random((3, 2))
        chances, arm, means = policy.probabilities(rows), policy.select(rows), rows @ [0.6, 0.3]
        unfair = [
            (i, j)
            for i, j in itertools.combinations(range(3), 2)
            if abs(chances[i] - chances[j]) > np.linalg.norm((rows[i] - rows[j]) * stretch) + 1e-9
        ]
        policy.judge(rows, chances, unfair)
        policy.update(arm, means[arm], rows)
        complaints.append(len(unfair))
        gains.append(chances @ means - means.mean())
    assert 0 < sum(complaints[:100]) < 40
    assert sum(complaints[200:]) <= 2
    assert policy.metric == pytest.approx([0.64, 0, 0.04], abs=0.03)
    assert np.mean(gains[200:]) > 0.03


@pytest.mark.parametrize("private", [False, True])
def test_the_group_bonus_narrows_the_gap(private):
    """The arm that pays best on average pays one group far more than the other."""
    groups = np.arange(8000) % 2
    means, gaps = np.array([[0.95, 0.55], [0.45, 0.55]])[groups], []
    for weight in (0, 50):
        terms = {"groups": 2, "strength": weight, "random_state": 0}
        secret = {"epsilon": 4, "noise": InsecureSeed(0)}
        policy = rl.PrivateLinUCB(2, 1, **terms, **secret) if private else rl.LinUCB(2, 1, **terms)
        log = rl.simulate(policy, coins(means), 8000, contexts=np.ones((8000, 1)), groups=groups)
        gaps.append(rl.reward_gap(log.rewards, sensitive_features=groups))
    assert gaps[1].high < gaps[0].low
