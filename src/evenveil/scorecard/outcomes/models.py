"""Trained models of classes and of amounts. Neither ever draws."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.special import softmax

from evenveil._base import Floats, Ints
from evenveil.metrics.classes import class_bins
from evenveil.scorecard.card import Scorecard
from evenveil.scorecard.reasons import column_points, outcome_table, reason_table
from evenveil.scorecard.trained import ReadRows, TrainedModel


@dataclass(frozen=True, kw_only=True)
class ClassScorecard(TrainedModel):
    """A scorecard for each of the `labels`. A row gets the class whose points are highest once its
    group's `offsets[group, class]` are added. The bins of `counts` are label × decision."""

    labels: tuple[str, ...]
    scorecards: tuple[Scorecard, ...]
    offsets: Floats

    def __post_init__(self) -> None:
        super().__post_init__()
        classes, sizes = len(self.labels), [[len(c) for c in card.columns] for card in self.cards]
        is_valid = (
            len(self.scorecards) == classes > 1
            and sizes == sizes[:1] * classes
            and self.offsets.shape == (len(self.counts.values), classes)
            and self.counts.values.shape[-1] == class_bins(classes, True)
        )
        if not is_valid:
            raise ValueError("the parts of the model do not fit together")

    @property
    def cards(self) -> tuple[Scorecard, ...]:
        return self.scorecards

    def outcomes(self, rows: ReadRows) -> tuple[Floats, Ints]:
        """Return each row's chance of each class, before the offsets, and its decision."""
        points = np.column_stack([c.points(rows.bins, len(rows.group_ids)) for c in self.cards])
        return softmax(points, axis=1), np.argmax(points + self.offsets[rows.group_ids], axis=1)

    def table(self, rows: ReadRows, explain: bool, labels: pl.Series | None = None) -> pl.DataFrame:
        """The `score` is the chance of the class that was decided, and the reasons favour it."""
        (chances, decided), count = self.outcomes(rows), len(rows.group_ids)
        names = pl.Series(self.labels) if labels is None else labels
        score, ones = chances[np.arange(count), decided], np.ones(count)
        table = outcome_table(score, ones, decided, names)
        if not explain:
            return table
        parts, order = [], np.argsort(decided, kind="stable")
        for place in np.unique(decided).tolist() or [0]:
            card = self.cards[place]
            bins = [column[decided == place] for column in rows.bins]
            points = column_points(card, bins, int(np.sum(decided == place)))
            parts.append(reason_table(self, card, bins, points, points))
        return table.hstack(parts[0] if len(parts) == 1 else pl.concat(parts)[np.argsort(order)])


@dataclass(frozen=True, kw_only=True)
class AmountScorecard(TrainedModel):
    """A scorecard, and for each group a rising map from the points at `knots` to `amounts[group]`.

    Past the knots it has a slope of 1. Amounts are kept between `low` and `high`. The bins of
    `counts` are those of the amounts between `edges`. `sums[group]` holds the noisy rows and the
    total of their amounts, scaled to run from -1 to 1, with noise of the deviation `noise`.
    `deviation` is the least that the target's is likely to be, and `explained` the share of its
    variance that the model explains.
    """

    scorecard: Scorecard
    knots: Floats
    amounts: Floats
    low: float
    high: float
    edges: Floats
    sums: Floats
    noise: float
    deviation: float
    explained: float

    def __post_init__(self) -> None:
        super().__post_init__()
        groups, _, bins = self.counts.values.shape
        is_valid = (
            self.knots.ndim == 1
            and len(self.knots) > 0
            and self.amounts.shape == (groups, len(self.knots))
            and bool(np.all(np.diff(self.knots) > 0) and np.all(np.diff(self.amounts) >= 0))
            and self.edges.shape == (bins - 1,)
            and self.sums.shape == (groups, 2)
            and self.low < self.high
            and self.deviation > 0
        )
        if not is_valid:
            raise ValueError("the parts of the model do not fit together")

    @property
    def cards(self) -> tuple[Scorecard, ...]:
        return (self.scorecard,)

    def outcomes(self, rows: ReadRows) -> tuple[Floats, Floats]:
        """Return each row's points, and its amount."""
        points = self.scorecard.points(rows.bins, len(rows.group_ids))
        fair = mapped(points, rows.group_ids, self.knots, self.amounts)
        return points, fair.clip(self.low, self.high)

    def table(self, rows: ReadRows, explain: bool) -> pl.DataFrame:
        """The `score` is the amount before the fair map. The reasons move it most, either way."""
        score, amounts = self.outcomes(rows)
        table = outcome_table(score, np.ones(len(score)), amounts)
        if not explain:
            return table
        points = column_points(self.scorecard, rows.bins, len(score))
        return table.hstack(reason_table(self, self.scorecard, rows.bins, points, np.abs(points)))


def mapped(points: Floats, group_ids: Ints, knots: Floats, amounts: Floats) -> Floats:
    found = points - points.clip(knots[0], knots[-1])
    for group in np.unique(group_ids):
        own = group_ids == group
        found[own] += np.interp(points[own], knots, amounts[group])
    return np.asarray(found)


OutcomeModel = ClassScorecard | AmountScorecard
