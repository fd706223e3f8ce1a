import math

import numpy as np
import pytest
from dp_accounting import GaussianDpEvent
from dp_accounting.pld import PLDAccountant
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats

import evenveil as ev
from evenveil.privacy.accountant.gaussian import GaussianAccountant
from evenveil.privacy.accounting.gdp import attacker_accuracy, gaussian_delta, gaussian_mu
from evenveil.privacy.config import PrivacyConfig, optional_privacy
from tests.people import FEATURES, applicants


def composed(mus, step=1e-3):
    accountant = PLDAccountant(value_discretization_interval=step)
    for mu in mus:
        accountant.compose(GaussianDpEvent(1 / mu))
    return accountant


@pytest.mark.parametrize(("epsilon", "delta"), [(0.01, 1e-6), (1, 1e-5), (8, 1e-9), (50, 1e-6)])
def test_mu_spends_epsilon_according_to_pld(epsilon, delta):
    accountant = composed([gaussian_mu(epsilon, delta)], epsilon / 2000)
    assert accountant.get_epsilon(delta) == pytest.approx(epsilon, rel=1e-4)


def test_the_steps_of_a_fit_compose_to_its_epsilon_according_to_pld():
    rows = applicants(3000)
    model = ev.PrivateFairClassifier(1.0, delta=1e-5)
    model.fit(rows[FEATURES], rows["repaid"], sensitive_features=rows["sex"])
    steps = model.guarantee_.steps
    delta = 1e-5 - sum(step.delta for step in steps)
    assert 0.995 < composed([s.mu for s in steps], 1e-4).get_epsilon(delta) < 1 + 1e-5


@given(st.floats(-4, 9), st.floats(-15, -2))
def test_mu_never_overshoots_and_is_tight(log_epsilon, log_delta):
    epsilon, delta = 10**log_epsilon, 10**log_delta
    mu = gaussian_mu(epsilon, delta)
    # δ is the mean of 1 - exp(ε - loss) where that is positive, and the loss is N(μ²/2, μ²).
    start = epsilon / mu - mu / 2
    true, _ = integrate.quad(
        lambda t: -math.expm1(-mu * t) * stats.norm.pdf(start + t),
        0,
        20,
        points=[min(1 / mu, 1), min(10 / mu, 2)],
        epsabs=0,
    )
    assert true <= delta < gaussian_delta(mu * (1 + 1e-5), epsilon)


def test_attacker_accuracy_is_that_of_the_worst_mechanism():
    epsilon, delta = 0.7, 0.01
    truthful = stats.logistic.cdf(epsilon)  # randomised response that sometimes tells all
    assert attacker_accuracy(epsilon, delta) == pytest.approx(delta + (1 - delta) * truthful)


@pytest.mark.parametrize("kind", [np.float16, np.float32])
def test_narrow_numpy_numbers_do_not_narrow_the_accounting(kind):
    def outcome(epsilon, rows):
        budget = GaussianAccountant(
            PrivacyConfig(epsilon, person="id", rows_per_person=rows), "", ev.Schema((), True)
        )
        return budget.mu_per_row, budget.select_partitions("", 1, 1, [np.arange(5)], 60).threshold

    assert outcome(kind(4), np.int8(9)) == outcome(4.0, 9)


@pytest.mark.parametrize("bad", [0, -1, math.nan, math.inf, True, "1", None])
def test_meaningless_amounts_are_refused(bad):
    with pytest.raises(ev.InputError, match="epsilon"):
        PrivacyConfig(bad)
    with pytest.raises(ev.InputError, match="delta"):
        GaussianAccountant(PrivacyConfig(1.0, bad), "", ev.Schema(public=True))


def test_settings_that_only_look_private_are_refused():
    with pytest.raises(ev.InputError, match="Give an epsilon"):
        optional_privacy(None, 1e-6, "id", 1, None)
    with pytest.raises(ev.InputError, match="identifies each person"):
        PrivacyConfig(1.0, rows_per_person=3)
    with pytest.raises(ev.InputError, match="no epsilon"):
        PrivacyConfig(1.0, ledger="budget.sqlite", noise=ev.InsecureSeed(0))
    with pytest.raises(ev.InputError, match="public = false"):
        PrivacyConfig(1.0).charge("fit", ev.Schema())
