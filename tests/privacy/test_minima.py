"""The sensitivities of minimisers and of second moments, on tables built to reach them."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats

import evenveil as ev
from evenveil.privacy.mechanisms import erm as minima
from evenveil.privacy.mechanisms import moments
from evenveil.privacy.mechanisms.erm import Margin
from evenveil.privacy.noise import Noise
from tests.privacy.oracle import DELTA, budget, pure_budget
from tests.privacy.replay import replay

SEED = ev.InsecureSeed(0)
HINGE = Margin(1.0, 0.4)
ROW = st.tuples(*[st.floats(-50, 50) | st.sampled_from([math.nan, math.inf, 1e308])] * 3)
BASE = np.random.default_rng(0).normal(size=(30, 3)) * [1, 0.3, 0]


def reached(release, rows, row):
    """Return how much of the stated sensitivity the row used, in the first mechanism."""
    look = replay(release, rows, np.vstack([rows, row]))[2][0]
    return look.shift / look.sensitivity


@pytest.mark.parametrize("loss", [Margin(), HINGE])
@given(ROW, st.sampled_from([0.01, 1.0, 100.0]))
def test_a_row_moves_the_minimiser_by_at_most_one_over_the_ridge(loss, row, ridge):
    def release(rows):
        return minima.perturbed_output(budget(), "", 1, rows, loss, ridge)

    assert reached(release, BASE, row) <= 1


def test_that_bound_is_nearly_reached_so_a_smaller_one_would_fail():
    def release(rows):
        return minima.perturbed_output(budget(), "", 1, rows, HINGE, 100.0)

    assert 0.9 < reached(release, BASE, [0, 0, 1]) <= 1


@pytest.mark.parametrize("loss", [Margin(), HINGE])
@pytest.mark.parametrize("epsilon", [0.05, 1, 8])
def test_objective_perturbation_has_densities_within_its_epsilon(loss, epsilon, monkeypatch):
    """In one dimension, w has the density of its tilt -L'(w) times L''(w), by differences."""
    seen = {}
    gradients, spherical = Margin.gradients, Noise.spherical
    monkeypatch.setattr(Margin, "gradients", lambda *a: seen.update(ridge=a[2]) or gradients(*a))
    monkeypatch.setattr(Noise, "spherical", lambda *a: seen.update(scale=a[2]) or spherical(*a))
    minima.perturbed_objective(pure_budget(epsilon), "", 1, np.ones((1, 1)), loss, 1e-9)
    grid = np.linspace(-8, 8, 4001)

    def log_density(rows, scale):
        at = gradients(loss, np.array(rows)[:, None], seen["ridge"])
        tilts = np.array([at(np.array([w]))[0][0] for w in grid])
        return np.log(np.gradient(tilts, grid)) - np.abs(tilts) / scale

    def worst(scale):
        return np.abs(log_density([0.0, 9.0], scale) - log_density([0.0], scale)).max()

    assert worst(seen["scale"]) <= epsilon < worst(0.7 * seen["scale"])


@pytest.mark.parametrize("loss", [Margin(), HINGE])
@given(st.floats(-3, 3), st.floats(-2, 9), st.integers(0, 5))
def test_newton_converges_whatever_the_ridge_and_the_tilt(loss, ridge, tilt, seed):
    rng = np.random.default_rng(seed)
    rows = np.abs(rng.normal(size=(200, 4))) * rng.choice([0, 1, 100], 4)  # separable
    gradients = loss.gradients(rows, 10**ridge, rng.normal(size=4) * 10**tilt)
    tolerance = 1e-7 * max(10**ridge, 10**tilt, 1)
    assert np.linalg.norm(gradients(minima.newton(gradients, 4, tolerance))[0]) <= tolerance


@given(ROW, st.sampled_from([1, 2.5, 10, 29.5, 30, 30.5, 31, 100]))
def test_a_row_moves_the_centre_by_at_most_twice_its_weight(row, outside):
    def release(rows):
        return minima.ball_centre(budget(), "", 1, rows, outside)

    assert reached(release, BASE + np.eye(3)[2], row) <= 1


def test_the_centres_bound_is_nearly_reached():
    def release(rows):
        return minima.ball_centre(budget(), "", 1, rows, 10)

    assert 0.98 < reached(release, np.ones((30, 1)), [-1]) <= 1


def test_the_centre_is_that_of_the_exact_dual():
    rows = np.random.default_rng(0).normal(size=(40, 4)) + 1
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    dual = optimize.minimize(
        lambda b: np.square(b @ rows).sum(),
        np.full(40, 1 / 40),
        bounds=[(0, 0.1)] * 40,
        constraints={"type": "eq", "fun": lambda b: b.sum() - 1},
    )
    centre = minima.ball_centre(pure_budget(1e9, noise=SEED), "", 1, rows, 10)
    assert centre == pytest.approx(dual.x @ rows, abs=0.02)


@pytest.mark.parametrize("make", [budget, pure_budget])
@given(ROW, st.floats(1, 3))
def test_a_row_moves_the_second_moments_by_at_most_their_bound(make, row, l1):
    def release(rows):
        return moments.release_moments(make(), "", 1, rows, 1.5, l1)

    assert reached(release, BASE, row) <= 1 + 1e-9
    assert reached(release, BASE, [9, 0, 0]) > 0.7 or (make is pure_budget and l1 > 1.5)


@pytest.mark.parametrize("draws", [5, 200])
def test_a_projection_is_within_its_delta_by_integration(draws):
    def delta(stretch):
        edges = np.linspace(0, stats.chi2.isf(1e-14, draws) * (1 + stretch), 400_001)
        p, q = (-np.diff(stats.chi2.sf(edges / s, draws)) for s in (1, 1 + stretch))
        return max(np.maximum(a - math.e * b, 0).sum() for a, b in ((p, q), (q, p)))

    stretch = moments.largest_stretch(1, 1e-5, draws)
    assert delta(stretch) <= 1e-5 < delta(stretch / 0.7)


def test_a_projection_has_the_wishart_law_that_it_claims():
    def release(seed):
        spender = pure_budget(1, noise=ev.InsecureSeed(seed), delta=DELTA)
        return moments.project_moments(spender, "", np.eye(40), 1.0, 50)

    matrix, ridge = release(0)
    assert ridge == pytest.approx(1 / moments.largest_stretch(1, DELTA / 2, 50), rel=1e-3)
    assert np.linalg.eigvalsh(matrix).min() > 0
    assert np.diag(matrix).mean() == pytest.approx(ridge + 1, rel=0.1)
    assert matrix[np.triu_indices(40, 1)].std() == pytest.approx((ridge + 1) / 50**0.5, rel=0.1)
