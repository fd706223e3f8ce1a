"""The accountant for noisy descent, against published figures, a closed form and a finer grid."""

import dp_accounting
import pytest
from dp_accounting import pld

import evenveil as ev
from evenveil.privacy import sgd_epsilon, sgd_noise_multiplier
from evenveil.privacy.accounting.gdp import gaussian_delta

PUBLISHED = [
    (0.04, 1.5, 2250, 1e-5, 7.32911117143),
    (0.04, 1.5, 2249, 1e-5, 6.777395712),
    (150 / 60000, 1.3, 6000, 1e-5, 0.7242234),
    (0.001, 1.0, 30000, 1e-7, 1.4154988),
    (256 / 60000, 1.3, 3516, 1e-5, 1.19),
    (256 / 60000, 1.1, 14063, 1e-5, 3.01),
    (256 / 60000, 0.7, 10547, 1e-5, 7.10),
    (0.004, 1.3, 3750, 1e-5, 1.16),
    (0.004, 1.1, 15000, 1e-5, 2.91),
    (0.004, 0.7, 11250, 1e-5, 6.86),
]


def peer(rate, sigma, steps, delta, interval):
    step = dp_accounting.PoissonSampledDpEvent(rate, dp_accounting.GaussianDpEvent(sigma))
    accountant = pld.PLDAccountant(value_discretization_interval=interval)
    return accountant.compose(step, steps).get_epsilon(delta)


@pytest.mark.parametrize(("rate", "sigma", "steps", "delta", "ceiling"), PUBLISHED)
def test_published_values_are_ceilings(rate, sigma, steps, delta, ceiling):
    assert 0.6 * ceiling < sgd_epsilon(rate, sigma, steps, delta) <= ceiling


@pytest.mark.parametrize(
    "plan",
    [
        (0.01, 1.0, 1000, 1e-5),
        (0.04, 1.5, 2250, 1e-5),
        (0.5, 8.0, 50, 1e-9),
        (0.2, 1.0, 1, 1e-3),
        (1.0, 10.0, 100, 1e-6),
        (0.9, 2.0, 200, 1e-5),
    ],
)
def test_the_grid_is_as_tight_as_a_very_fine_one(plan):
    """Both are upper bounds. The peer's own error shows in how much a coarser grid adds."""
    fine, coarse = peer(*plan, 2e-4), peer(*plan, 1e-3)
    assert fine - abs(coarse - fine) - 1e-6 <= sgd_epsilon(*plan) <= 1.002 * fine


@pytest.mark.parametrize("epsilon", [0.05, 1, 50])
def test_the_inverse_reaches_its_target_and_wastes_little(epsilon):
    sigma = sgd_noise_multiplier(0.02, epsilon, 500, 1e-5)
    assert (
        sgd_epsilon(0.02, sigma, 500, 1e-5) <= epsilon < sgd_epsilon(0.02, sigma * 0.99, 500, 1e-5)
    )


def test_no_steps_or_no_rows_cost_nothing():
    assert sgd_epsilon(0.1, 1, 0, 1e-5) == sgd_epsilon(0, 1, 100, 1e-5) == 0


@pytest.mark.parametrize(
    "plan", [(1.5, 1, 10, 1e-5), (0.1, 0, 10, 1e-5), (0.1, 1, 2.5, 1e-5), (0.1, 1, 10, 0)]
)
def test_nonsense_is_refused(plan):
    with pytest.raises(ev.InputError):
        sgd_epsilon(*plan)


@pytest.mark.parametrize("delta", [1e-5, 1e-11, 1e-13, 1e-15])
def test_rounding_never_understates_epsilon(delta):
    """Nearly every row is in every batch, so the closed form for one Gaussian release holds."""
    epsilon = sgd_epsilon(1 - 1e-12, 100.0, 100_000, delta)
    mu = 100_000**0.5 / 100
    assert gaussian_delta(mu, epsilon) <= delta < gaussian_delta(mu, epsilon / 1.1)
