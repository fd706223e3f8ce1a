"""Private decision trees and forests."""

import math
from dataclasses import field
from typing import Any

import numpy as np

from evenveil._base import Floats, Ints, check_choice, check_number, settings
from evenveil.models.base import PrivateClassifier, bins_of, public_generator
from evenveil.models.context import LearnerContext
from evenveil.models.trees import MAX_DEPTH, Candidates, FullTrees, children
from evenveil.privacy import allocation

SPLITS, LEAVES = "Choose the splits", "Label the leaves"
_MOST_CELLS = 1 << 22


@settings
class PrivateForest(PrivateClassifier):
    """A forest of decision trees on a raw table. With `n_estimators=1` it is one tree.

    Privacy argument. The splits on offer come from the released encoding, and every tree is full,
    so its shape says nothing. A row lies in one node of each level. That node's split is picked by
    the exponential mechanism with the score Σ n²(class, side)/n(side), which is the Gini gain in
    rows: one row moves it by between -1 and 1. Each leaf, empty or not, then releases noisy class
    counts or an exponential-mechanism vote. Levels and trees add up their costs, except that
    `disjoint` trees hold each row only once between them.

    Parameters
    ----------
    n_estimators, max_depth
        None takes what the noise allows.
    splitter
        "gini" (Patil and Singh 2014, Fletcher and Islam 2015, Hou et al. 2019), or "random", which
        spends nothing on splits.
    max_features
        The share of the columns from which each level of a tree may choose.
    disjoint
        Give each row to one tree, at random, rather than to all.
    leaves
        "counts", or "vote" for a private majority label (Fletcher and Islam 2017; their smooth
        sensitivity is not used, because it is not ε-DP).
    depth_growth
        Each level gets this many times the budget of the one above it (after Liu et al. 2018).
    random_state
        Picks the columns and the random splits, which are public. It has no effect on the noise.
    """

    n_estimators: int | None = None
    max_depth: int | None = None
    splitter: str = "gini"
    max_features: float = 0.6
    disjoint: bool = False
    leaves: str = "counts"
    depth_growth: float = 1.0
    random_state: Any = None
    _state: FullTrees = field(init=False)

    def _check(self) -> None:
        check_sizes(self.n_estimators, self.max_depth)
        public_generator(self.random_state)
        check_choice("splitter", self.splitter, ("gini", "random"))
        check_choice("leaves", self.leaves, ("counts", "vote"))
        check_number("max_features", self.max_features, 1e-9, 1.0)
        check_number("depth_growth", self.depth_growth, 0.5, 3.0)

    def _learn(self, context: LearnerContext, y: Any) -> FullTrees:
        labels, encoding = context.classes(y, self.pos_label), context.encode()
        trees, depth = self._size(context)
        budget, rng = context.budget, public_generator(self.random_state)
        bins, classes = bins_of(encoding, context.table), len(context.labels)
        candidates = Candidates(encoding, int(np.clip(math.sqrt(context.signal()) / 8, 6, 64)))
        # Trees that share no row grow side by side, as one tree with several roots.
        roots, rounds = (trees, 1) if self.disjoint else (1, trees)
        greedy = self.splitter == "gini" and depth > 0
        parts = float(self.depth_growth) ** np.arange(depth)
        parts *= greedy * allocation.FOREST_SPLITS * budget.left / rounds / max(parts.sum(), 1.0)
        for_leaves = budget.left / rounds - float(parts.sum())
        splits, leaves = [], []
        for _ in range(rounds):
            nodes = (
                budget.random_partition(len(labels), roots)
                if self.disjoint
                else np.zeros_like(labels)
            )
            levels: list[Ints] = [np.empty((roots, 0, 3), dtype=np.int64)]
            for level, share in enumerate(parts.tolist()):
                width = roots << level
                if greedy:
                    count = math.ceil(self.max_features * len(bins))
                    offered = candidates.of(rng.permutation(len(bins))[:count])
                    sides = candidates.sums(
                        offered, bins, nodes * classes + labels, width * classes
                    )
                    left, right = (_purity(side.reshape(width, classes, -1)) for side in sides)
                    picked = offered[
                        budget.exponential_mechanisms(SPLITS, share, list(left + right), 2.0)
                    ]
                else:
                    picked = _at_random(candidates, width, rng)
                nodes = children(bins, nodes, candidates.splits[picked])
                levels.append(candidates.splits[picked].reshape(roots, -1, 3))
            splits.append(np.concatenate(levels, axis=1))
            leaves.append(self._leaves(context, for_leaves, nodes, labels, (roots, 1 << depth)))
        return FullTrees(
            **context.done(),
            splits=np.concatenate(splits),
            leaves=np.concatenate(leaves) / trees,
            base=np.zeros(classes),
        )

    def _size(self, context: LearnerContext) -> tuple[int, int]:
        signal, order = context.signal() / len(context.labels), context.budget.order
        greedy = self.splitter == "gini"
        wanted = (signal / 500) ** (order / 2) if greedy else math.sqrt(signal) / 3
        trees = self.n_estimators or int(np.clip(wanted, 3, 20 if greedy else 40))
        if self.disjoint:
            room = min(signal, context.rows) / trees
        else:
            room = min(signal / trees ** (1 / order), context.rows * 4)
        wanted = math.log2(max(room, 1.0) / (25 if greedy else 0.5))
        depth = self.max_depth or int(np.clip(wanted, 2, 8 if greedy else 10))
        return trees, depth if context.encoding.fields else 0

    def _leaves(
        self,
        context: LearnerContext,
        share: float,
        nodes: Ints,
        labels: Ints,
        shape: tuple[int, int],
    ) -> Floats:
        budget, classes = context.budget, len(context.labels)
        cells, size = nodes * classes + labels, math.prod(shape) * classes
        if self.leaves == "vote":
            exact = np.bincount(cells, minlength=size).reshape(-1, classes).astype(np.float64)
            votes = budget.exponential_mechanisms(LEAVES, share, list(exact), 1.0)
            return np.eye(classes)[votes].reshape(*shape, classes)
        noisy = budget.histograms(LEAVES, share, [(cells, size)])
        return _shrunk_to_parents(noisy.arrays[0].reshape(*shape, classes), noisy.sigma)

    def _scores(self, X: Any) -> Floats:
        bins = self._bins(X)
        return self._state.scores(bins)

    def _chances(self, scores: Floats) -> Floats:
        return scores


