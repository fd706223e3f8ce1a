"""Random walks, all of them a step at a time."""

from typing import Any

import numpy as np
from scipy import sparse

from evenveil._base import Floats, InputError, Ints, Mask, check_choice, check_number
from evenveil.graph.reading import adjacency, node_groups

RULES = ("node2vec", "fairwalk", "crosswalk")
MAX_STEPS = 500_000_000
_CHUNK = 1 << 15
_CROSSING, _NEARNESS = 0.5, 2.0


def random_walks(
    graph: Any,
    *,
    sensitive_features: Any = None,
    rule: str = "node2vec",
    length: int = 40,
    n_walks: int = 10,
    p: float = 1.0,
    q: float = 1.0,
    nodes: Any = None,
    random_state: int | None = None,
) -> Ints:
    """Return `n_walks` rows of `length` node positions from each node. An isolated node stays put.

    Parameters
    ----------
    rule
        "node2vec" follows the edges' weights (Grover and Leskovec 2016). "fairwalk" picks evenly
        among the neighbours' groups (Rahman, Surma, Backes and Zhang 2019). "crosswalk" gives half
        of each step to other groups, and favours nodes near them (Khajehnejad and others 2022).
        Several columns are intersected, and blanks form a group.
    p, q
        A step back weighs 1/`p`, and one away from the last node's neighbours 1/`q`.
    """
    members = node_groups(sensitive_features)
    edges = adjacency(graph, len(members.kinds) if members else None, nodes)
    random = np.random.default_rng(random_state)
    walker = Walker(weighted_by(rule, edges, members.kinds if members else None, random), p, q)
    check_number("length", length, 1)
    if check_number("n_walks", n_walks, 1) * length * edges.shape[0] > MAX_STEPS:
        raise InputError(
            f"That is over the limit of {MAX_STEPS:,} steps. Take fewer walks at a time."
        )
    return walker.walks(np.tile(np.arange(edges.shape[0]), n_walks), length, random)


def weighted_by(
    rule: str, graph: sparse.csr_array, groups: Ints | None, random: np.random.Generator
) -> sparse.csr_array:
    """Return the graph with the weights that a step of this rule follows."""
    check_choice("rule", rule, RULES)
    if rule == "node2vec":
        return graph
    if groups is None:
        raise InputError(f"{rule} needs sensitive_features.")
    sources, targets, weights = sources_of(graph), graph.indices, graph.data
    pairs, cells = np.unique(
        sources * (int(groups.max()) + 1) + groups[targets], return_inverse=True
    )
    shares: Floats | float = 1.0
    if rule == "crosswalk":
        starts = np.tile(np.arange(len(groups)), 20)
        seen = groups[Walker(graph).walks(starts, 6, random)[:, 1:]] != groups[starts, None]
        weights = (
            weights * (seen.mean(axis=1).reshape(20, -1).mean(axis=0) + 0.001)[targets] ** _NEARNESS
        )
        owners, kinds = np.divmod(pairs, int(groups.max()) + 1)
        others = np.bincount(owners, kinds != groups[owners], len(groups)).clip(1)
        shares = np.where(
            groups[targets] == groups[sources], 1 - _CROSSING, _CROSSING / others[sources]
        )
    weights = shares * weights / np.bincount(cells, weights)[cells]
    return sparse.csr_array((weights, targets, graph.indptr), shape=graph.shape)


def sources_of(graph: sparse.csr_array) -> Ints:
    return np.repeat(np.arange(graph.shape[0]), np.diff(graph.indptr))


class Walker:
    """A weighted step starts from a table of where each slice of probability begins, and so needs
    under two looks on average (Chen and Asau 1974). `p` and `q` are met by rejection."""

    def __init__(self, graph: sparse.csr_array, p: float = 1.0, q: float = 1.0) -> None:
        self._back, self._away = (
            1 / check_number(*pair, 0.01, 100.0) for pair in (("p", p), ("q", q))
        )
        graph = sparse.csr_array(graph + sparse.diags_array(1.0 * (np.diff(graph.indptr) == 0)))
        graph.sort_indices()
        sources, self._size = sources_of(graph), graph.shape[0]
        self._targets, degrees = graph.indices.astype(np.int32), np.diff(graph.indptr)
        self._spans = np.column_stack([graph.indptr[:-1], degrees]).astype(np.int32)
        self._ends: Floats | None = None
        if np.any(graph.data != graph.data[0]):
            self._ends = np.cumsum(graph.data * (degrees / graph.sum(axis=1))[sources])
            self._ends[graph.indptr[1:] - 1] = graph.indptr[1:]
            self._guide = np.searchsorted(self._ends, np.arange(graph.nnz), "right").astype(
                np.int32
            )
        if q != 1:
            self._keys = sources * self._size + graph.indices
            self._marks = np.zeros(16 * graph.nnz + 1, dtype=bool)
            self._marks[self._keys % len(self._marks)] = True

    def walks(self, starts: Ints, length: int, random: np.random.Generator) -> Ints:
        walks = np.empty((len(starts), length), dtype=np.int32)
        for first in range(0, len(starts), _CHUNK):
            steps = [starts[first : first + _CHUNK]]
            while len(steps) < length:
                biased = len(steps) > 1 and (self._back, self._away) != (1, 1)
                steps.append(
                    self._biased(steps[-2], steps[-1], random)
                    if biased
                    else self._step(steps[-1], random)
                )
            walks[first : first + _CHUNK] = np.array(steps, dtype=np.int32).T
        return walks

    def _step(self, here: Ints, random: np.random.Generator) -> Ints:
        first, degree = self._spans.take(here, axis=0).T
        spots = random.random(len(here)) * (1 - 1e-7) * degree + first
        edges = spots.astype(np.intp)
        if self._ends is not None:
            edges = self._guide.take(edges)
            short = np.flatnonzero(self._ends.take(edges) <= spots)
            for _ in range(3):
                edges[short] += 1
                short = short[self._ends.take(edges[short]) <= spots[short]]
            edges[short] = np.searchsorted(self._ends, spots[short], "right")
        return np.asarray(self._targets.take(edges))

    def _biased(self, last: Ints, here: Ints, random: np.random.Generator) -> Ints:
        chosen, left, top = (
            np.empty_like(here),
            np.arange(len(here)),
            max(self._back, self._away, 1),
        )
        while len(left):
            chosen[left] = tried = self._step(here[left], random)
            bar, before = random.random(len(left)) * top, last[left]
            weights = np.where(tried == before, self._back, self._away)
            unsure = np.flatnonzero((tried != before) & ((bar < 1) != (bar < self._away)))
            if len(unsure):
                weights[unsure[self._joined(before[unsure], tried[unsure])]] = 1
            left = left[bar >= weights]
        return chosen

    def _joined(self, first: Ints, second: Ints) -> Mask:
        keys = first.astype(np.int64) * self._size + second
        found = self._marks.take(keys % len(self._marks))
        keys = keys[found]
        found[found] = self._keys.take(np.searchsorted(self._keys, keys), mode="clip") == keys
        return np.asarray(found)
