import itertools
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.cluster.hierarchy import fcluster
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

import evenveil as ev
from evenveil.cluster import FairletClustering
from evenveil.cluster.decomposition import exact_fairlets
from evenveil.metrics.clustering import cluster_balance
from tests.cluster.oracle import fair_labellings


def balance(labels, groups):
    return cluster_balance(labels, sensitive_features=groups, relative=False)


@given(st.lists(st.integers(1, 120), min_size=2, max_size=4), st.floats(0.2, 1), st.booleans())
def test_every_fairlet_is_as_balanced_as_asked(sizes, part, ties):
    groups, wanted = np.repeat(range(len(sizes)), sizes), part * min(sizes) / max(sizes)
    X = np.random.default_rng(0).normal(size=(len(groups), 2)) + groups[:, None]
    model = FairletClustering(1, balance=wanted).fit(
        X.round() if ties else X, sensitive_features=groups
    )
    assert balance(model.fairlets_, groups) >= wanted - 1e-9


@pytest.mark.parametrize("seed", range(3))
def test_exact_fairlets_are_the_cheapest_stars(seed):
    X, groups = np.random.default_rng(seed).normal(size=(7, 2)), np.array([0] * 3 + [1] * 4)
    lengths, options = cdist(X[:3], X[3:]), []
    for chosen in itertools.product([0, 1], repeat=12):
        edges = np.reshape(chosen, (3, 4))
        if {*edges.sum(axis=0), *edges.sum(axis=1)} <= {1, 2}:
            options.append(((edges * lengths).sum(), chosen))
    graph = np.zeros((7, 7))
    graph[:3, 3:] = np.reshape(min(options)[1], (3, 4))
    best, found = connected_components(graph)[1], exact_fairlets(X, groups, Fraction(1, 2))
    assert np.array_equal(best[:, None] == best, found[:, None] == found)


@pytest.mark.parametrize("seed", range(5))
def test_k_median_is_within_the_published_factor(seed, skewed):
    """For perfect balance it is 3 + √3 (Chierichetti and others 2017)."""
    X, groups = skewed(8, seed=seed)
    best = min(
        sum(cdist(X[labels == c], X).sum(axis=0).min() for c in set(labels))
        for labels in fair_labellings(groups, 2, 0.5, 0.5)
    )
    model = FairletClustering(2, method="exact", objective="median", random_state=0)
    assert balance(model.fit_predict(X, sensitive_features=groups), groups) == 1
    assert model.inertia_ <= (3 + 3**0.5) * best


def test_the_tree_costs_little_more_than_exact_fairlets(skewed):
    X, groups = skewed(400)
    tree, exact = (
        FairletClustering(4, balance=1, method=method, random_state=0).fit(
            X, sensitive_features=groups
        )
        for method in ("tree", "exact")
    )
    assert tree.inertia_ < 1.1 * exact.inertia_


def test_every_level_of_the_hierarchy_is_balanced(census):
    X, sex = census[0]
    model = FairletClustering(5, balance=0.45, linkage="average").fit(X, sensitive_features=sex)
    for clusters in (2, 5, 30, 200):
        labels = fcluster(model.hierarchy_, clusters, "maxclust")[model.fairlets_]
        assert balance(labels, sex) >= 0.45


def test_what_cannot_be_done_is_refused(skewed):
    X, groups = skewed(1500, 3)
    with pytest.raises(ev.InputError, match=r"the most is 0\.5"):
        FairletClustering(balance=0.6).fit(X, sensitive_features=groups > 0)
    with pytest.raises(ev.InputError, match="two groups"):
        FairletClustering(method="exact").fit(X, sensitive_features=groups)
    with pytest.raises(ev.InputError, match="only 1 balanced"):
        FairletClustering(2).fit(X, sensitive_features=np.arange(1500) == 0)
