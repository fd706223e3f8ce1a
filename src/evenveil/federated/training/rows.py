"""A site's rows, as the server's setting says to read them.

Privacy argument. Everything here is worked out for each row from that row and from what the server
sent. Whatever could fail is checked against the setting alone, so no failure depends on a row.
"""

import functools
import math

import numpy as np

from evenveil._base.types import Floats, Ints
from evenveil.federated.training.queries import Points, Setting, Weights
from evenveil.metrics.counts import NEGATIVE
from evenveil.privacy.discovery.domains import MAX_SLOTS
from evenveil.scorecard.learning.design import Design
from evenveil.scorecard.training import Roles
from evenveil.tables.bins import Bins
from evenveil.tables.cells import Cells, clean
from evenveil.tables.groups import slots_of
from evenveil.tables.labels import positives
from evenveil.tables.notation import Notation
from evenveil.tables.table import Table
from evenveil.thresholds.lottery import keyed_draws

LOTTERY = 0


class Rows:
    """The admitted, labelled rows of `table`."""

    def __init__(self, table: Table, roles: Roles, notation: Notation) -> None:
        assert roles.positive is not None
        self.count = len(table)
        self.labels = positives(table[roles.target], roles.positive, NEGATIVE)
        self._table, self._roles, self._notation = table, roles, notation
        self._cells: dict[str, Cells] = {}
        self.settle(Setting(()))

    def settle(self, setting: Setting) -> None:
        attributes = setting.attributes
        slot_count = math.prod(attribute.slots for attribute in attributes)
        named = math.prod(len(attribute.named) + 1 for attribute in attributes)
        if (
            named > MAX_SLOTS
            or slot_count > MAX_SLOTS**2
            or len(setting.bins) > len(self._roles.features)
        ):
            raise ValueError("the setting has too many groups or columns")
        columns = [self._table[name] for name in self._roles.sensitive] if attributes else []
        slots = slots_of(attributes, columns, self.count)
        self._placed = [self.place(bins) for bins in setting.bins]
        # Only now, so that a setting that is refused leaves nothing half changed.
        self.setting, self.slots, self.slot_count = setting, slots, slot_count
        self.__dict__.pop("design", None)

    @functools.cached_property
    def design(self) -> Design:
        return self.setting.design(self._placed, self.count)

    def place(self, bins: Bins) -> Ints:
        if bins.name not in self._roles.features:
            raise ValueError("a column is not one of the features")
        return bins.place(self.cells(bins.name))

    @functools.cached_property
    def draws(self) -> Floats:
        """Each row's draw in the model's lottery."""
        cells = [self.cells(name) for name in self._roles.features]
        return keyed_draws(LOTTERY, cells, None, np.arange(self.count), lambda _: None)

    def cells(self, name: str) -> Cells:
        if name not in self._cells:
            self._cells[name] = clean(self._table[name], self._notation)
        return self._cells[name]

    def groups(self) -> tuple[Ints, int]:
        """Return each row's slot and label as one code, and the number of codes."""
        return self.slots * 2 + self.labels, 2 * self.slot_count

    def outcomes(self, bins: Ints, size: int) -> tuple[Ints, int]:
        """Return each row's slot, label and one of `size` bins as one code, and their number."""
        codes, groups = self.groups()
        return codes * size + bins, groups * size

    def scores(self, weights: Weights) -> Floats:
        if weights.values.shape != (self.design.width,):
            raise ValueError("the weights do not fit the setting")
        return weights.base + self.design.scores(weights.values)

    def points(self, points: Points) -> Floats:
        total = np.full(self.count, points.base)
        for table, placed in self.looked_up(points):
            total += table[placed]
        return total

    def looked_up(self, points: Points) -> list[tuple[Floats, Ints]]:
        """Return each column's table, and each row's bin in it."""
        if [table.shape for table in points.tables] != [(len(b),) for b in self.setting.bins]:
            raise ValueError("the points do not fit the setting")
        return list(zip(points.tables, self._placed, strict=True))
