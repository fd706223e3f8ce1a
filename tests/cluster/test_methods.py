"""Each method against plain k-means on real rows, against its theorem, and on awkward input."""

import numpy as np
import polars as pl
import pytest
from scipy import linalg, sparse
from scipy.optimize import approx_fprime, minimize
from sklearn.cluster import KMeans, SpectralClustering
from sklearn.metrics import adjusted_rand_score

import evenveil as ev
from evenveil import cluster
from evenveil.catalogue import methods_in
from evenveil.cluster.balanced import _soft_cost
from evenveil.cluster.base import Points
from evenveil.cluster.social import Pulls
from evenveil.cluster.spectral import fair_embedding
from evenveil.metrics import clustering as notions
from evenveil.metrics.membership import Membership
from tests.contract import make

METHODS = methods_in("clustering")

EXACT = {method.name: method for method in METHODS if method.guarantee == "none"}


@pytest.fixture(scope="module")
def plain(census):
    return KMeans(4, n_init=10, random_state=0).fit(census[0][0])


def fitted(name, X, groups, clusters=4, **settings):
    return make(EXACT[name], n_clusters=clusters, **settings).fit(X, sensitive_features=groups)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("tree-fairlets", {}),
        ("variational-fair-clustering", {}),
        ("alternating-swaps", {}),
        ("antidote-search", {"fairness": "balance", "max_added": 0.3}),
    ],
)
def test_balance_rises_on_fitted_and_on_new_rows(census, plain, name, settings):
    (X, sex), (new, new_sex) = census
    model = fitted(name, X, sex, **settings)
    placed = model.predict(new, sensitive_features=new_sex)
    for labels, before, groups in (
        (model.labels_, plain.labels_, sex),
        (placed, plain.predict(new), new_sex),
    ):
        after, before = (
            notions.cluster_balance(p, sensitive_features=groups) for p in (labels, before)
        )
        assert after > before + 0.03
    assert model.inertia_ < 1.4 * plain.inertia_


@pytest.mark.parametrize("name", ["variational-fair-clustering", "alternating-swaps"])
def test_the_dial_trades_cost_for_balance(census, name):
    X, sex = census[0][0][:3000], census[0][1][:3000]
    models = [fitted(name, X, sex, strength=weight) for weight in (0, 0.2, 5)]
    skews = [notions.max_fairness_cost(m.labels_, sensitive_features=sex) for m in models]
    assert skews[0] > skews[1] > skews[2]
    assert models[0].inertia_ < models[1].inertia_ < models[2].inertia_


@pytest.mark.parametrize(
    "name", ["socially-fair-k-means", "rawlsian-k-means", "antidote-search", "antidote-convex"]
)
def test_the_worst_groups_cost_falls(census, plain, name):
    X, sex = census[0]
    after, before = (
        notions.social_cost(X, m.labels_, sensitive_features=sex, centers=m.cluster_centers_)
        for m in (fitted(name, X, sex), plain)
    )
    assert after < 0.998 * before


@pytest.mark.parametrize("name", ["antidote-search", "antidote-convex"])
def test_plain_k_means_keeps_the_centres_of_an_antidote(census, name):
    X, sex = census[0]
    model = fitted(name, X, sex)
    assert 0 < len(model.antidote_) <= 0.1 * len(X)
    assert np.all((model.antidote_ >= X.min(axis=0)) & (model.antidote_ <= X.max(axis=0)))
    again = KMeans(4, init=model.cluster_centers_).fit(np.vstack([X, model.antidote_]))
    assert again.cluster_centers_ == pytest.approx(model.cluster_centers_, abs=0.03)


@pytest.mark.parametrize("groups", [2, 4])
def test_fair_centres_solve_the_minimax_problem(skewed, groups):
    X, codes = skewed(200, groups)
    labels, members = (X[:, 1] > 0).astype(int), Membership.of_columns([pl.Series(codes)], 200)

    def costs(centres):
        return (
            np.bincount(codes, np.square(X - centres.reshape(2, 2)[labels]).sum(axis=1))
            / 200
            * groups
        )

    primal = minimize(
        lambda v: v[0],
        np.r_[99, np.zeros(4)],
        constraints={"type": "ineq", "fun": lambda v: v[0] - costs(v[1:])},
    )
    found = Pulls.of(X, members, np.zeros((2, 2)), labels).fairest_shifts()
    assert costs(found).max() == pytest.approx(primal.fun, rel=1e-4)


def test_the_variational_gradient(skewed):
    X, codes = skewed(60, 3)
    terms = np.square(X), Membership.of_columns([pl.Series(codes)], 60), 2.0, 0.7
    prices = np.random.default_rng(0).normal(size=8)
    numeric = approx_fprime(prices, lambda p: _soft_cost(p, *terms)[0])
    assert _soft_cost(prices, *terms)[1] == pytest.approx(numeric, abs=1e-5)


