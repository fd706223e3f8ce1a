"""The mechanisms that both kinds of budget share, and the pure one's own."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

import evenveil as ev
from evenveil.privacy.accountant.gaussian import GaussianAccountant
from evenveil.privacy.accountant.pure import PureAccountant, open_accountant
from evenveil.privacy.config import PrivacyConfig
from evenveil.privacy.noise import Noise
from tests.privacy.oracle import (
    DELTA,
    allowed_mu,
    budget,
    has_chances,
    has_laplace_scale,
    has_spread,
    pure_budget,
    weaken_noise,
)

SEED = ev.InsecureSeed(0)
PUBLIC = ev.Schema(public=True)
ANY_FLOAT = st.floats() | st.sampled_from([math.nan, math.inf, -math.inf])


@pytest.mark.parametrize(("make", "order"), [(budget, 2), (pure_budget, 1)])
@given(st.tuples(ANY_FLOAT, ANY_FLOAT, ANY_FLOAT), st.integers(-1, 3))
def test_a_row_moves_sums_by_at_most_the_clip(make, order, row, group):
    base, groups = np.random.default_rng(0).normal(size=(20, 3)), np.arange(20) % 3

    def release(rows, codes):
        spender = make(1e9, noise=SEED)
        both = [spender.sums("", 0.5, rows, 0.5), spender.sums("", 0.5, rows, 0.5, (codes, 3))]
        return [noisy.arrays[0].ravel() for noisy in both]

    after = release(np.vstack([base, row]), np.append(groups, group))
    for old, new in zip(release(base, groups), after, strict=True):
        assert np.linalg.norm(new - old, order) <= 0.5 * (1 + 1e-5)


def test_grouped_sums_are_the_sums_of_the_groups():
    rows = np.arange(8.0).reshape(4, 2)
    noisy = pure_budget(1e9).sums("", 1, rows, 100, (np.array([1, -1, 1, 2]), 2))
    assert noisy.arrays[0] == pytest.approx(np.array([[0, 0], [4, 6]]), abs=1e-3)


def pure_histograms(k):
    noisy = pure_budget(1, k).histograms("", 0.25, [(np.zeros(0, int), 1000)] * 4)
    scale = (k or 1) * 4 / 0.25
    assert noisy.sigma == pytest.approx(math.sqrt(2) * scale, rel=1e-3)
    return has_laplace_scale(np.concatenate(noisy.arrays), scale)


def pure_sums(k):
    noisy = pure_budget(1, k).sums("", 0.25, np.zeros((1, 4000)), 0.3)
    return has_laplace_scale(noisy.arrays[0], (k or 1) * 0.3 / 0.25)


def pure_values_bounded_in_l2(k):
    noisy = pure_budget(1, k).perturb("", 0.5, np.zeros(3600), 0.1)
    return has_laplace_scale(noisy.arrays[0], (k or 1) * 6 / 0.5)


def gaussian_sums(k):
    noisy = budget(1, k).sums("", 0.25, np.zeros((1, 2000)), 0.3, (np.zeros(1, int), 2))
    return has_spread(noisy.arrays[0].ravel(), (k or 1) * 0.3 / (allowed_mu(1) * 0.5))


def choices(spender, temperature):
    picks = spender.exponential_mechanisms("", 0.25, [np.array([0, 2.5 * temperature])] * 5000, 3.0)
    return has_chances(np.bincount(picks), special.expit([-2.5, 2.5]))


def pure_choices(k):
    return choices(pure_budget(1, k), (k or 1) * 3 / 0.25)


def gaussian_choices(k):
    return choices(budget(1, k), (k or 1) * 3 * math.sqrt(math.pi / 8) / (allowed_mu(1) * 0.5))


def pure_names(k):
    named = pure_budget(1, k, delta=DELTA).select_partitions(
        "", 1, 1, [np.repeat(np.arange(1000), 900)] * 4
    )
    noise = np.array([count - 900 for column in named.found for count in column.values()])
    return len(noise) == 4000 and has_laplace_scale(noise, (k or 1) * 4)


CHECKS = [pure_histograms, pure_sums, pure_values_bounded_in_l2, pure_choices]
CHECKS += [gaussian_sums, gaussian_choices, pure_names]


@pytest.mark.parametrize("check", CHECKS)
def test_noise_has_the_scale_that_the_guarantee_needs(check):
    assert check(3)


@pytest.mark.parametrize("check", CHECKS)
def test_noise_30_percent_too_small_is_caught(check, monkeypatch):
    weaken_noise(monkeypatch)
    assert not check(None)


@pytest.mark.parametrize("noise", [None, SEED], ids=["secure", "seeded"])
@pytest.mark.real_noise
def test_laplace_noise_has_the_two_sided_geometric_law(noise):
    drawn = Noise(noise).laplace(np.full(6000, 7), 1.5) - 7
    ratio = math.exp(-1 / 1.5)
    chances = (1 - ratio) / (1 + ratio) * ratio ** np.array([2, 1, 0, 1, 2.0])
    chances[[0, -1]] /= 1 - ratio
    assert has_chances(np.bincount(np.clip(drawn, -2, 2).astype(int) + 2), chances)


def test_released_values_lie_on_a_grid_that_does_not_depend_on_them():
    for value in (0.0, 1 / 3, 1e-300):
        steps = pure_budget().perturb("", 1, np.full(4, value), 0.5).arrays[0] * 4 * 2**20
        assert np.array_equal(steps, np.rint(steps))


def test_steps_add_up_to_the_stated_epsilon_and_no_more(tmp_path):
    ledger = ev.Ledger(tmp_path / "ledger", epsilon=2, delta=0)
    spender = open_accountant(PrivacyConfig(2, 0, ledger=ledger), "test", PUBLIC)
    for _ in range(7):
        spender.histograms("Count", 0.1, [(np.zeros(1, int), 1)])
    spender.exponential_mechanism("Pick", spender.left, np.zeros(2), 1)
    promise = spender.guarantee(["a"])
    assert (promise.epsilon, promise.delta) == ledger.spent == (2, 0)
    assert [step.epsilon for step in promise.steps] == pytest.approx([1.4, 0.6])
    assert not any("floating" in line for line in promise.assumptions)
    with pytest.raises(RuntimeError, match="overspend"):
        spender.exponential_mechanism("", 1e-9, np.zeros(2), 1)


def test_gaussian_noise_is_refused_at_no_delta_before_paying(tmp_path):
    terms = PrivacyConfig(1, 0, ledger=ev.Ledger(tmp_path / "ledger", epsilon=2))
    with pytest.raises(ev.InputError, match="positive"):
        GaussianAccountant(terms, "test", PUBLIC)
    assert terms.ledger.spent == (0, 0)
    with pytest.raises(RuntimeError, match="overspend delta"):
        PureAccountant(terms, "test", PUBLIC).select_partitions("", 0.1, 1, [np.zeros(1, int)])


@given(st.floats(-2, 4), st.sampled_from([1, 4]), st.integers(1, 30), st.integers(1, 50))
def test_a_pure_budget_names_a_units_own_values_within_half_of_delta(power, k, width, floor):
    named = pure_budget(10**power, k, SEED, DELTA).select_partitions(
        "", 0.1, 1, [np.zeros(0, int)] * width, floor
    )
    ratio = math.exp(-0.1 * 10**power / (k * width))
    assert k * width * ratio ** (named.threshold - (floor - 1 + k)) / (1 + ratio) <= DELTA / 2


def test_a_changed_value_counts_as_a_removal_and_an_addition():
    whole, part = (
        PureAccountant(PrivacyConfig(1, 0, protected_columns=only), "", PUBLIC)
        for only in ((), ("sex",))
    )
    assert part.deviation(1) == 2 * whole.deviation(1)
    promise = part.guarantee(["age", "sex"])
    assert promise.protected == ("sex",)
    assert "not protected" in promise.assumptions[0]


def test_rows_are_dealt_evenly():
    assert has_chances(np.bincount(budget().random_partition(9000, 3)), 1 / 3)


@pytest.mark.parametrize("scale", [0.05, 0.23, 1.0, 40.0])
@pytest.mark.parametrize("deviations", [3, 6])
def test_a_margin_is_passed_as_rarely_as_it_says(scale, deviations):
    """Six deviations of Laplace noise are passed once in 70 counts if they come to less than 1."""
    chance = stats.norm.sf(deviations)
    pure, laplace = pure_budget(), stats.dlaplace(1 / scale)
    margin = pure.margin(float(laplace.std()), deviations)
    assert laplace.sf(math.floor(margin)) <= chance < laplace.sf(math.floor(margin * 0.8) - 1)
    margin = budget().margin(scale, deviations)
    assert stats.norm.sf((math.floor(margin) + 0.5) / scale) <= chance
