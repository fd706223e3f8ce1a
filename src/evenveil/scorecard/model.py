"""A trained private and fair model of a yes-or-no label."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from evenveil._base import Floats, Ints, Mask
from evenveil.metrics.counts import LABELS, Counts
from evenveil.metrics.sites import SiteCounts
from evenveil.scorecard.card import Scorecard, Term
from evenveil.scorecard.learning.descent import logistic
from evenveil.scorecard.learning.leverage import left_out_points
from evenveil.scorecard.trained import Groups, ReadRows, TrainedModel, Warn
from evenveil.tables.notation import Notation
from evenveil.tables.table import Table
from evenveil.thresholds import lottery

MAX_EDGES = 4_096


@dataclass(frozen=True)
class Evidence:
    """The counts behind a verdict, and the share of each `[group, bin]` that the rule approves.

    A share between 0 and 1 is an estimate, for a bin that a cut-off splits.
    """

    counts: Counts
    approval: Floats

    def __post_init__(self) -> None:
        fits = self.approval.shape == self.counts.values[:, 0].shape
        if not (fits and np.all((self.approval >= 0) & (self.approval <= 1))):
            raise ValueError("the evidence does not fit its counts")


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


@dataclass(frozen=True, kw_only=True)
class FairScorecard(TrainedModel):
    """A scorecard, and a rule `approval[group, bin]` over the score bins between `edges`.

    `labels` are the negative and the positive one. `counts` is the noisy table from which the rule
    was solved, and its own edges are the `grid` if they are not the rule's. The verdict rests on
    it, or on other `evidence`. `sites` are those of a federation, where each has counted its own
    decisions. `alone` counts the decisions by each column that has more groups than the rule could
    tell apart. `leverage` is how far a training row pulled its own score.
    """

    labels: tuple[str, ...]
    scorecard: Scorecard
    edges: Floats
    approval: Floats
    lottery: int
    sites: SiteCounts | None = None
    alone: tuple[Counts, ...] = ()
    leverage: tuple[Term, ...] = ()
    grid: Floats | None = None
    evidence: Evidence | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        n_groups, bins = math.prod(self.counts.shape), len(self.edges) + 1
        is_valid = (
            len(self.labels) == 2
            and all(_rising(edges) for edges in (self.edges, self.score_edges))
            and self.approval.shape == (n_groups, bins)
            and bool(np.all((self.approval >= 0) & (self.approval <= 1)))
            and self.counts.values.shape == (n_groups, len(LABELS), len(self.score_edges) + 1)
            and (self.evidence is None or self.evidence.counts.shape == self.counts.shape)
            and (self.evidence is not None or np.array_equal(self.edges, self.score_edges))
            and (self.sites is None or self.sites.values.shape[1] == n_groups)
            and all(len(c.attributes) == 1 and c.values.shape[-1] == 2 for c in self.alone)
            and 0 <= self.lottery < 2**64
        )
        if not is_valid:
            raise ValueError("the parts of the model do not fit together")
        if self.leverage:
            Scorecard(self.scorecard.columns, 0.0, self.leverage)

    @property
    def score_edges(self) -> Floats:
        """The edges of `counts`."""
        return self.edges if self.grid is None else self.grid

    @property
    def shown(self) -> Evidence:
        """What the verdict rests on. Without `evidence`, a share is the chance in a draw."""
        return self.evidence or Evidence(self.counts, self.approval)

    @property
    def cards(self) -> tuple[Scorecard, ...]:
        return (self.scorecard,)

    def decide(
        self, table: Table, groups: Groups, notation: Notation, ids: pl.Series | None, warn: Warn
    ) -> Decisions:
        """Decide each row from that row alone. What `warn` is told is exact, so not private."""
        return self.decide_read(self.read(table, groups, notation, warn), ids, warn)

    def decide_read(self, rows: ReadRows, ids: pl.Series | None, warn: Warn) -> Decisions:
        points = self.scorecard.points(rows.bins, len(rows.group_ids))
        probability = self.approval[rows.group_ids, self.edges.searchsorted(points, side="right")]
        approved = probability >= 1
        if len(drawn := np.flatnonzero((probability > 0) & ~approved)):
            draws = lottery.keyed_draws(self.lottery, list(rows.cells.values()), ids, drawn, warn)
            approved[drawn] = draws < probability[drawn]
        return Decisions(rows.bins, rows.group_ids, points, probability, approved)

    def points(
        self,
        table: Table,
        notation: Notation,
        labels: Ints | None = None,
        people: Ints | None = None,
    ) -> Floats:
        """Score each row, which needs no group. Training rows come with their `labels`, and are
        scored as if they had been left out."""
        bins = self.placed(table, notation)[1]
        if labels is None or not self.leverage:
            return self.scorecard.points(bins, len(table))
        return left_out_points(self.scorecard, self.leverage, bins, labels, people)


def _rising(edges: Floats) -> bool:
    return edges.ndim == 1 and 0 < len(edges) <= MAX_EDGES and bool(np.all(np.diff(edges) > 0))
