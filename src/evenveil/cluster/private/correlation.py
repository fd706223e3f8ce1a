"""Correlation clustering of a graph whose edges are private."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from sklearn.base import ClusterMixin
from sklearn.utils import check_random_state

from evenveil._base import Floats, InputError, Ints, settings
from evenveil.cluster.geometry import Random, sums_by
from evenveil.cluster.graphs import NO_COLUMNS, read_graph
from evenveil.estimator.base import Estimator
from evenveil.privacy.accountant.pure import PureAccountant
from evenveil.privacy.accountant.units import EDGES, UnitConfig, unit_guarantee
from evenveil.privacy.guarantee import Guarantee, NoGuarantee
from evenveil.privacy.mechanisms.randomized_response import randomized_codes
from evenveil.store.interface import Inputs
from evenveil.tables.schema import Schema

MAX_NODES = 5_000
_SWEEPS = 30


@dataclass(frozen=True)
class Partition:
    inputs: Inputs
    guarantee: Guarantee | NoGuarantee
    labels: Ints


@settings
class PrivateCorrelationClustering(ClusterMixin, Estimator):  # type: ignore[misc]
    """Group the nodes so that few edges run between clusters, and few are missing within them.

    A synthetic graph is released and then clustered (after Bun, Eliáš and Kulkarni 2021), so here
    `labels_` is covered. The number of clusters is found, not given. Noise costs about n^1.5/ε
    disagreements, so only clusters that are dense and large stand out.

    Privacy argument. Each pair of nodes answers once, by randomised response, whether it is joined.
    An edge changes one answer's odds by at most exp(ε). The rest is post-processing.
    """

    _state: Partition = field(init=False)
    epsilon: float = 1.0
    ledger: Any = None
    noise: Any = None
    random_state: Any = None

    def fit(self, X: Any, y: Any = None) -> Self:
        """`X` is a square matrix, dense or sparse. Any positive entry is an undirected edge."""
        graph, random = read_graph(X), check_random_state(self.random_state)
        if (size := graph.shape[0]) > MAX_NODES:
            raise InputError(f"Every pair gets noise, so the limit is {MAX_NODES:,} nodes.")
        privacy = UnitConfig(self.epsilon, 0.0, ledger=self.ledger, noise=self.noise)
        budget = PureAccountant(privacy, "private correlation clustering", Schema(public=True))
        pairs, signs = np.tri(size, k=-1, dtype=bool), np.zeros((size, size))
        joined = (graph > 0).toarray()[pairs].astype(np.int8)
        signs[pairs] = 2 * randomized_codes(budget, "Release a synthetic graph", joined, 2) - 1
        labels = agreeing_labels(signs + signs.T, random)
        return self._adopt(Partition(NO_COLUMNS, unit_guarantee(budget, EDGES), labels))

    def _adopt(self, state: Any) -> Self:
        self.labels_ = state.labels
        return super()._adopt(state)


def agreeing_labels(signs: Floats, random: Random) -> Ints:
    """Start from random pivots (Ailon, Charikar and Newman 2008), then move single nodes and whole
    clusters while the signs within clusters add up to more."""
    labels = np.full(len(signs), -1)
    for pivot in random.permutation(len(signs)):
        if labels[pivot] < 0:
            labels[(labels < 0) & (signs[pivot] >= 0)] = pivot
    for _ in range(_SWEEPS):
        labels = _moved(signs, labels, random)
        count = int(labels.max()) + 1
        between = sums_by(labels, count, sums_by(labels, count, signs).T)
        np.fill_diagonal(between, 0)
        merged = _moved(between, np.arange(count), random)
        if merged.max() + 1 == count:
            break
        labels = merged[labels]
    return labels


def _moved(signs: Floats, labels: Ints, random: Random) -> Ints:
    for _ in range(_SWEEPS):
        before = labels.copy()
        for node in random.permutation(len(signs)):
            pulls = np.bincount(labels, signs[node], len(signs))  # an unused label pulls 0
            if pulls.max() > pulls[labels[node]]:
                labels[node] = pulls.argmax()
        if np.array_equal(before, labels):
            break
    return np.unique(labels, return_inverse=True)[1]
