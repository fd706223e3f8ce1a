"""Count the rows that no named group holds, so that a verdict can say whom it may have missed.

Privacy argument. A count is one noisy histogram for each sensitive column, in which a row counts at
most once, by a code that it computes from its own cell and the released names. Whether there is a
second count depends on the first one's noisy counts alone. The rest is post-processing.
Where persons are protected, a row with no id counts as a person of its own, as the guarantee says.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from evenveil._base import Ints, Mask
from evenveil.privacy import allocation
from evenveil.privacy.accountant.base import Accountant, Noisy
from evenveil.tables.groups import UNNAMED, Attribute
from evenveil.tables.headcount import Headcount

CENSUS = "Count the rows outside the named groups"
_UNNAMED, _BLANK, _LEFT_OUT = CODES = range(3)
_FINE = 7.0  # with this little noise, a group of 30 rows mostly shows
_SUSPICIOUS = 0.7  # deviations: an empty pool gets a second count about one time in four
_SMALL_TABLE = 2_000  # rows, below which chance alone leaves little hope of a pass


@dataclass(frozen=True)
class Census:
    """The `attributes` with their counts, and the rows that are `left_out` if any can be."""

    attributes: tuple[Attribute, ...]
    left_out: Headcount | None


def census_codes(
    attributes: Sequence[Attribute],
    columns: Sequence[pl.Series],
    labelled: Mask | None = None,
    anonymous: int = 0,
) -> list[tuple[Ints, int]]:
    """Code the rows for a count.

    The first column also counts what is left out: the rows that are not `labelled`, and so many
    `anonymous` ones, which are not among the `columns`.
    """
    found: list[tuple[Ints, int]] = []
    for attribute, column in zip(attributes, columns, strict=True):
        places = Attribute(attribute.column, (*attribute.named, UNNAMED), True).place(column)
        codes = np.maximum(places - len(attribute.named), -1)  # the pool, then the blanks
        if not found and labelled is not None:
            codes[~labelled & (codes != _UNNAMED)] = _LEFT_OUT
        found.append((np.append(codes, np.full(0 if found else anonymous, _LEFT_OUT)), len(CODES)))
    return found


def share_beside_a_model(rows: float) -> float:
    """Return the most that a census may take from learning."""
    return allocation.CENSUS[1] if rows >= _SMALL_TABLE else allocation.SMALL_CENSUS


def take_census(
    budget: Accountant,
    attributes: Sequence[Attribute],
    columns: Sequence[pl.Series],
    rows: float,
    most_share: float,
    labelled: Mask | None = None,
    thrifty: bool = True,
) -> Census:
    """Count the admitted rows of `columns`, of which only the `labelled` will be used."""
    codes = census_codes(attributes, columns, labelled, budget.anonymous or 0)
    census = census_from(
        lambda share: budget.histograms(CENSUS, share, codes),
        budget,
        attributes,
        rows,
        most_share,
        thrifty,
    )
    complete = labelled is None and budget.anonymous is None
    return replace(census, left_out=None) if complete else census


def census_from(
    count: Callable[[float], Noisy],
    budget: Accountant,
    attributes: Sequence[Attribute],
    rows: float,
    most_share: float,
    thrifty: bool = True,
) -> Census:
    """Take one `count`, and a closer one unless no pass could follow. `rows` is released.

    A `thrifty` census also saves the second where the first shows no sign of unnamed rows.
    """
    if not attributes:
        return Census((), None)
    share = min(max(budget.share_for(_FINE, len(attributes)), allocation.CENSUS[0]), most_share)
    first = count(allocation.FIRST_CENSUS * share)
    counts, sigma = np.array(first.arrays), first.sigma
    pools = [Headcount(float(count), sigma) for count in counts[:, _UNNAMED]]
    hopeful = not Headcount(0.0, sigma * math.sqrt(allocation.FIRST_CENSUS)).could_matter(rows)
    unsettled = any(p.rows > _SUSPICIOUS * sigma or p.could_matter(rows) for p in pools)
    if hopeful and (unsettled or not thrifty) and not all(pool.matters(rows) for pool in pools):
        second = count((1 - allocation.FIRST_CENSUS) * share)
        weight = sigma**2 / (sigma**2 + second.sigma**2)
        counts += weight * (np.array(second.arrays) - counts)
        sigma = math.sqrt(weight) * second.sigma

    def counted(attribute: Attribute, own: Sequence[float]) -> Attribute:
        unnamed, blank = Headcount(own[_UNNAMED], sigma), Headcount(own[_BLANK], sigma)
        pool = (UNNAMED,) if unnamed.matters(rows) else ()
        return Attribute(attribute.column, attribute.named + pool, bool(pool), unnamed, blank)

    left_out = Headcount(float(counts[0, _LEFT_OUT]), sigma)
    return Census(tuple(map(counted, attributes, counts.tolist())), left_out)
