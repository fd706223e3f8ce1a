"""The mitigations against peers, brute force and theorems."""

import itertools

import numpy as np
import pandas as pd
import polars as pl
import pytest
from fairlearn import preprocessing, reductions
from scipy import optimize, special, stats
from scipy.spatial.distance import pdist, squareform
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

import evenveil as ev
from evenveil import mitigation
from evenveil.mitigation.core.parity import Parity
from evenveil.mitigation.inprocessing import penalties
from evenveil.mitigation.inprocessing.regression import unfairness
from evenveil.mitigation.preprocessing.prototypes import objective
from evenveil.mitigation.preprocessing.relabelling import massaged


def test_reweighing_gives_the_weights_of_kamiran_and_calders():
    """Their ten applicants: 4 of 5 men are hired, and 2 of 5 women."""
    sex, hired = ["m"] * 5 + ["f"] * 5, [1, 1, 1, 1, 0, 0, 0, 1, 0, 1]
    model = mitigation.Reweighing().fit(np.arange(10)[:, None], hired, sensitive_features=sex)
    weights = {(g, label): weight for g, label, weight in model.weights_.iter_rows()}
    assert weights == pytest.approx({("m", 1): 0.75, ("m", 0): 2, ("f", 1): 1.5, ("f", 0): 2 / 3})


def test_weights_reach_the_end_of_a_pipeline_or_else_rows_are_thinned(sample):
    rows = sample(8000)
    inner = make_pipeline(StandardScaler(), LogisticRegression())
    model = rows.fit(mitigation.Reweighing(inner))
    weights = model.weights_["weight"].to_numpy()[2 * rows.groups + rows.y]
    inner.fit(rows.X, rows.y, logisticregression__sample_weight=weights)
    assert rows.scores(model) == pytest.approx(inner.predict_proba(rows.X)[:, 1])
    thinned = rows.chances(rows.fit(mitigation.Reweighing(KNeighborsClassifier(50))))
    assert rows.gap(thinned) == pytest.approx(rows.gap(rows.chances(model)), abs=0.06)


def test_massaging_flips_the_borderline_and_keeps_the_total():
    labels, scores = np.array([1, 1, 1, 0, 1, 0, 0, 0]), np.array([9, 3, 7, 1, 8, 2, 6, 4]) / 10
    flipped = massaged(labels, [np.arange(4), np.arange(4, 8)], scores)
    assert flipped.tolist() == [1, 0, 1, 0, 1, 0, 1, 0]


def test_situation_testing_finds_planted_discrimination():
    rng = np.random.default_rng(0)
    X, groups = rng.random((3000, 2)), rng.integers(2, size=3000)
    deserved = X[:, 0] > 0.5
    y = deserved & ~((groups == 0) & (X[:, 1] > 0.5))
    model = mitigation.Relabelling(
        KNeighborsClassifier(15), method="situation_testing", threshold=0.5
    )
    assert np.mean(model.fit(X, y, sensitive_features=groups).predict(X) == deserved) > 0.96


@pytest.mark.parametrize("epsilon", [None, 2.0])
def test_repair_matches_the_groups_and_keeps_their_order_on_new_rows(sample, epsilon):
    train, new = sample(20_000, 3), sample(9000, 3, seed=1)
    budget = {"epsilon": epsilon, "noise": epsilon and ev.InsecureSeed(0)}
    remover = train.fit(mitigation.ImpactRemover(**budget))
    repaired = remover.transform(new.X, sensitive_features=new.groups)[:, 0]
    parts = [repaired[new.groups == group] for group in range(3)]
    assert stats.ks_2samp(parts[0], parts[2]).statistic < 0.06
    assert stats.ks_2samp(parts[0], new.X[new.groups == 1, 0]).statistic < 0.06  # the median group
    assert np.all(np.diff(parts[0][np.argsort(new.X[new.groups == 0, 0])]) >= -1e-12)
    one = remover.transform(new.X[:1], sensitive_features=new.groups[:1])
    assert one[0, 0] == repaired[0]


