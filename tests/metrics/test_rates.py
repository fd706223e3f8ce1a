"""Intervals of rates and gaps, against SciPy, published tables and simulation."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from evenveil.metrics.figures import difference, ratio
from evenveil.metrics.gaps import Gap, growth, largest_gap
from evenveil.metrics.rates import Tally, z_score

SHARE = st.integers(1, 500).flatmap(lambda n: st.tuples(st.integers(0, n), st.just(n)))


def tally(*shares):
    return Tally.plain(*np.transpose(shares))


def noisy(rng, rates, rows, sigma):
    hits = rng.binomial(rows, rates)
    hits, misses = np.array([hits, rows - hits]) + rng.normal(0, sigma, (2, len(hits)))
    noise = np.full(len(hits), sigma**2)
    return Tally(np.array([hits, hits + misses, noise, noise, 2 * noise]))


@given(SHARE)
def test_an_exact_interval_is_wilsons(share):
    expected = binomtest(*share).proportion_ci(method="wilson")
    assert np.ravel(tally(share).interval(z_score())) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(
    ("first", "second", "low", "high"),
    [
        ((56, 70), (48, 80), 0.0524, 0.3339),
        ((9, 10), (3, 10), 0.1705, 0.8090),
        ((5, 56), (0, 29), -0.0381, 0.1926),
    ],
)
def test_a_difference_is_as_newcombe_published_it(first, second, low, high):
    ends = difference(tally(first), tally(second), z_score())[1:]
    assert np.ravel(ends) == pytest.approx([low, high], abs=1e-4)


@given(st.lists(SHARE, min_size=2, max_size=6))
def test_a_gap_is_the_range_of_the_rates_in_any_order(shares):
    gap = largest_gap([tally(*shares)])
    assert gap.value == pytest.approx(np.ptp([hits / rows for hits, rows in shares]))
    assert 0 <= gap.low <= gap.value <= gap.high + 1e-12 <= 1 + 1e-12
    assert vars(largest_gap([tally(*shares[::-1])])) == pytest.approx(vars(gap))


def test_verdicts_go_by_the_interval():
    gaps = [Gap(0.01, 0, 0.05), Gap(0.01, 0, 0.06), Gap(0.2, 0.05, 0.3), Gap(0.2, 0.06, 0.3)]
    assert [gap.verdict(0.05) for gap in gaps] == ["pass", "inconclusive", "inconclusive", "fail"]


@pytest.mark.parametrize("sigma", [0, 20])
@pytest.mark.parametrize("groups", [2, 10])
@pytest.mark.parametrize("gap", [0, 0.15])
def test_a_gaps_interval_covers_the_truth(gap, groups, sigma):
    rng, rates = np.random.default_rng(0), 0.3 + np.linspace(0, gap, groups)
    found = (largest_gap([noisy(rng, rates, 400, sigma)]) for _ in range(1500))
    assert np.mean([each.low <= gap <= each.high for each in found]) >= 0.93


@pytest.mark.parametrize("sigma", [0, 20])
def test_rates_and_ratios_are_covered_about_95_times_in_100(sigma):
    rng = np.random.default_rng(0)
    first, second = (noisy(rng, np.full(20_000, rate), 400, sigma) for rate in (0.3, 0.5))
    for truth, (low, high) in (
        (0.3, first.interval(z_score())),
        (0.6, ratio(first, second, z_score())[1:]),
    ):
        assert 0.935 <= np.mean((low <= truth) & (truth <= high)) <= 0.965


@pytest.mark.parametrize("sigma", [0, 30])
@pytest.mark.parametrize(("gap", "verdict"), [(0.01, "pass"), (0.09, "fail")])
def test_the_rows_said_to_be_needed_bring_a_verdict(gap, verdict, sigma):
    rates, noise = np.array([0.4, 0.4 + gap]), np.full(2, sigma**2)
    seen = Tally(np.array([300 * rates, [300, 300], noise, noise, 2 * noise]))
    rows, rng = int(300 * growth([seen], 0.05)), np.random.default_rng(0)
    found = [largest_gap([noisy(rng, rates, rows, sigma)]).verdict(0.05) for _ in range(600)]
    assert 0.75 <= found.count(verdict) / len(found) <= 0.95
