"""The one table that every group metric reads: groups × label × decision or score bin."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from evenveil._base import Floats, InputError, Ints
from evenveil.metrics.scope import Scope
from evenveil.privacy.accountant.gaussian import GaussianAccountant
from evenveil.tables.cells import keys_of
from evenveil.tables.groups import Attribute, check_intersections, in_order
from evenveil.tables.table import fold_name

NEGATIVE, POSITIVE, UNLABELLED = LABELS = (0, 1, 2)


@dataclass(frozen=True)
class Counts:
    """`values[group, label, bin]`, where `group` runs over the intersections of `attributes`.

    `variance`, of the same shape, is that of the independent noise on each value. Noisy values
    may be negative: clipping them would bias every sum. `scope` says how far the counts speak for
    everyone in the table.

    Counts of different rows add up with `+`, even if each has groups that the other lacks.
    """

    attributes: tuple[Attribute, ...]
    values: Floats
    variance: Floats
    scope: Scope = Scope()

    def __post_init__(self) -> None:
        shape = (math.prod(self.shape), len(LABELS), self.values.shape[-1])
        if not self.values.shape == self.variance.shape == shape or np.any(self.variance < 0):
            raise ValueError("the counts do not fit their groups")

    @property
    def shape(self) -> tuple[int, ...]:
        """How many groups each attribute has, the unknown one included."""
        return tuple(attribute.n_groups for attribute in self.attributes)

    @property
    def noisy(self) -> bool:
        return bool(self.variance.any())

    @property
    def known(self) -> Ints:
        """The groups in which every attribute is known."""
        return known_groups(self.shape)

    def over(self, axes: Sequence[int]) -> "Counts":
        """Keep the attributes at these rising `axes`, and add up over the others."""
        others = tuple(axis for axis in range(len(self.shape)) if axis not in axes)
        cell = self.values.shape[1:]
        return self.merged(
            lambda part: part.reshape(*self.shape, *cell).sum(axis=others).reshape(-1, *cell),
            tuple(self.attributes[axis] for axis in axes),
        )

    def merged(
        self, add_up: Callable[[Floats], Floats], attributes: tuple[Attribute, ...] | None = None
    ) -> "Counts":
        """Pick or `add_up` cells, into the groups of other `attributes` if those are given."""
        kept = self.attributes if attributes is None else attributes
        return Counts(kept, add_up(self.values), add_up(self.variance), self.scope)

    def __add__(self, other: "Counts") -> "Counts":
        columns = [[fold_name(a.column) for a in counts.attributes] for counts in (self, other)]
        if columns[0] != columns[1] or self.values.shape[1:] != other.values.shape[1:]:
            raise InputError("Only counts of the same sensitive columns and bins can be added.")
        attributes = tuple(map(_union, self.attributes, other.attributes))
        check_intersections(attributes)
        shape = [attribute.n_groups for attribute in attributes]
        sums = np.zeros((*shape, *self.values.shape[1:], 2))
        for counts in (self, other):
            places = [
                wide.place(pl.Series([*narrow.groups, None], dtype=pl.String))
                for wide, narrow in zip(attributes, counts.attributes, strict=True)
            ]
            parts = np.stack([counts.values, counts.variance], axis=-1)
            sums[np.ix_(*places)] += parts.reshape(*counts.shape, *parts.shape[1:])
        sums = sums.reshape(-1, *parts.shape[1:])
        return Counts(attributes, sums[..., 0], sums[..., 1])

    def __radd__(self, other: object) -> "Counts":
        return self if other == 0 else NotImplemented  # where `sum` starts


def _union(first: Attribute, second: Attribute) -> Attribute:
    names = [*second.groups, *first.groups]
    spelled = dict(zip(keys_of(names), names, strict=True))
    same = len(spelled) == len(first.groups)
    return first if same else Attribute(first.column, in_order(list(spelled.values())))


def known_groups(shape: Sequence[int]) -> Ints:
    group_ids = np.arange(math.prod(shape)).reshape(shape)
    return np.asarray(group_ids[(slice(-1),) * len(shape)]).ravel()


@dataclass(frozen=True)
class Observations:
    """Each row's group, label and bin. A row with a negative bin is not counted.

    `possible_labels`, if given, are those that are worth counting under noise.
    """

    attributes: tuple[Attribute, ...]
    group_ids: Ints
    labels: Ints
    bins: Ints
    bin_count: int = 2
    possible_labels: tuple[int, ...] = ()
    scope: Scope = Scope()

    @property
    def _shape(self) -> tuple[int, int, int]:
        return math.prod(a.n_groups for a in self.attributes), len(LABELS), self.bin_count

    def exact(self, weights: Floats | None = None) -> Counts:
        """Count the rows, or add up their `weights`. Not private."""
        cells, size = self._cells(LABELS)
        values = np.bincount(cells + 1, weights, size + 1)[1:]
        values = values.reshape(self._shape)
        return Counts(self.attributes, values.astype(np.float64), np.zeros(self._shape), self.scope)

    def noisy(
        self, budget: GaussianAccountant, name: str, share: float, labels: Sequence[int]
    ) -> Counts:
        """Count the rows that have one of `labels`, in one noisy histogram.

        Each row falls in at most one cell, and empty cells get noise like the others.
        """
        return noisy_together([self], budget, name, share, labels)[0]

    def _cells(self, labels: Sequence[int]) -> tuple[Ints, int]:
        n_groups, _, bins = self._shape
        places = np.full(len(LABELS), -1)
        places[list(labels)] = range(len(labels))
        place = places[self.labels]
        cells = (self.group_ids * len(labels) + place) * bins + self.bins
        cells[(place < 0) | (self.bins < 0)] = -1
        return cells, n_groups * len(labels) * bins


def noisy_together(
    tables: Sequence[Observations],
    budget: GaussianAccountant,
    name: str,
    share: float,
    labels: Sequence[int],
) -> list[Counts]:
    """Release a histogram of each of `tables`, all for one `share`."""
    released = budget.histograms(name, share, [table._cells(labels) for table in tables])
    counts = []
    for table, array in zip(tables, released.arrays, strict=True):
        values, variance = np.zeros((2, *table._shape))
        values[:, labels] = array.reshape(len(values), len(labels), table.bin_count)
        variance[:, labels] = released.sigma**2
        counts.append(Counts(table.attributes, values, variance, table.scope))
    return counts
