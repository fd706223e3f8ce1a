"""Logistic regression under a penalty or a constraint."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.special import expit

from evenveil._base import Floats, check_choice, check_number, settings
from evenveil.mitigation.core.base import Constrained
from evenveil.mitigation.core.batch import Batch
from evenveil.mitigation.core.context import MitigationContext
from evenveil.mitigation.core.minimise import minimise, not_converged
from evenveil.mitigation.core.parity import Parity, aim
from evenveil.mitigation.core.state import MitigationState
from evenveil.mitigation.inprocessing.penalties import PENALTIES, distances

Extra = Callable[[Floats], tuple[float, Floats]]
_STRENGTHS = 4.0 ** np.arange(-4, 6)


@dataclass(frozen=True)
class LogisticState(MitigationState):
    """`weights` are for the standardised features, and `offsets` for each group, if it is read."""

    weights: Floats
    offsets: Floats
    intercept: float
    strength: float

    def is_valid(self) -> bool:
        return self.weights.shape == (self.width,) and self.offsets.shape in ((0,), (self.groups,))


class Problem:
    """The mean log loss of `targets` plus a ridge, in coordinates that make it nearly round."""

    def __init__(self, matrix: Floats, targets: Floats, ridge: float, max_iter: int) -> None:
        self._matrix, self._targets, self._max_iter = matrix, targets, max_iter
        self._ridge, self.iterations = ridge / len(matrix), 1
        curvature = 0.15 * matrix.T @ matrix / len(matrix)
        curvature[np.diag_indices_from(curvature)] += self._ridge + 1e-9
        self._root = cholesky(curvature)
        self.origin = np.zeros(matrix.shape[1] + 1)

    def weights(self, point: Floats) -> Floats:
        return np.asarray(solve_triangular(self._root, point[:-1], check_finite=False))

    def margins(self, point: Floats) -> Floats:
        return np.asarray(self._matrix @ self.weights(point) + 2.5 * point[-1])

    def solve(self, start: Floats, extra: Extra | None = None) -> Floats:
        def loss(point: Floats) -> tuple[float, Floats]:
            weights, margins = self.weights(point), self.margins(point)
            softplus = np.maximum(margins, 0) + np.log1p(np.exp(-np.abs(margins)))
            value = (softplus.sum() - self._targets @ margins) / len(margins)
            gradients = (expit(margins) - self._targets) / len(margins)
            if extra is not None:
                more, more_gradients = extra(margins)
                value, gradients = value + more, gradients + more_gradients
            pull = gradients @ self._matrix + self._ridge * weights
            pull = solve_triangular(self._root, pull, trans="T", check_finite=False)
            return value + self._ridge * weights @ weights / 2, np.append(
                pull, 2.5 * gradients.sum()
            )

        point, taken = minimise(loss, start, self._max_iter, 1e-12 if extra is None else 1e-9)
        self.iterations = max(self.iterations, taken)
        return point


@settings
class FairLogisticRegression(Constrained):
    """Logistic regression that pays for differences between groups.

    Parameters
    ----------
    penalty
        "prejudice": the mutual information between group and decision (Kamishima, Akaho, Asoh and
        Sakuma 2012). "margins": squared differences in the mean log-odds (Bechavod and Ligett
        2017). "covariance": a bound on the covariance between the group and the log-odds, or under
        the other notions the depth of mistakes (Zafar, Valera, Gomez Rodriguez and Gummadi 2017,
        both papers). "privileged": learn from a teacher that sees the group, and match the groups'
        distributions of scores (after Quadrianto and Sharmanska 2017).
    fairness, max_gap
        The notion, and the largest gap to accept. With no notion, nothing is penalised.
    strength
        The weight of the penalty. The covariance is bounded by 1/(1 + `strength`) of that of the
        plain model. By default, the least that brings the training rows' gap within `max_gap`.
    group_blind
        If False, each group gets an intercept of its own.
    C
        The inverse strength of the ridge, as in scikit-learn, on standardised numbers.
    """

    penalty: str = "prejudice"
    strength: float | None = None
    group_blind: bool = True
    C: float = 1.0
    max_iter: int = 500
    _state: LogisticState = field(init=False)

    @property
    def _reads_groups(self) -> bool:
        return self._notion is not None and not self.group_blind

    def _check(self) -> None:
        check_choice("penalty", self.penalty, [*PENALTIES, "covariance"])
        check_number("C", self.C, 1e-9, 1e12)
        check_number("max_iter", self.max_iter, 1)
        if self.strength is not None:
            check_number("strength", self.strength, 0.0, 1e9)

    def _learn(self, context: MitigationContext) -> LogisticState:
        parity, matrix = context.parity(self._notion), context.matrix
        targets = context.labels.astype(np.float64)
        width, shares = matrix.shape[1], np.empty(0)
        if parity.count and (self._reads_groups or self.penalty == "privileged"):
            groups = context.indicators
            whole = np.hstack([matrix, groups - groups.mean(axis=0)])
            if self._reads_groups:
                matrix, shares = whole, groups.mean(axis=0)
            if self.penalty == "privileged":
                teacher = Problem(whole, targets, 1 / self.C, self.max_iter)
                targets = (targets + expit(teacher.margins(teacher.solve(teacher.origin)))) / 2
        problem = Problem(matrix, targets, 1 / self.C, self.max_iter)
        point, strength = problem.solve(problem.origin), 0.0
        if parity.count:
            strength, point = self._steered(problem, parity, point)
        context.iterations = problem.iterations
        if context.iterations == self.max_iter:
            context.notes.append(not_converged(self.max_iter))
        weights, offsets = np.split(problem.weights(point), [width])
        return LogisticState(
            weights=weights,
            offsets=offsets - offsets @ shares,
            intercept=2.5 * float(point[-1]),
            strength=strength,
            **context.done(),
        )

    def _steered(self, problem: Problem, parity: Parity, plain: Floats) -> tuple[float, Floats]:
        solve = functools.partial(self._penalised, problem, parity)
        if self.penalty == "covariance":
            solve = functools.partial(self._bounded, problem, parity, plain)
        if self.strength is not None:
            return float(self.strength), solve(self.strength, plain)
        tried = {0.0: plain}

        def meets(strength: float, start: float) -> bool:
            if strength not in tried:
                tried[strength] = solve(strength, tried[start])
            return parity.gap(problem.margins(tried[strength]) > 0) <= aim(self.max_gap)

        def merit(strength: float) -> float:
            return parity.merit(problem.margins(tried[strength]) > 0, self.max_gap)

        def excess(strength: float) -> Floats:
            return parity.ahead(problem.margins(tried[strength]) > 0)

        low = 0.0
        for high in [0.0, *_STRENGTHS]:
            # A gap can pass through zero between two strengths, and be too wide at both.
            if meets(high, low) or excess(high) @ excess(0.0) < 0:
                for _ in range(5 if high else 0):
                    middle = (low + high) / 2
                    past = meets(middle, low) or excess(middle) @ excess(0.0) < 0
                    low, high = (low, middle) if past else (middle, high)
                break
            low = high
        best = max(tried, key=merit)
        parity.check(problem.margins(tried[best]) > 0, self.max_gap)
        return float(best), tried[best]

    def _penalised(self, problem: Problem, parity: Parity, weight: float, start: Floats) -> Floats:
        def extra(margins: Floats) -> tuple[float, Floats]:
            value, gradients = PENALTIES[self.penalty](parity, margins)
            return weight * value, weight * gradients

        return problem.solve(start, extra)

    def _bounded(
        self, problem: Problem, parity: Parity, plain: Floats, strength: float, start: Floats
    ) -> Floats:
        """Hold the constraints by an augmented Lagrangian."""
        of_errors, multipliers, firmness = (
            self._notion != "demographic_parity",
            0 * parity.sizes,
            5.0,
        )
        bound = np.abs(distances(parity, problem.margins(plain), of_errors)[0]).max() / (
            1 + strength
        )

        def repriced(ahead: Floats) -> Floats:
            shifted = multipliers + firmness * ahead
            return np.asarray(shifted - shifted.clip(-firmness * bound, firmness * bound))

        def extra(margins: Floats) -> tuple[float, Floats]:
            ahead, gradients = distances(parity, margins, of_errors)
            pull = repriced(ahead)
            return float(pull @ pull) / (2 * firmness), parity.back(pull) * gradients

        for _ in range(12):
            start = problem.solve(start, extra)
            ahead = distances(parity, problem.margins(start), of_errors)[0]
            if np.abs(ahead).max() <= bound + 1e-3:
                return start
            multipliers, firmness = repriced(ahead), firmness * 2
        problem.iterations = self.max_iter
        return start

    def _scores(self, batch: Batch) -> Floats:
        state = self._state
        margins = batch.matrix @ state.weights + state.intercept
        if len(state.offsets):
            margins += batch.indicators @ state.offsets
        return np.asarray(expit(margins))

    def _adopt(self, state: LogisticState) -> Any:
        assert state.features is not None
        coef, intercept = state.features.in_units(state.weights, state.intercept)
        self.coef_, self.intercept_ = coef[None], np.array([intercept])
        self.coef_names_, self.strength_ = np.array(state.features.names), state.strength
        return super()._adopt(state)
