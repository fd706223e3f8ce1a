"""Faults that users of other privacy libraries ran into, and bad input."""

import math
import pickle
import zipfile

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

import evenveil as ev
from evenveil import models, privacy
from evenveil.composition.guarantees import guarantee_of
from evenveil.mitigation import FairThresholds
from evenveil.tables.schema import Column
from tests.people import FEATURES, applicants
from tests.privacy.oracle import allowed_mu, budget, has_spread, pure_budget
from tests.privacy.replay import replay

SEED = ev.InsecureSeed(0)
PEOPLE = applicants(3000)
X, Y, SEX = PEOPLE[FEATURES], PEOPLE["repaid"], PEOPLE["sex"]


@pytest.mark.parametrize("delta", [0, 1e-6])
def test_bounds_and_classes_are_paid_for_and_never_read_off_the_rows(delta, tmp_path):
    odd = {"income": 987_654_321, "age": 44, "job": "abbot", "sex": "male", "repaid": "rare"}
    people = pl.concat([PEOPLE, pl.DataFrame([odd])])
    model = models.PrivateNaiveBayes(5, delta=delta, noise=SEED)
    ev.save(model.fit(people[FEATURES], people["repaid"]), tmp_path / "model")
    manifest = zipfile.ZipFile(tmp_path / "model").read("manifest.json")
    assert model.classes_.tolist() == ["no", "yes"]
    assert not any(secret in manifest for secret in (b"987654321", b"abbot", b"rare"))
    steps = model.set_params(noise=None).fit(X, Y).guarantee_.steps
    assert {"Find the labels and groups", "Find column types, ranges and categories"} <= {
        step.name for step in steps
    }


def test_a_schema_read_from_the_rows_is_refused():
    with pytest.raises(ev.InputError, match="public = false"):
        models.PrivateForest(schema=ev.Schema((Column("age", "whole", 18, 79),))).fit(X, Y)


def test_the_square_of_a_feature_up_to_100_has_sensitivity_10_000():
    def release(values):
        return privacy.sum(values**2, epsilon=1, bounds=(0, 100**2)).value

    (look,) = replay(release, np.zeros(5), np.append(np.zeros(5), 100))[2]
    assert look.shift == look.sensitivity == 10_000
    assert look.scale >= 10_000


@pytest.mark.parametrize("cell", [math.nan, math.inf, -math.inf, 1e308])
@pytest.mark.parametrize("method", ["objective", "output", "descent"])
def test_nan_and_infinity_do_not_escape_clipping(method, cell):
    numbers = X.select(pl.col("income").log(), pl.col("age") * 1.0).to_numpy(writable=True)
    model = models.PrivateLogisticRegression(1e4, method=method, noise=SEED)
    before = clone(model).fit(numbers, Y).coef_
    numbers[0] = cell
    assert model.fit(numbers, Y).coef_ == pytest.approx(before, rel=0.05)
    assert np.isfinite(model.predict_proba(numbers[:1])).all()


def test_low_bits_do_not_tell_0_from_1_and_remaining_floats_are_disclosed():
    for value in (0, 1, 1e-9):
        for mechanism in (privacy.laplace, privacy.gaussian):
            steps = mechanism(value, sensitivity=1, epsilon=1).value * 2**20
            assert steps == round(steps)
    for method, floats in [("output", False), ("objective", True)]:
        promise = models.PrivateLogisticRegression(delta=0, method=method).fit(X, Y).guarantee_
        assert any("floating" in line for line in promise.assumptions) == floats


def test_a_seed_steers_no_noise_and_no_generator_is_kept():
    first, second = (models.PrivateSVM(5, random_state=7).fit(X, Y) for _ in range(2))
    assert not np.allclose(first.decision_function(X), second.decision_function(X))
    assert not any(word in pickle.dumps(first) for word in (b"ChaCha", b"Generator", b"Noise"))
    assert not clone(first).set_params(noise=SEED).fit(X, Y).guarantee_


