"""What every bandit promises."""

import pickle

import numpy as np
import pytest

import evenveil as ev
from evenveil import rl
from tests.contract.rl import BANDITS, used_bandit

EXACT = [name for name in BANDITS if not name.startswith("Private")]


def stored(policy, folder):
    ev.save(policy, folder / "policy")
    return (folder / "policy").read_bytes()


def go_on(policy, context, rounds=30):
    """Rewards come in a heap, last first."""
    played = [policy.select(context) for _ in range(rounds)]
    for t, arm in reversed(list(enumerate(played))):
        policy.update(arm, t % 2, context)
    return played, policy.probabilities(context).tolist()


@pytest.mark.parametrize("name", BANDITS)
def test_a_saved_policy_goes_on_as_it_would_have(name, tmp_path):
    policy, context = used_bandit(name), BANDITS[name][1]
    stored(policy, tmp_path)
    resumed, expected = go_on(ev.load(tmp_path / "policy"), context), go_on(policy, context)
    assert resumed[0] == expected[0]
    assert sum(resumed[1]) == pytest.approx(1)
    if name in EXACT:  # a private one draws new noise
        assert resumed == expected


@pytest.mark.parametrize("name", BANDITS)
def test_select_follows_probabilities_and_memory_does_not_grow(name):
    policy, context = used_bandit(name, 20), BANDITS[name][1]
    size, expected, seen = sum(a.size for a in policy._state.arrays), 0, np.zeros(3)
    for t in range(150):
        expected += policy.probabilities(context)
        arm = policy.select(context)
        seen[policy.arms.index(arm[0] if isinstance(arm, tuple) else arm)] += 1
        policy.update(arm, t % 3 / 2, context)
    assert seen == pytest.approx(expected, abs=20)
    assert sum(a.size for a in policy._state.arrays) == size


@pytest.mark.parametrize("name", BANDITS)
def test_what_is_refused_changes_nothing(name, tmp_path):
    policy, context = used_bandit(name), BANDITS[name][1]
    arm = policy.select(context)
    before, wrong = stored(policy, tmp_path), [("nobody", 1, context), ([[]], 1, context)]
    if name in EXACT:
        wrong += [(arm, reward, context) for reward in (np.nan, 1.5, -np.inf, "good", None)]
    if context is not None and name != "SleepingQuotaBandit":
        wrong += [(arm, 1, [1, 2, 3, 4])] + [(arm, 1, None)] * (name != "PrivateLinUCB")
    for arguments in wrong:
        with pytest.raises(ev.InputError):
            policy.update(*arguments)
    assert stored(policy, tmp_path) == before


@pytest.mark.parametrize("name", ["PrivateUCB", "PrivateLinUCB"])
def test_a_private_policy_clips_and_cannot_be_pickled(name, tmp_path):
    odd, tame, context = used_bandit(name), used_bandit(name), BANDITS[name][1]
    for wild, clipped in ((np.nan, 0), (7, 1), (-np.inf, 0), ("good", 0)):
        odd.update(1, wild, context)
        tame.update(1, clipped, context)
    assert stored(odd, tmp_path) == stored(tame, tmp_path)
    with pytest.raises(TypeError):
        pickle.dumps(odd)


@pytest.mark.parametrize(
    "make",
    [
        lambda: rl.QuotaBandit([0.6, 0.5]),
        lambda: rl.QuotaBandit([0.2, np.nan]),
        lambda: rl.QuotaBandit([-0.1, 0.2]),
        lambda: rl.QuotaBandit([]),
        lambda: rl.QuotaBandit([0.1, 0.1], rl.UCB(3)),
        lambda: rl.SleepingQuotaBandit([0.9] * 3, n_plays=2),
        lambda: rl.ContextualQuotaBandit([0.1], [0.2, 0.2]),
        lambda: rl.UCB(["a", "a"]),
        lambda: rl.UCB(2, reward_range=(5, 1)),
        lambda: rl.LinUCB(10_000, 1_000),
        lambda: rl.PrivateUCB(2, epsilon=0),
    ],
)
def test_bad_settings_are_refused(make):
    with pytest.raises(ev.InputError):
        make()


def test_stars_are_rewards_too():
    policy = rl.QuotaBandit({"coat": 0.1, "hat": 0.1}, reward_range=(1, 5), random_state=0)
    log = rl.simulate(policy, lambda arm, t: {"coat": 2, "hat": 5}[arm], 300)
    assert 0.8 < log.played.mean() <= 0.9