def test_repair_shares_out_ties_and_returns_the_frame_it_was_given(sample):
    rows = sample(8000)
    frame = pd.DataFrame({"grade": (rows.X[:, 0] > 0.5) * 1, "other": rows.X[:, 2], "job": "clerk"})
    frame = frame.assign(sex=rows.groups).set_index(np.arange(8000)[::-1])
    repaired = mitigation.ImpactRemover().fit_transform(frame, sensitive_features="sex")
    assert repaired.columns.tolist() == ["grade", "other", "job"]
    assert repaired.index.equals(frame.index)
    assert rows.gap(repaired["grade"].to_numpy()) < 0.02 < 0.5 < rows.gap(frame["grade"].to_numpy())


@pytest.mark.parametrize("strength", [0.4, 1.0])
def test_correlation_removal_matches_fairlearn(sample, strength):
    rows = sample()
    sensitive = np.column_stack([rows.groups, rows.X[:, 1] + rows.X[:, 3]])
    X = rows.X[:, :3]
    peer = preprocessing.CorrelationRemover(sensitive_feature_ids=[0, 1], alpha=strength)
    ours = mitigation.CorrelationRemover(strength=strength).fit_transform(
        X, sensitive_features=sensitive
    )
    assert ours == pytest.approx(peer.fit_transform(np.hstack([sensitive, X])))


def test_a_counterfactual_twin_gets_the_same_score():
    rng = np.random.default_rng(0)
    noise, actual = rng.normal(size=(3, 20_000)), rng.integers(2, size=20_000)

    def world(group):
        grade = 2 * group + noise[0]
        return pl.DataFrame(
            {"grade": grade, "pay": grade - group + noise[1], "age": noise[2], "sex": group}
        )

    y = world(actual)["pay"].to_numpy() + noise[2] > 0.5
    causes = {"grade": ["sex"], "pay": ["grade", "sex"]}
    model = mitigation.CounterfactualClassifier(causes=causes)
    model.fit(world(actual), y, sensitive_features="sex")
    first, second = (model.predict_proba(world(group))[:, 1] for group in (actual, 1 - actual))
    assert np.abs(first - second).mean() < 0.03  # the slopes are estimated
    assert np.mean((world(1 - actual)["pay"].to_numpy() + noise[2] > 0.5) != y) > 0.2
    assert np.mean((first > 0.5) == y) > 0.85


@pytest.mark.parametrize("notion", ["demographic_parity", "equalized_odds"])
@pytest.mark.parametrize("name", [*penalties.PENALTIES, "prototypes"])
def test_slopes_match_finite_differences(sample, name, notion):
    rows, rng = sample(60, 3), np.random.default_rng(0)
    parity, point = Parity(rows.groups, rows.y, notion, lambda _: None), rng.normal(size=60)
    if name == "prototypes":
        loss, point = objective(rows.X, parity, 1.0, 0.5), point[:15] / 2
    else:
        loss = lambda margins: penalties.PENALTIES[name](parity, margins)  # noqa: E731
    slopes = optimize.approx_fprime(point, lambda at: loss(at)[0], 1e-7)
    assert loss(point)[1] == pytest.approx(slopes, abs=1e-5)
    assert np.abs(slopes).max() > 1e-4


def test_with_no_notion_it_is_scikit_learns_logistic_regression(sample):
    rows = sample()
    peer = make_pipeline(StandardScaler(), LogisticRegression(tol=1e-10)).fit(rows.X, rows.y)
    model = rows.fit(mitigation.FairLogisticRegression(fairness=None))
    assert rows.scores(model) == pytest.approx(peer.predict_proba(rows.X)[:, 1], abs=1e-5)
    assert special.expit(rows.X @ model.coef_[0] + model.intercept_) == pytest.approx(
        rows.scores(model)
    )


def test_the_covariance_constraint_matches_a_general_solver(sample):
    rows = sample(1000)
    design = np.column_stack([rows.X, np.ones(1000)])
    covariance = (rows.groups - rows.groups.mean()) @ design / 1000

    def loss(w):
        return np.mean(np.logaddexp(0, design @ w) - rows.y * (design @ w))

    bound = covariance @ optimize.minimize(loss, np.zeros(5)).x / 4
    limit = optimize.LinearConstraint(covariance[None], -bound, bound)
    best = optimize.minimize(loss, np.zeros(5), constraints=limit, tol=1e-10).x
    model = rows.fit(mitigation.FairLogisticRegression(penalty="covariance", strength=3, C=1e9))
    assert np.append(model.coef_, model.intercept_) == pytest.approx(best, abs=0.01)


