"""Scores restated so that cutting them at one half gives the fair decisions.

scikit-learn's wrappers, and many programs, decide from `predict_proba`. If it gave the scores from
before the fair rule, they would undo that rule without a word.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from evenveil._base import Floats, Ints, Mask

_MARGIN = 1e-9  # keeps a score that lies on its cut-off to one side, for > and >= alike


def cutoffs_of(
    approval: Floats, edges: Floats, group_ids: Ints, ends: tuple[float, float] = (0.0, 1.0)
) -> tuple[Floats, Floats]:
    """Return for each row the score under which its group is never approved, and that from which
    it always is. They are the same unless a draw decides in between."""
    bounds = np.concatenate([ends[:1], edges, ends[1:]])
    never = np.logical_and.accumulate(approval <= 0, axis=1).sum(axis=1)
    always = np.logical_and.accumulate(approval[:, ::-1] >= 1, axis=1).sum(axis=1)
    return bounds[never][group_ids], bounds[-1 - always][group_ids]


def agreeing(
    scores: Floats, approved: Mask, never: Floats | float, always: Floats | float
) -> Floats:
    """Stretch the scores of approved rows over the upper half, and the others over the lower."""
    above = 0.5 + 0.5 * (scores - never) / np.maximum(1 - never, _MARGIN)
    below = 0.5 * scores / np.maximum(always, _MARGIN)
    return np.where(approved, above.clip(0.5 + _MARGIN, 1), below.clip(0, 0.5 - _MARGIN))


def agreeing_classes(scores: Floats, decided: Ints) -> Floats:
    """Give just over half to the class that was decided, and share the rest by the scores."""
    chosen = decided[:, None] == np.arange(scores.shape[1])
    return np.asarray((0.5 + _MARGIN) * chosen + (0.5 - _MARGIN) * scores)


def by_label(scores: Floats, labels: NDArray[Any]) -> Floats:
    """Return a column for each of `labels`, in sorted order. Of two, `scores` are the second's."""
    both = scores if scores.ndim == 2 else np.stack([1 - scores, scores], axis=1)
    return both[:, np.argsort(labels)]