def planted(size):
    """The block model of Kleindessner and others (2019): groups bind more than clusters do."""
    clusters, groups = np.arange(size) % 2, np.arange(size) // 2 % 2
    chance = 0.05 + 0.3 * (groups[:, None] == groups) + 0.2 * (clusters[:, None] == clusters)
    edges = np.triu(np.random.default_rng(0).random((size, size)) < chance, 1)
    return (edges | edges.T).astype(float), clusters, groups


@pytest.mark.parametrize("size", [160, 400])
def test_spectral_finds_the_fair_clusters_that_plain_spectral_misses(size):
    graph, clusters, groups = planted(size)
    model = cluster.FairSpectralClustering(2, affinity="precomputed", random_state=0)
    assert adjusted_rand_score(clusters, model.fit_predict(graph, sensitive_features=groups)) > 0.9
    blind = SpectralClustering(2, affinity="precomputed", random_state=0).fit_predict(graph)
    assert adjusted_rand_score(clusters, blind) < 0.1


def test_the_embedding_is_that_of_the_null_space_method():
    graph, _, groups = planted(300)
    members = Membership.of_columns([pl.Series(groups)], 300)
    points = Points(graph[:, :0], members, 2, np.random.RandomState(0), [])
    found = fair_embedding(sparse.csr_array(graph), points)
    graph = graph + 0.02 * graph.mean()
    free, degrees = linalg.null_space([groups - 0.5]), np.diag(graph.sum(axis=1))
    vectors = linalg.eigh(free.T @ (degrees - graph) @ free, free.T @ degrees @ free)[1]
    assert linalg.subspace_angles(found, free @ vectors[:, :2]).max() < 1e-3


def test_spectral_is_more_balanced_on_adult(census, plain):
    X, sex = census[0]
    X = X + np.random.default_rng(0).normal(0, 0.05, X.shape)
    fair, *blind = (
        notions.max_fairness_cost(model.labels_, sensitive_features=sex)
        for model in (
            fitted("fair-spectral-clustering", X, sex),
            fitted("fair-spectral-clustering", X, None),
            plain,
        )
    )
    assert fair < min(blind)


@pytest.mark.parametrize("seed", range(20))
def test_greedy_capture_is_within_its_bound(seed):
    random = np.random.default_rng(seed)
    X = (random.standard_cauchy(size=(random.integers(8, 40), 2)) * 3).round(seed % 2)
    clusters = int(random.integers(2, 8))
    greedy, local = (
        notions.proportionality(
            X, fitted(name, X, None, clusters).cluster_centers_, n_clusters=clusters
        )
        for name in ("greedy-capture", "local-capture")
    )
    assert greedy <= 1 + 2**0.5
    assert local <= max(greedy, 1)


def test_capture_is_more_proportional_than_k_means_on_skewed_rows(data):
    X = pl.read_csv(data / "bank.csv", separator=";")["age", "balance", "duration"][
        :1000
    ].to_numpy()
    blind = notions.proportionality(X, KMeans(8, random_state=0).fit(X).cluster_centers_)
    for name in ("greedy-capture", "local-capture"):
        assert notions.proportionality(X, fitted(name, X, None, 8).cluster_centers_) < blind


@pytest.mark.parametrize("divergence", ["total_variation", "kl"])
def test_fuzzy_memberships_are_lipschitz_where_hard_ones_are_not(census, plain, divergence):
    terms, new = {"lipschitz": 2.0, "divergence": divergence}, census[1][0][:500]
    soft = fitted("fuzzy-k-means", census[0][0], None, **terms).predict_proba(new)
    assert notions.fuzzy_violations(new, soft, **terms) == 0
    assert notions.fuzzy_violations(new, np.eye(4)[plain.predict(new)], **terms) > 0
    assert soft.max(axis=1).mean() > 0.45


@pytest.mark.parametrize("name", EXACT)
def test_awkward_input(name, skewed):
    X, groups = skewed(40)
    with pytest.raises(ev.InputError, match="more clusters than rows"):
        fitted(name, X[:3], groups[:3])
    same = fitted(name, np.ones((40, 2)), groups)
    if len(same.cluster_centers_) < 4:
        assert "of the 4 clusters hold rows" in same._state.notes[-1]
    assert set(same.labels_) == set(range(len(same.cluster_centers_)))

    X[0, 0], named = np.nan, [None, "", *np.array(["a", "b"])[groups[2:]].tolist()]
    with pytest.warns(ev.EvenveilWarning) as told:
        model = fitted(name, X, named, 2)
    assert "column's mean" in str(told[0].message)
    assert "2 rows have no" in str(told[1].message)
    assert np.isfinite(model.cluster_centers_).all()
    with pytest.raises(ev.InputError, match="'tall'"):
        fitted(name, pl.DataFrame({"height": ["1", "tall"] * 20}), groups)
