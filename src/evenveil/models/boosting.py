"""Private gradient-boosted trees."""

import math
from dataclasses import field
from typing import Any

import numpy as np
from scipy.special import softmax

from evenveil._base import Floats, Ints, check_number, settings
from evenveil.models.base import PrivateClassifier, against_rest, bins_of
from evenveil.models.context import LearnerContext
from evenveil.models.forest import LEAVES, SPLITS, check_sizes
from evenveil.models.trees import Candidates, FullTrees
from evenveil.privacy import allocation
from evenveil.privacy.accountant.base import Accountant, clip_rows
from evenveil.scorecard.learning.descent import logistic


@settings
class PrivateBoostedTrees(PrivateClassifier):
    """Gradient boosting on a raw table. All nodes of a tree's level share one split.

    Privacy argument. A row's residual comes from that row and the trees released so far, and is
    shrunk to a public L1 length c. A level's split is picked by the exponential mechanism, scored
    by the sizes of its children's sums of residuals, which one row moves by at most c. Each leaf
    then releases a noisy sum of residuals and of curvatures; a row adds to one leaf. Levels and
    trees add up their costs.

    Parameters
    ----------
    n_estimators, max_depth, learning_rate
        None takes what the noise allows.
    """

    n_estimators: int | None = None
    max_depth: int | None = None
    learning_rate: float | None = None
    _state: FullTrees = field(init=False)

    def _check(self) -> None:
        check_sizes(self.n_estimators, self.max_depth)
        if self.learning_rate is not None:
            check_number("learning_rate", self.learning_rate, 1e-6, 2.0)

    def _learn(self, context: LearnerContext, y: Any) -> FullTrees:
        labels, encoding = context.classes(y, self.pos_label), context.encode()
        shares, budget = context.class_shares(labels), context.budget
        targets, bins = against_rest(labels, len(shares)), bins_of(encoding, context.table)
        base = np.log(shares if len(shares) > 2 else shares[1:] / shares[0])
        signal = min(context.signal() / len(base), 20 * context.rows)
        wanted = (signal / 100) ** (0.45 * budget.order)
        trees = self.n_estimators or int(np.clip(wanted, 2, 100))
        depth = (self.max_depth or 3 + (signal > 1e5) - (signal < 2e3)) * bool(len(bins))
        rate = self.learning_rate or float(np.clip(3 / math.sqrt(trees), 0.1, 0.9))
        clip = (0.7 if signal < 1e5 else 1.0) * (2 if len(base) > 1 else 1)
        candidates = Candidates(encoding, int(np.clip(math.sqrt(signal) / 4, 6, 64)))
        share, offered = budget.left / trees, np.arange(len(candidates.splits))
        for_level = share * allocation.BOOSTING_SPLITS / max(depth, 1)

        scores, splits, leaves = np.tile(base, (len(labels), 1)), [], []
        for _ in range(trees):
            chances = logistic(scores) if len(base) == 1 else softmax(scores, axis=1)
            residuals = clip_rows(targets - chances, clip, 1)
            nodes, levels = np.zeros_like(labels), [np.empty((0, 3), dtype=np.int64)]
            for level in range(depth):
                gains = np.zeros(len(offered))
                for column in residuals.T:
                    sides = candidates.sums(offered, bins, nodes, 1 << level, column)
                    gains += np.abs(sides).sum(axis=(0, 1))
                split = candidates.splits[
                    budget.exponential_mechanism(SPLITS, for_level, gains, 2 * clip)
                ]
                nodes = 2 * nodes + ((bins[split[0]] >= split[1]) & (bins[split[0]] < split[2]))
                levels.append(np.tile(split, (1 << level, 1)))
            steps = _newton_steps(
                budget, share - depth * for_level, (nodes, 1 << depth), residuals, chances, clip
            )
            scores += rate * steps[nodes]
            splits.append(np.concatenate(levels))
            leaves.append(rate * steps)
        return FullTrees(
            **context.done(), splits=np.array(splits), leaves=np.array(leaves), base=base
        )

    def _scores(self, X: Any) -> Floats:
        bins = self._bins(X)
        return self._state.scores(bins)

    def _chances(self, scores: Floats) -> Floats:
        return super()._chances(scores) if scores.shape[1] == 1 else softmax(scores, axis=1)


def _newton_steps(
    budget: Accountant,
    share: float,
    leaves: tuple[Ints, int],
    residuals: Floats,
    chances: Floats,
    clip: float,
) -> Floats:
    """Return each leaf's residuals over its curvature, held back as far as they may be noise."""
    bends = chances * (1 - chances)
    longest = (clip**budget.order + (0.25 if bends.shape[1] == 1 else 0.7) ** budget.order) ** (
        1 / budget.order
    )
    noisy = budget.sums(LEAVES, share, np.hstack([residuals, bends]), longest, leaves)
    pulls, curvatures = np.hsplit(noisy.arrays[0], 2)
    damping = (
        1.0 + 2 * noisy.sigma + noisy.sigma**2 * 10 / (np.maximum(curvatures, 0) + 2 * noisy.sigma)
    )
    return np.asarray(np.clip(pulls / (np.maximum(curvatures, 0.0) + damping), -3, 3))
