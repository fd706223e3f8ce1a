"""The state of a weighted vote among wrapped models."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from evenveil._base import Floats
from evenveil.mitigation.core.batch import Batch
from evenveil.mitigation.core.state import MitigationState, is_model


@dataclass(frozen=True)
class Ensemble(MitigationState):
    """The `members` were fitted on encoded rows if `encoded`. `base` is added to their vote."""

    members: tuple[Any, ...]
    weights: Floats
    base: float
    encoded: bool

    def is_valid(self) -> bool:
        usable = all(map(is_model, self.members))
        shaped = self.weights.shape == (len(self.members),) and bool((self.weights >= 0).all())
        return usable and shaped and not (self.encoded and self.features is None)

    def votes(self, batch: Batch) -> Iterator[tuple[float, Floats]]:
        """Yield each member's weight and scores."""
        for member, weight in zip(self.members, self.weights, strict=True):
            yield weight, batch.ask(member, self.encoded)
