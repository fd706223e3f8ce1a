import numpy as np
import polars as pl
import pytest
from scipy import sparse
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier

import evenveil as ev
from evenveil import graph
from evenveil.graph.reading import adjacency, private_edges
from evenveil.privacy.noise import Noise
from evenveil.tables.table import Receipt
from tests.graph.real import PlainGCN, split
from tests.privacy import oracle
from tests.privacy.replay import replay

pytest.importorskip("torch_geometric")
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(scope="module")
def german(data):
    return split(data, "german_graph", 0)


def predictability(embedding, groups):
    return cross_val_score(KNeighborsClassifier(15), embedding, groups, scoring="roc_auc").mean()


@pytest.fixture(scope="module")
def blind(german):
    return graph.FairNodeEmbedding(method="node2vec", random_state=0).fit(german.edges).embedding_


@pytest.mark.parametrize("method", ["fairwalk", "crosswalk", "autoencoder", "filters"])
def test_an_embedding_says_less_of_the_group_and_still_finds_links(german, blind, method):
    model = graph.FairNodeEmbedding(method=method, random_state=0)
    fair = model.fit(german.edges, sensitive_features=german.groups).embedding_
    assert predictability(fair, german.groups) < predictability(blind, german.groups) - 0.01
    assert graph.link_parity(german.edges, fair, sensitive_features=german.groups)["auc"] > 0.8


def test_the_unbiased_embedding_recommends_more_evenly(german, blind):
    groups = {"sensitive_features": german.groups}
    fair = graph.FairNodeEmbedding(method="unbiased", random_state=0).fit(german.edges, **groups)
    after, before = (graph.link_parity(german.edges, e, **groups) for e in (fair.embedding_, blind))
    assert after["gap"] < before["gap"] / 2
    assert after["auc"] > 0.9


