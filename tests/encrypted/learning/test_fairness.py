import numpy as np
import polars as pl
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

import evenveil as ev
from evenveil.encrypted import EncryptedLogisticRegression, EncryptedThresholds
from evenveil.encrypted.learning.arithmetic import sigmoid
from evenveil.encrypted.learning.assisted import Helper
from tests.encrypted.learning.parties import census, fitted, gap, keys, line

SEXES = ["Female", "Male"]


def test_thresholds_from_encrypted_groups_close_the_gap_on_held_out_adult(adult):
    (X, y, sex), (X_new, y_new, sex_new) = census(adult)
    model = LogisticRegression().fit(X, y)
    scores, new = model.predict_proba(X)[:, 1], model.predict_proba(X_new)[:, 1]
    protocol = EncryptedThresholds(groups=SEXES, bins=16)
    secret, public = keys(protocol)

    counts = protocol.count(public, protocol.encrypt(secret.public, sex), scores, y)
    rule = protocol.solve(secret, counts)
    groups, ids = protocol.encrypt(secret.public, sex_new), np.arange(len(new))
    decisions = protocol.decrypt(secret, protocol.decide(public, groups, rule, new, ids=ids))

    rows = np.column_stack([sex == "Male", y, scores * 16])
    plain = np.histogramdd(rows, [2, 2, 16], [(0, 2), (0, 2), (0, 16)])[0]
    assert np.array_equal(protocol._counts(secret, counts).values[:2, :2], plain)
    chances = protocol.approval(rule)[(sex_new == "Male").cast(int), (new * 16).astype(int)]
    sure = np.isin(chances, (0, 1))
    assert np.array_equal(decisions[sure], chances[sure])
    assert decisions[~sure].mean() == pytest.approx(chances[~sure].mean(), abs=0.05)
    assert gap(decisions, sex_new) < 0.02
    assert gap(new > 0.5, sex_new) > 0.15
    assert np.mean(decisions == y_new) > 0.81  # approving nobody gives 0.764


def test_blank_groups_are_pooled_and_spelling_does_not_matter():
    protocol = EncryptedThresholds(groups=["a", "b"], fairness="equal-opportunity", bins=2)
    secret, public = keys(protocol)
    groups = protocol.encrypt(public, ["A", " a", "b", "b", None, ""])
    counts = protocol.count(public, groups, [0, 1, 0.2, 0.7, 0.9, 0.9], [0, 1, 0, 1, 1, 0])
    found = protocol._counts(secret, counts).values[:, :2]
    assert found.tolist() == [[[1, 0], [0, 1]], [[1, 0], [0, 1]], [[0, 1], [0, 1]]]
    assert protocol.approval(protocol.solve(secret, counts))[:2].tolist() == [[0, 1], [0, 1]]
    with pytest.raises(ev.InputError, match="holds 'c', but groups has 'a', 'b'"):
        protocol.encrypt(public, ["a", "c"])
    with pytest.raises(ev.InputError, match="2 scores, but not as many"):
        protocol.count(public, groups, [0.1, 0.2], [0, 1])


def test_the_polynomial_is_near_the_sigmoid_over_its_whole_range():
    protocol = EncryptedLogisticRegression(fairness=None)
    secret, public = keys(protocol)
    x = np.append(np.linspace(-12, 12, 2000), np.linspace(-1000, 1000, 2000))
    found = sigmoid(Helper(protocol, public, line(protocol)), public.encrypt(x, bound=1000), 1000)
    assert np.abs(secret.decrypt(found) - expit(x)).max() < 0.02


def test_scores_too_wide_for_the_sigmoid_are_refused_before_any_request():
    protocol, log = EncryptedLogisticRegression(fairness=None, alpha=1e-5, bound=16), []
    public = keys(protocol)[1]
    with pytest.raises(ev.InputError, match="Raise alpha"):
        protocol.fit(public, protocol.encrypt(public, np.eye(2), [0, 1]), line(protocol, log))
    assert not log


def twin(X, y, groups, protocol, among):
    """The same rounds in the clear, from the loss as the docstring states it."""
    design, rows = np.column_stack([X, np.ones(len(X))]), len(X)
    penalties = protocol.alpha * np.eye(design.shape[1])
    for chosen in among:
        for name in protocol.groups:
            own = chosen & (np.asarray(groups) == name)
            apart = X[own].sum(axis=0) / (own.sum() + 1) - X[chosen].sum(axis=0) / (
                chosen.sum() + 1
            )
            penalties[:-1, :-1] += (
                protocol.strength * own.sum() / (rows + 1) * np.outer(apart, apart)
            )
    hessian = design.T @ design / rows / 4 + penalties + protocol.alpha * np.eye(len(penalties))
    slopes = [2.1] * 8 + [1.5] * 3  # more than four of the first kind change little
    weights = np.zeros(len(penalties))
    for _ in range(protocol.rounds):
        x = design @ weights / (2 * np.prod(slopes))
        for a in slopes:
            x = a * x - 4 / 27 * (a * x) ** 3
        slope = design.T @ ((1 + x) / 2 - y) / rows + penalties @ weights
        weights -= np.linalg.solve(hessian, slope)
    return weights


def test_the_penalty_narrows_the_gap_on_held_out_adult(adult):
    (X, y, sex), (X_new, y_new, sex_new) = census(adult)
    X, y, sex = X[:4000], y[:4000], sex[:4000]
    protocol = EncryptedLogisticRegression(groups=SEXES, rounds=5)
    public = keys(protocol)[1]
    company, registry = (
        protocol.encrypt(public, X, y),
        protocol.encrypt(public, sensitive_features=sex),
    )
    weights, intercept = fitted(protocol, [[company, registry]])

    plain = twin(X, y, sex, protocol, [np.ones(len(y), bool)])
    assert np.append(weights, intercept) == pytest.approx(plain, abs=1e-3)
    decisions = X_new @ weights + intercept > 0
    assert gap(decisions, sex_new) < 0.06
    assert gap(LogisticRegression().fit(X, y).predict(X_new), sex_new) > 0.15
    assert np.mean(decisions == y_new) > 0.8


def test_equalized_odds_penalises_each_label_and_bears_an_empty_group():
    random = np.random.default_rng(0)
    groups = random.choice(["a", "b"], 300)
    X = (random.normal(size=(300, 1)) + (groups == "a")[:, None]).clip(-3, 3)
    y = random.random(300) < expit(2 * X[:, 0])
    protocol = EncryptedLogisticRegression(
        groups=["a", "b", "c"], fairness="equalized_odds", rounds=1, alpha=0.2, bound=3
    )
    table = protocol.encrypt(keys(protocol)[1], X, pl.Series(y), sensitive_features=groups)
    plain = twin(X, y, groups, protocol, [y, ~y])
    assert np.append(*fitted(protocol, table)) == pytest.approx(plain, abs=1e-3)
