"""Spectral clustering whose embedding is uncorrelated with the groups."""

from dataclasses import field
from typing import Any, Self

import numpy as np
from scipy.linalg import orth
from scipy.sparse import csr_array
from scipy.sparse.linalg import LinearOperator, eigsh
from sklearn.neighbors import kneighbors_graph

from evenveil._base import Floats, Ints, check_choice, check_number, settings
from evenveil.cluster.base import Clusterer, Found, Points
from evenveil.cluster.geometry import means_of, nearest, plain_centres
from evenveil.cluster.graphs import NO_COLUMNS, read_graph
from evenveil.cluster.space import PointSpace
from evenveil.tables.frames import as_columns, check_aligned
from evenveil.tables.notation import Notation

_DENSE_ROWS = 200
_TELEPORT = 0.02


@settings
class FairSpectralClustering(Clusterer):
    """Cut a graph so that every group is spread over the clusters in proportion.

    The normalised spectral embedding is held orthogonal to the centred group indicators
    (Kleindessner, Samadi, Awasthi and Morgenstern 2019). The k-means step that follows can undo
    part of that, so no bound is promised. The graph stays sparse. Not private.

    Parameters
    ----------
    affinity
        "nearest_neighbors" joins each row to its `n_neighbors` nearest. With "precomputed", `X` is
        a graph's square matrix of weights, dense or sparse.
    """

    n_clusters: int = field(default=8, kw_only=False)
    affinity: str = "nearest_neighbors"
    n_neighbors: int = 15
    random_state: Any = None

    def fit(self, X: Any, y: Any = None, *, sensitive_features: Any = None) -> Self:
        """Cluster the rows of `X`, or the nodes of the graph `X`."""
        check_choice("affinity", self.affinity, ("nearest_neighbors", "precomputed"))
        if self.affinity != "precomputed":
            return self._fit(X, sensitive_features)
        graph, groups = read_graph(X), []
        nowhere = np.empty((graph.shape[0], 0))
        if sensitive_features is not None:
            check_aligned(X=nowhere, sensitive_features=sensitive_features)
            groups = as_columns(sensitive_features, "sensitive_features").frame.get_columns()
        points, space = (
            self._points(nowhere, groups, []),
            PointSpace((), Notation(), *np.empty((4, 0))),
        )
        found = Found(nowhere[: points.clusters], _cut(graph, points))
        return self._settle(NO_COLUMNS, space, points, found)

    def _find(self, points: Points) -> Found:
        values = points.values
        reach = min(int(check_number("n_neighbors", self.n_neighbors, 1, 1_000)) + 1, len(values))
        labels = _cut(read_graph(kneighbors_graph(values, reach, include_self=True)), points)
        return Found(means_of(values, labels, values[: points.clusters]), labels)


def fair_embedding(graph: csr_array, points: Points) -> Floats:
    """Return the top eigenvectors within the fair subspace, by projecting in and out of it.

    Every pair is also joined weakly (Amini and others 2013), or each stray component would take an
    eigenvector for itself.
    """
    size, degrees = graph.shape[0], graph.sum(axis=1)
    weak = _TELEPORT * degrees.mean() or 1.0
    scale = 1 / np.sqrt(degrees + weak)[:, None]
    held = points.members.incidence[points.members.kinds]
    unfair = orth(scale * (held - held.mean(axis=0)), 1e-9) if held.size else held

    def fair(vectors: Floats) -> Floats:
        return np.asarray(vectors - unfair @ (unfair.T @ vectors))

    def walk(vectors: Floats) -> Floats:
        vectors = fair(vectors.reshape(size, -1))
        scaled = scale * vectors
        return fair(scale * (graph @ scaled + weak * scaled.mean(axis=0)) + vectors)

    if size <= max(_DENSE_ROWS, 3 * points.clusters):
        return np.asarray(scale * np.linalg.eigh(walk(np.eye(size)))[1][:, -points.clusters :])
    operator = LinearOperator((size, size), walk, dtype=np.float64)
    start, room = points.random.standard_normal(size), max(2 * points.clusters + 1, 40)
    vectors = eigsh(operator, points.clusters, which="LA", v0=start, ncv=room, tol=1e-5)[1]
    return np.asarray(scale * vectors)


def _cut(graph: csr_array, points: Points) -> Ints:
    embedding = fair_embedding(graph, points)
    embedding /= np.linalg.norm(embedding, axis=1, keepdims=True).clip(1e-300)
    return nearest(embedding, plain_centres(embedding, points.clusters, points.random))
