"""Counts seen by one sensitive column, or by the intersection of all."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from evenveil._base.errors import listing
from evenveil._base.types import Floats, Ints, Json
from evenveil.metrics.counts import Counts, known_slots
from evenveil.metrics.figures import Figures, entries, undefined
from evenveil.metrics.gaps import INCONCLUSIVE, Gap, growth, largest_gap, rounded_up, worst
from evenveil.metrics.rates import RATES, SELECTION, Rate, Tally
from evenveil.tables.groups import Attribute

SMALL_GROUP = 30
Tallies = dict[Rate, Tally]


@dataclass(frozen=True)
class Grouping:
    """The groups of the attributes at `axes`, among all the `attributes` of a table."""

    attributes: tuple[Attribute, ...]
    axes: tuple[int, ...]

    @property
    def columns(self) -> list[str]:
        return [self.attributes[axis].column for axis in self.axes]

    @property
    def names(self) -> list[list[str]]:
        groups = (self.attributes[axis].groups for axis in self.axes)
        return [list(name) for name in itertools.product(*groups)]

    def __len__(self) -> int:
        return math.prod(len(self.attributes[axis].groups) for axis in self.axes)

    def of_slots(self) -> Ints:
        """Return the group of each slot; the number of groups stands for unknown."""
        shape = [attribute.slots for attribute in self.attributes]
        own = [shape[axis] for axis in self.axes]
        numbers = np.full(math.prod(own), len(self))
        numbers[known_slots(own)] = range(len(self))
        stretched = [size if axis in self.axes else 1 for axis, size in enumerate(shape)]
        return np.broadcast_to(numbers.reshape(stretched), shape).ravel()

    def add_up(self, by_slot: Floats) -> Floats:
        """Add up the first axis of an array over the slots of each group."""
        sums = np.zeros((len(self) + 1, *by_slot.shape[1:]))
        np.add.at(sums, self.of_slots(), by_slot)
        return sums[:-1]


def groupings(attributes: Sequence[Attribute]) -> list[Grouping]:
    """Each attribute alone and, if there are several, their intersection."""
    every = tuple(range(len(attributes)))
    chosen = [(axis,) for axis in every] + ([every] if len(every) > 1 else [])
    return [Grouping(tuple(attributes), axes) for axes in chosen]


@dataclass(frozen=True)
class View:
    """The `groups` of a grouping, and the `whole` table, which has the unknown rows too.

    `rows` is how many the table has, whatever they weigh.
    """

    grouping: Grouping
    groups: Tallies
    whole: Tallies
    noisy: bool
    rows: float

    def amount(self, total: float) -> float:
        return float(f"{total:.12g}") if self.groups[SELECTION].weighted else round(total)

    def heading(self) -> Json:
        unknown = self.whole[SELECTION].total[0] - self.groups[SELECTION].total.sum()
        negligible = unknown < 1e-9 * abs(self.whole[SELECTION].total[0])
        return {
            "columns": self.grouping.columns,
            "unknown": 0 if negligible else self.amount(unknown),
        }

    def sizes(self) -> list[Json]:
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

    def rates(self, tallies: Tallies) -> list[Json]:
        names = [rate.name for rate in tallies]
        columns = (entries(tally, f"{self.lacking(rate)}.") for rate, tally in tallies.items())
        return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]

    def left_out(self, figures: Figures, lacking: str) -> str | None:
        """Say which groups have rows but none of `figures`."""
        # Nobody is in an exactly empty group. Under noise, nobody can tell that it is empty.
        missing = (self.groups[SELECTION].defined | self.noisy) & ~figures.defined
        if not missing.any():
            return None
        titles = map(" & ".join, itertools.compress(self.grouping.names, missing))
        return f"{lacking} in {listing(titles, 3)}."

    def judge(self, gap: Gap | None, reason: str | None, max_gap: float, more: float = 0) -> Json:
        """Give the verdict on a gap from which groups are missing if there is a `reason`.

        `more` is how many times more rows would settle it, where that is known closely.
        """
        if gap is None:
            reason = reason or "There are fewer than two groups to compare."
            return {**undefined(reason), "verdict": INCONCLUSIVE, "rows_needed": None}
        judged: Json = {**vars(gap), "verdict": gap.verdict(max_gap)}
        if reason is not None:  # the other groups can still prove a failure, but never a pass
            verdict = worst([judged["verdict"], INCONCLUSIVE])
            rest = f"Among the rest the gap is {gap.value:.3f}, and at least {gap.low:.3f}."
            judged = {**undefined(f"{reason} {rest}"), "verdict": verdict}
            if self.noisy:
                judged |= {
                    **vars(gap),
                    "high": 1.0,
                    "reason": f"{reason} The figure is for the rest.",
                }
        if judged["verdict"] == INCONCLUSIVE:
            needed = self.rows * max(more or gap.growth(max_gap), 1.1)
            judged["rows_needed"] = None if reason else rounded_up(needed)
        return judged


def views_of(
    counts: Counts,
    approval: Floats | None = None,
    rates: Sequence[Rate] = RATES,
    squares: Counts | None = None,
    rows: float | None = None,
) -> list[View]:
    """Return the view of the whole table, and then that of each grouping.

    `approval[slot, bin]` is the chance of a positive decision; None if the two bins are the
    decisions themselves. Weighted counts come with those of the `squares` of the weights.
    """
    if approval is None:
        approval = np.tile([0.0, 1.0], (len(counts.values), 1))
    tallies = {rate: Tally.of(rate, counts, approval, squares) for rate in rates}
    whole = {rate: tally.merged(counts.shape, ()) for rate, tally in tallies.items()}
    rows = max(float(whole[SELECTION].total[0]), 0.0) if rows is None else rows
    views = [View(Grouping(counts.attributes, ()), whole, whole, counts.noisy, rows)]
    for grouping in groupings(counts.attributes):
        known = known_slots([counts.shape[axis] for axis in grouping.axes])
        groups = {
            r: tally.merged(counts.shape, grouping.axes)[known] for r, tally in tallies.items()
        }
        views.append(View(grouping, groups, whole, counts.noisy, rows))
    return views


def missing_from(views: Sequence[View], rates: Sequence[Rate]) -> str | None:
    reasons = (view.left_out(view.groups[r], view.lacking(r)) for view in views for r in rates)
    return next(filter(None, reasons), None)


def gap_over(views: Sequence[View], rates: Sequence[Rate], max_gap: float) -> Json:
    """Judge the largest gap in any of `rates` within any of `views`, which are of one table."""
    tallies = [view.groups[rate] for view in views for rate in rates]
    gap = largest_gap(tallies)
    open_question = gap is not None and gap.verdict(max_gap) == INCONCLUSIVE
    more = growth(tallies, max_gap) if open_question else 0
    return views[0].judge(gap, missing_from(views, rates), max_gap, more)
