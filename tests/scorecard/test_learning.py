"""The parts of the learner against brute force, and the whole against known truths."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import brentq, minimize
from scipy.special import expit
from sklearn.metrics import r2_score, roc_auc_score
from sklearn.model_selection import train_test_split

import evenveil as ev
from evenveil.privacy.discovery.columns import discover_columns
from evenveil.privacy.discovery.denoising import denoised
from evenveil.scorecard.card import Axis
from evenveil.scorecard.learning.basis import Block, Spectrum
from evenveil.scorecard.learning.beliefs import Belief, learn_priors, water_filling
from evenveil.scorecard.learning.curvature import logistic_curvature
from evenveil.scorecard.learning.descent import CLIP
from evenveil.tables.cells import clean
from evenveil.tables.notation import Notation
from evenveil.tables.schema import Column
from tests.privacy.oracle import budget


def fit(X, y, epsilon=1.0, seed=0, groups=None, **asked):
    asked = {"fairness": None, "delta": 1e-5, "noise": ev.InsecureSeed(seed)} | asked
    return ev.PrivateFairClassifier(epsilon, **asked).fit(X, y, sensitive_features=groups)


@given(st.integers(0, 10**6))
def test_water_filling_leaves_the_least_expected_error(seed):
    rng = np.random.default_rng(seed)
    hoped, known, (noise, chance) = (
        10 ** rng.uniform(-3, 0, 5),
        rng.uniform(0, 30, 5),
        (0.01, 0.002),
    )

    def error(shares):
        return np.sum(1 / (1 / hoped + 1 / (chance + 1 / (known + shares / noise))))

    whole = {"type": "eq", "fun": lambda shares: shares.sum() - 1}
    best = minimize(error, np.full(5, 0.2), bounds=[(0, 1)] * 5, constraints=whole, tol=1e-12)
    shares = water_filling(hoped, known, noise, chance)
    assert shares.sum() == pytest.approx(1, abs=1e-4)
    assert error(shares) <= best.fun * (1 + 1e-4)


def test_learned_priors_do_nearly_as_well_as_the_true_ones():
    rng, variances = np.random.default_rng(0), 1 / np.arange(1, 31) ** 2
    block = Block((Axis(0, np.arange(30)),), np.full(30, 1 / 30), np.eye(30))
    true = np.outer([2.0, 0.3, 0.05, *[0.0] * 27], variances)
    errors = []
    for _ in range(20):
        truth = rng.normal(0, np.sqrt(true))
        noisy = truth + rng.normal(0, 0.05, truth.shape)
        beliefs = [Belief.blank(Spectrum(block, variances)) for _ in true]
        for belief, estimate in zip(beliefs, noisy, strict=True):
            belief.estimate, belief.precision = estimate, np.full(30, 0.05**-2)
        learn_priors(beliefs, 0.0)
        ours = np.array([belief.estimate * belief.kept(0.0) for belief in beliefs])
        tried = (ours, noisy * true / (true + 0.05**2), noisy)
        errors.append([np.square(each - truth).sum() for each in tried])
    ours, oracle, plain = np.mean(errors, axis=0)
    assert ours < 1.4 * oracle < plain / 10


@pytest.mark.parametrize("rate", [0.03, 0.2, 0.9])
def test_the_curvature_is_that_of_the_clipped_loss(rate):
    def gradient(score):
        errors = np.clip(expit(score) - np.array([0, 1]), -CLIP, CLIP)
        return errors @ [1 - rate, rate]

    least, found = brentq(gradient, -9, 9), logistic_curvature(rate, 0.0)
    assert found.start == pytest.approx(least, abs=0.01)
    assert found.bend == pytest.approx((gradient(least + 1e-6) - gradient(least)) / 1e-6, rel=0.02)


def test_denoising_brings_a_small_tables_histograms_nearer_the_truth():
    rng, errors = np.random.default_rng(0), []
    for _ in range(10):
        cells = [clean(pl.Series(rng.lognormal(k / 3, 0.5, 800)), Notation()) for k in range(15)]
        found = discover_columns(budget(1.0), cells, [Column(str(k)) for k in range(15)], 800.0)
        for column, own in zip(cells, found, strict=True):
            if own:
                true = np.bincount(own.bins.place(column), minlength=len(own.rows))
                errors.append([np.abs(each.rows - true).sum() for each in (denoised(own), own)])
    after, before = np.mean(errors, axis=0)
    assert after < 0.7 * before


def test_rare_values_of_a_rare_outcome_are_not_scored_too_low():
    """Their rows have long vectors. Clipping only the large errors would mute their positives."""
    rng = np.random.default_rng(0)
    shares = np.array([0.7, 0.2, *[0.02] * 5])
    kind, chances = rng.choice(7, 200_000, p=shares), np.array([0.04, 0.08, *[0.16] * 5])
    X = {"kind": np.array(list("abcdefg"))[kind]}
    model = fit(X, rng.random(len(kind)) < chances[kind])
    scores = model.decide({"kind": list("abcdefg")})["score"].to_numpy()
    assert [*scores[:2], scores[2:].mean()] == pytest.approx([0.04, 0.08, 0.16], rel=0.12)


def test_useless_columns_cost_little():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30_000, 60))
    odds = X[:, 0] + np.abs(X[:, 1]) - 2
    y = rng.logistic(size=len(X)) < odds
    scores = fit(X[:15_000], y[:15_000]).decide(X[15_000:])["score"]
    assert roc_auc_score(y[15_000:], scores) > roc_auc_score(y[15_000:], odds[15_000:]) - 0.012


def test_columns_that_repeat_one_another_do_not_upset_the_descent():
    rng = np.random.default_rng(0)
    hidden = rng.normal(size=20_000)
    X = hidden[:, None] + rng.normal(0, 0.2, (len(hidden), 50))
    y = rng.logistic(size=len(X)) < 2 * hidden
    scores = fit(X[:15_000], y[:15_000], 3.0).decide(X[15_000:])["score"].to_numpy()
    assert np.abs(scores - expit(2 * hidden[15_000:])).mean() < 0.06


def test_a_blind_model_under_much_noise_is_fair_and_useful(adult):
    (X, y, sex), (Z, truth, groups) = (
        (part.drop("income", "sex"), (part["income"] == ">50K").to_numpy(), part["sex"])
        for part in adult
    )
    found = []
    for seed in range(3):
        model = fit(X, y, 0.1, seed, sex, fairness="demographic_parity", group_blind=True)
        chosen, male = model.predict(Z), (groups == "Male").to_numpy()
        found.append([np.mean(chosen == truth), abs(chosen[male].mean() - chosen[~male].mean())])
    accuracy, gap = np.mean(found, axis=0)
    assert accuracy > 0.8
    assert gap < 0.035


def test_the_bank_table_is_ranked_nearly_as_by_boosting(data):
    rows = pl.read_csv(data / "bank-full.csv.gz", separator=";")
    train, test = train_test_split(rows, test_size=0.3, random_state=0)
    scores = fit(train.drop("y"), train["y"] == "yes").decide(test)["score"]
    assert roc_auc_score(test["y"] == "yes", scores) > 0.91


def test_a_wide_and_small_table_of_amounts_is_learned(data):
    rows = pl.read_csv(data / "communities_crime.csv.gz", infer_schema_length=None)[:, 5:]
    rows = rows[[column.name for column in rows if not column.null_count()]]
    train, test = train_test_split(rows, test_size=0.3, random_state=0)
    target, fits = "ViolentCrimesPerPop", []
    for seed in range(3):
        model = ev.PrivateFairRegressor(1.0, delta=1e-5, fairness=None, noise=ev.InsecureSeed(seed))
        fits.append(
            r2_score(test[target], model.fit(train.drop(target), train[target]).predict(test))
        )
    assert np.mean(fits) > 0.5


def test_noise_never_trims_away_the_values_that_were_named():
    """Among so many noisy counts, two empty intervals often look full."""
    values = np.where(np.arange(1_400) % 2, 0.0, np.linspace(0.011, 0.019, 1_400))
    cells, declared = [clean(pl.Series(values), Notation())] * 100, [Column("x")] * 100
    found = [own for _ in range(8) for own in discover_columns(budget(1.0), cells, declared, 1_400)]
    named = [own for own in found if own and own.type == "number"]
    assert len(named) > 400
    assert min(own.bounds[-1] for own in named) > 0.01
