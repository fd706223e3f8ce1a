"""The decisions of one model at each site of a federation."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from evenveil._base.types import Floats, Json
from evenveil.metrics.counts import LABELS, NEGATIVE, POSITIVE, Counts
from evenveil.metrics.summary import summarise
from evenveil.tables.groups import Attribute


@dataclass(frozen=True)
class SiteCounts:
    """`values[site, slot, label, decision]`, each with noise of deviation `sigma`."""

    names: tuple[str, ...]
    values: Floats
    sigma: float

    def __post_init__(self) -> None:
        fits = self.values.shape[2:] == (2, 2) and len(self.values) == len(self.names)
        if not (fits and 0 <= self.sigma < 1e100):
            raise ValueError("the counts do not fit their sites")

    def summaries(self, overall: Counts, max_gap: float, judged: Sequence[str]) -> list[Json]:
        """Report each site as `summarise` does the `overall` counts, which give the groups."""
        tables = (labelled(overall.attributes, values, self.sigma) for values in self.values)
        return [
            {"name": name, **summarise(counts, None, max_gap, judged)}
            for name, counts in zip(self.names, tables, strict=True)
        ]


def labelled(attributes: tuple[Attribute, ...], noisy: Floats, sigma: float) -> Counts:
    """Return a `noisy` histogram by slot, negative or positive label, and bin as `Counts`."""
    table = noisy.reshape(math.prod(attribute.slots for attribute in attributes), 2, -1)
    values, variance = np.zeros((2, len(table), len(LABELS), table.shape[-1]))
    values[:, [NEGATIVE, POSITIVE]], variance[:, [NEGATIVE, POSITIVE]] = table, sigma**2
    return Counts(attributes, values, variance)
