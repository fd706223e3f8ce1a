"""A classifier's loss, with fairness terms under which each example keeps a gradient of its own.

A batch is (inputs, labels, groups). A label or group that is not listed has the code after the
last, and adds nothing to the term that needs it.
"""

from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from evenveil._base import Floats, InputError

_SHARPNESS = 2.0  # of the smooth stand-in for a decision


def logits_of(network: Any, inputs: Any) -> Any:
    """Return a score for each class. A single output is the log-odds of the second of two."""
    found = network(inputs)
    found = getattr(found, "logits", found)
    if not torch.is_tensor(found) or found.ndim not in (1, 2):
        raise InputError("The module must give a row of class scores (logits) for each example.")
    if found.ndim == 2 and found.shape[1] > 1:
        return found
    return functional.pad(found.reshape(-1, 1), (1, 0))


def hot(codes: Any, size: int, like: Any) -> Any:
    return (codes[:, None] == torch.arange(size, device=codes.device)).to(like.dtype)


def small_network(inputs: int, hidden: int, outputs: int) -> Any:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, outputs))


class CrossEntropy:
    """The loss of `modules["network"]`. `positive` is the place of the positive label."""

    def __init__(
        self, classes: int, groups: int, notion: str | None, positive: int, strength: float
    ) -> None:
        self.classes, self.groups, self.strength = classes, groups, strength
        # For each label, the rate that its rows count towards. Past the last means none.
        self.rates = classes if notion == "equalized_odds" else 1
        rate_of = list(range(classes + 1))
        if notion == "equal_opportunity":
            rate_of = [int(label != positive) for label in rate_of]
        elif notion != "equalized_odds":
            rate_of = [0] * (classes + 1)
        self._rate_of = torch.tensor(rate_of)

    def extras(self) -> dict[str, Any]:
        """Return further modules to train."""
        return {}

    def __call__(self, modules: Any, batch: Any) -> Any:
        return self._parts(modules, batch)[1]

    def _parts(self, modules: Any, batch: Any) -> tuple[Any, Any]:
        logits = logits_of(modules["network"], batch[0])
        losses = functional.cross_entropy(
            logits, batch[1], reduction="none", ignore_index=self.classes
        )
        return logits, losses

    def _rate(self, labels: Any, like: Any) -> Any:
        return hot(self._rate_of.to(labels.device)[labels], self.rates, like)


class ReversedAdversary(CrossEntropy):
    """An adversary guesses the group from the scores, and the network gets its gradient reversed
    (Zhang, Lemoine and Mitchell 2018). Both gradients are clipped as one."""

    def extras(self) -> dict[str, Any]:
        linear = nn.Linear(self.rates * self.classes, self.groups, bias=False)
        nn.init.zeros_(linear.weight)
        return {"adversary": linear}

    def __call__(self, modules: Any, batch: Any) -> Any:
        (logits, losses), weight = self._parts(modules, batch), 3 * self.strength
        chances = (_SHARPNESS * logits).softmax(1)
        chances = (1 + weight) * chances.detach() - weight * chances
        seen = (self._rate(batch[1], logits)[:, :, None] * chances[:, None]).flatten(1)
        guesses = 3 * modules["adversary"](seen)
        return losses + functional.cross_entropy(
            guesses, batch[2], reduction="none", ignore_index=self.groups
        )


class Fermi(CrossEntropy):
    """The χ² dependence of decisions on groups (Lowy, Gupta and Razaviyayn 2022).

    It is the largest value, over a table V, of a mean over examples. V rises towards its best
    value, P(decision | group) / P(decision), on noisy tallies in which an example counts once. The
    groups' shares come from those tallies too.
    """

    def __init__(self, *settings: Any) -> None:
        super().__init__(*settings)
        shape = (self.rates, self.groups, self.classes)
        self.tally_width = int(np.prod(shape))
        self.state = np.zeros((2, *shape))  # V - 1, and the tallies' recent mean

    def __call__(self, modules: Any, batch: Any) -> Any:
        logits, losses = self._parts(modules, batch)
        cell = (
            self._rate(batch[1], logits)[:, :, None] * hot(batch[2], self.groups, logits)[:, None]
        )
        cell, ratios = cell.flatten(1), 1 + self.state[0]
        multipliers = 2 * ratios - (self._shares() * ratios**2).sum(axis=1, keepdims=True)
        multipliers = torch.from_numpy(multipliers.reshape(-1, self.classes)).to(logits)
        penalty = ((cell @ multipliers) * (_SHARPNESS * logits).softmax(1)).sum(1)
        decided = hot(logits.argmax(1), self.classes, logits)
        tally = (cell[:, :, None] * decided[:, None]).flatten(1)
        return losses + 10 * self.strength * penalty, tally

    def _sizes(self) -> Floats:
        return np.asarray(np.maximum(self.state[1].sum(axis=2, keepdims=True), 1.0))

    def _shares(self) -> Floats:
        return np.asarray(self._sizes() / self._sizes().sum(axis=1, keepdims=True))

    def update(self, tally: Floats) -> None:
        counts = tally.reshape(self.state.shape[1:])
        self.state[1] += (0.05 if self.state[1].any() else 1.0) * (counts - self.state[1])
        recent = np.maximum(self.state[1].sum(axis=1, keepdims=True), 1e-9)
        overall = recent / recent.sum(axis=2, keepdims=True)
        # Written as a difference, a group's lead is free of bias from the noise on its size.
        ahead = (counts - counts.sum(axis=2, keepdims=True) * overall) / self._sizes()
        ahead = np.clip(ahead, -1, 1)
        ahead -= (self._shares() * ahead).sum(axis=1, keepdims=True)
        rate = 0.02 / max(self.strength, 1.0)
        self.state[0] += rate * (np.clip(ahead / np.maximum(overall, 0.1), -2, 2) - self.state[0])


TERMS = {"fermi": Fermi, "adversary": ReversedAdversary}