def check_sizes(trees: int | None, depth: int | None) -> None:
    if depth is not None:
        check_number("max_depth", depth, 1, MAX_DEPTH)
    if trees is not None:
        check_number("n_estimators", trees, 1, min(_MOST_CELLS >> (depth or 10), 10_000))


def _purity(counts: Floats) -> Floats:
    return np.asarray(np.square(counts).sum(axis=1) / np.maximum(counts.sum(axis=1), 1.0))


def _at_random(candidates: Candidates, count: int, rng: np.random.Generator) -> Ints:
    """Favour even splits, and no column for having many."""
    fields = candidates.splits[:, 0]
    weights = np.abs(candidates.shares * (1 - candidates.shares)) + 1e-6
    weights /= np.sqrt(np.bincount(fields, weights))[fields]
    return rng.choice(len(weights), count, p=weights / weights.sum())


def _shrunk_to_parents(counts: Floats, sigma: float) -> Floats:
    """Return each leaf's class shares. Where its counts are mostly noise, its parent's prevail."""
    trees, leaves, classes = counts.shape
    shares, width = np.full((trees, 1, classes), 1 / classes), 1
    while width <= leaves:
        sums = np.maximum(counts.reshape(trees, width, -1, classes).sum(axis=2), 0.0)
        doubt = 1.0 + 2 * sigma * math.sqrt(leaves / width * classes)
        sums += doubt * np.repeat(shares, width // shares.shape[1], axis=1)
        shares, width = sums / sums.sum(axis=-1, keepdims=True), 2 * width
    return shares
