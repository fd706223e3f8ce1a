"""Rows of a table as points."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from evenveil._base import Floats, InputError, listing
from evenveil.tables.bins import Bins
from evenveil.tables.cells import BLANK, DATE, clean
from evenveil.tables.notation import Notation
from evenveil.tables.table import Table

LARGEST = 1e30


@dataclass(frozen=True)
class PointSpace:
    """A number or date is clamped to [`low`, `high`]; any other cell takes `fill`. The point is
    that value over `unit`."""

    columns: tuple[str, ...]
    notation: Notation
    low: Floats
    high: Floats
    fill: Floats
    unit: Floats
    dates: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        shapes = {part.shape for part in (self.low, self.high, self.fill, self.unit)}
        if shapes != {(len(self.columns),)} or np.any(self.unit < 1 / LARGEST):
            raise ValueError("the space does not fit its columns")

    def points(self, table: Table, notation: Notation | None = None) -> Floats:
        """Each point depends on its own row alone."""
        points = np.empty((len(table), len(self.columns)))
        for place, name in enumerate(self.columns):
            values = clean(table[name], notation or self.notation).values
            points[:, place] = np.where(np.isnan(values), self.fill[place], values)
        return np.divide(np.clip(points, self.low, self.high, out=points), self.unit, out=points)

    def spelled(self, point: Floats) -> dict[str, float | str]:
        """Return a point in its columns' own units."""
        values = dict(zip(self.columns, (point * self.unit).tolist(), strict=True))
        return values | {n: Bins(n, "date", np.empty(0)).show(values[n]) for n in self.dates}


def exact_space(
    table: Table, names: Sequence[str], notation: Notation, scale: bool, note: Callable[[str], None]
) -> PointSpace:
    """Take the columns as they are, or in standard deviations if `scale`. Not private."""
    if not names:
        raise InputError("No column is left to cluster by.")
    means, spreads, gappy, dates = [], [], [], []
    for name in names:
        cells = clean(table[name], notation)
        known = cells.values[~np.isnan(cells.values)]
        if len(cells.words):
            raise InputError(
                f"Clustering needs numbers or dates, but {name!r} holds {cells.words[0]!r}. "
                "Encode that column or leave it out."
            )
        if not len(known) or np.abs(known).max() > LARGEST:
            raise InputError(f"The column {name!r} is empty, or holds infinity or a huge number.")
        means.append(known.mean())
        spreads.append(known.std() if scale and known.std() > 1 / LARGEST else 1.0)
        if np.any(cells.codes == BLANK):
            gappy.append(name)
        if np.any(cells.codes == DATE):
            dates.append(name)
    if gappy:
        note(f"Blanks were given their column's mean in {listing(gappy)}.")
    reach = np.full(len(names), LARGEST)
    return PointSpace(
        tuple(names), notation, -reach, reach, np.array(means), np.array(spreads), tuple(dates)
    )
