"""Private linear regression, from the second moments of the features and the target."""

import math
from dataclasses import field
from typing import Any, Self

import numpy as np

from evenveil._base import Floats, InputError, check_choice, settings
from evenveil.models.base import PrivateRegressor
from evenveil.models.context import LearnerContext
from evenveil.models.linear import LinearState
from evenveil.models.space import Space, numeric_entries, slack
from evenveil.privacy.accountant.base import Accountant, Noisy
from evenveil.privacy.accountant.pure import PureAccountant
from evenveil.privacy.config import PrivacyConfig
from evenveil.privacy.discovery.encoding import Encoding
from evenveil.privacy.mechanisms.moments import project_moments, release_moments, repaired
from evenveil.tables.schema import Schema

STEP = "Release the second moments"
_TARGET = 0.5  # the deviation of the target, beside features of length 1


@settings
class PrivateLinearRegression(PrivateRegressor):
    """Least squares on a raw table. `coef_` is in the columns' own units; `terms_` names it.

    Privacy argument. Ranges and categories are declared or discovered through the budget. Each
    row's features and target then form one vector z, shrunk to a public length, and the rows are
    read only through Σ zzᵀ. `evenveil.privacy.mechanisms.moments` has the sensitivities. Shrinking
    a whole vector only lowers that row's weight, so it does not bend the line.

    Parameters
    ----------
    epsilon, delta, schema, ledger, rows_per_person, noise
        As for `PrivateFairClassifier`, but `delta` may be 0.
    method
        "moments" adds noise to the matrix, and raises the eigenvalues that the noise could fake.
        "projection" releases it through random projections, which needs a δ (Sheffet 2019).
        "preconditioned" uses two first releases to whiten the rows for a third, which helps where
        features are nearly collinear and rows are many (after Milionis et al. 2022).
    """

    method: str = "moments"
    _state: LinearState = field(init=False)

    def predict(self, X: Any) -> Floats:
        """Return the fitted value of each row."""
        entries = self._vectors(X)
        return self._state.scores(entries)[:, 0]

    def _check(self) -> None:
        check_choice("method", self.method, ("moments", "projection", "preconditioned"))
        if self.method == "projection" and not self.delta:
            raise InputError('method="projection" needs a positive delta, such as 1e-6.')

    def _budget(self, privacy: PrivacyConfig, schema: Schema) -> Accountant:
        if self.method == "projection":
            return PureAccountant(privacy, "fit", schema)
        return super()._budget(privacy, schema)

    def _learn(self, context: LearnerContext, y: Any) -> LinearState:
        values, target = context.numbers()
        encoding, budget = context.encode(), context.budget
        mean, square = (moment[0] for moment in target.moments)
        scale = _TARGET / math.sqrt(max(square - mean**2, 1e-4))
        entries = encoding.vectors(context.table)
        space = Space.of(context, entries)
        rows = np.column_stack([space.vectors(entries), (values - mean) * scale])
        room = slack(context.signal() / rows.shape[1]) * 1.2
        l2, l1 = room * math.hypot(1, _TARGET), room * (typical_l1(encoding, space) + _TARGET)
        if self.method == "projection":
            assert isinstance(budget, PureAccountant)
            draws = rows.shape[1] * int(np.clip(math.sqrt(context.signal()) / 4, 10, 1e5))
            moments, ridge = project_moments(budget, STEP, rows, l2, draws)
            moments -= ridge * np.eye(len(moments))
            weights = _solved(Noisy([moments], ridge / math.sqrt(draws)))
        elif self.method == "preconditioned":
            weights = _preconditioned(budget, rows, context.rows, room, l2, l1)
        else:
            weights = _solved(release_moments(budget, STEP, budget.left, rows, l2, l1))
        span = target.high - target.low
        gradients, shifts = space.line(weights[None] * span / scale)
        return LinearState(
            **context.done(), weights=gradients, intercepts=shifts + target.low + span * mean
        )

    def _adopt(self, state: LinearState) -> Self:
        weights, intercepts = state.in_units()
        self.coef_, self.intercept_ = weights[0], float(intercepts[0])
        self.terms_ = np.array(state.encoding.names, dtype=object)
        return super()._adopt(state)


def typical_l1(encoding: Encoding, space: Space) -> float:
    """Estimate the L1 length of a row's vector. A 0/1 entry strays twice its variance."""
    variance = encoding.variance
    strays = np.where(numeric_entries(encoding), 0.8 * np.sqrt(variance), 2 * variance)
    return float(strays @ space.scale) + space.intercept


def _solved(noisy: Noisy) -> Floats:
    (moments,) = noisy.arrays
    weights = np.linalg.solve(repaired(moments[:-1, :-1], noisy.sigma), moments[:-1, -1])
    return weights.astype(np.float64)


def _preconditioned(
    budget: Accountant, rows: Floats, count: float, room: float, l2: float, l1: float
) -> Floats:
    """Each round whitens the features by the last release, and fits what the last line missed."""
    width = rows.shape[1] - 1
    whitening, weights = np.eye(width), np.zeros(width)
    current, unit = rows, 1.0
    for part in (0.15, 0.25, 1.0):
        noisy = release_moments(budget, STEP, budget.left * part, current, l2, l1)
        step, (moments,) = _solved(noisy), noisy.arrays
        weights += whitening @ step * unit
        values, vectors = np.linalg.eigh(repaired(moments[:-1, :-1], noisy.sigma))
        held = np.einsum("ij,ik,kj->j", vectors, moments[:-1, :-1], vectors).clip(0) / values
        # Directions that hold only noise are not blown up, and count for no length.
        whitening = whitening @ vectors * np.sqrt(count / values / max(held.sum(), 1.0))
        missed = moments[-1, -1] - step @ moments[:-1, -1]
        unit *= math.sqrt((max(missed, 0.0) + 4 * noisy.sigma) / count) / _TARGET
        residuals = (rows[:, -1] - rows[:, :-1] @ weights) / unit
        current = np.column_stack([rows[:, :-1] @ whitening, residuals])
        l1 = room * (0.8 * np.sqrt(held).sum() / math.sqrt(max(held.sum(), 1.0)) + _TARGET)
    return weights
