"""A measurement cut into bands, so that it can serve as groups."""

import itertools
import math
import numbers
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from evenveil._base import InputError
from evenveil.tables.cells import NUMBER, clean
from evenveil.tables.context import against
from evenveil.tables.notation import Notation

MAX_EDGES = 100


@dataclass(frozen=True)
class Bands:
    """Each edge belongs to the band above it. A cell that is no number is blank."""

    column: str
    edges: tuple[float, ...]

    def __post_init__(self) -> None:
        if not self.edges or any(low >= high for low, high in itertools.pairwise(self.edges)):
            raise ValueError("the edges of bands are not in order")

    @classmethod
    def at(cls, column: str, edges: Sequence[float]) -> "Bands":
        edges = list(np.ravel(np.array(edges, dtype=object)))
        finite = all(isinstance(edge, numbers.Real) and math.isfinite(edge) for edge in edges)
        if not finite or not 0 < len(edges) <= MAX_EDGES:
            raise InputError(f"The bands of {column!r} need 1 to {MAX_EDGES} numbers as edges.")
        return cls(column, tuple(sorted({float(f"{edge:.12g}") for edge in edges})))

    @property
    def names(self) -> tuple[str, ...]:
        shown = [f"{edge:.12g}" for edge in self.edges]
        between = (f"{low} to under {high}" for low, high in itertools.pairwise(shown))
        return (f"under {shown[0]}", *between, f"{shown[-1]} or more")

    def cut(self, column: pl.Series, notation: Notation) -> pl.Series:
        cells = clean(against(column, self.edges), notation)
        places = np.searchsorted(self.edges, cells.values, side="right")
        places[cells.codes != NUMBER] = len(self.names)
        return pl.Series(column.name, [*self.names, None]).gather(places)