@pytest.mark.parametrize("notion", ["demographic_parity", "equal_opportunity", "equalized_odds"])
@pytest.mark.parametrize(
    "model",
    [
        *(
            mitigation.FairLogisticRegression(penalty=p)
            for p in [*penalties.PENALTIES, "covariance"]
        ),
        mitigation.AdaptiveReweighing(),
        mitigation.FairReduction(),
        mitigation.FairTree(),
    ],
    ids=repr,
)
def test_a_tolerance_is_met_and_not_overshot_for_three_groups(sample, model, notion):
    rows = sample(3000, 3)
    chances = rows.chances(rows.fit(model.set_params(fairness=notion, max_gap=0.1)))
    assert 0.03 < rows.gap(chances, notion) < 0.115
    assert rows.accuracy(chances) > 0.69


@pytest.mark.parametrize("penalty", ["individual", "group"])
def test_the_regression_penalty_is_the_sum_over_pairs(sample, penalty):
    rows, weights = sample(90, 3), np.array([1.0, -2.0, 0.5, 3.0])
    targets, predicted, expected = rows.X[:, 1], rows.X @ weights, []
    for first, second in itertools.combinations([rows.groups == g for g in range(3)], 2):
        alike = np.exp(-np.square(targets[first, None] - targets[second]))
        apart = predicted[first, None] - predicted[second]
        expected.append(
            np.mean(alike * apart) ** 2 if penalty == "group" else np.mean(alike * apart**2)
        )
    form = unfairness(rows.X, targets, rows.groups, penalty)
    assert weights @ form @ weights == pytest.approx(np.mean(expected))


def test_fair_regression_is_a_ridge_that_narrows_the_gap_among_like_targets(sample):
    train, test = sample(), sample(seed=1)
    peer = make_pipeline(StandardScaler(), Ridge()).fit(train.X, train.y)
    plain, fair = (
        train.fit(mitigation.FairRegression(strength=s)).predict(test.X) for s in (0, 50)
    )
    assert plain == pytest.approx(peer.predict(test.X))
    assert test.gap(fair, "equalized_odds") < test.gap(plain, "equalized_odds") / 3


def test_with_no_notion_the_tree_is_scikit_learns(sample):
    rows = sample(1000)
    rows.X = rows.X.round(0)
    settings = {"max_depth": 4, "min_samples_leaf": 20}
    peer = DecisionTreeClassifier(criterion="entropy", **settings).fit(rows.X, rows.y)
    ours = rows.fit(mitigation.FairTree(fairness=None, **settings))
    assert rows.accuracy(rows.chances(ours)) == pytest.approx(peer.score(rows.X, rows.y))


@pytest.mark.parametrize(
    ("notion", "moment"),
    [
        ("demographic_parity", reductions.DemographicParity),
        ("equalized_odds", reductions.EqualizedOdds),
    ],
)
def test_the_reduction_is_as_good_as_fairlearns(sample, notion, moment):
    rows = sample(3000)
    peer = rows.fit(reductions.ExponentiatedGradient(LogisticRegression(), moment()))
    theirs = peer._pmf_predict(rows.X)[:, 1]
    model = mitigation.FairReduction(
        LogisticRegression(), fairness=notion, max_gap=rows.gap(theirs, notion)
    )
    ours = rows.chances(rows.fit(model))
    assert rows.gap(ours, notion) <= rows.gap(theirs, notion) + 1e-6
    assert rows.accuracy(ours) > rows.accuracy(theirs) - 0.004


@pytest.mark.parametrize("method", ["platt", "isotonic"])
def test_each_groups_curve_is_scikit_learns(sample, method):
    rows, other = sample(), sample(300, seed=1)
    model = LogisticRegression(C=0.01).fit(other.X, other.y)
    ours = rows.fit(mitigation.GroupCalibrator(model, method=method, prefit=True))
    for part in (rows[rows.groups == group] for group in (0, 1)):
        scores, margins = (
            model.predict_proba(part.X)[:, 1],
            model.decision_function(part.X)[:, None],
        )
        expected = IsotonicRegression().fit_transform(scores, part.y)
        if method == "platt":
            expected = LogisticRegression(C=1e9).fit(margins, part.y).predict_proba(margins)[:, 1]
        assert part.scores(ours) == pytest.approx(
            expected, abs=0.004 if method == "platt" else 1e-9
        )


