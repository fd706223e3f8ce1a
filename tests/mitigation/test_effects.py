"""Each mitigation improves what it aims at, on Adult's held-out rows."""

import numpy as np
import pytest
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import NearestNeighbors

import evenveil as ev
from evenveil import mitigation
from evenveil.catalogue import methods_in
from evenveil.estimator.wrapped import ask, fit_model
from evenveil.tasks.model_files.adapter import notion_of

METHODS = methods_in("pre-processing", "in-processing", "post-processing")

QUICKER = {
    "fair-autoencoder": {"steps": 400},
    "adversarial-debiasing": {"steps": 600},
    "fair-batch": {"steps": 600},
    "adafair": {"n_estimators": 60},
}
# What is left of the gap, at most. The rest must halve it.
GENTLE = {"impact-remover": 0.95, "individual-debiasing": 0.9, "reweighing": 0.7}
GENTLE |= {"situation-testing": 0.8, "correlation-remover": 0.7}
AIMED = [m for m in METHODS if m.trainable and (m.notion or "fairness" in m.defaults())]
AIMED = [m for m in AIMED if m.name != "adversarial-reweighting"]


@pytest.fixture(scope="module")
def plain(census):
    return census[1].chances(census[0].fit(mitigation.FairLogisticRegression(fairness=None)))


@pytest.mark.parametrize("method", AIMED, ids=lambda method: method.name)
def test_a_gap_narrows(census, plain, method):
    if "deep" in method.object:
        pytest.importorskip("torch")
    (train, test), model = census, method.classifier(**QUICKER.get(method.name, {}))
    fit_model(model, train.X, train.y, sensitive_features=train.groups)
    decided = ask(model, "predict", test.X, test.groups)
    if notion_of(model) == "demographic_parity":
        assert test.gap(decided) < GENTLE.get(method.name, 0.5) * test.gap(plain)
    else:  # the test rows hold too few well-paid women to pin down their true positive rate
        assert np.ptp(test.rates(decided, 0)) < 0.85 * np.ptp(test.rates(plain, 0))
        assert test.gap(decided, "equalized_odds") < 0.1
    assert test.accuracy(decided) > 0.8


def miscalibration(parts, residuals):
    return np.abs(np.bincount(parts, residuals)).sum() / len(parts)


@pytest.fixture(scope="module")
def numbers(census):
    """The same rows as numbers, and naive Bayes, which is poorly calibrated on them."""
    encoder = mitigation.CorrelationRemover(strength=0.0).fit(census[0].X)
    parts = [type(rows)(encoder.transform(rows.X), rows.y, rows.groups) for rows in census]
    return *parts, GaussianNB(var_smoothing=1e-8).fit(parts[0].X, parts[0].y)


@pytest.mark.parametrize("epsilon", [None, 1.0])
@pytest.mark.parametrize("method", ["platt", "binning", "isotonic"])
def test_each_group_is_calibrated(numbers, method, epsilon):
    train, test, model = numbers
    budget = {"epsilon": epsilon, "noise": epsilon and ev.InsecureSeed(0)}
    mended = train.fit(mitigation.GroupCalibrator(model, method=method, prefit=True, **budget))
    for group in np.unique(test.groups):
        rows = test[test.groups == group]
        before, after = model.predict_proba(rows.X)[:, 1], rows.scores(mended)
        errors = [miscalibration((s * 10).astype(int), s - rows.y) for s in (before, after)]
        assert errors[1] < errors[0] * (0.85 if method == "platt" else 0.5)


def test_subgroups_and_regions_are_calibrated(numbers):
    train, test, model = numbers
    makers = (mitigation.MultiaccuracyBoost, mitigation.FairRegions)
    boosted, divided = (make(model, prefit=True).fit(train.X, train.y) for make in makers)
    before = model.predict_proba(test.X)[:, 1] - test.y
    by_sex_and_age = (test.groups == "Male") * 10 + test.X[:, 0].astype(int) // 10
    for mended, parts in ((boosted, by_sex_and_age), (divided, divided.regions(test.X))):
        after = test.scores(mended) - test.y
        assert miscalibration(parts, after) < miscalibration(parts, before) / 2


def test_adversarial_reweighting_lifts_the_worst_off(census):
    pytest.importorskip("torch")
    from evenveil.deep import FairNetwork

    train, test = census
    worst = []
    for settings in ({"fairness": None}, {"method": "reweighting"}):
        scores = test.scores(FairNetwork(steps=600, **settings).fit(train.X, train.y))
        worst.append(max(test.rates(np.abs(scores - test.y), label).max() for label in (0, 1)))
    assert worst[1] < worst[0] - 0.01


def test_smoothing_brings_neighbours_closer(census):
    train, test = census[0], census[1][:4000]
    columns = ["age", "education_num", "hours_per_week"]
    points = test.X[columns].cast(float).to_numpy()
    nearest = NearestNeighbors(n_neighbors=5).fit(points / points.std(axis=0)).kneighbors()[1]
    rough = []
    for strength in (0.0, 1.0):
        scores = test.scores(
            train.fit(mitigation.NeighbourSmoothing(columns=columns, strength=strength))
        )
        rough.append(np.abs(scores[:, None] - scores[nearest]).mean())
    assert rough[1] < 0.75 * rough[0]
