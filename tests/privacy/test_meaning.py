"""Conversions of (ε, δ), checked on mechanisms whose laws can be written out."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import evenveil as ev
from evenveil import privacy
from evenveil.privacy.accounting.gdp import gaussian_delta

DATABASES = [rows for n in range(4) for rows in itertools.combinations_with_replacement((0, 1), n)]


def noisy_count(epsilon):
    """The geometric mechanism, clamped to the range from 0 to 3."""

    def law(rows):
        below = stats.dlaplace.cdf(np.arange(3) - sum(rows), epsilon)
        return dict(enumerate(np.diff([0, *below, 1])))

    return law


def test_differential_privacy_is_individual_fairness_over_databases():
    assert privacy.lipschitz_epsilon(noisy_count(0.7), DATABASES) == pytest.approx(0.7)
    assert privacy.lipschitz_epsilon(lambda rows: {sum(rows): 1.0}, DATABASES) == math.inf
    assert privacy.lipschitz_epsilon(lambda rows: {"same": 1.0}, DATABASES) == 0
    with pytest.raises(ev.InputError, match="add up to 1"):
        privacy.lipschitz_epsilon(lambda rows: {0: 0.5}, DATABASES)


def test_subsampling_gives_the_epsilon_of_the_sampled_mechanism():
    def sampled(rows):
        ones, law = sum(rows), noisy_count(2.0)
        laws = [(stats.binom.pmf(n, ones, 0.1), law([1] * n)) for n in range(ones + 1)]
        return {y: sum(weight * each[y] for weight, each in laws) for y in range(4)}

    exact = privacy.lipschitz_epsilon(sampled, DATABASES)
    assert privacy.subsampled_privacy(2.0, 1e-6, sampling_rate=0.1) == pytest.approx((exact, 1e-7))


@given(st.floats(0.05, 2), st.floats(0.01, 3), st.integers(1, 6))
def test_group_privacy_covers_a_gaussian_moved_by_the_whole_group(mu, epsilon, size):
    wide, delta = privacy.group_privacy(epsilon, gaussian_delta(mu, epsilon), size=size)
    assert wide == size * epsilon
    assert gaussian_delta(size * mu, wide) <= delta * (1 + 1e-9) + 1e-300


def test_neighbour_relations_convert_one_way_only():
    convert = privacy.convert_neighbours
    doubled = convert(1, 1e-6, source="add-remove", target="replace")
    assert doubled == pytest.approx((2, (1 + math.e) * 1e-6))
    assert convert(1, source="replace", target="attribute") == (1, 0)
    for source, target in [("replace", "add-remove"), ("attribute", "replace")]:
        with pytest.raises(ev.InputError, match="gives none"):
            convert(1, source=source, target=target)


@given(st.floats(0, 10))
def test_the_best_attacker_of_randomised_response_meets_the_bounds(epsilon):
    lie = 1 / (1 + math.exp(epsilon))
    assert privacy.attacker_accuracy(epsilon) == pytest.approx(1 - lie)
    assert privacy.attacker_recall(epsilon, false_positive_rate=lie) == pytest.approx(1 - lie)
    assert privacy.attacker_recall(epsilon, 0.01, false_positive_rate=0) == pytest.approx(0.01)
