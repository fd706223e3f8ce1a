"""The discrimination-aware decision tree."""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy import sparse
from scipy.special import xlogy

from evenveil._base import Floats, check_choice, check_number, settings
from evenveil.mitigation.core.base import Constrained
from evenveil.mitigation.core.batch import Batch
from evenveil.mitigation.core.context import MitigationContext
from evenveil.mitigation.core.parity import best_mix
from evenveil.mitigation.core.state import MitigationState, are_chances
from evenveil.mitigation.core.tree_growing import grow
from evenveil.store.trees import Trees

_SIGNS = {"plain": 0.0, "avoid": -1.0, "seek": 1.0}
_MOST_GROUPS = 16


@dataclass(frozen=True)
class Relabelled(MitigationState):
    """The tree's values are its scores. `approval` is each node's chance of a positive decision."""

    tree: Trees
    approval: Floats

    def is_valid(self) -> bool:
        nodes = len(self.tree.left)
        shaped = self.tree.width == self.width and self.tree.roots.shape == (1,)
        return (
            shaped and are_chances(self.tree.values, nodes, 1) and are_chances(self.approval, nodes)
        )


@settings
class FairTree(Constrained):
    """A decision tree whose leaves are relabelled to close the gap at the least cost in accuracy
    (Kamiran, Calders and Pechenizkiy 2010). Decisions read no group; a few leaves may randomise.

    Parameters
    ----------
    splits
        What a split's information about the group counts for, beside that about the label:
        nothing ("plain"), against it ("avoid"), or for it ("seek"), which gives the relabelling
        more to work with.
    """

    splits: str = "seek"
    max_depth: int = 8
    min_samples_leaf: int = 30
    _state: Relabelled = field(init=False)

    def _check(self) -> None:
        check_choice("splits", self.splits, _SIGNS)
        check_number("max_depth", self.max_depth, 1, 30)
        check_number("min_samples_leaf", self.min_samples_leaf, 1)

    def _learn(self, context: MitigationContext) -> Relabelled:
        parity, labels, sign = context.parity(self._notion), context.labels, _SIGNS[self.splits]
        largest = np.argsort(-np.bincount(context.group_ids), kind="stable")[:_MOST_GROUPS]
        sums = np.column_stack([1 - labels, labels, context.group_ids[:, None] == largest]) * 1.0

        def merit(left: Floats, whole: Floats, _: int) -> Floats:
            about_label = _gain(left[..., :2], whole[:2])
            return about_label + sign * _gain(left[..., 2:], whole[2:]) - 1e-9

        fewest = min(self.min_samples_leaf, max(context.size // 20, 1))
        tree, leaves = grow(context.matrix, sums, merit, self.max_depth, fewest)
        nodes = len(tree.left)
        rows, hits = np.bincount(leaves, minlength=nodes), np.bincount(leaves, labels, nodes)
        scores = (hits + labels.mean()) / (rows + 1)
        approval = (scores > 0.5) * 1.0
        if parity.count:
            members = sparse.csr_array((np.ones(len(leaves)), (np.arange(len(leaves)), leaves)))
            members.resize((len(leaves), nodes))
            gains, rates = rows * (2 * scores - 1), parity.averages @ members
            approval = best_mix(gains, rates, parity.rate, self.max_gap or 0.0)[0]
            parity.check(approval[leaves], self.max_gap)
        tree = replace(tree, values=scores[:, None])
        return Relabelled(tree=tree, approval=approval, **context.done())

    def _scores(self, batch: Batch) -> Floats:
        return self._state.tree.outputs(batch.matrix)[:, 0]

    def _chances(self, batch: Batch, scores: Floats) -> Floats:
        tree = self._state.tree
        return self._state.approval[tree.leaves(batch.matrix, tree.roots[0])]

    def _cutoffs(self, batch: Batch) -> tuple[float, float]:
        return 0.0, 1.0  # a leaf of any score may have been relabelled


def _gain(left: Floats, whole: Floats) -> Floats:
    """Return the information that each split gives about the classes counted, times the rows."""

    def entropy(counts: Floats) -> Floats:
        total = counts.sum(axis=-1)
        return np.asarray(xlogy(total, total) - xlogy(counts, counts).sum(axis=-1))

    return entropy(whole) - entropy(left) - entropy(whole - left)
