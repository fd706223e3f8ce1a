"""How a network is kept fair while it trains. A strategy picks each batch and gives its
gradients."""

from typing import Any

import numpy as np
import torch
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from evenveil._base import Floats, Ints
from evenveil.deep.networks import Adam, Network, tensor
from evenveil.mitigation.core.context import MitigationContext
from evenveil.mitigation.core.parity import Parity


class Plain:
    """No strategy: uniform batches and the log loss."""

    def __init__(
        self, context: MitigationContext, parity: Parity, strength: float, rate: float, steps: int
    ) -> None:
        self.context, self.parity, self.strength = context, parity, strength
        self.labels = tensor(context.labels)
        self.prepare(rate, steps)

    def prepare(self, rate: float, steps: int) -> None:
        """Make what the strategy itself learns."""

    def batch(self, uniform: Ints) -> Ints:
        return uniform

    def review(self, margins: Floats, max_gap: float) -> None:
        """Look at the margins of all rows, every so often."""

    def gradients(self, rows: Ints, features: Any, margins: Any, optimiser: Adam) -> list[Any]:
        return optimiser.gradients(self.losses(rows, margins).mean())

    def losses(self, rows: Ints, margins: Any) -> Any:
        return binary_cross_entropy_with_logits(margins, self.labels[rows], reduction="none")


class ProjectedAdversary(Plain):
    """A linear adversary guesses the group from the score. The network never moves to help it,
    and moves against it by a weight that grows while the gap is too wide."""

    def prepare(self, rate: float, steps: int) -> None:
        parity = self.parity
        self._guesser = Network([3, int(parity.group.max()) + 1], self.context.rng)
        self._optimiser = Adam([self._guesser], 10 * rate, steps, 1.0)
        self._groups = torch.from_numpy(np.append(parity.group, -100)[parity.cells])
        # Each cell counts alike, so a small group is as well worth guessing as a large one.
        self._weights = tensor(parity.by_row(len(parity.cells) / parity.sizes / parity.count))
        self._given = tensor(np.append(parity.rate, 0)[parity.cells])
        self._weight, self._usual = self.strength / 4, np.zeros(parity.count)

    def review(self, margins: Floats, max_gap: float) -> None:
        ahead = self.parity.ahead(margins > 0)
        self._usual += (ahead - self._usual) * (0.5 if not self._usual.any() else 0.01)
        gap = self.parity.gap(margins > 0)
        excess = gap - max_gap if ahead @ self._usual > 0 else -gap  # or it has gone too far
        self._weight *= float(np.exp(np.clip(8 * excess, -0.2, 0.2)))
        self._weight = min(self._weight, 10 * self.strength)

    def gradients(self, rows: Ints, features: Any, margins: Any, optimiser: Adam) -> list[Any]:
        seen, given = torch.tanh(1.5 * margins), self._given[rows]
        guesses = self._guesser(torch.stack([given, seen * given, seen * (1 - given)], dim=1))
        misses = cross_entropy(guesses, self._groups[rows], reduction="none")
        miss = (misses * self._weights[rows]).mean()
        gradients, helpful = (
            super().gradients(rows, features, margins, optimiser),
            optimiser.gradients(miss),
        )
        self._optimiser.step(self._optimiser.gradients(miss))
        along = sum((own * other).sum() for own, other in zip(gradients, helpful, strict=True))
        length = sum(other.square().sum() for other in helpful) + 1e-12
        push = torch.clamp(along / length, min=0) * min(self._weight, 1.0) + self._weight
        return [own - push * other for own, other in zip(gradients, helpful, strict=True)]


class FairBatches(Plain):
    """Each group and label has a share of every batch, which follows that group's rate."""

    def prepare(self, rate: float, steps: int) -> None:
        self._tilts = np.zeros(self.parity.count)
        self._totals = np.arange(1.0, self.context.size + 1)

    def review(self, margins: Floats, max_gap: float) -> None:
        parity = self.parity
        ahead, allowed = parity.ahead(margins > 0), parity.allowed(margins > 0, 0.9 * max_gap)
        moved, shrink = self._tilts + 3 * self.strength * ahead, 3 * self.strength * allowed
        self._tilts = np.clip(moved - moved.clip(-shrink, shrink), -4, 4)
        self._totals = np.exp(parity.by_row(self._tilts) * (1 - 2 * self.context.labels)).cumsum()

    def batch(self, uniform: Ints) -> Ints:
        return np.asarray(
            np.searchsorted(self._totals, self.context.rng.random(len(uniform)) * self._totals[-1])
        )


class Reweighter(Plain):
    """A linear adversary of features and label moves weight to where the loss is high."""

    def prepare(self, rate: float, steps: int) -> None:
        self._judge = Network([self.context.matrix.shape[1] + 1, 1], self.context.rng)
        self._optimiser = Adam([self._judge], rate, steps, 0.7)  # or it fixes on one kind for good

    def gradients(self, rows: Ints, features: Any, margins: Any, optimiser: Adam) -> list[Any]:
        judged = torch.sigmoid(self._judge(torch.column_stack([features, self.labels[rows]])))[:, 0]
        weights = 1 + self.strength * judged / (judged.mean() + 1e-9)
        loss = (weights * self.losses(rows, margins)).mean() / (1 + self.strength)
        gradients = optimiser.gradients(loss)
        self._optimiser.step(self._optimiser.gradients(-loss))
        return gradients


STRATEGIES = {"adversary": ProjectedAdversary, "batches": FairBatches, "reweighting": Reweighter}
