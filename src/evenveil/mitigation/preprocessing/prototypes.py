"""Learning fair representations."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np
from scipy.special import expit, softmax

from evenveil._base import Floats, check_number, settings
from evenveil.mitigation.core.base import Transformer
from evenveil.mitigation.core.batch import Batch
from evenveil.mitigation.core.context import MitigationContext
from evenveil.mitigation.core.minimise import Objective, minimise, not_converged
from evenveil.mitigation.core.parity import Parity
from evenveil.mitigation.core.state import MitigationState


@dataclass(frozen=True)
class Prototyped(MitigationState):
    prototypes: Floats

    def is_valid(self) -> bool:
        widths = [(self.width,), (self.width + self.groups,)]
        return self.prototypes.shape[1:] in widths and len(self.prototypes) > 0


@settings
class FairPrototypes(Transformer):
    """Describe each row by its share in a few prototypes, each of which all groups use alike
    (Zemel, Wu, Swersky, Pitassi and Dwork 2013). As there, `transform` needs the groups, unless it
    is `group_blind`.

    The loss is the log loss of a label for each prototype, plus `reconstruction` times the mean
    squared error of the features, plus `strength` times the groups' differences in each prototype.
    """

    n_components: int = 10
    strength: float = 1.0
    reconstruction: float = 0.1
    group_blind: bool = False
    max_iter: int = 1_000
    pos_label: object = None
    _state: Prototyped = field(init=False)
    _target: ClassVar[str] = "binary"

    @property
    def _reads_groups(self) -> bool:
        return not self.group_blind

    def _check(self) -> None:
        check_number("n_components", self.n_components, 1, 1_000)
        check_number("strength", self.strength, 0.0)
        check_number("reconstruction", self.reconstruction, 0.0)
        check_number("max_iter", self.max_iter, 1)

    def _learn(self, context: MitigationContext) -> Prototyped:
        matrix, count = context.matrix, self.n_components
        if not self.group_blind:
            matrix = np.hstack([matrix, context.indicators - 0.5])
        parity = context.parity("demographic_parity")
        loss = objective(matrix, parity, self.strength, self.reconstruction)
        start = 0.1 * context.rng.standard_normal(count * (matrix.shape[1] + 1))
        found, context.iterations = minimise(loss, start, self.max_iter, 1e-5)
        if context.iterations == self.max_iter:
            context.notes.append(not_converged(self.max_iter))
        return Prototyped(prototypes=found.reshape(count, -1)[:, :-1].copy(), **context.done())

    def _transform(self, batch: Batch) -> Floats:
        matrix, prototypes = batch.matrix, self._state.prototypes
        if prototypes.shape[1] > matrix.shape[1]:
            matrix = np.hstack([matrix, batch.indicators - 0.5])
        return memberships(matrix, prototypes)

    def _names(self) -> Sequence[str]:
        return [f"prototype{place}" for place in range(len(self._state.prototypes))]


def memberships(matrix: Floats, prototypes: Floats) -> Floats:
    """Return the softmax of minus the squared distances. A row's own length cancels."""
    closeness = 2 * prototypes @ matrix.T - np.square(prototypes).sum(axis=1)[:, None]
    return np.asarray(softmax(closeness, axis=0).T)


def objective(matrix: Floats, parity: Parity, strength: float, reconstruction: float) -> Objective:
    """A point holds each prototype, followed by the log-odds of its label."""
    (rows, width), labels = matrix.shape, parity.labels
    total = float(np.vdot(matrix, matrix))
    unit = reconstruction / max(total, 1e-9)
    weights = np.full(parity.count, 2 * strength / max(parity.count, 1))

    def loss(point: Floats) -> tuple[float, Floats]:
        parts = point.reshape(-1, width + 1)
        prototypes, votes = parts[:, :-1], expit(parts[:, -1])
        shares, products = memberships(matrix, prototypes), matrix @ prototypes.T
        chances = (shares @ votes).clip(1e-12, 1 - 1e-12)
        value = -np.log(np.where(labels, chances, 1 - chances)).mean()
        gradient = (chances - labels) / (chances * (1 - chances) * rows)

        rebuilt = shares @ (prototypes @ prototypes.T)
        value += unit * (total + np.vdot(shares, rebuilt - 2 * products))
        by_share = np.outer(gradient, votes) + 2 * unit * (rebuilt - products)

        ahead = parity.ahead(shares)
        size = np.hypot(ahead, 0.003)  # an absolute value with a rounded corner
        value += weights @ size.sum(axis=1)
        by_share += parity.back(weights[:, None] * ahead / size)

        by_closeness = shares * (by_share - np.einsum("ik,ik->i", shares, by_share)[:, None])
        pull = (by_closeness - unit * shares).T @ matrix + unit * shares.T @ shares @ prototypes
        pull -= by_closeness.sum(axis=0)[:, None] * prototypes
        by_vote = gradient @ shares * votes * (1 - votes)
        return float(value), np.column_stack([2 * pull, by_vote]).ravel()

    return loss
