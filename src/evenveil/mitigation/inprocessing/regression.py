"""Convex fair regression."""

from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
from scipy import sparse
from sklearn.base import RegressorMixin

from evenveil._base import Floats, Ints, check_choice, check_number, settings
from evenveil.mitigation.core.base import Mitigation
from evenveil.mitigation.core.batch import Batch
from evenveil.mitigation.core.context import MitigationContext
from evenveil.mitigation.core.state import MitigationState

_LEVELS = 128


@dataclass(frozen=True)
class Regression(MitigationState):
    weights: Floats
    intercept: float

    def is_valid(self) -> bool:
        return self.weights.shape == (self.width,)


@settings
class FairRegression(RegressorMixin, Mitigation):  # type: ignore[misc]
    """Ridge regression that pays when people of different groups and similar targets get
    different predictions (Berk and others 2017). Predictions read no group.

    Two standardised targets count as alike by exp(-difference²), to the nearest of 128 levels, so
    that no pair of rows is ever compared.

    Parameters
    ----------
    penalty
        "individual" squares each pair's difference. "group" squares their mean, so that they can
        cancel.
    strength
        The weight of the penalty against the mean squared error.
    alpha
        The ridge, as in scikit-learn, on standardised numbers.
    """

    penalty: str = "group"
    strength: float = 10.0
    alpha: float = 1.0
    _state: Regression = field(init=False)
    _target: ClassVar[str] = "number"
    _reads_groups: ClassVar[bool] = False

    def _check(self) -> None:
        check_choice("penalty", self.penalty, ["group", "individual"])
        check_number("strength", self.strength, 0.0)
        check_number("alpha", self.alpha, 0.0)

    def _learn(self, context: MitigationContext) -> Regression:
        matrix, values = context.matrix, context.values
        centred, known = values - values.mean(), context.groups >= 0
        form = matrix.T @ matrix + self.alpha * np.eye(matrix.shape[1])
        if len(np.unique(context.groups[known])) > 1:
            targets = centred[known] / (centred.std() or 1.0)
            unfair = unfairness(matrix[known], targets, context.groups[known], self.penalty)
            form += self.strength * len(matrix) * unfair
        weights = np.linalg.lstsq(form, centred @ matrix, rcond=1e-13)[0]
        return Regression(weights=weights, intercept=float(values.mean()), **context.done())

    def predict(self, X: Any) -> Floats:
        """Return the prediction for each row."""
        return Batch(self, X, None, None).matrix @ self._state.weights + self._state.intercept

    def _adopt(self, state: Regression) -> Any:
        assert state.features is not None
        self.coef_, self.intercept_ = state.features.in_units(state.weights, state.intercept)
        self.coef_names_ = np.array(state.features.names)
        return super()._adopt(state)


def unfairness(matrix: Floats, targets: Floats, groups: Ints, penalty: str) -> Floats:
    """Return the Q for which wᵀQw is the penalty of the weights w, over the pairs of groups."""
    levels, bins = np.unique(targets, return_inverse=True)
    if len(levels) > _LEVELS:
        levels = np.linspace(levels[0], levels[-1], _LEVELS)
        bins = np.rint((targets - levels[0]) / (levels[1] - levels[0])).astype(np.intp)
    alike = np.exp(-np.square(levels[:, None] - levels))
    _, groups, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    count, pairs = len(sizes), len(sizes) * (len(sizes) - 1) / 2
    entries = (1 / sizes[groups], (groups * len(levels) + bins, np.arange(len(matrix))))
    members = sparse.csr_array(entries, shape=(count * len(levels), len(matrix)))
    shares = members.sum(axis=1).reshape(count, -1)
    sums = (members @ matrix).reshape(count, len(levels), -1)
    near, everyone = shares @ alike, sums.sum(axis=0)
    if penalty == "individual":
        degrees = (near.sum(axis=0) - near)[groups, bins] / sizes[groups]
        across = sum(own.T @ alike @ (everyone - own) for own in sums)
        return np.asarray(((matrix.T * degrees) @ matrix - across) / pairs)
    form = np.zeros((matrix.shape[1],) * 2)
    for group in range(1, count):
        leads = near[:group] @ sums[group] - near[group] @ sums[:group]
        form += leads.T @ leads
    return form / pairs
