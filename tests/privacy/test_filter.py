import functools
import math
from fractions import Fraction

import numpy as np
import pytest
from scipy.signal import fftconvolve
from scipy.special import expit, ndtr

import evenveil as ev
from evenveil import privacy
from evenveil.privacy.accountant.gaussian import GaussianAccountant
from evenveil.privacy.accounting.filter import Account, Charge, Gaussian
from evenveil.privacy.accounting.gdp import gaussian_mu
from evenveil.privacy.config import PrivacyConfig
from tests.people import FEATURES, applicants


def plain(epsilon, delta=0.0):
    return Charge(Fraction(repr(epsilon)), Fraction(repr(delta)))


@functools.cache
def gaussian(epsilon, delta=1e-6):
    cost = GaussianAccountant.gaussian_cost(PrivacyConfig(epsilon, delta))
    return Charge(Fraction(repr(epsilon)), Fraction(repr(delta)), cost)


def account(epsilon, delta=1e-4):
    return Account(Fraction(repr(epsilon)), Fraction(repr(delta)))


def charged(before, charge):
    """Return the account after a charge, or None if it is refused."""
    if not before.affords(charge):
        return None
    line = before.line_for(charge)
    return (before.opened(line) if line else before).after(charge)


def admitted(state, charges):
    kept = []
    for charge in charges:
        if after := charged(state, charge):
            state = after
            kept.append(charge)
    return state, kept


def test_ten_default_runs_fit_under_a_cap_of_three_and_a_half(tmp_path, cli):
    ledger, rows = ev.Ledger(tmp_path / "ledger", 3.5), applicants(300)
    model = ev.PrivateFairClassifier(1.0, fairness=None, pos_label="yes", ledger=ledger)
    model.fit(rows[FEATURES], rows["repaid"])
    spent = [ledger.spent[0]]
    for _ in range(9):
        privacy.gaussian(0.0, sensitivity=1, epsilon=1, ledger=ledger)
        spent.append(ledger.spent[0])
    assert len({charge["mu"] for charge in ledger.to_dict()["charges"]}) == 1
    assert spent == sorted(spent)
    assert spent[0] == 1
    assert 2.7 < spent[-1] <= 3.5
    assert "add up to ε = 10" in cli("ledger", ledger.path).out
    with pytest.raises(ev.BudgetError):
        model.fit(rows[FEATURES], rows["repaid"])


def test_only_releases_that_are_gaussian_throughout_are_charged_as_such(tmp_path):
    from evenveil.mitigation import Reweighing
    from evenveil.models import PrivateLinearRegression, PrivateLogisticRegression

    ledger, rows = ev.Ledger(tmp_path / "ledger", 1e3), applicants(600)
    X, y, paid = rows[FEATURES], rows["repaid"] == "yes", {"epsilon": 20, "ledger": ledger}
    privacy.laplace(0.0, sensitivity=1, **paid)
    PrivateLogisticRegression(method="objective", **paid).fit(X, y)
    PrivateLinearRegression(method="projection", **paid).fit(X, y.cast(float))
    Reweighing(**paid).fit(X, y, sensitive_features=rows["sex"])  # two budgets under one charge
    ledger.charge(1, 1e-6, "by hand")
    PrivateLogisticRegression(method="descent", **paid).fit(X, y)
    assert [c["mu"] is not None for c in ledger.to_dict()["charges"]] == [False] * 5 + [True]


@pytest.mark.parametrize("claim", [(0.3, 0), (0.2, 1e-6), (0, 0), (math.nan, 0), (0.1, -1e-9)])
def test_a_gaussian_claim_must_give_the_stated_guarantee(tmp_path, claim):
    with pytest.raises(ev.InputError, match="does not give"):
        ev.Ledger(tmp_path / "ledger", 3).charge(1, 1e-6, "fit", gaussian=Gaussian(*claim))


@pytest.mark.parametrize("delta", [1e-15, 1e-6, 1e-2])
def test_every_budget_that_a_run_may_have_can_be_charged(tmp_path, delta):
    ledger = ev.Ledger(tmp_path / "ledger", 1e10, 0.5)
    for epsilon in np.geomspace(1e-4, 1e9, 14):
        privacy.gaussian(0.0, sensitivity=1, epsilon=epsilon, delta=delta, ledger=ledger)
    assert 1e9 <= ledger.spent[0] <= ledger.to_dict()["sum"]["epsilon"]


def some_charges(rng, count):
    sizes = rng.choice([0.01, 0.1, 0.25, 0.5, 1.0, 2.0], count).tolist()
    kinds = [gaussian, gaussian, plain, lambda size: plain(size, 1e-6)]
    return [kinds[rng.integers(4)](size) for size in sizes]


