"""The rows of each group in each cluster, and the notions that read only that table."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from evenveil._base import Floats, InputError, Ints, check_number, listing
from evenveil.metrics.membership import Membership
from evenveil.tables.cells import keys_of
from evenveil.tables.frames import spell_label


@dataclass(frozen=True)
class Makeup:
    """`counts[cluster, group]` and `sizes[cluster]`. Empty clusters count in no notion."""

    members: Membership
    counts: Floats
    sizes: Floats

    @classmethod
    def of(cls, labels: Ints, members: Membership, weights: Floats | None = None) -> "Makeup":
        sizes = np.bincount(labels, weights).astype(np.float64)
        return cls(members, members.by_cluster(labels, len(sizes), weights), sizes)

    @property
    def overall(self) -> Floats:
        """Each group's share of all rows."""
        return np.asarray(self.counts.sum(axis=0) / max(self.sizes.sum(), 1e-300))

    @property
    def shares(self) -> Floats:
        """Each group's share of each cluster that is not empty."""
        return self.counts[self.sizes > 0] / self.sizes[self.sizes > 0, None]

    def balance(self, relative: bool = True) -> float:
        shares, overall = self.shares, self.overall
        if relative:
            low, high = np.minimum(shares, overall), np.maximum(shares, overall)
            return float(np.divide(low, high, out=np.ones_like(low), where=high > 0).min(initial=1))
        parts = [shares[:, span] for span in self.members.spans if span.stop > span.start]
        ratios = [part.min(axis=1) / np.maximum(part.max(axis=1), 1e-300) for part in parts]
        return float(np.min(ratios, initial=1.0))

    def violation(self, lower: Floats, upper: Floats) -> float:
        """Return the rows by which the worst bound is missed."""
        sizes = self.sizes[:, None]
        missed = np.maximum(self.counts - upper * sizes, lower * sizes - self.counts)
        return round(float(missed.max(initial=0.0)), 9)

    def fairness_cost(self) -> float:
        apart = np.abs(self.shares - self.overall)
        return float(np.max([apart[:, span].sum(axis=1) for span in self.members.spans], initial=0))


def share_bounds(
    members: Membership, overall: Floats, tolerance: float, bounds: Any = None
) -> tuple[Floats, Floats]:
    """Return the least and the most of a cluster that each group may hold.

    `bounds` maps a group, or a (column, group), to a pair that replaces what `tolerance` gives.
    A lone pair is for every group.
    """
    check_number("tolerance", tolerance, 0.0, 1.0)
    lower = (1 - tolerance) * overall
    upper = np.minimum(overall / (1 - tolerance), 1.0) if tolerance < 1 else np.ones_like(overall)
    columns = [a.column for a in members.attributes for _ in a.groups]
    if not isinstance(bounds, Mapping | None):
        bounds = dict.fromkeys(zip(columns, members.names, strict=True), bounds)
    for name, pair in (bounds or {}).items():
        column, group = name if isinstance(name, tuple) else (None, name)
        (key,) = keys_of([spell_label(group) or ""])
        known = zip(columns, keys_of(members.names), strict=True)
        found = [place for place, (c, k) in enumerate(known) if k == key and column in (None, c)]
        if len(found) != 1:
            raise InputError(
                f"bounds names {name!r}, which is not exactly one of the groups "
                f"{listing(members.names)}. Where names repeat, use (column, group)."
            )
        if np.shape(pair) != (2,) or not 0 <= pair[0] <= pair[1] <= 1:
            raise InputError(f"The bounds of {name!r} must be two rising shares from 0 to 1.")
        lower[found], upper[found] = pair
    return lower, upper
