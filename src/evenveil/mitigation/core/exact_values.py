"""The values of a column of labels or groups, read exactly and in one pass. Not private."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from evenveil._base import InputError, Ints, Mask
from evenveil.tables.cells import BLANK, as_text, encode, keys, keys_of
from evenveil.tables.groups import (
    MAX_GROUPS,
    Attribute,
    blank_names,
    check_groups,
    check_intersections,
    exact_values,
    in_order,
)
from evenveil.tables.schema import Schema


@dataclass(frozen=True)
class Named:
    """`values` are spelled as most rows spell them. `codes` are positions in them, or BLANK."""

    values: list[str]
    codes: Ints

    @classmethod
    def of(cls, column: pl.Series) -> "Named":
        if column.dtype.is_integer() and not column.null_count():
            numbers = column.to_numpy()
            low, high = int(numbers.min()), int(numbers.max())
            if high - low < MAX_GROUPS and abs(low) < 2**31:
                offsets = numbers.astype(np.intp) - low
                seen = np.bincount(offsets) > 0
                names = [str(low + offset) for offset in np.flatnonzero(seen)]
                return cls(names, (np.cumsum(seen) - 1)[offsets])
        raw = encode(as_text(column))
        repeats = np.bincount(raw.codes + 1, minlength=len(raw.names) + 1)[1:]
        values = list(exact_values(raw.names, repeats))
        places = keys(raw.names).positions(keys_of(values))
        return cls(
            values, np.append(np.where(places < len(values), places, BLANK), [BLANK])[raw.codes]
        )

    def rows(self, chosen: Mask) -> "Named":
        """Keep rows that include every value."""
        return Named(self.values, self.codes[chosen])

    def positions(self, wanted: Sequence[str]) -> Ints:
        """Return each row's position among `wanted`, or their number if it has none."""
        alike = set(wanted) == set(self.values)  # as is usual, which saves reading them again
        names = [*wanted, *self.values] if alike else keys_of([*wanted, *self.values])
        places = {key: place for place, key in enumerate(names[: len(wanted)])}
        own = [places.get(key, len(wanted)) for key in names[len(wanted) :]]
        return np.array([*own, len(wanted)])[self.codes]


def exact_groups(
    columns: Sequence[pl.Series], rows: int, schema: Schema | None = None
) -> tuple[list[Attribute], Ints]:
    """Return the groups of each column, and each row's group."""
    attributes, group_ids = [], np.zeros(rows, dtype=np.intp)
    for column in columns:
        check_groups(column.head(2 * MAX_GROUPS))
        named = Named.of(column)
        listed = blank_names(column, schema.column(column.name).categories) if schema else []
        attributes.append(found := Attribute(column.name, in_order(named.values + listed)))
        check_intersections(attributes)
        group_ids = group_ids * found.n_groups + (
            found.place(column) if listed else named.positions(found.groups)
        )
    return attributes, group_ids


def usable_labels(values: list[str], column: str) -> list[str]:
    if len(values) > 2 and (pl.Series(values).cast(pl.Float64, strict=False) % 1 > 0).any():
        raise InputError(f"Unknown label type: {column!r} holds continuous values.")
    if len(values) < 2:
        raise InputError(f"{column!r} holds only one class, {values[0]!r}.")
    return values
