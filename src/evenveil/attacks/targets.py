"""The people whom an attack is tried on."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from evenveil._base import InputError, Ints, Mask
from evenveil.metrics.views import Grouping, groupings
from evenveil.tables.cells import keys
from evenveil.tables.frames import as_column, as_columns
from evenveil.tables.groups import Attribute, check_intersections, exact_attribute, group_ids_of

MIN_ROWS = 20


@dataclass(frozen=True)
class Targets:
    """Each row's group. The attacker learns on the `tuning` half and is scored on the other."""

    attributes: tuple[Attribute, ...]
    group_ids: Ints
    tuning: Mask

    @classmethod
    def of(cls, sensitive_features: Any, generator: np.random.Generator) -> "Targets":
        if sensitive_features is None or isinstance(sensitive_features, str):
            raise InputError("An attack needs sensitive_features: the column itself, or several.")
        columns = as_columns(sensitive_features, "sensitive_features").frame.get_columns()
        attributes, rows = tuple(map(exact_attribute, columns)), len(columns[0])
        check_intersections(attributes)
        tuning = generator.permutation(rows) < rows // 2
        return cls(attributes, group_ids_of(attributes, columns, rows), tuning)

    def __getitem__(self, rows: Mask) -> "Targets":
        return Targets(self.attributes, self.group_ids[rows], self.tuning[rows])

    def grouped(self) -> Iterator[tuple[Grouping, Ints]]:
        """Yield each grouping with each row's group; the number of groups stands for unknown."""
        for grouping in groupings(self.attributes):
            yield grouping, grouping.of_group_ids()[self.group_ids]


def read_members(member: Any) -> Mask:
    read = keys(as_column(member, "member"))
    places = read.positions(["0", "1"])
    if np.any(places > 1):
        raise InputError("member must be true or 1 for each training row, and else false or 0.")
    return np.asarray(places == 1)


def check_both_sides(member: Mask) -> None:
    if min(member.sum(), (~member).sum()) < MIN_ROWS:
        raise InputError(
            f"An attack needs at least {MIN_ROWS} labelled rows that the model was trained on, "
            f"and {MIN_ROWS} that it was not."
        )
