"""With a huge ε each learner matches its scikit-learn twin, and at ε = 1 it is still of use."""

import numpy as np
import polars as pl
import pytest
from sklearn import datasets, decomposition, ensemble, linear_model, naive_bayes, svm, tree
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KBinsDiscretizer, StandardScaler

import evenveil as ev
from evenveil import models
from tests.people import FEATURES, applicants

SEED = ev.InsecureSeed(0)
HUGE = {"epsilon": 1e7, "noise": SEED}
TRAIN, TEST = applicants(4000), applicants(4000, seed=1)


def plain(people):
    return people[FEATURES].to_dummies("job").to_numpy().astype(float)


def scaled(model):
    return make_pipeline(StandardScaler(), model)


def target(people, classes):
    if classes == 2:
        return people["repaid"].to_numpy()
    return np.where((people["repaid"] == "no") & (people["age"] > 50), "late", people["repaid"])


LOGISTIC = scaled(linear_model.LogisticRegression())
TWINS = {
    "objective": (models.PrivateLogisticRegression(method="objective"), LOGISTIC),
    "output": (models.PrivateLogisticRegression(method="output"), LOGISTIC),
    "descent": (models.PrivateLogisticRegression(method="descent"), LOGISTIC),
    "linear svm": (models.PrivateSVM(kernel="linear"), scaled(svm.LinearSVC())),
    "svm": (models.PrivateSVM(n_components=100, random_state=0), scaled(svm.SVC())),
    "tree": (
        models.PrivateForest(n_estimators=1, max_depth=5, max_features=1.0),
        tree.DecisionTreeClassifier(max_depth=5, random_state=0),
    ),
    "forest": (
        models.PrivateForest(max_depth=6, random_state=0),
        ensemble.RandomForestClassifier(20, max_depth=6, random_state=0),
    ),
    "random splits": (
        models.PrivateForest(splitter="random", n_estimators=20, max_depth=8, random_state=0),
        ensemble.ExtraTreesClassifier(20, max_depth=8, max_features=1, random_state=0),
    ),
    "boosting": (
        models.PrivateBoostedTrees(n_estimators=30),
        ensemble.HistGradientBoostingClassifier(max_iter=50, max_depth=4),
    ),
    "bayes": (
        models.PrivateNaiveBayes(),
        make_pipeline(
            KBinsDiscretizer(10, encode="ordinal", strategy="uniform"), naive_bayes.CategoricalNB()
        ),
    ),
    "scorecard": (models.PrivateScorecardClassifier(), LOGISTIC),
}


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("name", TWINS)
def test_a_classifier_approaches_its_twin(name, classes):
    ours, twin = TWINS[name]
    y, truth = target(TRAIN, classes), target(TEST, classes)
    wanted = twin.fit(plain(TRAIN), y).score(plain(TEST), truth)
    ours.set_params(**HUGE).fit(TRAIN[FEATURES], y)
    assert ours.score(TEST[FEATURES], truth) > wanted - 0.012
    assert ours.predict_proba(TEST[FEATURES]).sum(axis=1) == pytest.approx(1)


@pytest.mark.parametrize("method", ["objective", "output", "descent"])
def test_logistic_weights_approach_the_exact_ones_in_the_columns_units(method):
    X = TRAIN.select(pl.col("income").log(), "age")
    exact = linear_model.LogisticRegression(C=1e6, tol=1e-8).fit(X, TRAIN["repaid"])
    ours = models.PrivateLogisticRegression(method=method, **HUGE).fit(X, TRAIN["repaid"])
    assert ours.terms_.tolist() == ["income", "age"]
    assert ours.coef_ == pytest.approx(exact.coef_, rel=0.02)
    assert ours.intercept_ == pytest.approx(exact.intercept_, rel=0.02)


@pytest.mark.parametrize("method", ["moments", "projection", "preconditioned"])
def test_least_squares_approaches_the_exact_line(method):
    X, y = datasets.make_regression(3000, 4, noise=30, bias=500, random_state=0)
    X = X * [1, 100, 0.01, 3] + [0, 1e3, 7, -50]
    exact = linear_model.LinearRegression().fit(X, y)
    ours = models.PrivateLinearRegression(method=method, **HUGE).fit(X, y)
    assert ours.coef_ == pytest.approx(exact.coef_, rel=0.04)
    assert ours.score(X, y) > exact.score(X, y) - 0.002


def test_preconditioning_helps_where_features_are_collinear():
    rng = np.random.default_rng(0)
    common, own = rng.normal(size=(20_000, 1)), 0.03 * rng.normal(size=(20_000, 4))
    X, y = common + own, own @ [30, -30, 30, -30]
    scores = [
        models.PrivateLinearRegression(2, method=method, noise=SEED).fit(X, y).score(X, y)
        for method in ("moments", "preconditioned")
    ]
    assert scores[1] > max(scores[0] + 0.05, 0.9)


