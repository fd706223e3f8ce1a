"""The one table that every group metric reads: groups × label × decision or score bin."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from evenveil._base.types import Floats, Ints
from evenveil.privacy.budget import Budget
from evenveil.tables.groups import Attribute

NEGATIVE, POSITIVE, UNLABELLED = LABELS = (0, 1, 2)


@dataclass(frozen=True)
class Counts:
    """`values[slot, label, bin]`, where `slot` runs over the intersections of `attributes`.

    `variance`, of the same shape, is that of the independent noise on each value. Noisy values
    may be negative: clipping them would bias every sum.
    """

    attributes: tuple[Attribute, ...]
    values: Floats
    variance: Floats

    def __post_init__(self) -> None:
        shape = (math.prod(self.shape), len(LABELS), self.values.shape[-1])
        if not self.values.shape == self.variance.shape == shape or np.any(self.variance < 0):
            raise ValueError("the counts do not fit their groups")

    @property
    def shape(self) -> tuple[int, ...]:
        """The slots of each attribute."""
        return tuple(attribute.slots for attribute in self.attributes)

    @property
    def noisy(self) -> bool:
        return bool(self.variance.any())

    @property
    def known(self) -> Ints:
        """The slots in which every attribute is known."""
        return known_slots(self.shape)


def known_slots(shape: Sequence[int]) -> Ints:
    slots = np.arange(math.prod(shape)).reshape(shape)
    return np.asarray(slots[(slice(-1),) * len(shape)]).ravel()


@dataclass(frozen=True)
class Observations:
    """Each row's slot, label and bin. A row with a negative bin is not counted."""

    attributes: tuple[Attribute, ...]
    slots: Ints
    labels: Ints
    bins: Ints
    bin_count: int = 2

    @property
    def _shape(self) -> tuple[int, int, int]:
        return math.prod(a.slots for a in self.attributes), len(LABELS), self.bin_count

    def exact(self) -> Counts:
        """Count the rows. Not private."""
        cells = (self.slots * len(LABELS) + self.labels) * self.bin_count + self.bins
        values = np.bincount(cells[self.bins >= 0], minlength=math.prod(self._shape))
        values = values.reshape(self._shape)
        return Counts(self.attributes, values.astype(np.float64), np.zeros(self._shape))

    def noisy(self, budget: Budget, name: str, share: float, labels: Sequence[int]) -> Counts:
        """Count the rows that have one of `labels`, in one noisy histogram.

        Each row falls in at most one cell, and empty cells get noise like the others.
        """
        slots, _, bins = self._shape
        places = np.full(len(LABELS), -1)
        places[list(labels)] = range(len(labels))
        place = places[self.labels]
        cells = (self.slots * len(labels) + place) * bins + self.bins
        cells[(place < 0) | (self.bins < 0)] = -1
        released = budget.histograms(name, share, [(cells, slots * len(labels) * bins)])
        values, variance = np.zeros((2, *self._shape))
        values[:, labels] = released.arrays[0].reshape(slots, len(labels), bins)
        variance[:, labels] = released.sigma**2
        return Counts(self.attributes, values, variance)
