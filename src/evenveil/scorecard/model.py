"""A trained private and fair model. Everything in it has been released."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from evenveil._base import Floats, InputError, Ints, Mask, listing
from evenveil.metrics.counts import LABELS, Counts
from evenveil.metrics.gaps import NOTIONS, check_max_gap
from evenveil.metrics.sites import SiteCounts
from evenveil.privacy.guarantee import Guarantee, NoGuarantee
from evenveil.privacy.sidecar import is_learned
from evenveil.scorecard.card import Scorecard, Term
from evenveil.scorecard.learning.descent import logistic
from evenveil.scorecard.learning.leverage import left_out_points
from evenveil.tables.bins import Bins
from evenveil.tables.cells import Cells, clean
from evenveil.tables.groups import Attribute, group_ids_of
from evenveil.tables.notation import Notation
from evenveil.tables.schema import Column, Reading, Schema
from evenveil.tables.table import Table
from evenveil.tables.unusual import Expected, ExpectedGroup, flags_of
from evenveil.thresholds import lottery


@dataclass(frozen=True)
class FairnessConstraint:
    """Which notion of fairness to enforce, how closely, and whether decisions may read groups."""

    fairness: str | None
    max_gap: float | None
    group_blind: bool

    def __post_init__(self) -> None:
        check_max_gap(self.max_gap)
        if self.fairness not in (None, *NOTIONS):
            raise ValueError("the fairness notion is not known")

    @property
    def reads_groups(self) -> bool:
        return self.fairness is not None and not self.group_blind


@dataclass(frozen=True)
class Decisions:
    """For each row: its bins, its group, its points, the chance of approval and the outcome."""

    bins: Sequence[Ints]
    group_ids: Ints
    points: Floats
    probability: Floats
    approved: Mask

    @property
    def score(self) -> Floats:
        return logistic(self.points)


@dataclass(frozen=True)
class FairScorecard:
    """A scorecard, and a rule `approval[group, bin]` over the score bins between `edges`.

    `labels` are the negative and the positive one. `layout` says how the training file was
    written. `counts` is the noisy table from which the rule was solved. `sites` are
    those of a federation, where each has counted its own decisions. `alone` counts the decisions
    by each column that has more groups than the rule could tell apart. `leverage` is how far a
    training row pulled its own score.
    """

    features: tuple[str, ...]
    target: str
    labels: tuple[str, ...]
    layout: Schema
    goal: FairnessConstraint
    scorecard: Scorecard
    edges: Floats
    approval: Floats
    lottery: int
    counts: Counts
    guarantee: Guarantee | NoGuarantee
    notes: tuple[str, ...]
    sites: SiteCounts | None = None
    alone: tuple[Counts, ...] = ()
    leverage: tuple[Term, ...] = ()

    def __post_init__(self) -> None:
        n_groups, bins = math.prod(self.counts.shape), len(self.edges) + 1
        is_valid = (
            len(self.labels) == 2
            and {column.name for column in self.scorecard.columns} <= set(self.features)
            and self.edges.ndim == 1
            and bool(np.all(np.diff(self.edges) > 0))
            and bins <= 256
            and self.approval.shape == (n_groups, bins)
            and bool(np.all((self.approval >= 0) & (self.approval <= 1)))
            and self.counts.values.shape == (n_groups, len(LABELS), bins)
            and (self.sites is None or self.sites.values.shape[1] == n_groups)
            and all(len(c.attributes) == 1 and c.values.shape[-1] == 2 for c in self.alone)
            and 0 <= self.lottery < 2**64
        )
        if not is_valid:
            raise ValueError("the parts of the model do not fit together")
        if self.leverage:
            Scorecard(self.scorecard.columns, 0.0, self.leverage)

    @property
    def sensitive(self) -> list[str]:
        return [attribute.column for attribute in self.counts.attributes]

    @property
    def synthetic(self) -> bool:
        """Whether it learned from made-up rows."""
        return self.counts.scope.synthetic or is_learned(self.guarantee)

    @property
    def needs(self) -> list[str]:
        """The columns that a decision reads."""
        return [*self.features, *(self.sensitive if self.goal.reads_groups else ())]

    @property
    def expected(self) -> list[Expected]:
        pairs = zip(self.scorecard.columns, self.scorecard.terms, strict=False)
        return [Expected.of(bins, term.bin_shares) for bins, term in pairs]

    def decide(
        self,
        table: Table,
        groups: Sequence[pl.Series] | None,
        notation: Notation,
        ids: pl.Series | None,
        warn: Callable[[str], None],
    ) -> Decisions:
        """Decide each row from that row alone. What `warn` is told is exact, so not private."""
        cells = cells_to_decide(table, self.features, self.scorecard.columns, notation)
        bins = [column.place(cells[column.name]) for column in self.scorecard.columns]
        points = self.scorecard.points(bins, len(table))
        group_ids: Ints = np.full(len(table), len(self.approval) - 1)
        if self.goal.reads_groups:
            group_ids = group_ids_for(self.counts.attributes, groups, len(table), warn)
        probability = self.approval[group_ids, np.searchsorted(self.edges, points, side="right")]
        approved = probability >= 1
        drawn = np.flatnonzero((probability > 0) & ~approved)
        draws = lottery.keyed_draws(self.lottery, list(cells.values()), ids, drawn, warn)
        approved[drawn] = draws < probability[drawn]
        return Decisions(bins, group_ids, points, probability, approved)

    def flags(
        self, table: Table, groups: Sequence[pl.Series] | None, notation: Notation
    ) -> pl.Series:
        pairs = zip(self.counts.attributes, groups or (), strict=False)
        return flags_of(table, self.expected, notation, [ExpectedGroup(*pair) for pair in pairs])

    def points(
        self,
        table: Table,
        notation: Notation,
        labels: Ints | None = None,
        people: Ints | None = None,
    ) -> Floats:
        """Score each row, which needs no group. Training rows come with their `labels`, and are
        scored as if they had been left out."""
        bins = [c.place(c.read(table[c.name], notation)) for c in self.scorecard.columns]
        if labels is None or not self.leverage:
            return self.scorecard.points(bins, len(table))
        return left_out_points(self.scorecard, self.leverage, bins, labels, people)


def cells_to_decide(
    table: Table, features: Sequence[str], columns: Sequence[Bins], notation: Notation
) -> dict[str, Cells]:
    """Clean every feature, as its bins read it where it is among the `columns`."""
    read = {column.name: column.read for column in columns}
    return {name: read.get(name, clean)(table[name], notation) for name in features}


def group_ids_for(
    attributes: Sequence[Attribute],
    groups: Sequence[pl.Series] | None,
    rows: int,
    warn: Callable[[str], None],
) -> Ints:
    """Return each row's group, and warn of rows whose group has no rule of its own."""
    names = listing(attribute.column for attribute in attributes)
    if groups is None:
        raise InputError(
            f"This model's decisions depend on {names}, and would not be fair without it. Pass "
            "sensitive_features, or keep the column in X."
        )
    group_ids = group_ids_of(attributes, groups, rows)
    if not attributes:
        return group_ids
    places = np.unravel_index(group_ids, [attribute.n_groups for attribute in attributes])
    outside = [place >= len(a.named) for place, a in zip(places, attributes, strict=True)]
    if unknown := np.count_nonzero(np.any(outside, axis=0)):
        warn(
            f"{unknown:,} of {rows:,} rows have a blank group, or one that the model does not "
            f"know, in {names}. They got the pooled rule."
        )
    return group_ids


def layout_of(schema: Schema, notation: Notation) -> Schema:
    """Keep of a schema only how the table is written, and nothing of the one file."""
    columns = () if schema.header else tuple(map(Column, schema.names))
    return replace(schema, columns=columns, notation=notation, reading=Reading())
