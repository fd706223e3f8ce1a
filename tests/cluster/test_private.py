import math

import numpy as np
import polars as pl
import pytest
from scipy import linalg, stats
from sklearn.cluster import KMeans
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

import evenveil as ev
from evenveil.cluster import PrivateCorrelationClustering, PrivateKMeans, PrivateSubspaceClustering
from evenveil.cluster.private import correlation
from evenveil.cluster.private.steps import Hidden
from evenveil.cluster.space import PointSpace
from evenveil.metrics.clustering import max_fairness_cost, social_cost
from evenveil.privacy.accountant.subsampling import Sampled
from evenveil.privacy.config import PrivacyConfig
from evenveil.privacy.noise import Noise
from evenveil.tables.notation import Notation
from evenveil.tables.table import Table
from tests.people import applicants
from tests.privacy import oracle
from tests.privacy.replay import replay

SEEDED = {"noise": ev.InsecureSeed(0), "random_state": 0}
UNITS = {
    "usual": {"income": "90000", "age": "70", "sex": "male"},
    "extreme": {"income": "1e308", "age": "-inf", "sex": "agender"},
    "words": {"income": "lots", "age": None, "sex": None},
}
MODELS = {
    "fair": lambda: PrivateKMeans(3, scale=True),
    "social": lambda: PrivateKMeans(3, method="grid", fairness="social"),
    "median": lambda: PrivateKMeans(3, method="lloyd", objective="median", fairness=None),
    "subspace": PrivateSubspaceClustering,
}


@pytest.mark.parametrize("unit", UNITS)
@pytest.mark.parametrize("name", MODELS)
def test_one_row_changes_a_fit_only_through_the_mechanisms(name, unit, tmp_path):
    def release(rows):
        model = MODELS[name]().set_params(epsilon=8.0, random_state=0)
        ev.save(model.fit(rows, sensitive_features="sex"), tmp_path / "model")
        return (tmp_path / "model").read_bytes()

    table = applicants(3000)["income", "age", "sex"].cast(pl.String)
    neighbour = pl.concat([table, pl.DataFrame([UNITS[unit]], schema=table.schema)])
    first, second, looks = replay(release, table, neighbour)
    assert first == second
    assert all(look.shift <= look.sensitivity * (1 + 1e-9) for look in looks)
    assert sum((look.shift / look.scale) ** 2 for look in looks) <= oracle.allowed_mu(8.0) ** 2
    assert sum((look.sensitivity / look.scale) ** 2 for look in looks) == pytest.approx(
        oracle.allowed_mu(8.0) ** 2, rel=1e-3
    )


def noise_is_enough(monkeypatch):
    """Look at no rows at all: what comes back is the noise."""
    space = PointSpace(("x",), Notation(), *np.array([[-1.0], [1.0], [0.0], [1.0]]))
    empty = np.empty(0, dtype=int)
    hidden, mu = (
        Hidden(oracle.budget(), np.empty((0, 1)), empty, space, (), 1.0),
        oracle.allowed_mu(1.0),
    )
    counts = hidden.makeup(empty, 2000, 0.25).arrays[0].ravel()
    sums = hidden._sums(0.25, np.empty((0, 2)), [1, 0.5], empty, 1000).arrays[0].ravel()

    moments, eigh = [], np.linalg.eigh
    monkeypatch.setattr(np.linalg, "eigh", lambda m: moments.append(m) or eigh(m))
    PrivateSubspaceClustering().fit(np.zeros((5, 40)))
    spread = (0.985 / 8) ** -0.5 / mu  # the last four steps have half of what discovery left
    apart = moments[-1][:, *np.triu_indices(40, 1)].ravel() * 2**0.5
    return [
        oracle.has_spread(*pair)
        for pair in ((counts, 2 / mu), (sums, 2 * 1.25**0.5 / mu), (apart, spread))
    ]


def test_the_noise_is_as_large_as_epsilon_needs_and_less_is_caught(monkeypatch):
    assert all(noise_is_enough(monkeypatch))
    oracle.weaken_noise(monkeypatch)
    assert not any(noise_is_enough(monkeypatch))


@pytest.mark.parametrize(
    "settings", [{}, {"method": "grid"}, {"method": "lloyd"}, {"delta": 0}, {"sampling_rate": 0.5}]
)
def test_centres_are_near_those_of_k_means_on_adult(census, settings):
    X = census[1][0]
    model = PrivateKMeans(4, fairness=None, **settings, **SEEDED).fit(X)
    cost = np.square(X - model.cluster_centers_[model.predict(X)]).sum()
    assert (
        cost
        < (1.25 if "delta" in settings else 1.12)
        * KMeans(4, n_init=10, random_state=0).fit(X).inertia_
    )
    assert not hasattr(model, "labels_")


def test_the_median_resists_far_rows():
    X = np.random.default_rng(0).normal(size=(8000, 2)) + (np.arange(8000) % 5 == 0)[:, None] * 30
    mean, median = (
        PrivateKMeans(1, objective=objective, **SEEDED).fit(X).cluster_centers_[0]
        for objective in ("means", "median")
    )
    assert mean == pytest.approx([6, 6], abs=0.5)
    assert median == pytest.approx([0.3, 0.3], abs=0.5)


def test_clusters_are_found_in_twenty_columns():
    X, truth = make_blobs(10_000, 20, centers=5, random_state=0)
    assert adjusted_rand_score(truth, PrivateKMeans(5, **SEEDED).fit_predict(X)) > 0.99


