import numpy as np
import polars as pl
import pytest

import evenveil as ev
from evenveil import rl


def test_notions_by_hand():
    chances, means = [[0.5, 0.5], [0.7, 0.3], [0.2, 0.8]], [0.6, 0.5]
    assert rl.merit_violations(chances, means) == 1
    assert rl.merit_violations(chances, [0.5, 0.5]) == 2
    assert rl.merit_violations(chances, means, tolerance=0.2) == 0
    assert rl.smoothness_gap(chances, means) == pytest.approx(0.5)
    assert rl.fairness_regret(chances, means) == pytest.approx([0.05, 0.2, 0.55])
    played = [0, 0, 0, 0, 1, 1, 1, 0]
    assert rl.quota_shortfall(played, [0, 0.5]) == 2
    assert rl.quota_shortfall(played, [0, 0.5], per_round=False) == 0.125
    assert rl.regret(played, means)[-1] == pytest.approx(0.3)
    assert rl.regret(played, means, quotas=[0, 0.25])[-1] == pytest.approx(0.1)


@pytest.mark.parametrize("max_weight", [None, 10])
def test_intervals_cover_with_rare_rewards(max_weight):
    random, means = np.random.default_rng(0), np.linspace(0.001, 0.02, 10)
    covered, estimates = [], []
    for _ in range(200):
        arms = random.integers(10, size=2000)
        clicks = random.random(2000) < means[arms]
        found = rl.off_policy_value(clicks, np.full(2000, 0.1), arms == 9, max_weight=max_weight)
        covered.append(found.low <= 0.02 <= found.high)
        estimates.append((found.value, found.high))
    assert np.mean(covered) >= 0.95
    value, high = np.mean(estimates, axis=0)
    assert value == pytest.approx(0.02, abs=0.002)
    assert high < (0.09 if max_weight else 0.3)


def test_the_open_bandit_log_values_its_own_logger(data):
    log = pl.read_csv(data / "open_bandit.csv")
    found = rl.off_policy_value(log["click"], log["propensity_score"], log["propensity_score"])
    assert found.value == pytest.approx(46 / 10_000)
    assert 0.002 < found.low < 0.0034 < 0.0061 < found.high < 0.009  # the exact binomial's ends


def test_the_reward_gap_covers_the_truth():
    random, groups = np.random.default_rng(0), np.arange(900) % 3
    stars = [1 + random.binomial(4, 0.4 + 0.1 * groups) for _ in range(40)]
    gaps = [rl.reward_gap(s, sensitive_features=groups, reward_range=(1, 5)) for s in stars]
    assert all(0 < gap.low <= 0.8 <= gap.high for gap in gaps)


@pytest.mark.parametrize(
    "call",
    [
        lambda: rl.off_policy_value([1, 0], [0.5, 0], [1, 1]),
        lambda: rl.off_policy_value([2, 0], [0.5, 0.5], [1, 1]),
        lambda: rl.off_policy_value([1, 0], [0.5, 0.5], [1, 1], max_weight=1.5),
        lambda: rl.regret([0, 2], [0.1, 0.2]),
        lambda: rl.merit_violations([[0.5, 0.5]], [1, 2, 3]),
        lambda: rl.reward_gap([1, 0], sensitive_features=["a", "a"]),
    ],
)
def test_bad_logs_are_refused(call):
    with pytest.raises(ev.InputError):
        call()
