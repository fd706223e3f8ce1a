"""Tell a column of ids from one of categories, so that no frequent customer is named.

A guarantee for each row does not hide someone who has hundreds. Their id is then common enough to
be named, and only the column's many other values show what it is.

Privacy argument. One row, added or removed, changes the number of a column's distinct values by at
most 1. So a histogram that counts one row of each value has the sensitivity of any other. Over
parties who each count their own rows, the sum has it too. The rest is post-processing.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from evenveil._base import Ints, listing
from evenveil.privacy import allocation
from evenveil.privacy.accountant.base import Noisy
from evenveil.privacy.discovery.columns import ColumnHistogram
from evenveil.tables.cells import Cells
from evenveil.tables.schema import Column

_MOSTLY_UNNAMED = 0.85  # of the rows that are not blank
_DISTINCT = 0.2  # values for each row; categories repeat far more often than five times
_MANY_VALUES, _ROWS_EACH = 50, 15  # a tail of so many values, with so few rows each, is of ids
PERSON_HINT = "If such a column says whose row each is, give it as --person (in Python, person=)."
CountValues = Callable[[float, list[int]], Noisy]
"""Spends a share on the `distinct_codes` of the columns at these places."""


def distinct_codes(cells: Cells) -> tuple[Ints, int]:
    """Code one row of each word, for a histogram of one entry."""
    return np.zeros_like(np.unique(cells.codes[cells.codes >= 0])), 1


def without_identifiers(
    histograms: Sequence[ColumnHistogram | None],
    count: CountValues,
    columns: Sequence[Column],
    note: Callable[[str], None],
    sites: int = 1,
) -> list[ColumnHistogram | None]:
    """Drop the columns that noisy counts show to hold ids, unless a schema lists their values.

    Each of the `sites` counts its own values, so one that they all hold is counted so many times.
    """
    found, doubtful = set(), {}
    for place, histogram in enumerate(histograms):
        if histogram is None or histogram.type != "category" or columns[place].categories:
            continue
        named, unnamed = (
            histogram.rows[: histogram.bins.other],
            histogram.rows[histogram.bins.other],
        )
        rows = max(named.sum() + unnamed, 1.0)
        # The commonest value may stand for nobody, as "guest" does.
        long_tail = unnamed > max(named.sum() - named.max(initial=0), _MANY_VALUES)
        if unnamed > _MOSTLY_UNNAMED * rows:
            found.add(place)
        elif long_tail or unnamed > _DISTINCT * rows:
            tail = sites * max(unnamed / _ROWS_EACH, _MANY_VALUES) if long_tail else math.inf
            doubtful[place] = min(_DISTINCT * rows, tail)
    if doubtful:
        noisy = count(allocation.IDENTIFIERS, list(doubtful))
        for (place, most), (values,) in zip(doubtful.items(), noisy.arrays, strict=True):
            if values - 3 * noisy.sigma > most:
                found.add(place)
    if names := [
        histogram.name for p, histogram in enumerate(histograms) if histogram and p in found
    ]:
        note(
            f"Left out, because nearly all values are rare, as ids are: {listing(names, 20)}. "
            f"Someone with many rows is protected far less than the rest. {PERSON_HINT}"
        )
    return [None if place in found else histogram for place, histogram in enumerate(histograms)]
