"""Decisions as a table, with the main reasons for each."""

import itertools
from collections.abc import Sequence

import numpy as np
import polars as pl

from evenveil._base import Floats, Ints, Mask
from evenveil.scorecard.card import Scorecard, cells_of
from evenveil.scorecard.model import Decisions, FairScorecard
from evenveil.scorecard.reversal import smallest_changes
from evenveil.scorecard.tables import rule_steps
from evenveil.scorecard.trained import TrainedModel

REASONS = 3
_DRAWN = "a draw decided, with a chance of {} of the positive decision"


def decision_table(
    model: FairScorecard, decisions: Decisions, labels: pl.Series, explain: bool
) -> pl.DataFrame:
    """Return `score`, `probability` and `decision`, the last as one of the two `labels`."""
    table = pl.DataFrame(
        {
            "score": decisions.score,
            "probability": decisions.probability,
            "decision": labels.gather(decisions.approved.astype(np.int8)),
        }
    )
    if not explain:
        return table
    towards = np.where(decisions.approved, 1.0, -1.0)
    points = column_points(model.scorecard, decisions.bins, len(table))
    reasons = reason_table(model, model.scorecard, decisions.bins, points, points * towards)
    return table.hstack(_after_draws(reasons, decisions.probability)).with_columns(
        rule=pl.Series(rule_texts(model)).gather(decisions.group_ids),
        to_reverse=smallest_changes(model, decisions),
    )


def column_points(card: Scorecard, bins: Sequence[Ints], rows: int) -> Floats:
    """Return the points of `[column, row]`, against a typical row.

    Each column of a pair gets half of its points. Which pairs were chosen varies from fit to fit,
    and what a column adds in all varies far less.
    """
    points = np.zeros((len(card.columns), rows))
    for term in card.terms:
        own = term.points[cells_of(term.axes, bins)] / len(term.axes)
        for axis in term.axes:
            points[axis.column] += own
    return points


def reason_table(
    model: TrainedModel, card: Scorecard, bins: Sequence[Ints], points: Floats, pushes: Floats
) -> pl.DataFrame:
    """Name the columns whose `pushes` are largest for each row, with their `points`."""
    rows, labels, places = np.arange(points.shape[1]), list[str](), []
    for term, column in zip(card.terms, bins, strict=False):
        places.append(len(labels) + term.axes[0].levels[column])
        labels += card.cell_labels(term)
    known = {each.column: each.code for each in model.reason_codes}
    codes = pl.Series([known.get(column.name) for column in card.columns], dtype=pl.String)
    order, texts, coded = np.argsort(-pushes, axis=0, kind="stable"), {}, {}
    for rank in range(REASONS):
        text = code = pl.Series(dtype=pl.String).clear(len(rows))
        if rank < len(order):
            chosen = order[rank]
            given = pushes[chosen, rows] > 0
            label = pl.Series(labels).gather(np.array(places)[chosen, rows])
            text = _where(given, label + _signed(points[chosen, rows]))
            code = _where(given, codes.gather(chosen))
        texts[f"reason_{rank + 1}"], coded[f"reason_code_{rank + 1}"] = text, code
    return pl.DataFrame(texts | (coded if known else {}))


def _signed(points: Floats) -> pl.Series:
    distinct, places = np.unique(points.round(2), return_inverse=True)
    return pl.Series([f" ({value:+.2f})" for value in distinct], dtype=pl.String).gather(places)


def _where(given: Mask, texts: pl.Series) -> pl.Series:
    return pl.select(pl.when(pl.Series(given)).then(texts)).to_series()


def _after_draws(reasons: pl.DataFrame, probability: Floats) -> pl.DataFrame:
    """Where a draw decided, that is the first reason."""
    drawn = pl.Series((probability > 0) & (probability < 1))
    moved = []
    for name in reasons.columns:
        stem, _, rank = name.rpartition("_")
        first = (
            pl.format(_DRAWN, pl.Series(probability).round_sig_figs(3))
            if stem == "reason"
            else None
        )
        earlier = first if rank == "1" else pl.col(f"{stem}_{int(rank) - 1}")
        moved.append(pl.when(drawn).then(earlier).otherwise(pl.col(name)).alias(name))
    return reasons.select(moved) if drawn.any() else reasons


def rule_text(model: FairScorecard, approval: Floats) -> str:
    steps = [
        f"{'always' if chance == 1 else f'with chance {chance:.3g}'} from score {score:.3f}"
        for score, chance in rule_steps(model, approval)
    ]
    return f"positive {', '.join(steps)}" if steps else "never positive"


def rule_texts(model: FairScorecard) -> list[str]:
    """Describe the rule of each group."""
    names = itertools.product(*((*a.groups, "unknown") for a in model.counts.attributes))
    return [
        (f"for {' & '.join(name)}: " if model.goal.reads_groups else "")
        + rule_text(model, approval)
        for name, approval in zip(names, model.approval, strict=True)
    ]
