"""Private selection, against the law written out over all subsets."""

import collections
import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax

import evenveil as ev
from evenveil.mitigation import plan_selection, select
from evenveil.mitigation.private.selection import inclusion
from tests.privacy.oracle import has_chances, weaken_noise


def law(scores, size, epsilon):
    subsets = list(itertools.combinations(range(len(scores)), size))
    return subsets, softmax([epsilon * sum(scores[i] for i in subset) for subset in subsets])


def follows_the_law():
    picks = [
        select([0, 9, math.nan, 1], 2, epsilon=2, noise=ev.InsecureSeed(s)) for s in range(1500)
    ]
    counts = collections.Counter(tuple(pick.value) for pick in picks)
    subsets, chances = law([0, 1, 0, 1], 2, 2)
    return has_chances(np.array([counts[subset] for subset in subsets]), chances)


def test_sets_follow_the_exponential_mechanism_and_30_percent_less_noise_is_caught(monkeypatch):
    assert follows_the_law()
    weaken_noise(monkeypatch)
    assert not follows_the_law()


@given(st.lists(st.floats(0, 1), min_size=3, max_size=6), st.floats(0, 1), st.integers(1, 3))
def test_one_score_changes_a_sets_chance_by_at_most_e_to_the_epsilon(scores, other, size):
    (subsets, first), (_, second) = law(scores, size, 2), law([other, *scores[1:]], size, 2)
    assert np.abs(np.log(first / second)).max() <= 2 + 1e-9
    exact = [first[[i in subset for subset in subsets]].sum() for i in range(len(scores))]
    assert inclusion(2 * np.array(scores), size) == pytest.approx(exact)


def test_a_plan_finds_the_epsilon_at_which_the_gap_closes_again():
    """Group b's qualified members score higher on average, but only group a has top scores."""
    scores = np.repeat([1.0, 0.3, 0.7, 0.1, 0.1], [100, 200, 300, 300, 300])
    groups = np.repeat(["a", "b", "a", "b"], 300)
    qualified = np.arange(1200) < 600
    settings = {"sensitive_features": groups, "applicants": 10, "max_epsilon": 30}
    plan = plan_selection(scores, qualified, max_gap=0.002, **settings)
    assert 2 < plan.epsilon < 15
    assert plan.accuracy > 0.7

    def gap(epsilon):
        drawn = np.random.default_rng(5).integers(1200, size=(10, 50_000))
        chances = inclusion(epsilon * scores[drawn], 1)
        return abs(chances[drawn < 300].mean() - chances[(drawn >= 300) & (drawn < 600)].mean())

    assert gap(plan.epsilon) < 0.008 < 0.015 < gap(1.5)


@pytest.mark.parametrize("size", [0, 4, 1.5, math.nan])
def test_impossible_places_are_refused(size):
    with pytest.raises(ev.InputError, match="size"):
        select([0.1, 0.2, 0.3], size, epsilon=1)
