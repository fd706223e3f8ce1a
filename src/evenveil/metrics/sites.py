"""The decisions of one model at each site of a federation."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from evenveil._base import Floats
from evenveil.metrics.counts import LABELS, NEGATIVE, POSITIVE, Counts
from evenveil.metrics.results import Summary
from evenveil.metrics.summary import summarise
from evenveil.tables.groups import Attribute


@dataclass(frozen=True)
class SiteCounts:
    """`values[site, group, label, decision]`, each with noise of deviation `sigma`."""

    names: tuple[str, ...]
    values: Floats
    sigma: float

    def __post_init__(self) -> None:
        fits = self.values.shape[2:] == (2, 2) and len(self.values) == len(self.names)
        if not (fits and 0 <= self.sigma < 1e100):
            raise ValueError("the counts do not fit their sites")

    def summaries(
        self, overall: Counts, max_gap: float | None, judged: Sequence[str]
    ) -> list[Summary]:
        """Report each site as `summarise` does the `overall` counts, which give the groups."""
        # The unnamed rows of all sites bound those of each, and a pool is in a site's own counts.
        groups = tuple(
            replace(each, blank=None, unnamed=None if each.pooled else each.unnamed)
            for each in overall.attributes
        )
        scope = replace(overall.scope, doubts=())  # a site counts its own real decisions
        tables = (replace(labelled(groups, v, self.sigma), scope=scope) for v in self.values)
        return [
            {"name": name, **summarise(counts, None, max_gap, judged)}
            for name, counts in zip(self.names, tables, strict=True)
        ]


def labelled(attributes: tuple[Attribute, ...], noisy: Floats, sigma: float) -> Counts:
    """Return a `noisy` histogram by group, negative or positive label, and bin as `Counts`."""
    table = noisy.reshape(math.prod(attribute.n_groups for attribute in attributes), 2, -1)
    values, variance = np.zeros((2, len(table), len(LABELS), table.shape[-1]))
    values[:, [NEGATIVE, POSITIVE]], variance[:, [NEGATIVE, POSITIVE]] = table, sigma**2
    return Counts(attributes, values, variance)