def test_the_scorecard_fits_a_curve_that_a_line_cannot():
    X, y = datasets.make_friedman1(8000, 5, noise=1, random_state=0)
    boosted = ensemble.HistGradientBoostingRegressor().fit(X[:6000], y[:6000])
    line = linear_model.LinearRegression().fit(X[:6000], y[:6000])
    for epsilon, floor in [(1e7, boosted.score(X[6000:], y[6000:]) - 0.035), (2, line.score(X, y))]:
        ours = models.PrivateScorecardRegressor(epsilon, noise=SEED).fit(X[:6000], y[:6000])
        assert ours.score(X[6000:], y[6000:]) > floor


@pytest.mark.parametrize("standardize", [False, True])
def test_principal_components_approach_the_exact_ones(standardize):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5000, 4)) * [9, 4, 2, 1] @ np.linalg.qr(rng.normal(size=(4, 4)))[0] + 50
    given = StandardScaler().fit_transform(X) if standardize else X
    exact = decomposition.PCA(2).fit(given)
    ours = models.PrivatePCA(n_components=2, standardize=standardize, **HUGE).fit(X)
    assert ours.components_ == pytest.approx(exact.components_, abs=0.01)
    assert ours.explained_variance_ == pytest.approx(exact.explained_variance_, rel=0.01)
    assert np.abs(ours.transform(X) - exact.transform(given)).mean() < 0.02
    noisy = ours.set_params(epsilon=1, delta=0).fit(X)
    assert noisy.components_[0] @ exact.components_[0] > 0.97


def test_the_scaler_and_the_encoder_approach_the_exact_ones():
    encoder = models.PrivateEncoder(**HUGE).fit(TRAIN[FEATURES])
    names = ["income", "age", "job=clerk", "job=driver", "job=nurse"]
    assert encoder.get_feature_names_out().tolist() == names
    assert np.isclose(encoder.transform(TEST[FEATURES]), plain(TEST)).mean() > 0.999
    exact = StandardScaler().fit(plain(TRAIN)[:, :2])
    for settings, error in [(HUGE, 0.01), ({"epsilon": 2, "delta": 0, "noise": SEED}, 0.15)]:
        scaler = models.PrivateScaler(**settings).fit(TRAIN[FEATURES])
        assert scaler.mean_ == pytest.approx([*exact.mean_, 0, 0, 0], rel=error)
        assert scaler.scale_ == pytest.approx([*exact.scale_, 1, 1, 1], rel=error)


@pytest.mark.parametrize(("epsilon", "loss"), [(1e7, 0.02), (1, 0.08)])
def test_anomalies_are_found_as_by_a_one_class_svm(epsilon, loss):
    X = datasets.make_blobs(6000, 3, centers=2, random_state=1)[0]
    strange = np.random.default_rng(0).uniform(X.min(axis=0), X.max(axis=0), (500, 3))
    new, usual = np.vstack([X[5000:], strange]), np.arange(1500) < 1000
    twin = scaled(svm.OneClassSVM(gamma=1.0)).fit(X[:2000])
    ours = models.PrivateSVDD(epsilon, delta=0, gamma=1.0, noise=SEED, random_state=0).fit(X[:5000])
    wanted = roc_auc_score(usual, twin.score_samples(new))
    assert roc_auc_score(usual, ours.score_samples(new)) > wanted - loss
    assert np.mean(ours.predict(X[5000:]) == -1) == pytest.approx(0.1, abs=0.04)


@pytest.mark.parametrize(("epsilon", "floor"), [(1e7, 0.98), (1, 0.93)])
def test_peaks_tell_apart_classes_that_no_line_can(epsilon, floor):
    X, y = datasets.make_moons(6000, noise=0.1, random_state=0)
    ours = models.PrivateSVDDClassifier(epsilon, delta=0, noise=SEED, random_state=0)
    assert ours.fit(X[:5000], y[:5000]).score(X[5000:], y[5000:]) > floor


@pytest.mark.parametrize(
    ("model", "floor"),
    [(models.PrivateLogisticRegression(), 0.836), (models.PrivateForest(random_state=0), 0.80)],
    ids=["logistic", "forest"],
)
def test_adult_at_pure_epsilon_with_nothing_declared(adult, model, floor):
    train, test = adult
    model.set_params(epsilon=1, delta=0, noise=SEED)
    model.fit(train.drop("income", "sex"), train["income"])
    assert model.classes_.tolist() == ["<=50K", ">50K"]
    assert np.mean(model.predict(test) == test["income"].str.strip_chars(".").to_numpy()) >= floor