@pytest.mark.parametrize("tight", [False, True])
def test_what_the_sum_allows_is_allowed_and_costs_no_more(tight):
    rng = np.random.default_rng(0)
    for _ in range(150):
        charges = some_charges(rng, rng.integers(1, 10 if tight else 40))
        total = sum(charge.epsilon for charge in charges)
        delta = sum(charge.delta for charge in charges) if tight else Fraction(1, 10_000)
        state, kept = admitted(Account(total, delta), charges)
        assert kept == charges
        assert state.spent[0] <= total


def test_small_runs_can_still_use_all_of_delta():
    assert len(admitted(account(1.0), [gaussian(0.01)] * 101)[1]) == 100


def test_what_remains_can_be_spent_by_a_release_of_any_kind():
    rng = np.random.default_rng(1)
    for _ in range(30):
        state, _ = admitted(account(3.5), some_charges(rng, 6))
        assert state.affords(Charge(*state.remaining))


def test_admitted_releases_keep_to_what_is_spent_by_dp_accounting():
    pld = pytest.importorskip("dp_accounting.pld.privacy_loss_distribution")
    from dp_accounting.pld.common import DifferentialPrivacyParameters

    def losses(epsilon, delta):
        pair = DifferentialPrivacyParameters(float(epsilon), float(delta))
        return pld.from_privacy_parameters(pair, 1e-3)

    rng = np.random.default_rng(2)
    for charges in [[gaussian(1.0)] * 30, *(some_charges(rng, 30) for _ in range(8))]:
        state, kept = admitted(account(3.5), charges)
        costs = [charge.gaussian for charge in kept if charge.gaussian]
        sigma = sum(cost.mu**2 for cost in costs) ** -0.5
        whole = pld.from_gaussian_mechanism(sigma, value_discretization_interval=1e-3)
        whole = whole.compose(losses(0, sum(cost.failure for cost in costs)))
        for charge in (charge for charge in kept if not charge.gaussian):
            whole = whole.compose(losses(charge.epsilon, charge.delta))
        epsilon, delta = map(float, state.spent)
        assert whole.get_delta_for_epsilon(epsilon + 1e-9) <= delta <= 1e-4


STEP = 0.01
SLACKS = np.arange(-1_000, 1_001) * STEP  # ε less the privacy loss so far


def worst_delta(start, moves, cap):
    """Find by backward induction the δ of an analyst who sees each loss, and then picks the move
    that leaks most. `moves` lists the releases that a state allows, and the states after them."""

    @functools.cache
    def value(state):
        best = -np.expm1(np.minimum(SLACKS, 0))
        for charge, after in moves(state):
            losses, kernel = SLACKS[500:-500], np.zeros(1_001)
            if cost := charge.gaussian:
                ends = np.append(losses - STEP / 2, np.inf)
                kernel, failure = -np.diff(ndtr(cost.mu / 2 - ends / cost.mu)), cost.failure
            else:
                size, failure = float(charge.epsilon), float(charge.delta)
                np.add.at(
                    kernel,
                    500 + np.rint(np.array([size, -size]) / STEP).astype(int),
                    expit([size, -size]),
                )
            later = fftconvolve(np.pad(value(after), 500, "edge"), kernel, "valid")
            best = np.maximum(best, failure + (1 - failure) * later)
        return best

    return value(start)[1_000 + round(cap / STEP)]


def last_move(epsilon, delta):
    return Charge(Fraction(math.floor(epsilon * 100), 100), delta)


@pytest.mark.parametrize(("cap", "delta", "each"), [(3.5, 1e-4, 1e-6), (3.0, 1e-2, 5e-4)])
def test_no_adaptive_analyst_gets_past_the_cap(cap, delta, each):
    menu = [gaussian(1.0, each), gaussian(1.5, each), plain(0.8)]

    def moves(state):
        if state is not None:
            yield last_move(*state.remaining), None
            yield from ((c, after) for c in menu if (after := charged(state, c)))

    assert charged(account(cap, delta), menu[0]).line is not None
    assert 0.9 * delta < worst_delta(account(cap, delta), moves, cap) <= delta * (1 + 1e-6)


def test_that_analyst_breaks_the_better_of_two_filters_with_no_reserve():
    run, cap, delta = gaussian(1.0), 3.5, Fraction(1, 10_000)

    def moves(runs):
        if runs is not None:
            if runs < cap:
                yield last_move(cap - runs, delta - runs * run.delta), None
            left = float(delta) - (runs + 1) * run.gaussian.failure
            if math.sqrt(runs + 1) * run.gaussian.mu <= gaussian_mu(cap, left):
                yield run, runs + 1

    assert worst_delta(0, moves, cap) > 1.2 * delta
