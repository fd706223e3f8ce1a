"""A bandit that learns who is similar from complaints."""

from typing import Any

import numpy as np
from scipy.optimize import linprog

from evenveil._base import Floats, InputError, check_number
from evenveil.rl.bandits.base import UNIT_RANGE
from evenveil.rl.bandits.ridge import LinearBandit
from evenveil.rl.policy import numbers, zeros


class MetricLearningBandit(LinearBandit):
    """Give similar candidates similar chances, where only a judge knows who is similar (after
    Gillen, Jung, Kearns and Roth 2018). Not private.

    The context has a row of `n_features` for each arm. Two arms' probabilities may differ by their
    rows' Mahalanobis distance, which is unknown. The matrices that agree with all calls of `judge`
    lie in an ellipsoid that each surprise cuts (Cohen, Lobel and Paes Leme 2016), so the number of
    unfair rounds is bounded, however long the run.

    Parameters
    ----------
    max_metric
        A bound on the Frobenius norm of the true matrix.
    accuracy
        A squared distance that is known this well is taken at its safe end.
    """

    _KEPT = (*LinearBandit._KEPT, "metric", "doubt")

    def __init__(
        self,
        arms: Any,
        n_features: int,
        *,
        max_metric: float = 1.0,
        accuracy: float = 0.005,
        exploration: float = 1.0,
        reward_range: Any = UNIT_RANGE,
        random_state: int | None = None,
    ) -> None:
        super().__init__(arms, reward_range, random_state)
        check_number("The number of arms", len(self.arms), 2, 100)
        check_number("n_features", n_features, 1, 30)
        self._start(n_features, 1)
        self.max_metric = check_number("max_metric", max_metric, 1e-12, 1e12)
        self.accuracy = check_number("accuracy", accuracy, 1e-9, 1.0)
        self.exploration = check_number("exploration", exploration, 0.0, 1e6)
        self._pairs, self._upper = np.triu_indices(len(self.arms), 1), np.triu_indices(n_features)
        size = max(len(self._upper[0]), 2)
        self.metric, self.doubt = zeros(size), np.eye(size) * max_metric**2

    def probabilities(self, context: Any = None) -> Floats:
        rows = self._rows(context)
        widths = np.sqrt(np.einsum("ai,ij,aj->a", rows, self.inverses[0], rows).clip(0))
        hopes, probes = rows @ self.weights[0] + self.exploration * widths, self._probes(rows)
        unsure = np.sqrt(np.einsum("pi,ij,pj->p", probes, self.doubt, probes).clip(0))
        limits = np.sqrt((probes @ self.metric - unsure * (unsure <= self.accuracy)).clip(0, 1))
        apart = np.eye(len(rows))[self._pairs[0]] - np.eye(len(rows))[self._pairs[1]]
        bounds = np.vstack([apart, -apart]), np.tile(limits, 2), np.ones((1, len(rows))), [1]
        return np.asarray(linprog(-hopes / max(np.abs(hopes).max(), 1e-300), *bounds).x.clip(0))

    def judge(self, context: Any, probabilities: Any, unfair: Any) -> None:
        """Learn from the judge: `unfair` lists every pair of arms whose `probabilities` differed
        by more than their distance, in the round with this context."""
        probes = self._probes(self._rows(context))
        chances = numbers("probabilities", probabilities, len(self.arms))
        if any(np.shape(pair) != (2,) for pair in unfair):
            raise InputError("unfair must list pairs of arms.")
        flagged = {frozenset(map(self._arms.find, pair)) for pair in unfair}
        for probe, first, second in zip(probes, *self._pairs, strict=True):
            sign = 1 if frozenset((first, second)) in flagged else -1
            self._cut(sign * probe, sign * (chances[first] - chances[second]) ** 2)

    def _cut(self, normal: Floats, level: float) -> None:
        """Keep the smallest ellipsoid around the part where `normal`·metric ≤ `level`."""
        along, size = self.doubt @ normal, len(normal)
        width = np.sqrt(max(float(normal @ along), 0.0))
        if width <= self.accuracy / 2:
            return
        depth = (normal @ self.metric - level) / width
        if -0.5 / size < depth < 1:
            step = (1 + size * depth) / (size + 1)
            self.metric = self.metric - step * along / width
            cut = self.doubt - 2 * step / (1 + depth) * np.outer(along, along) / width**2
            self.doubt = cut * size**2 * (1 - depth**2) / (size**2 - 1)

    def _rows(self, context: Any) -> Floats:
        return numbers("The context", context, len(self.arms), self.n_features)

    def _probes(self, rows: Floats) -> Floats:
        """A pair's squared distance is its probe times `metric`."""
        apart, (first, second) = rows[self._pairs[0]] - rows[self._pairs[1]], self._upper
        probes = apart[:, first] * apart[:, second] * np.where(first == second, 1, 2**0.5)
        return np.pad(probes, ((0, 0), (0, len(self.metric) - len(first))))

    def _learn(self, arm: int, reward: float, context: Any) -> None:
        self._regress(0, self._rows(context)[arm], reward)
