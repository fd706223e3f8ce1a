"""What an audit needs of a saved model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import polars as pl

from evenveil._base.types import Floats, Mask
from evenveil.mitigation.model import FairModel
from evenveil.tables.notation import Notation
from evenveil.tables.schema import Schema
from evenveil.tables.table import Table


class Decider(Protocol):
    """`labels` are the negative and the positive one, and `needs` the columns that are read."""

    @property
    def labels(self) -> Sequence[str]: ...

    @property
    def features(self) -> Sequence[str]: ...

    @property
    def needs(self) -> Sequence[str]: ...

    @property
    def layout(self) -> Schema: ...

    @property
    def fairness(self) -> str | None: ...

    @property
    def max_gap(self) -> float | None: ...

    def outcomes(
        self, table: Table, notation: Notation, ids: pl.Series | None, warn: Callable[[str], None]
    ) -> tuple[Mask, Floats]:
        """Return who is approved, and the scores, each from its own row alone."""


@dataclass(frozen=True)
class ScorecardDecider:
    model: FairModel

    @property
    def labels(self) -> Sequence[str]:
        return self.model.labels

    @property
    def features(self) -> Sequence[str]:
        return self.model.features

    @property
    def needs(self) -> Sequence[str]:
        return self.model.needs

    @property
    def layout(self) -> Schema:
        return self.model.layout

    @property
    def fairness(self) -> str | None:
        return self.model.goal.fairness

    @property
    def max_gap(self) -> float | None:
        return self.model.goal.max_gap

    def outcomes(
        self, table: Table, notation: Notation, ids: pl.Series | None, warn: Callable[[str], None]
    ) -> tuple[Mask, Floats]:
        model = self.model
        groups = [table[name] for name in model.sensitive] if model.goal.reads_groups else None
        decisions = model.decide(table, groups, notation, ids, warn)
        return decisions.approved, decisions.score
