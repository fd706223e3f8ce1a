"""Logistic regression that unlabelled rows help to shape."""

from dataclasses import field
from typing import Any

import numpy as np
from scipy.special import expit

from evenveil._base import Floats, check_choice, check_number, settings
from evenveil.mitigation.core.batch import Batch
from evenveil.mitigation.core.minimise import minimise, not_converged
from evenveil.mitigation.inprocessing.logistic import LogisticState
from evenveil.mitigation.inprocessing.penalties import prejudice
from evenveil.semisupervised.rows import SemiSupervised


@settings
class FairSemiSupervisedLogistic(SemiSupervised):
    """Logistic regression on few labels, with a penalty for the mutual information between group
    and decision that is measured on all the rows. Decisions read no group. Not private.

    Parameters
    ----------
    method
        "entropy" puts the unlabelled rows in the objective, to keep the boundary away from them
        (Grandvalet and Bengio 2004). "features" learns from the first `n_components` principal
        components of all the rows.
    strength
        The weight of the penalty.
    C
        The inverse strength of the ridge, as in scikit-learn, on standardised numbers.
    """

    method: str = "entropy"
    n_components: int = 20
    strength: float = 10.0
    C: float = 1.0
    max_iter: int = 500
    _state: LogisticState = field(init=False)

    def _check(self) -> None:
        check_choice("method", self.method, ("entropy", "features"))
        check_number("n_components", self.n_components, 1)
        check_number("strength", self.strength, 0.0, 1e9)
        check_number("C", self.C, 1e-9, 1e12)
        check_number("max_iter", self.max_iter, 1)

    def _learn(self, context: Any) -> LogisticState:
        matrix, known, parity = context.matrix, context.labelled, context.selection()
        axes = np.eye(matrix.shape[1])
        if self.method == "features":
            axes = np.linalg.eigh(np.atleast_2d(np.cov(matrix.T)))[1][:, -self.n_components :]
        rows, targets = matrix @ axes, context.labels.clip(0)
        doubt = 0.1 * (self.method == "entropy") * ~known / max(np.sum(~known), 1)
        trust, ridge = known / known.sum(), 1 / self.C / known.sum()

        def loss(point: Floats) -> tuple[float, Floats]:
            margins = rows @ point[:-1] + point[-1]
            chances, softplus = expit(margins), np.logaddexp(0, margins)
            value = trust @ (softplus - targets * margins) + doubt @ (softplus - chances * margins)
            gradients = trust * (chances - targets) - doubt * margins * chances * (1 - chances)
            if parity.count:  # on sharper scores, which are nearer the decisions
                unfair, pull = prejudice(parity, 3 * margins)
                value, gradients = (
                    value + self.strength * unfair,
                    gradients + 3 * self.strength * pull,
                )
            gradient = np.append(gradients @ rows + ridge * point[:-1], gradients.sum())
            return value + ridge * point[:-1] @ point[:-1] / 2, gradient

        point, context.iterations = minimise(loss, np.zeros(rows.shape[1] + 1), self.max_iter, 1e-8)
        if context.iterations == self.max_iter:
            context.notes.append(not_converged(self.max_iter))
        fitted: dict[str, Any] = {
            "weights": axes @ point[:-1],
            "offsets": np.empty(0),
            "intercept": float(point[-1]),
        }
        return LogisticState(**fitted, strength=float(self.strength), **context.done())

    def _scores(self, batch: Batch) -> Floats:
        return np.asarray(expit(batch.matrix @ self._state.weights + self._state.intercept))