@pytest.mark.parametrize("epsilon", [None, 2.0])
def test_calibrated_odds_equalises_the_cost_and_keeps_each_mean(sample, epsilon):
    train, test = sample(30_000), sample(30_000, seed=1)
    budget = {"epsilon": epsilon, "noise": epsilon and ev.InsecureSeed(0)}
    inner = LogisticRegression().fit(train.X, train.y)
    model = train.fit(mitigation.CalibratedOdds(inner, cost=0.5, prefit=True, **budget))

    def costs(scores):
        return (test.rates(scores, 0) + 1 - test.rates(scores, 1)) / 2

    scores = test.scores(model)
    assert np.ptp(costs(scores)) < 0.006 < np.ptp(costs(inner.predict_proba(test.X)[:, 1]))
    assert test.rates(scores) == pytest.approx(test.rates(test.y), abs=0.01)
    assert np.array_equal(model.predict(test.X, sensitive_features=test.groups), scores > 0.5)


@pytest.mark.parametrize("reference", [None, (1.0, 2.0)])
def test_a_polynomial_keeps_to_its_constant_everywhere(sample, reference):
    rows, new = sample(), 3 * sample(400, seed=1).X
    model = mitigation.FairPolynomial(locations=["x0", "x1"], constant=0.7, reference=reference)
    scores = rows.fit(model).predict_proba(new)[:, 1:]
    points, span = new[:, :2], np.ptp(rows.X[:, :2], axis=0).max()
    if reference:
        points = np.linalg.norm(points - reference, axis=1)[:, None]
        span = np.linalg.norm(rows.X[:, :2] - reference, axis=1).max()
    slopes = pdist(scores) / (pdist(points) / span)
    assert 0.3 < slopes.max() <= 0.7 + 1e-9


def test_smoothing_solves_the_dense_system(sample):
    rows = sample(80)
    inner = LogisticRegression().fit(rows.X, rows.y)
    state = rows.fit(
        mitigation.NeighbourSmoothing(inner, prefit=True, n_neighbors=6, strength=2.0)
    )._state
    apart = squareform(pdist(state.anchors, "sqeuclidean"))
    links = np.maximum(1 - apart / np.sort(apart, axis=1)[:, 6:7], 0) / 2
    links = (links + links.T) / 2
    odds = inner.decision_function(state.anchors * rows.X.std(axis=0) + rows.X.mean(axis=0))
    expected = np.linalg.solve(np.eye(80) + 2.0 * (np.diag(links.sum(axis=1)) - links), odds)
    assert state.odds == pytest.approx(expected, abs=1e-5)


def test_individual_debiasing_undoes_direct_discrimination_and_lowers_nobody():
    rng = np.random.default_rng(0)
    X, groups = rng.normal(size=(6000, 2)), rng.integers(2, size=6000)
    y = 2 * X[:, 0] + 1.5 * groups - 1 > rng.logistic(size=6000)
    plain, fair = (
        mitigation.IndividualDebiasing(max_gap=gap)
        .fit(X, y, sensitive_features=groups)
        .predict(X, sensitive_features=groups)
        for gap in (1.0, 0.05)
    )
    assert np.all(fair >= plain)
    assert np.array_equal(fair[groups == 1], plain[groups == 1])
    assert fair[groups == 1].mean() - fair[groups == 0].mean() == pytest.approx(0.05, abs=0.002)


@pytest.mark.parametrize(
    ("model", "told"),
    [
        (mitigation.FairLogisticRegression(max_iter=2), "did not converge"),
        (mitigation.FairPrototypes(max_iter=2), "did not converge"),
        (mitigation.FairReduction(max_iter=1), "did not converge"),
        (mitigation.MultiaccuracyBoost(LogisticRegression(C=1e-4), max_iter=1), "did not converge"),
        (mitigation.IndividualDebiasing(), "constraint was not met"),
        (mitigation.AdaptiveReweighing(max_iter=1, max_gap=0.01), "constraint was not met"),
        (mitigation.CalibratedOdds(), "infeasible"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_shortfall_is_warned_of_and_kept(sample, model, told):
    with pytest.warns(ev.EvenveilWarning, match=told):
        sample().fit(model)
    assert told in " ".join(ev.inspect(model).to_dict()["notes"])
