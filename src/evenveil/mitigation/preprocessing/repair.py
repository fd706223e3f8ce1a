"""The disparate impact remover."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
import polars as pl

from evenveil._base import Floats, Ints, check_number, settings
from evenveil.mitigation.core.base import MayBePrivate, Transformer
from evenveil.mitigation.core.batch import Batch
from evenveil.mitigation.core.context import MitigationContext
from evenveil.mitigation.core.features import LARGEST, Feature, Features
from evenveil.mitigation.core.state import MitigationState
from evenveil.privacy.accountant.gaussian import GaussianAccountant
from evenveil.privacy.discovery.encoding import Field
from evenveil.privacy.discovery.features import discover_encoding
from evenveil.privacy.discovery.grid import plausible
from evenveil.tables.cells import NUMBER, Cells, clean
from evenveil.tables.table import Table
from evenveil.thresholds import lottery

STEP = "Count each column by group"
_LEVELS = np.linspace(0, 1, 513)


@dataclass(frozen=True)
class Repair:
    """Evenly spaced quantiles of a column in each of the groups `slots`, and the `common` ones."""

    column: str
    slots: Ints
    quantiles: Floats
    common: Floats

    def __post_init__(self) -> None:
        is_valid = self.slots.ndim == self.common.ndim == 1 and len(self.common) > 1
        if not is_valid or self.quantiles.shape != (len(self.slots), len(self.common)):
            raise ValueError("the quantiles do not fit their groups")

    def moved(self, values: Floats, group_ids: Ints, draws: Floats) -> Floats:
        """Give each value the common one of the same rank. `draws` order equal values."""
        result, steps = values.copy(), np.arange(len(self.common))
        for group_id, own in zip(self.slots, self.quantiles, strict=True):
            rows = np.flatnonzero((group_ids == group_id) & ~np.isnan(values))
            seen = values[rows]
            first, past = np.searchsorted(own, seen), np.searchsorted(own, seen, side="right")
            tied = first + draws[rows] * (past - 1 - first)
            ranks = np.where(past > first, tied, np.interp(seen, own, steps))
            result[rows] = np.interp(ranks, steps, self.common)
        return result


@dataclass(frozen=True)
class Repaired(MitigationState):
    repairs: tuple[Repair, ...]
    strength: float

    def is_valid(self) -> bool:
        return {repair.column for repair in self.repairs} <= set(self.inputs.features)


@settings
class ImpactRemover(Transformer, MayBePrivate):
    """Give each numeric column the same distribution in every group, and keep the ranks within a
    group (Feldman, Friedler, Moeller, Scheidegger and Venkatasubramanian 2015).

    `transform` needs the groups, and returns the kind of table that it is given. Equal values are
    ordered by a draw keyed by the row. Text and dates are left as they are, and so are the rows of
    an unknown group. `strength` is how far values move, from 0 to 1.

    Privacy argument. With an `epsilon`, the columns' bins are discovered privately, and each of h
    columns is counted by group and bin, so a row moves the counts by √h; they get discrete Gaussian
    noise. That covers the fitted map. A transformed row is still that person's row, so the model
    that follows must be private too. The privacy settings are those of `PrivateFairClassifier`.
    """

    strength: float = 1.0
    _state: Repaired = field(init=False)
    _fix: ClassVar[str] = "Give it an epsilon."

    def _check(self) -> None:
        check_number("strength", self.strength, 0.0, 1.0)

    def _learn(self, context: MitigationContext) -> Repaired:
        found = _exact(context) if context.budget is None else _private(context, context.budget)
        repairs = []
        for name, by_group_id in found.items():
            if len(by_group_id) > 1:
                quantiles = np.array(list(by_group_id.values()))
                common = np.median(quantiles, axis=0)
                repairs.append(Repair(name, np.array(list(by_group_id)), quantiles, common))
        if context.attributes and not repairs:
            context.notes.append("No numeric column could be repaired, so nothing was changed.")
        fields = context.done(self._fix)
        return Repaired(repairs=tuple(repairs), strength=float(self.strength), **fields)

    def _transform(self, batch: Batch) -> Any:
        state, changed = self._state, {}
        keys = batch.draws(np.arange(len(batch))).view(np.uint64) if state.repairs else None
        for place, repair in enumerate(state.repairs):
            assert keys is not None
            values = _numbers(clean(batch.table[repair.column], batch.notation))
            moved = repair.moved(values, batch.group_ids, lottery.draws(place, [keys], len(batch)))
            position = state.inputs.features.index(repair.column)
            changed[position] = values + state.strength * (moved - values)
        return _with_columns(batch.X, changed)

    def _names(self) -> Sequence[str]:
        return self._state.inputs.features


def _numbers(cells: Cells) -> Floats:
    return np.where(
        (cells.codes == NUMBER) & (np.abs(cells.values) < LARGEST), cells.values, np.nan
    )


def _exact(context: MitigationContext) -> dict[str, dict[int, Floats]]:
    features, found = context.describe(), {}
    for name in (column.bins.name for column in features.columns if column.bins.type == "number"):
        values = _numbers(clean(context.table[name], features.notation))
        parts = {
            int(group_id): values[(context.group_ids == group_id) & ~np.isnan(values)]
            for group_id in context.known
        }
        found[name] = {
            group_id: np.quantile(part, _LEVELS, method="inverted_cdf")
            for group_id, part in parts.items()
            if len(part)
        }
    return found


def _private(
    context: MitigationContext, budget: GaussianAccountant
) -> dict[str, dict[int, Floats]]:
    table: Table = context.table
    names, n_groups = context.inputs.features, math.prod(context.shape)
    effort = budget.left  # so that the counts below keep two thirds of it
    encoding = discover_encoding(
        budget, table, names, context.options.schema, context.rows, context.remarks.append, effort
    )
    context.features = Features.unscaled(list[Feature](), encoding.notation)
    numeric = [f for f in encoding.fields if f.bins.type in ("number", "whole")]
    if not numeric:
        return {}
    histograms = []
    for part in numeric:
        bins, width = (
            part.place(clean(table[part.bins.name], encoding.notation)),
            part.bins.intervals,
        )
        histograms.append(
            (np.where(bins < width, context.group_ids * width + bins, -1), n_groups * width)
        )
    noisy = budget.histograms(STEP, budget.left, histograms)
    found = {}
    for part, array in zip(numeric, noisy.arrays, strict=True):
        counts = array.reshape(n_groups, -1)
        clear = counts.sum(axis=1) > 8 * noisy.sigma * math.sqrt(counts.shape[1])
        found[part.bins.name] = {
            int(group_id): _quantiles(part, counts[group_id])
            for group_id in context.known
            if clear[group_id]
        }
    return found


def _quantiles(column: Field, noisy: Floats) -> Floats:
    """Spread each bin's rows evenly over it."""
    edges = column.bins.edges
    starts, ends = np.append(column.low, edges), np.append(edges, column.high)
    if column.bins.type == "whole":
        starts, ends = np.ceil(starts), np.append(np.ceil(edges) - 1, column.high)
    ends = np.where(ends - starts < 1e-20, starts, ends)
    values = np.clip(np.stack([starts, ends], axis=1).ravel(), column.low, column.high)
    shares = plausible(noisy, float(noisy.sum())) / noisy.sum() + 1e-12
    below = np.cumsum(shares)
    levels = np.stack([below - shares, below - 1e-13], axis=1).ravel()
    return np.asarray(
        np.interp(_LEVELS.clip(1e-9, 1 - 1e-9), levels, np.maximum.accumulate(values))
    )


def _with_columns(X: Any, changed: dict[int, Floats]) -> Any:
    """Return a copy of `X` with other numbers in these columns."""
    if isinstance(X, pl.DataFrame):
        return X.with_columns(
            pl.Series(X.columns[place], new, nan_to_null=True) for place, new in changed.items()
        )
    if hasattr(X, "isetitem"):
        result = X.copy()
        for place, new in changed.items():
            result.isetitem(place, new)
        return result
    array = np.asarray(X)
    array = array.astype(np.float64 if array.dtype.kind in "biuf" else object)
    for place, new in changed.items():
        array[:, place] = new
    return array
