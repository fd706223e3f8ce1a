"""Decisions as a table, with the main reasons for each."""

import itertools
from collections.abc import Sequence

import numpy as np
import polars as pl

from evenveil._base import Floats, Ints
from evenveil.scorecard.card import Scorecard, cells_of
from evenveil.scorecard.model import Decisions, FairScorecard
from evenveil.scorecard.reversal import smallest_changes
from evenveil.scorecard.tables import rule_steps
from evenveil.scorecard.trained import TrainedModel
from evenveil.tables.memo import once_each, picked, texts_at

REASONS = 3
_DRAWN = "a draw decided, with a chance of {} of the positive decision"


def decision_table(
    model: FairScorecard, decisions: Decisions, labels: pl.Series, explain: bool
) -> pl.DataFrame:
    """Return `score`, `probability` and `decision`, the last as one of the two `labels`."""
    table = outcome_table(decisions.score, decisions.probability, decisions.approved + 0, labels)
    if not explain:
        return table
    card, towards = model.scorecard, np.where(decisions.approved, 1.0, -1.0)
    points = column_points(card, decisions.bins, len(table))
    reasons = reason_table(model, card, decisions.bins, points, points * towards)
    rule = texts_at(rule_texts(model), decisions.group_ids, "rule")
    reasons = _after_draws(reasons, decisions.probability)
    return table.hstack([*reasons.get_columns(), rule, smallest_changes(model, decisions)])


def outcome_table(
    score: Floats, probability: Floats, decided: Floats | Ints, labels: pl.Series | None = None
) -> pl.DataFrame:
    """`decided` is a place among the `labels` or, if there are none, an amount."""
    decision = (
        pl.Series("decision", decided)
        if labels is None
        else picked(labels, np.asarray(decided, dtype=np.intp), "decision")
    )
    return pl.DataFrame(
        [pl.Series("score", score), pl.Series("probability", probability), decision]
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
    rows, (labels, places) = np.arange(points.shape[1]), _labels(card)
    order = np.argsort(-pushes, axis=0, kind="stable")[:REASONS]
    cells = np.array(
        [own[column] for own, column in zip(places, bins, strict=True)], dtype=np.int32
    )
    given = pushes[order, rows] > 0
    shown, at = np.unique(points[order, rows][given].round(2) + 0.0, return_inverse=True)
    labelled = cells.reshape(points.shape)[order, rows][given].astype(np.int64)
    pairs, at = np.unique(labelled * len(shown) + at, return_inverse=True)
    signed = [f" ({value:+.2f})" for value in shown.tolist()]
    texts = [labels[pair // len(shown)] + signed[pair % len(shown)] for pair in pairs.tolist()]

    def ranked(stem: str, texts: Sequence[str | None], at: Ints) -> list[pl.Series]:
        chosen = np.zeros((REASONS, len(rows)), dtype=np.int32)
        chosen[: len(order)][given] = 1 + at
        return [texts_at([None, *texts], own, f"{stem}_{n}") for n, own in enumerate(chosen, 1)]

    columns = ranked("reason", texts, at)
    if known := {each.column: each.code for each in model.reason_codes}:
        codes = [known.get(column.name) for column in card.columns]
        columns += ranked("reason_code", codes, order[given])
    return pl.DataFrame(columns)


@once_each
def _labels(card: Scorecard) -> tuple[list[str], list[Ints]]:
    """List every column's labels, and for each column the place there of each of its bins."""
    labels, places = list[str](), list[Ints]()
    for term in card.terms[: len(card.columns)]:
        places.append(len(labels) + term.axes[0].levels.astype(np.int32))
        labels += card.cell_labels(term)
    return labels, places


def _after_draws(reasons: pl.DataFrame, probability: Floats) -> pl.DataFrame:
    """Where a draw decided, that is the first reason."""
    if not (chosen := (probability > 0) & (probability < 1)).any():
        return reasons
    drawn, moved = pl.Series(chosen), []
    for name in reasons.columns:
        stem, _, rank = name.rpartition("_")
        first = (
            pl.format(_DRAWN, pl.Series(probability).round_sig_figs(3))
            if stem == "reason"
            else None
        )
        earlier = first if rank == "1" else pl.col(f"{stem}_{int(rank) - 1}")
        moved.append(pl.when(drawn).then(earlier).otherwise(pl.col(name)).alias(name))
    return reasons.select(moved)


def rule_text(model: FairScorecard, approval: Floats) -> str:
    steps = [
        f"{'always' if chance == 1 else f'with chance {chance:.3g}'} from score {score:.3f}"
        for score, chance in rule_steps(model, approval)
    ]
    return f"positive {', '.join(steps)}" if steps else "never positive"


@once_each
def rule_texts(model: FairScorecard) -> Sequence[str]:
    """Describe the rule of each group."""
    names = itertools.product(*((*a.groups, "unknown") for a in model.counts.attributes))
    return [
        (f"for {' & '.join(name)}: " if model.goal.reads_groups else "")
        + rule_text(model, approval)
        for name, approval in zip(names, model.approval, strict=True)
    ]
