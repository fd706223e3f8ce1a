"""Tell a column of ids from one of categories, so that no frequent customer is named.

A guarantee for each row does not hide someone who has hundreds. Their id is then common enough to
be named, and only the column's many other values show what it is.

Privacy argument. One row, added or removed, changes the number of a column's distinct values by at
most 1. So a histogram that counts one row of each value has the sensitivity of any other. Over
parties who each count their own rows, the sum has it too. The rest is post-processing.
"""

from collections.abc import Callable, Sequence

import numpy as np

from evenveil._base.errors import listing
from evenveil.privacy.columns import STEP, Sketch
from evenveil.privacy.spending import Spending
from evenveil.tables.cells import Cells
from evenveil.tables.schema import Column

_MOSTLY_UNNAMED = 0.85  # of the rows that are not blank
_DISTINCT = 0.2  # values for each row; categories repeat far more often than five times
_SHARE = 0.005
PERSON_HINT = "If such a column says whose row each is, give it as --person (in Python, person=)."


def without_identifiers(
    budget: Spending,
    sketches: Sequence[Sketch | None],
    cells: Sequence[Cells] | None,
    columns: Sequence[Column],
    note: Callable[[str], None],
) -> list[Sketch | None]:
    """Drop the columns that noisy counts show to hold ids, unless a schema lists their values.

    With no `cells` to look at again, only what has been released is used.
    """
    unnamed = {
        place: sketch.rows[sketch.bins.other] / max(sketch.rows[:-1].sum(), 1.0)
        for place, sketch in enumerate(sketches)
        if sketch is not None and sketch.type == "category" and not columns[place].categories
    }
    found = {place for place, share in unnamed.items() if share > _MOSTLY_UNNAMED}
    doubtful = [p for p, share in unnamed.items() if share > _DISTINCT and p not in found]
    if doubtful and cells is not None:
        distinct = [np.unique(cells[p].codes[cells[p].codes >= 0]) for p in doubtful]
        noisy = budget.histograms(STEP, _SHARE, [(np.zeros_like(each), 1) for each in distinct])
        for place, (values,) in zip(doubtful, noisy.arrays, strict=True):
            sketch = sketches[place]
            assert sketch is not None
            if values - 3 * noisy.sigma > _DISTINCT * sketch.rows[:-1].sum():
                found.add(place)
    if names := [sketch.name for p, sketch in enumerate(sketches) if sketch and p in found]:
        note(
            f"Left out, because nearly all values are rare, as ids are: {listing(names, 20)}. "
            f"Someone with many rows is protected far less than the rest. {PERSON_HINT}"
        )
    return [None if place in found else sketch for place, sketch in enumerate(sketches)]
