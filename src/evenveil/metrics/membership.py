"""Who belongs to which group, where groups may overlap or be uncertain."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from evenveil._base import Floats, InputError, Ints
from evenveil.tables.frames import as_columns
from evenveil.tables.groups import Attribute, check_intersections, exact_attribute, group_ids_of


@dataclass(frozen=True)
class Membership:
    """Row i belongs to group g with chance `incidence[kinds[i], g]`.

    The groups of all `attributes` stand side by side. A row whose value is blank or unknown
    belongs to no group of that attribute.
    """

    attributes: tuple[Attribute, ...]
    kinds: Ints
    incidence: Floats

    @classmethod
    def of_group_ids(cls, attributes: Sequence[Attribute], group_ids: Ints) -> "Membership":
        used, kinds = np.unique(group_ids, return_inverse=True)
        shape = [attribute.n_groups for attribute in attributes]
        places = np.unravel_index(used, shape) if shape else ()
        parts = [np.eye(size)[place, :-1] for size, place in zip(shape, places, strict=True)]
        return cls(tuple(attributes), kinds, np.hstack([np.empty((len(used), 0)), *parts]))

    @classmethod
    def of_columns(cls, columns: Sequence[pl.Series], rows: int) -> "Membership":
        """Find the groups in the rows. Not private."""
        attributes = [exact_attribute(column) for column in columns]
        check_intersections(attributes)
        return cls.of_group_ids(attributes, group_ids_of(attributes, columns, rows))

    @classmethod
    def of_chances(cls, data: Any) -> "Membership":
        """Read a column of probabilities for each group. A lone column implies its opposite."""
        frame = as_columns(data, "group_probabilities").frame
        chances, names = frame.cast(pl.Float64, strict=False).to_numpy(), frame.columns
        if not np.all((chances >= 0) & (chances <= 1)):
            raise InputError("group_probabilities must be numbers from 0 to 1, with no blanks.")
        if len(names) == 1:
            chances, names = np.hstack([chances, 1 - chances]), [names[0], f"not {names[0]}"]
        incidence, kinds = np.unique(chances, axis=0, return_inverse=True)
        return cls((Attribute("group_probabilities", tuple(names)),), kinds.ravel(), incidence)

    @property
    def names(self) -> list[str]:
        return [group for attribute in self.attributes for group in attribute.groups]

    @property
    def spans(self) -> list[slice]:
        """Where each attribute's groups stand."""
        ends = np.cumsum([0, *(len(attribute.groups) for attribute in self.attributes)])
        return [slice(int(ends[k]), int(ends[k + 1])) for k in range(len(self.attributes))]

    def rows(self, chosen: Ints) -> "Membership":
        return Membership(self.attributes, self.kinds[chosen], self.incidence)

    def totals(self, values: Floats | None = None) -> Floats:
        """Add up `values` over each group's rows, or count those rows."""
        return np.asarray(np.bincount(self.kinds, values, len(self.incidence)) @ self.incidence)

    def means(self, values: Floats) -> Floats:
        return self.totals(values) / np.maximum(self.totals(), 1e-300)

    def by_cluster(self, labels: Ints, clusters: int, values: Floats | None = None) -> Floats:
        """Return `totals` for each cluster."""
        weights = np.ones(len(labels)) if values is None else values
        table = csr_array((weights, (labels, self.kinds)), shape=(clusters, len(self.incidence)))
        return np.asarray(table @ self.incidence)
