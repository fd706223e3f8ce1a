"""The secure samplers cannot be seeded, so each check has a tiny, known false-alarm rate."""

import copy
import itertools
import pickle
import random

import numpy as np
import pytest
from scipy import special, stats

import evenveil as ev
from evenveil.privacy.noise import Noise
from tests.privacy.oracle import has_chances, has_spread

pytestmark = pytest.mark.real_noise


def is_normal(draws, sigma, edges):
    counts = np.bincount(np.searchsorted(edges, draws), minlength=len(edges) + 1)
    return has_chances(counts, np.diff(stats.norm.cdf([-np.inf, *edges, np.inf], scale=sigma)))


@pytest.mark.parametrize("sigma", [0.4, 3.0, 1e9])
def test_whole_noise_is_a_rounded_gaussian(sigma):
    draws = Noise().rounded_gaussian(sigma, 10_000)
    edges = np.unique(np.floor(sigma * np.arange(-3, 4))) + 0.5
    assert draws.dtype == np.int64
    assert is_normal(draws, sigma, edges)
    assert not is_normal(draws, sigma / 0.7, edges)


@pytest.mark.parametrize("sigma", [1e-5, 1.0, 1e9])
def test_blur_is_gaussian_into_the_tails(sigma):
    draws = Noise().add_float_gaussian(np.zeros(200_000), sigma)
    edges = sigma * np.arange(-4.0, 5.0)
    assert is_normal(draws, sigma, edges)
    assert has_spread(draws, sigma)
    assert not is_normal(draws, sigma / 0.7, edges)


def test_blur_keeps_no_low_bits_of_its_input():
    steps = Noise().add_float_gaussian(np.full(1000, np.pi), 1.0) * 2**10
    assert np.array_equal(steps, np.rint(steps))


@pytest.mark.parametrize("seed", [None, ev.InsecureSeed(0)])
def test_softmax_is_the_exponential_mechanism(seed):
    noise, scores = Noise(seed), np.array([5.0, 1.0, -1e9, 2.0])
    counts = np.bincount([noise.gumbel_max(scores.tolist(), 2.0) for _ in range(4000)], minlength=4)
    assert has_chances(counts, special.softmax(scores / 2.0))


def test_every_order_is_as_likely():
    noise = Noise()
    drawn = [tuple(noise.shuffled(3)) for _ in range(12_000)]
    assert has_chances(np.array([drawn.count(o) for o in itertools.permutations(range(3))]), 1 / 6)


@pytest.mark.parametrize(
    "draw",
    [
        lambda noise: noise.rounded_gaussian(100.0, 50),
        lambda noise: noise.add_float_gaussian(np.zeros(50), 1.0),
        lambda noise: noise.shuffled(50),
        lambda noise: [noise.gumbel_max([0.0] * 10, 1.0) for _ in range(20)],
    ],
)
def test_only_an_insecure_seed_repeats_noise(draw):
    def run(seed):
        random.seed(0)
        np.random.seed(0)
        return list(draw(Noise(seed)))

    assert run(None) != run(None)
    assert run(ev.InsecureSeed(3)) == run(ev.InsecureSeed(3))


@pytest.mark.parametrize("keep", [pickle.dumps, copy.copy, copy.deepcopy])
def test_noise_cannot_be_kept(keep):
    with pytest.raises(TypeError, match="cannot be stored"):
        keep(Noise())


def test_a_bare_seed_is_refused():
    with pytest.raises(ev.InputError, match="InsecureSeed"):
        Noise(0)
