"""The quick audit of each claimed ε. benchmarks/leaks.py runs it for longer, on every method."""

import re

import numpy as np
import pytest

from evenveil.metrics.counts import Observations
from evenveil.privacy.noise import Noise
from tests.leaks.game import ERROR, lower_bound
from tests.leaks.trials import AUDITED, CLAIMS, COVERED, EPSILON, FEWEST, audit, trial_of

NAMED = {method.name: method for method in AUDITED}
MECHANISMS = ["laplace", "bounded-laplace", "gaussian", "exponential", "count", "sum", "mean"]
SLOW = {
    "fedavg-network",
    "federated-scorecard",
    "marginal-synthesis",
    "paillier-aggregation",
    "private-fair-k-means",
    "private-search",
    "private-semi-supervised-trees",
}
ONE_OF_EACH_CLASS = {
    method.object: method.name
    for method in reversed(AUDITED)
    if method.name not in {*SLOW, *MECHANISMS}
    and not re.search("evenveil.text|NetworkClassifier|GanGenerator", method.object)
}


def test_each_claim_has_a_trial_or_a_reason():
    assert set(COVERED) <= {method.name for method in CLAIMS}
    assert [method.name for method in AUDITED if trial_of(method) is None] == []


@pytest.mark.parametrize("epsilon", [0.5, 2.0])
def test_the_bound_comes_near_the_known_epsilon_of_randomised_response(epsilon):
    rng, truthful = np.random.default_rng(0), 1 / (1 + np.exp(-epsilon))
    found = lower_bound(lambda side, _: side ^ int(rng.random() > truthful), 3000, 0.0)
    assert epsilon - 0.3 < found <= epsilon


def test_searching_many_figures_that_tell_nothing_finds_nothing():
    rng = np.random.default_rng(0)
    found = [lower_bound(lambda *_: rng.normal(size=200), 60, 0.0) for _ in range(60)]
    assert np.mean(np.array(found) > 0) <= ERROR


@pytest.mark.parametrize("name", MECHANISMS)
def test_a_mechanism_keeps_its_epsilon(name):
    assert audit(NAMED[name], 600) <= EPSILON


@pytest.mark.parametrize("name", sorted(ONE_OF_EACH_CLASS.values()))
def test_a_method_does_not_give_a_row_away(name):
    assert audit(NAMED[name], FEWEST) <= EPSILON


@pytest.mark.parametrize("pair", ["stranger", "nearly empty"])
def test_nor_does_the_scorecard_by_a_name_or_a_refusal(pair):
    assert audit(NAMED["private-fair-scorecard"], FEWEST, pair) <= EPSILON


def test_halved_noise_is_caught(monkeypatch):
    draw = Noise.laplace
    monkeypatch.setattr(Noise, "laplace", lambda self, values, scale: draw(self, values, scale / 2))
    assert audit(NAMED["count"], 600) > EPSILON


def test_a_missing_clip_is_caught(monkeypatch):
    monkeypatch.setattr("evenveil.privacy.mechanisms.dp_sgd.clamp", lambda weights, _: weights)
    assert audit(NAMED["private-trainer"], FEWEST) > EPSILON


def test_one_exact_table_of_counts_in_the_whole_pipeline_is_caught(monkeypatch):
    noisy = Observations.noisy

    def faulty(self, *arguments):
        counts = noisy(self, *arguments)
        counts.values[...] = self.exact().values
        return counts

    monkeypatch.setattr(Observations, "noisy", faulty)
    assert audit(NAMED["private-fair-scorecard"], FEWEST) > EPSILON
