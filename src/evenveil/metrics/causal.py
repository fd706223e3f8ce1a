"""What a row would have held, had its group been another. Nothing here is private."""

import graphlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from evenveil._base import Floats, InputError, Ints, listing
from evenveil.tables.cells import BLANK, DATE, NUMBER, clean, keys
from evenveil.tables.notation import Notation
from evenveil.tables.table import Header, Table

MAX_CATEGORIES = 100

_STRETCH = 10  # of a regression's inputs, which weakens its penalty a hundredfold


@dataclass(frozen=True)
class Change:
    """New cells for a column: those of the rows `sources`, or else the numbers `values`."""

    sources: Ints | None = None
    values: Floats | None = None

    def applied_to(self, column: pl.Series) -> pl.Series:
        if self.sources is not None:
            return column.gather(self.sources)
        return pl.Series(column.name, self.values, nan_to_null=True)


def ordered_effects(
    causes: Mapping[str, Sequence[str]], sensitive: str, header: Header
) -> dict[str, list[str]]:
    """Return the descendants of `sensitive`, causes first, each with its direct causes."""
    graph: dict[str, list[str]] = {}
    for effect, parents in causes.items():
        listed = [parents] if isinstance(parents, str) else parents
        graph.setdefault(header.find(str(effect)), []).extend(header.find(str(p)) for p in listed)
    try:
        order = list(graphlib.TopologicalSorter(graph).static_order())
    except graphlib.CycleError as error:
        raise InputError(f"The causal graph has a cycle: {listing(error.args[1])}.") from None
    effects: dict[str, list[str]] = {}
    for name in order:
        if any(parent == sensitive or parent in effects for parent in graph.get(name, ())):
            effects[name] = list(dict.fromkeys(graph[name]))
    if causes and not effects:
        raise InputError(f"In the causal graph, {sensitive!r} causes nothing.")
    return effects


class _Variable:
    """A column as numbers, or as categories if it holds words or only two values."""

    def __init__(self, column: pl.Series, notation: Notation, categorical: bool) -> None:
        cells = clean(column, notation)
        measured = np.isin(cells.codes, (NUMBER, DATE)) & np.isfinite(cells.values)
        self.dated = bool(np.any(cells.codes == DATE))
        self.numeric = not categorical and len(np.unique(cells.values[measured])) > 2
        self.numeric &= bool(2 * measured.sum() > np.count_nonzero(cells.codes != BLANK))
        self.values: Any = np.where(measured, cells.values, np.nan)
        if not self.numeric:
            found = np.unique(keys(column).codes, return_index=True, return_inverse=True)
            _, self.examples, self.values = found
            if len(self.examples) > MAX_CATEGORIES:
                raise InputError(
                    f"{column.name!r} has more than the limit of {MAX_CATEGORIES} categories for "
                    "a column of a causal graph."
                )

    def encode(self, values: Any) -> Floats:
        if not self.numeric:
            return np.asarray(np.eye(len(self.examples))[values])
        scaled = (values - np.nanmean(self.values)) / np.nanstd(self.values)
        return np.stack([np.nan_to_num(scaled), np.isnan(values)], axis=1)


class CausalModel:
    """Abduction and action (Pearl 2009), with an equation fitted for each effect of the group.

    A number is linear in its causes, plus a residual that the row keeps. A category is the best
    of multinomial logistic scores plus Gumbel noise, drawn given the category that the row has
    (Oberst and Sontag 2019).
    """

    def __init__(
        self, table: Table, sensitive: str, effects: Mapping[str, Sequence[str]], notation: Notation
    ) -> None:
        names = {sensitive, *effects, *(name for parents in effects.values() for name in parents)}
        self._variables = {n: _Variable(table[n], notation, n == sensitive) for n in names}
        self._sensitive, self._effects = sensitive, effects
        self._actual = {name: variable.values for name, variable in self._variables.items()}
        generator = np.random.default_rng(0)
        self._equations = {name: self._abduce(name, generator) for name in effects}

    def _design(self, effect: str, world: Mapping[str, Any]) -> Floats:
        return np.hstack([self._variables[n].encode(world[n]) for n in self._effects[effect]])

    def _abduce(self, name: str, generator: np.random.Generator) -> tuple[Floats, Floats]:
        """Return the slopes of an effect, and each row's own total, noise included."""
        variable, design = self._variables[name], self._design(name, self._actual)
        if variable.numeric:
            if variable.dated:
                raise InputError(f"{name!r} holds dates, which cannot be an effect in the graph.")
            known = ~np.isnan(variable.values)
            centred = design[known] - design[known].mean(axis=0)
            return np.linalg.lstsq(centred, variable.values[known])[0], variable.values
        if len(variable.examples) == 1:
            return np.zeros((design.shape[1], 1)), np.zeros((len(design), 1))
        from sklearn.linear_model import LogisticRegression

        design = _STRETCH * design
        fitted = LogisticRegression(max_iter=1000).fit(design, variable.values)
        slopes = _STRETCH * fitted.coef_.T
        if slopes.shape[1] == 1:
            slopes = np.hstack([np.zeros_like(slopes), slopes])
        chances = np.maximum(fitted.predict_proba(design), 1e-300)
        # As a race of exponential clocks: the row's category rang first, and the others later.
        waits = generator.exponential(size=chances.shape) / chances
        waits[np.arange(len(waits)), variable.values] = 0.0
        return slopes, -np.log(generator.exponential(size=(len(waits), 1)) + waits)

    def had_all_been_like(self, row: int) -> dict[str, Change]:
        """Return the changes that follow from giving every row the group of `row`."""
        group = self._actual[self._sensitive]
        world = {**self._actual, self._sensitive: np.full(len(group), group[row])}
        changes = {self._sensitive: Change(np.full(len(group), row))}
        for name, (slopes, own) in self._equations.items():
            moved = own + (self._design(name, world) - self._design(name, self._actual)) @ slopes
            variable = self._variables[name]
            if variable.numeric:
                whole = np.array_equal(own, np.floor(own), equal_nan=True)
                world[name] = np.rint(moved) if whole else moved
                changes[name] = Change(values=world[name])
            else:
                world[name] = moved.argmax(axis=1)
                same = world[name] == variable.values
                sources = np.where(same, np.arange(len(same)), variable.examples[world[name]])
                changes[name] = Change(sources)
        return changes
