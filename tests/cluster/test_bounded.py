import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans

import evenveil as ev
from evenveil.cluster import FairKMeans
from evenveil.cluster.assignment import Assigner
from evenveil.cluster.rounding import rounded
from evenveil.metrics.clustering import cluster_balance, representation_violation
from evenveil.metrics.makeup import Makeup, share_bounds
from evenveil.metrics.membership import Membership
from tests.cluster.oracle import fair_labellings, whole_programme


@given(
    st.integers(0, 10**6),
    st.integers(2, 5),
    st.lists(st.integers(2, 3), min_size=1, max_size=2),
    st.sampled_from([0.0, 0.05, 0.3]),
    st.booleans(),
)
def test_assignment_matches_the_whole_programme(seed, clusters, sizes, tolerance, ties):
    random = np.random.default_rng(seed)
    codes = [random.integers(size, size=150) for size in sizes]
    X = random.normal(size=(150, 2)) + np.c_[codes[0], codes[-1]]
    costs = cdist(X.round() if ties else X, random.normal(size=(clusters, 2)), "sqeuclidean")
    members = Membership.of_columns([pl.Series(str(k), c) for k, c in enumerate(codes)], 150)
    bounds = share_bounds(members, members.totals() / 150, tolerance)
    assigner = Assigner(members, *bounds)
    plan = assigner.solve(costs)
    least = whole_programme(costs, members.incidence[members.kinds], *bounds)
    assert plan.cost == pytest.approx(least, rel=1e-3)
    labels = rounded(assigner, costs, plan)
    assert Makeup.of(labels, members).violation(*bounds) < (2 if len(sizes) == 1 else 3)
    if len(sizes) == 1:
        assert costs[np.arange(150), labels].sum() <= plan.cost * (1 + 1e-6)


@pytest.mark.parametrize("seed", range(5))
def test_approximation_bounds_against_brute_force(seed, skewed):
    """A blind ρ-approximation gives ρ + 2 (Bera and others 2019); farthest-first has ρ = 2."""
    X, groups = skewed(8, seed=seed)
    apart, fair = cdist(X, X), list(fair_labellings(groups, 2, 0.4, 0.625))

    def best(labellings, total):
        return min(
            total([total(apart[labels == c], axis=0).min() for c in set(labels)])
            for labels in labellings
        )

    def cost(objective, tolerance):
        model = FairKMeans(2, tolerance, objective=objective, random_state=seed)
        return model.fit(X, sensitive_features=groups).inertia_

    assert cost("center", 0.2) <= 4 * best(fair, np.max)
    assert cost("median", 0.2) <= cost("median", 1.0) + 2 * best(fair, np.sum)


def test_the_bank_table(data):
    bank = pl.read_csv(data / "bank.csv", separator=";")
    X, groups = bank["age", "balance", "duration"], bank["marital", "default"]
    model = FairKMeans(4, random_state=0).fit(X, sensitive_features=groups)
    cost = np.square(X.to_numpy() - model.cluster_centers_[model.labels_]).sum()
    assert model.inertia_ == pytest.approx(cost)
    assert cost <= 1.11 * KMeans(4, n_init=10, random_state=0).fit(X.to_numpy()).inertia_
    assert representation_violation(model.labels_, sensitive_features=groups) <= 3


@pytest.mark.parametrize("objective", ["means", "median", "center"])
def test_bounds_hold_on_adult_and_roughly_on_new_rows(census, objective):
    (X, sex), (new, new_sex) = census
    fair = FairKMeans(4, 0.1, objective=objective, random_state=0).fit(X, sensitive_features=sex)
    assert representation_violation(fair.labels_, sensitive_features=sex, tolerance=0.1) < 2
    plain = KMeans(4, random_state=0).fit(X).predict(new)
    placed = fair.predict(new, sensitive_features=new_sex)
    missed = [
        representation_violation(p, sensitive_features=new_sex, tolerance=0.1)
        for p in (placed, plain)
    ]
    assert missed[0] < missed[1] / 4


def test_a_cap_on_every_group(skewed):
    X, groups = skewed(300, 3)
    labels = FairKMeans(3, bounds=(0, 0.4), objective="center").fit_predict(
        X, sensitive_features=groups
    )
    assert representation_violation(labels, sensitive_features=groups, bounds=(0, 0.4)) < 2


def test_probable_groups_are_bounded_in_expectation(skewed):
    X, _ = skewed(2000)
    chance = 1 / (1 + np.exp(2 - 2 * X[:, 0]))
    model = FairKMeans(3, 0.1, random_state=0).fit(X, group_probabilities=chance)
    for labels in (model.labels_, model.predict(X, group_probabilities=chance)):
        shares = np.bincount(labels, chance) / np.bincount(labels)
        assert np.all(np.abs(np.log(shares / chance.mean())) < -np.log(0.9) + 0.02)
    with pytest.raises(ev.InputError, match="not both"):
        model.fit(X, sensitive_features=X[:, 0] > 0, group_probabilities=chance)


def test_a_higher_cost_cap_buys_more_balance(skewed):
    X, groups = skewed(1000)
    plain, balances = FairKMeans(3, 1.0, random_state=0).fit(X).inertia_, []
    for cap in (1.02, 1.1, 1.3, 9.0):
        model = FairKMeans(3, 0.0, max_cost=cap, random_state=0).fit(X, sensitive_features=groups)
        assert model.inertia_ <= cap * plain
        balances.append(cluster_balance(model.labels_, sensitive_features=groups))
    assert balances == sorted(set(balances))
    assert balances[-1] > 0.98


def test_infeasible_bounds_name_the_group(skewed):
    X, groups = skewed(100)
    with pytest.raises(ev.InputError, match=r"'1' is 50\.0% of all rows"):
        FairKMeans(2, bounds={1: (0.6, 1)}).fit(X, sensitive_features=groups)
