"""Labels that spread over a sparse graph of neighbours."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import cg
from sklearn.metrics import pairwise_distances_chunked
from sklearn.neighbors import NearestNeighbors

from evenveil._base import Floats, check_number, settings
from evenveil.cluster.graphs import read_graph
from evenveil.mitigation.core.batch import Batch
from evenveil.mitigation.core.state import MitigationState
from evenveil.semisupervised.rows import SemiSupervised


@dataclass(frozen=True)
class Spread(MitigationState):
    """The fitted `rows`, their `scores`, and the score above which each group is positive."""

    rows: Floats
    scores: Floats
    cuts: Floats
    neighbours: int

    def is_valid(self) -> bool:
        shapes = self.rows.shape == (len(self.scores), self.width) and self.cuts.shape == (
            self.n_groups,
        )
        return shapes and 0 < self.neighbours <= len(self.rows)


def neighbour_graph(rows: Floats, neighbours: int) -> sparse.csr_array:
    """Join each row to itself and its nearest, with weights of one over √(both ends' degrees)."""
    near = NearestNeighbors(n_neighbors=min(neighbours + 1, len(rows))).fit(rows)
    graph = read_graph(near.kneighbors_graph(rows))
    scale = sparse.diags_array(graph.sum(axis=1) ** -0.5)
    return sparse.csr_array(scale @ graph @ scale)


@settings
class FairLabelPropagation(SemiSupervised):
    """Spread the labels over a graph of nearest neighbours (Zhou, Bousquet, Lal, Weston and
    Schölkopf 2004), then cut each group's scores so that all have the same selection rate.

    A new row gets its neighbours' mean score, and its decision reads its group. The model holds the
    fitted rows, so it is as far from private as can be.

    Parameters
    ----------
    alpha
        How far the labels spread, from 0 to nearly 1.
    """

    n_neighbors: int = 10
    alpha: float = 0.95
    _state: Spread = field(init=False)

    @property
    def _reads_groups(self) -> bool:
        return self.fairness is not None

    def _check(self) -> None:
        check_number("n_neighbors", self.n_neighbors, 1, 1_000)
        check_number("alpha", self.alpha, 0.0, 0.9999)

    def _learn(self, context: Any) -> Spread:
        rows, graph = context.matrix, neighbour_graph(context.matrix, self.n_neighbors)
        system = sparse.eye_array(context.size) - self.alpha * graph
        no, yes = (cg(system, 1.0 * (context.labels == c), rtol=1e-8)[0].clip(0) for c in (0, 1))
        scores = (yes + 1e-6 * context.base_rate) / (yes + no + 1e-6)
        seen, cuts = graph @ scores / graph.sum(axis=1), np.full(int(np.prod(context.shape)), 0.5)
        for group_id in context.known if context.attributes else ():
            if np.any(context.group_ids == group_id):
                cuts[group_id] = np.quantile(
                    seen[context.group_ids == group_id], np.mean(seen <= 0.5)
                )
        neighbours = min(self.n_neighbors, context.size)
        return Spread(rows=rows, scores=scores, cuts=cuts, neighbours=neighbours, **context.done())

    def _scores(self, batch: Batch) -> Floats:
        """Count all who tie for the last place. Which of them a search keeps depends on the size
        of the batch, so one row could change the others' scores in a private audit."""
        state, last = self._state, self._state.neighbours - 1

        def mean_of_nearest(squares: Floats, _: int) -> Floats:
            near = squares <= np.partition(squares, last, axis=1)[:, [last]] + 1e-9
            return np.asarray(near @ state.scores / near.sum(axis=1))

        parts = pairwise_distances_chunked(
            batch.matrix, state.rows, reduce_func=mean_of_nearest, working_memory=32, squared=True
        )
        return np.concatenate(list(parts))

    def _chances(self, batch: Batch, scores: Floats) -> Floats:
        return (scores > self._state.cuts[batch.group_ids]).astype(np.float64)

    def _cutoffs(self, batch: Batch) -> tuple[Floats, Floats]:
        cuts = self._state.cuts[batch.group_ids]
        return cuts, cuts
