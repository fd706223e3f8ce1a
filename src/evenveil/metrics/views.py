"""Counts seen by one sensitive column, or by the intersection of all."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from evenveil._base import Floats, Ints, Mask, listing
from evenveil.metrics.counts import Counts, known_groups
from evenveil.metrics.figures import Figures, entries
from evenveil.metrics.rates import RATES, SELECTION, Rate, Tally
from evenveil.metrics.results import AttributeEntry, Figure, GroupEntry, JudgedGap
from evenveil.metrics.scope import Scope
from evenveil.tables.groups import Attribute
from evenveil.tables.headcount import SMALL_GROUP, Headcount

Tallies = dict[Rate, Tally]


@dataclass(frozen=True)
class Grouping:
    """The groups of the attributes at `axes`, among all the `attributes` of a table."""

    attributes: tuple[Attribute, ...]
    axes: tuple[int, ...]

    @property
    def columns(self) -> list[str]:
        return [attribute.column for attribute in self.own]

    @property
    def own(self) -> list[Attribute]:
        return [self.attributes[axis] for axis in self.axes]

    @property
    def named(self) -> Mask:
        """Mark the groups that are no pool of unnamed values."""
        marks = ([place < len(a.named) for place in range(len(a.groups))] for a in self.own)
        return np.array([all(each) for each in itertools.product(*marks)], dtype=bool)

    @property
    def names(self) -> list[list[str]]:
        groups = (attribute.groups for attribute in self.own)
        return [list(name) for name in itertools.product(*groups)]

    def __len__(self) -> int:
        return math.prod(len(attribute.groups) for attribute in self.own)

    def of_group_ids(self) -> Ints:
        """Return the place here of each group id of the table. One past the last means unknown."""
        shape = [attribute.n_groups for attribute in self.attributes]
        own = [shape[axis] for axis in self.axes]
        numbers = np.full(math.prod(own), len(self))
        numbers[known_groups(own)] = range(len(self))
        stretched = [size if axis in self.axes else 1 for axis, size in enumerate(shape)]
        return np.broadcast_to(numbers.reshape(stretched), shape).ravel()

    def add_up(self, by_group_id: Floats) -> Floats:
        """Add up the first axis of an array over the ids within each group, and last of none."""
        sums = np.zeros((len(self) + 1, *by_group_id.shape[1:]))
        np.add.at(sums, self.of_group_ids(), by_group_id)
        return sums


def groupings(attributes: Sequence[Attribute]) -> list[Grouping]:
    """Each attribute alone and, if there are several, their intersection."""
    every = tuple(range(len(attributes)))
    chosen = [(axis,) for axis in every] + ([every] if len(every) > 1 else [])
    return [Grouping(tuple(attributes), axes) for axes in chosen]


@dataclass(frozen=True)
class View:
    """The `groups` of a grouping, and the `whole` table, which has the unknown rows too.

    `rows` is how many the table has, whatever they weigh. `min_ratio` is the ratio of selection
    rates that parity must be shown to reach, if one was asked for.
    """

    grouping: Grouping
    groups: Tallies
    whole: Tallies
    noisy: bool
    rows: float
    scope: Scope
    min_ratio: float | None = None

    def amount(self, total: float) -> float:
        weight = float(f"{total:.12g}") if self.groups[SELECTION].weighted else round(total)
        return int(weight) if weight == int(weight) else weight

    def outside(self, rate: Rate, groups: Mask | None = None) -> Tally:
        """Tally the rows that are in none of the groups, or in none of these."""
        tally = self.groups[rate] if groups is None else self.groups[rate][groups]
        return tally.merged((len(tally.total),), ()).rest_of(self.whole[rate])

    @property
    def blank(self) -> Headcount:
        """The rows, or the weight, with no group. A count of its own has less noise."""
        own = self.grouping.own
        if len(own) == 1 and own[0].blank is not None:
            return own[0].blank
        return self.outside(SELECTION).headcount()

    @property
    def unnamed(self) -> Headcount:
        """The rows with a value that has no name, in the column that has the most."""
        counted = [attribute.unnamed for attribute in self.grouping.own if attribute.unnamed]
        if counted and len(counted) == len(self.grouping.own):
            return max(counted, key=lambda count: (count.shown, count.most))
        rest = self.outside(SELECTION, self.grouping.named).headcount()
        return rest if rest.sigma else Headcount(0.0)  # exact counts name every value

    def entry(self, groups: list[GroupEntry], gaps: dict[str, JudgedGap]) -> AttributeEntry:
        """Add the columns, and the rows outside their named groups unless those are noise."""
        blank, unnamed = self.blank, self.unnamed
        return {
            "columns": self.grouping.columns,
            "unknown": self.amount(blank.rows) if blank.shown else 0,
            "unnamed": round(unnamed.rows) if unnamed.shown else 0,
            "could_miss": unnamed.most,
            "groups": groups,
            "gaps": gaps,
        }

    def sizes(self) -> list[GroupEntry]:
        sizes = self.groups[SELECTION]
        small = ~sizes.defined | (sizes.total < SMALL_GROUP * sizes.design_effect)
        return [
            {"group": name, "count": self.amount(total), "small": bool(flag)}
            for name, total, flag in zip(self.grouping.names, sizes.total, small, strict=True)
        ]

    def lacking(self, rate: Rate) -> str:
        if self.noisy:
            return f"There are too few {rate.population} to tell from the noise"
        return f"There are no {rate.population}"

    def rates(self, tallies: Tallies) -> list[dict[str, Figure]]:
        names = [rate.name for rate in tallies]
        columns = (entries(tally, f"{self.lacking(rate)}.") for rate, tally in tallies.items())
        return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]

    def entries(self, tallies: Tallies) -> list[GroupEntry]:
        """Return each group's size, and these of its rates."""
        pairs = zip(self.sizes(), self.rates(tallies), strict=True)
        return [{**size, "rates": rates} for size, rates in pairs]

    def left_out(self, figures: Figures, lacking: str) -> str | None:
        """Say which groups have rows but none of `figures`."""
        # Nobody is in an exactly empty group. Under noise, nobody can tell that it is empty.
        missing = (self.groups[SELECTION].defined | self.noisy) & ~figures.defined
        if not missing.any():
            return None
        titles = map(" & ".join, itertools.compress(self.grouping.names, missing))
        return f"{lacking} in {listing(titles, 3)}."


def views_of(
    counts: Counts,
    approval: Floats | None = None,
    rates: Sequence[Rate] = RATES,
    squares: Counts | None = None,
    rows: float | None = None,
    *,
    split: bool = False,
    min_ratio: float | None = None,
) -> list[View]:
    """Return the view of the whole table, and then that of each grouping.

    `approval[group, bin]` is the chance of a positive decision; None if the two bins are the
    decisions themselves. Weighted counts come with those of the `squares` of the weights.
    """
    if approval is None:
        approval = np.tile([0.0, 1.0], (len(counts.values), 1))
    tallies = {rate: Tally.of(rate, counts, approval, squares, split) for rate in rates}
    whole = {rate: tally.merged(counts.shape, ()) for rate, tally in tallies.items()}
    rows = max(float(whole[SELECTION].total[0]), 0.0) if rows is None else rows
    shared = (whole, counts.noisy, rows, counts.scope, min_ratio)
    views = [View(Grouping(counts.attributes, ()), whole, *shared)]
    for grouping in groupings(counts.attributes):
        known = known_groups([counts.shape[axis] for axis in grouping.axes])
        groups = {
            r: tally.merged(counts.shape, grouping.axes)[known] for r, tally in tallies.items()
        }
        views.append(View(grouping, groups, *shared))
    return views