def test_the_noise_on_a_sum_is_the_same_however_its_rows_are_split():
    for parts in (1, 2, 8):
        rows = np.vstack([np.zeros((512 // parts, 4000))] * parts)
        noisy = budget(1, noise=SEED).sums("", 1, rows, 0.1)
        assert has_spread(noisy.arrays[0], 0.1 / allowed_mu(1))


def test_every_fold_is_charged(tmp_path):
    ledger = ev.Ledger(tmp_path / "ledger", epsilon=5.5)
    model = models.PrivateNaiveBayes(1, delta=0, ledger=ledger)
    cross_val_score(model, X, (Y == "yes").to_numpy(), cv=5)
    assert ledger.spent == (5, 0)
    with pytest.raises(ev.BudgetError):
        model.fit(X, Y)


@given(st.integers(1, 400), st.floats(0.01, 10))
def test_a_budget_split_over_any_number_of_steps_neither_fails_nor_overspends(steps, epsilon):
    spender = pure_budget(epsilon, noise=SEED)
    for _ in range(steps):
        spender.exponential_mechanism("", 1 / steps, np.zeros(2), 1)
    assert 0.9999 * epsilon < steps * spender.epsilon(1 / steps) <= epsilon


@pytest.mark.parametrize("trees", [3, 7, 49])
def test_a_learners_steps_add_up_to_its_epsilon(trees):
    for kind in (models.PrivateForest, models.PrivateBoostedTrees):
        promise = kind(0.3, delta=0, n_estimators=trees, max_depth=3).fit(X, Y).guarantee_
        assert math.fsum(step.epsilon for step in promise.steps) == pytest.approx(0.3, rel=1e-12)


def test_a_pipeline_of_private_steps_adds_up():
    steps = models.PrivatePCA(2, delta=0, n_components=2), models.PrivateSVM(3, delta=0)
    promise = guarantee_of(make_pipeline(*steps).fit(X, Y))
    assert (promise.epsilon, promise.delta) == (5, 0)


@pytest.mark.parametrize(
    "kind", [models.PrivateLogisticRegression, models.PrivateForest, models.PrivateBoostedTrees]
)
def test_private_thresholds_on_a_private_learner_are_fair_under_one_ledger(kind, tmp_path):
    ledger = ev.Ledger(tmp_path / "ledger", epsilon=100)
    model = FairThresholds(kind(40, delta=0), epsilon=60, ledger=ledger)
    decided = model.fit(X, Y, sensitive_features=SEX).predict(X, sensitive_features=SEX) == "yes"
    assert guarantee_of(model).epsilon == ledger.spent[0] == 100
    assert abs(decided[SEX == "male"].mean() - decided[SEX == "female"].mean()) < 0.08


def test_columns_that_are_nearly_all_zero_keep_their_range_under_heavy_noise():
    flags = (np.random.default_rng(0).random((20_000, 60)) < 0.02) * 1.0
    encoder = models.PrivateEncoder(0.3, delta=0, noise=SEED).fit(flags)
    assert encoder.transform(np.full((1, 60), 1e9)).max() <= 10


def test_a_messy_table_gives_the_model_of_a_clean_one():
    messy = X.with_columns(pl.col("age").cast(pl.String) + " ", pl.col("job").str.to_uppercase())
    model = models.PrivateForest(1e6, noise=SEED, random_state=0, n_estimators=1, max_features=1.0)
    clean = clone(model).fit(X, Y).predict(X)
    assert np.mean(model.fit(messy.to_pandas(), Y.to_pandas()).predict(X) == clean) > 0.99


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (models.PrivateLogisticRegression(method="objectiv"), "Did you mean 'objective'"),
        (models.PrivateLogisticRegression(method="descent", delta=0), "positive"),
        (models.PrivateLinearRegression(method="projection", delta=0), "positive"),
        (models.PrivateScorecardClassifier(delta=0), "positive"),
        (models.PrivateForest(max_depth=40), "max_depth"),
        (models.PrivateForest(n_estimators=10**6), "n_estimators"),
        (models.PrivateBoostedTrees(learning_rate=math.nan), "learning_rate"),
        (models.PrivateSVM(gamma="scale"), "gamma"),
        (models.PrivateSVDD(nu=0), "nu"),
        (models.PrivatePCA(n_components=0.5), "n_components"),
        (models.PrivateNaiveBayes(epsilon=math.inf), "epsilon"),
    ],
)
def test_a_bad_setting_is_named_before_anything_is_spent(model, cause, tmp_path):
    ledger = ev.Ledger(tmp_path / "ledger", epsilon=5)
    with pytest.raises(ev.InputError, match=cause):
        model.set_params(ledger=ledger).fit(X, Y)
    assert ledger.spent == (0, 0)