def test_the_private_rule_balances_new_rows(census):
    (new, new_sex), (X, sex) = census
    fair, blind = (
        PrivateKMeans(4, fairness=fairness, tolerance=0.1, **SEEDED)
        .fit(X, sensitive_features=sex)
        .predict(new, sensitive_features=new_sex)
        for fairness in ("representation", None)
    )
    skew = max_fairness_cost(fair, sensitive_features=new_sex)
    assert skew < min(0.12, max_fairness_cost(blind, sensitive_features=new_sex) / 2)


def test_private_social_centres_serve_a_minority_better(adult):
    X = adult[0]["age", "education_num"].cast(pl.Float64).to_numpy() / [13, 2.5]
    groups = adult[0]["native_country"] == "United-States"
    costs = []
    for fairness in ("social", None):
        model = PrivateKMeans(4, fairness=fairness, **SEEDED).fit(X, sensitive_features=groups)
        centres, labels = model.cluster_centers_, model.predict(X)
        costs.append(social_cost(X, labels, sensitive_features=groups, centers=centres))
    assert costs[0] < 0.95 * costs[1]


def test_the_guarantee_leaves_labels_out_and_no_odd_value_gets_in(tmp_path):
    people = applicants(4000)["income", "age", "sex"].cast(pl.String)
    people = pl.concat([people, pl.DataFrame({"income": "987654321", "age": "7", "sex": "zebra"})])
    models = [PrivateKMeans(2, epsilon=5).fit(people, sensitive_features="sex") for _ in range(2)]
    assert "The cluster of a row is not" in models[0].guarantee_.assumptions[0]
    assert "zebra" not in repr(models[0]._state)
    assert models[0]._state.space.high.max() < 1e8
    assert not np.array_equal(models[0].cluster_centers_, models[1].cluster_centers_)


@pytest.mark.parametrize(
    "settings",
    [{"n_clusters": 0}, {"method": "gird"}, {"sampling_rate": 0}, {"delta": 0}, {"tolerance": 2}],
)
def test_bad_settings_spend_nothing(settings, tmp_path):
    ledger = ev.Ledger(tmp_path / "ledger", epsilon=5)
    with pytest.raises(ev.InputError):
        PrivateKMeans(ledger=ledger, **settings).fit(applicants(50), sensitive_features="sex")
    assert ledger.spent == (0, 0)


def test_a_sample_takes_whole_people_and_amplifies_to_the_stated_epsilon():
    terms = PrivacyConfig(0.5, 0.0, "id", 3, noise=ev.InsecureSeed(0))
    sampled = Sampled(terms, 0.2, "test", ev.Schema(public=True))
    kept = sampled.bound_contributions(Table.of([pl.Series("id", np.arange(30_000) // 3)]))[
        "id"
    ].value_counts()
    assert set(kept["count"]) == {3}
    assert stats.binomtest(len(kept), 10_000, 0.2).pvalue > 1e-3
    inner = 3 * sampled.budget.epsilon(1.0)
    assert 0.4999 < math.log(0.8 + 0.2 * math.exp(inner)) <= 0.5


def test_subspaces_are_recovered():
    random = np.random.default_rng(0)
    planes, truth = np.linalg.qr(random.normal(size=(3, 8, 2)))[0], np.arange(9000) % 3
    X = np.einsum("nij,nj->ni", planes[truth], random.normal(size=(9000, 2)))
    X += random.normal(0, 0.02, X.shape)
    model = PrivateSubspaceClustering(3, n_components=2, **SEEDED).fit(X)
    assert adjusted_rand_score(truth, model.predict(X)) > 0.9
    for plane in planes:
        assert min(linalg.subspace_angles(plane, b.T).max() for b in model.components_) < 0.15


def test_correlation_clustering_finds_planted_cliques_and_charges_for_edges(tmp_path):
    truth = np.arange(300) // 75
    graph = (truth[:, None] == truth) ^ (np.random.default_rng(0).random((300, 300)) < 0.02)
    assert (
        adjusted_rand_score(truth, PrivateCorrelationClustering(**SEEDED).fit_predict(graph)) > 0.95
    )
    ledger = ev.Ledger(tmp_path / "ledger", epsilon=5)
    promise = PrivateCorrelationClustering(ledger=ledger).fit(graph[:9, :9]).guarantee_
    assert (promise.epsilon, promise.delta, promise.unit) == (*ledger.spent, "edge")


@pytest.mark.parametrize("weakened", [False, True])
def test_each_pair_is_flipped_as_often_as_epsilon_needs(monkeypatch, weakened):
    released, uniform = [], Noise.uniform
    monkeypatch.setattr(correlation, "agreeing_labels", lambda signs, _: released.append(signs))
    if weakened:
        monkeypatch.setattr(Noise, "uniform", lambda self, n: 0.7 * uniform(self, n))
    for edge in (0, 5):
        PrivateCorrelationClustering().fit(np.full((200, 200), edge))
    for signs, truth in zip(released, (-1, 1), strict=True):
        answers = signs[np.triu_indices(200, 1)] == truth
        counts, chances = np.bincount(answers), np.array([1, math.e]) / (1 + math.e)
        assert weakened != oracle.has_chances(counts, chances) or (weakened and truth > 0)
