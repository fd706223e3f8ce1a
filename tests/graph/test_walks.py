import networkx as nx
import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, stats

import evenveil as ev
from evenveil.graph import random_walks
from evenveil.graph.reading import adjacency
from evenveil.graph.walks import weighted_by

EDGES = [(0, 1), (1, 2), (2, 0), (2, 3)]
WANTED = nx.to_numpy_array(nx.Graph(EDGES))


def test_every_kind_of_graph_reads_alike(tmp_path):
    messy = [*EDGES, (1, 0), (0, 1), (3, 3)]
    (tmp_path / "edges.csv").write_text(
        "Links\nfrom;to\n" + "".join(f"N{a};n{b} \n" for a, b in messy)
    )
    graphs = [
        adjacency(messy),
        adjacency(np.array(messy), 4),
        adjacency(sparse.csr_array(np.triu(WANTED) + np.eye(4))),
        adjacency(nx.MultiDiGraph(messy)),
        adjacency(tmp_path / "edges.csv", nodes=["n0", "n1", "n2", "n3"]),
    ]
    assert all(np.array_equal(graph.toarray(), WANTED) for graph in graphs)
    assert np.array_equal(adjacency(messy, nodes=[3, 2, 1, 0]).toarray(), WANTED[::-1, ::-1])


def test_a_geometric_graph():
    data, torch = pytest.importorskip("torch_geometric.data"), pytest.importorskip("torch")
    graph = data.Data(edge_index=torch.tensor(EDGES).T, num_nodes=5)
    assert np.array_equal(adjacency(graph).toarray(), np.pad(WANTED, (0, 1)))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((EDGES, 3), "unknown nodes: '3'"),
        (([("a", "b")],), "unknown nodes"),
        ((EDGES, None, [0, 1, 1, 3]), "different id"),
        (([(0, 1, -2)],), "weight"),
        ((np.eye(5),), "as sparse"),
        ((sparse.eye_array(3), 4), "3 nodes, but 4 rows"),
    ],
)
def test_bad_graphs_are_named(arguments, message):
    with pytest.raises(ev.InputError, match=message):
        adjacency(*arguments)


@given(st.integers(0, 10**6), st.sampled_from([(1, 1), (0.25, 1), (4, 0.5), (1, 3)]), st.booleans())
def test_steps_follow_the_law_of_node2vec(seed, pq, weighted):
    random, (p, q) = np.random.default_rng(seed), pq
    weights = np.triu(random.random((6, 6)) < 0.6, 1) * (
        random.random((6, 6)) ** 4 + 0.02 if weighted else 1.0
    )
    weights[0, 1] = 1
    weights += weights.T
    walks = random_walks(
        sparse.csr_array(weights), length=3, n_walks=3000, p=p, q=q, random_state=seed
    )
    law = weights[1] * np.where(np.arange(6) == 0, 1 / p, np.where(weights[0] > 0, 1, 1 / q))
    seen = np.bincount(walks[(walks[:, 0] == 0) & (walks[:, 1] == 1), 2], minlength=6)
    low, high = stats.binom.interval(1 - 1e-6, seen.sum(), law / law.sum())
    assert np.all((low <= seen) & (seen <= high))
    assert np.all(walks[weights[walks[:, 0]].sum(axis=1) == 0].std(axis=1) == 0)


def test_the_fair_rules_by_hand():
    star, groups = adjacency([(0, n) for n in range(1, 7)]), np.array([0, 0, 0, 0, 1, 1, 2])
    shares = {"fairwalk": [1 / 3] * 3, "crosswalk": [1 / 2, 1 / 4, 1 / 4]}
    for rule, wanted in shares.items():
        weights = weighted_by(rule, star, groups, np.random.default_rng(0)).toarray()[0]
        assert np.bincount(groups, weights) / weights.sum() == pytest.approx(wanted)
    path = adjacency([(n, n + 1) for n in range(8)])
    weights = weighted_by("crosswalk", path, 1 * (np.arange(9) > 6), np.random.default_rng(0))
    assert weights[4, 5] > 3 * weights[4, 3]  # towards the boundary
    with pytest.raises(ev.InputError, match="needs sensitive_features"):
        random_walks(pl.DataFrame(EDGES, orient="row"), rule="fairwalk")
