"""Admit the rows to monitor, and find their notation, their periods and their groups.

Privacy argument. The rows are read only through the accountant and the discovery that training
uses. A period is one that the schema lists, or one that `select_partitions` names because many rows
are in it, so no single unit brings a period about. The groups are the model's.
"""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from evenveil._base import InputError, Ints, Mask
from evenveil.privacy import allocation
from evenveil.privacy.accountant.gaussian import GaussianAccountant
from evenveil.privacy.accounting.gdp import check_range
from evenveil.privacy.config import MAX_ROWS_PER_PERSON
from evenveil.privacy.discovery.domains import count_rows, discover_notation, frequent_values
from evenveil.privacy.mechanisms.weighting import exact_doubt, kept_by_weight
from evenveil.scorecard.outcomes.models import AmountScorecard
from evenveil.scorecard.state import Model
from evenveil.tables.cells import BLANK, identities
from evenveil.tables.groups import Attribute, check_intersections, exact_attribute, exact_values
from evenveil.tables.headcount import Headcount
from evenveil.tables.io.records import filled
from evenveil.tables.numbers import numbers_in
from evenveil.tables.schema import Schema
from evenveil.tables.table import Table
from evenveil.tables.votes import count_spellings, notation_to_decide
from evenveil.tasks.monitor.counting import PeriodCounter
from evenveil.tasks.monitor.periods import (
    MAX_PERIODS,
    WHOLE,
    check_length,
    in_time_order,
    period_names,
)

_THINNING_SEED = 0  # an exact run keeps the same rows each time


@dataclass(frozen=True)
class MonitorConfig:
    """The columns of periods, labels, persons and lottery ids, where there are any.

    With `every`, the dates in `by` are cut into periods of that length.
    """

    by: str | None = None
    every: str | None = None
    target: str | None = None
    person: str | None = None
    rows_per_person: int = 1
    ids: str | None = None

    def __post_init__(self) -> None:
        check_length(self.by, self.every)
        check_range("rows_per_person", self.rows_per_person, 1, MAX_ROWS_PER_PERSON, whole=True)
        if self.person is None and self.rows_per_person != 1:
            raise InputError("rows_per_person needs the column that identifies each person.")

    def unit(self, private: bool) -> tuple[str | None, int]:
        """Return the person and their rows for a budget, which an exact run does not have."""
        return (self.person, self.rows_per_person) if private else (None, 1)

    def needs(self, model: Model) -> list[str]:
        own = (self.by, self.target, self.person, self.ids, model.shaping.weight)
        return [*model.needs, *(name for name in own if name is not None)]