def test_each_filter_hides_its_own_column():
    groups = pl.DataFrame({"a": np.arange(240) % 2, "b": np.arange(240) // 2 % 2})
    alike = sum(column.to_numpy()[:, None] == column.to_numpy() for column in groups)
    edges = sparse.csr_array(np.random.default_rng(0).random((240, 240)) < 0.01 * 5.0**alike)
    model = graph.FairNodeEmbedding(8, method="filters", random_state=0).fit(
        edges, sensitive_features=groups
    )
    for hidden, other in ("ab", "ba"):
        view = model.without([hidden])
        assert predictability(view, groups[hidden]) < predictability(view, groups[other]) - 0.1


@pytest.mark.parametrize(
    ("method", "known"), [("adversary", 1000), ("adversary", 150), ("counterfactual", 1000)]
)
def test_the_gap_is_halved_on_the_german_graph(data, method, known):
    """Over the unlabelled nodes. benchmarks/graphs.py has more seeds, and both graphs."""
    fair, plain = [], []
    for seed in range(2):
        told = split(data, "german_graph", seed)
        groups = pl.Series(told.groups).set(pl.Series(np.arange(1000) >= known), None)
        model = graph.FairNodeClassifier(method=method, random_state=seed)
        model.fit(told.edges, told.X, told.given, sensitive_features=groups)
        fair.append(told.figures(model, told.given < 0))
        plain.append(
            told.figures(
                model.set_params(method=None).fit(told.edges, told.X, told.given), told.given < 0
            )
        )
    (accuracy, gap, selected), before = np.mean(fair, axis=0), np.mean(plain, axis=0)
    assert gap < before[1] / 2
    assert accuracy > before[0] - 0.03
    assert selected < 0.97


def test_individual_fairness_leaks_edges_and_edge_privacy_hides_them(german):
    def stolen(model):
        return graph.link_stealing(german.edges, model.label_distributions_, X=german.X)

    rows = german.edges, german.X, german.given
    plain, individual = (
        stolen(graph.FairNodeClassifier(method=m, random_state=0).fit(*rows))
        for m in (None, "individual")
    )
    private = graph.PrivateNodeClassifier(noise=ev.InsecureSeed(0), random_state=0)
    hidden = stolen(private.fit(*rows, sensitive_features=german.groups))
    assert individual["outputs"] > plain["outputs"]
    edgeless = graph.FairNodeClassifier(random_state=0)
    edgeless.fit(sparse.csr_array((1000, 1000)), *rows[1:], sensitive_features=german.groups)
    floor, convolved = (stolen(m)["outputs"] for m in (edgeless, PlainGCN().fit(german, 0, 60)))
    assert hidden["outputs"] - floor < (convolved - floor) / 3
    assert german.figures(private, german.given < 0)[1] < 0.03


def cliques(size=400):
    """Features say nothing; neighbours say everything. Node 0 is isolated."""
    random, truth = np.random.default_rng(0), np.arange(size) % 2
    linked = (truth[:, None] == truth) & (random.random((size, size)) < 0.2)
    linked[0] = linked[:, 0] = False
    return (
        sparse.csr_array(linked),
        random.normal(size=(size, 2)),
        np.where(np.arange(size) < size / 2, truth, -1),
        truth,
    )


@pytest.mark.parametrize("delta", [0, 1e-6])
def test_the_private_classifier_learns_from_edges(delta):
    *told, truth = cliques()
    model = graph.PrivateNodeClassifier(delta=delta, noise=ev.InsecureSeed(0), random_state=0).fit(
        *told
    )
    assert np.mean(model.transduction_[200:] == truth[200:]) > 0.95


@pytest.mark.parametrize("edge", [(0, 2, 1.0), (0, 1, 1e300), (0, 999, 1.0), (0, 0, np.nan)])
def test_one_edge_reaches_the_result_only_through_the_noise(edge):
    matrix, X, y, _ = cliques(40)
    edges = [(a, b, 1.0) for a, b in zip(*matrix.nonzero(), strict=True)]

    def release(listed):
        model = graph.PrivateNodeClassifier(hops=2, steps=30, random_state=0).fit(listed, X, y)
        return model.label_distributions_.tolist(), model.guarantee_.unit

    first, second, looks = replay(release, edges, [*edges, edge])
    assert first == second
    assert first[1] == "edge"
    assert sum((look.shift / look.scale) ** 2 for look in looks) <= oracle.allowed_mu(1.0) ** 2


@pytest.mark.parametrize("weakened", [False, True])
def test_the_noise_is_as_large_as_epsilon_needs_and_less_is_caught(monkeypatch, weakened):
    if weakened:
        oracle.weaken_noise(monkeypatch)
    drawn, blur = [], Noise.add_float_gaussian
    monkeypatch.setattr(
        Noise, "add_float_gaussian", lambda *given: drawn.append(blur(*given)) or drawn[-1]
    )
    graph.PrivateNodeClassifier(steps=1).fit(sparse.csr_array((1000, 1000)), *cliques(1000)[1:3])
    assert oracle.has_spread(drawn[0].ravel(), 2**0.5 / oracle.allowed_mu(1.0)) != weakened


def test_awkward_labels():
    edges, X, y, _ = cliques(40)
    with pytest.warns(ev.EvenveilWarning, match="no labelled node"):
        model = graph.FairNodeClassifier(steps=2).fit(
            edges, X, ["no", "yes"] * 10 + [None] * 20, sensitive_features=y < 0
        )
    assert set(model.transduction_) <= {"no", "yes"}
    with pytest.raises(ev.InputError, match="two classes"):
        graph.FairNodeClassifier().fit(edges, X, [1, -1] * 20)
    with pytest.raises(ev.InputError, match="needs sensitive_features"):
        graph.FairNodeClassifier().fit(edges, X, y)


def test_one_edge_has_no_say_in_how_a_file_of_private_edges_is_read(tmp_path):
    """The rows with and without a weight nearly tie, so a vote on the layout would turn."""

    def read(text):
        (tmp_path / "edges.csv").write_text(text)
        return private_edges(tmp_path / "edges.csv", 9, None)(Receipt()) > 0

    listed = "source,target,weight\n0,1\n1,2\n2,3\n3,4,1\n4,5,1\n"
    assert read(listed).nnz == 2 * 2
    assert (read(listed) != read(listed + "7,8\n")).nnz <= 2
    assert read("source,target\n").nnz == adjacency([], 9, strict=False).nnz == 0
    with pytest.raises(ev.InputError, match="source"):
        read("0,1\n1,2\n")


def test_named_nodes_must_be_listed_for_a_private_fit():
    ring = pytest.importorskip("networkx").cycle_graph(["ann", "bo", "cy"])
    with pytest.raises(ev.InputError, match="nodes="):
        private_edges(ring, 3, None)
    assert private_edges(ring, 3, list(ring))(Receipt()).nnz == 6
