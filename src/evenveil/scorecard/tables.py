"""What a model learned, as tables that a person can read."""

import itertools
from collections.abc import Sequence

import numpy as np
import polars as pl

from evenveil._base import Floats
from evenveil.scorecard.card import Scorecard
from evenveil.scorecard.learning.descent import logistic
from evenveil.scorecard.model import FairScorecard
from evenveil.scorecard.trained import TrainedModel


def points_table(card: Scorecard) -> pl.DataFrame:
    rows: list[tuple[str, str | None, float, float]] = [("(base)", None, card.base, 1.0)]
    for term in card.terms:
        name = " & ".join(card.columns[axis.column].name for axis in term.axes)
        values = map(" & ".join, itertools.product(*map(card.level_labels, term.axes)))
        rows += [(name, *cell) for cell in zip(values, term.points, term.shares, strict=True)]
    types = {"column": pl.String, "value": pl.String, "points": pl.Float64, "share": pl.Float64}
    return pl.DataFrame(rows, types, orient="row")


def thresholds_table(model: FairScorecard) -> pl.DataFrame:
    rows = [
        (group and " & ".join(group), *step)
        for group, approval in group_rules(model, model.approval)
        for step in rule_steps(model, approval) or [(0.0, 0.0)]
    ]
    types = {"group": pl.String, "score": pl.Float64, "probability": pl.Float64}
    return pl.DataFrame(rows, types, orient="row")


def offsets_table(model: TrainedModel, labels: Sequence[str], offsets: Floats) -> pl.DataFrame:
    rows = [
        (group and " & ".join(group), *pair)
        for group, own in group_rules(model, offsets)
        for pair in zip(labels, own.tolist(), strict=True)
    ]
    return pl.DataFrame(
        rows, {"group": pl.String, "class": pl.String, "offset": pl.Float64}, orient="row"
    )


def group_rules(model: TrainedModel, rule: Floats) -> list[tuple[list[str] | None, Floats]]:
    """List each group's line of `rule`, and last, with no group, that for everyone else."""
    groups = itertools.product(*(attribute.groups for attribute in model.counts.attributes))
    own = zip(map(list, groups), rule[model.counts.known], strict=True)
    return [*(own if model.goal.reads_groups else ()), (None, rule[-1])]


def rule_steps(model: FairScorecard, approval: Floats) -> list[tuple[float, float]]:
    """Return (score, chance of approval from that score up) wherever the chance rises."""
    starts = np.append(0.0, logistic(model.edges))
    return [
        (float(starts[b]), float(approval[b])) for b in np.flatnonzero(np.diff(approval, prepend=0))
    ]
