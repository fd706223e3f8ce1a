"""Weights under which the label is independent of the group."""

import math
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np
import polars as pl

from evenveil._base import Floats, settings
from evenveil.estimator.wrapped import takes_weights
from evenveil.mitigation.core.base import GIVE_EPSILON, MayBePrivate, Wrapper
from evenveil.mitigation.core.context import MitigationContext
from evenveil.mitigation.core.state import Wrapped, group_names

STEP = "Count by group and label"


@dataclass(frozen=True)
class Weighted(Wrapped):
    """`weights[group, label]`."""

    weights: Floats

    def is_valid(self) -> bool:
        return self.weights.shape == (self.n_groups, len(self.labels))


@settings
class Reweighing(Wrapper, MayBePrivate):
    """Fit `estimator` with each row weighted by P(group)·P(label)/P(group, label) (Kamiran and
    Calders 2012). Decisions read no group.

    If `estimator` takes no `sample_weight`, or the fit is private, each row is instead kept with a
    chance in proportion to its weight. The other settings are those of `FairThresholds`.

    Privacy argument. With an `epsilon`, the weights come from one histogram of group and label, in
    which a row counts once, with discrete Gaussian noise. Whether a row is kept then depends on
    that row and its own secret coin, so the wrapped model's ε holds, and is added.
    """

    _state: Weighted = field(init=False)
    _target: ClassVar[str] = "classes"

    def _learn(self, context: MitigationContext) -> Weighted:
        classes, n_groups, budget = len(context.names), math.prod(context.shape), context.budget
        labels, doubt = np.minimum(context.labels, classes - 1), 0.0
        cells = context.group_ids * classes + labels
        if budget is None:
            counts = np.bincount(cells, minlength=n_groups * classes).astype(np.float64)
        else:
            noisy = budget.histograms(STEP, budget.left, [(cells, n_groups * classes)])
            counts, doubt = np.maximum(noisy.arrays[0], 0.0), 2 * noisy.sigma
        known = counts.reshape(n_groups, classes)[context.known]
        expected = np.outer(known.sum(axis=1), known.sum(axis=0)) / max(known.sum(), 1.0)
        weights = np.ones((n_groups, classes))
        # With the noise's size added to both, a count that is mostly noise gets a weight near 1.
        ratio = (expected + doubt) / np.maximum(known + doubt, 1e-9)
        weights[context.known] = np.where(known + doubt > 0, ratio, 1.0)
        template, each = self._template(context), weights[context.group_ids, labels]
        if budget is None and takes_weights(template):
            model = context.fit(template, each)
        else:
            # One small cell with a huge weight must not cost every other cell its rows.
            most = min(float(weights.max()), 4.0)
            model = context.fit(template, rows=np.flatnonzero(context.coins() * most < each))
        return Weighted(weights=weights, **context.wrapping(model, GIVE_EPSILON))

    @property
    def weights_(self) -> pl.DataFrame:
        """The `weight` of each `group` and `label`."""
        state = self._state
        weights = state.weights[state.known]
        return pl.DataFrame(
            {
                "group": np.repeat(group_names(state.attributes), len(state.labels)),
                "label": self._labels.tolist() * len(weights),
                "weight": weights.ravel(),
            }
        )