class MonitoredRows:
    """The `table` of rows that count, and a `counter` of them by the `periods`.

    `attributes` are the groups to compare, and `groups` their columns. Both are empty if the table
    lacks a sensitive column. `left_out` counts the rows that are in no period, and `doubt` is any
    that their weights cast on a pass.
    """

    def __init__(
        self,
        table: Table,
        model: Model,
        config: MonitorConfig,
        schema: Schema,
        budget: GaussianAccountant | None,
    ) -> None:
        self._model, self._config, self._schema, self._budget = model, config, schema, budget
        self.notes: list[str] = []
        self.doubt: str | None = None
        self.table = self._read_exactly(table) if budget is None else self._read_privately(table)
        self.periods, places = self._find_periods()
        self.left_out = self._count_left_out(places)
        kept = self._kept(places)
        self.table = self.table.rows(kept)
        self.counter = PeriodCounter(places[kept], len(self.periods), budget)
        present = all(map(table.header.copies, model.sensitive))
        self.groups = [
            model.shaping.banded(name, self.table[name], self.notation).alias(name)
            for name in (model.sensitive if present else ())
        ]
        self.attributes = self._find_groups()

    @property
    def _measured(self) -> list[str]:
        config, amounts = self._config, isinstance(self._model, AmountScorecard)
        own = (config.by if config.every else None, config.target if amounts else None)
        return [*self._model.features, *filter(None, own)]

    def _read_exactly(self, table: Table) -> Table:
        table = table.rows(filled(table.frame).to_numpy())
        if not len(table):
            raise InputError("There are no rows to monitor.")
        table.check_copies_agree(self._config.needs(self._model))
        cast, fitted = count_spellings(self._measured, table), self._model.layout.notation
        self.notation = notation_to_decide(cast, self._schema.notation, fitted)
        return table

    def _read_privately(self, table: Table) -> Table:
        assert self._budget is not None
        budget, known = self._budget, self._schema.notation
        table = budget.bound_contributions(table)
        held = filled(table.frame).to_numpy()
        self._size = count_rows(budget, table, held, self.notes.append, "they are blank")
        table = table.rows(held)
        voted = discover_notation(budget, table, self._measured, known, self._size)
        self.notation = voted.otherwise(self._model.layout.notation)
        return table

    def _find_periods(self) -> tuple[list[str], Ints]:
        """Return the periods, and the place of each row's. One past the last stands for none."""
        by, every = self._config.by, self._config.every
        if by is None:
            return [WHOLE], np.zeros(len(self.table), dtype=np.intp)
        column = period_names(self.table[by], every, self.notation)
        names = [] if every else list(self._schema.column(by).categories)
        if not names:
            names = in_time_order(self._common_values(column), self.notation)
        if not 0 < len(names) <= MAX_PERIODS:
            raise InputError(self._no_periods(by, len(names)))
        return names, Attribute(by, tuple(names)).place(column)

    def _common_values(self, column: pl.Series) -> list[str]:
        if self._budget is None:
            return list(exact_values(column))[: MAX_PERIODS + 1]
        share = allocation.MONITOR_NAMING
        return list(frequent_values(self._budget, [column], self._size, share, 1.0)[0])

    def _no_periods(self, by: str, found: int) -> str:
        longer = "Cut dates into longer periods: --every month (in Python, every=)."
        if found:
            return f"{by!r} has more than {MAX_PERIODS:,} periods. {longer}"
        wanted = "date" if self._config.every else "value"
        if self._budget is None:
            return f"{by!r} holds no {wanted}, so there is no period."
        return f"No {wanted} of {by!r} has enough rows to be named as a period. {longer}"

    def _count_left_out(self, places: Ints) -> Headcount:
        """Under privacy a row with no id counts as a person of its own, as the guarantee says."""
        outside, budget, person = places == len(self.periods), self._budget, self._config.person
        if budget is None:
            nameless = person is not None and identities(self.table[person]).codes == BLANK
            return Headcount(float(np.count_nonzero(outside | nameless)))
        if self._config.by is None and person is None:
            return Headcount(0.0)
        codes = np.zeros(np.count_nonzero(outside) + (budget.anonymous or 0), dtype=np.intp)
        noisy = budget.histograms(
            "Count the rows in no period", allocation.MONITOR_REST, [(codes, 1)]
        )
        return Headcount(float(noisy.arrays[0][0]), noisy.sigma)

    def _kept(self, places: Ints) -> Ints:
        """Keep rows as training did: a few of each person's, each by the chance of its weight."""
        config, count = self._config, len(places)
        random, kept = np.random.default_rng(_THINNING_SEED), places < len(self.periods)
        if self._budget is None and config.person is not None:
            people = identities(self.table[config.person]).codes
            visits = pl.DataFrame({"person": people, "period": places, "at": random.random(count)})
            rank = visits.select(pl.col("at").rank("ordinal").over("person", "period")).to_series()
            kept &= (people != BLANK) & (rank.to_numpy() <= config.rows_per_person)
        if weighting := self._model.shaping.weighting:
            weights, note = (
                numbers_in(self.table[weighting.column], self.notation),
                self.notes.append,
            )
            if self._budget is None:
                chosen: Mask = random.random(count) < weighting.chances(weights)
                self.doubt = exact_doubt(weighting, weights, note)
            else:
                chosen, self.doubt = kept_by_weight(self._budget, weighting, weights, note)
            kept &= chosen
        return np.flatnonzero(kept)

    def _find_groups(self) -> tuple[Attribute, ...]:
        """An exact run compares every group that occurs, whether the model knows it or not."""
        pairs = list(zip(self._model.counts.attributes, self.groups, strict=False))
        if self._budget is not None:
            return tuple(replace(known, unnamed=None, blank=None) for known, _ in pairs)
        found = tuple(exact_attribute(column, None, known.named) for known, column in pairs)
        check_intersections(found)
        return found
