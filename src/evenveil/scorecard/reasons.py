"""Decisions as a table, with the main reasons for each."""

import itertools

import numpy as np
import polars as pl

from evenveil._base import Floats
from evenveil.scorecard.card import cells_of
from evenveil.scorecard.model import Decisions, FairScorecard
from evenveil.scorecard.tables import rule_steps

REASONS = 3


def decision_table(
    model: FairScorecard, decisions: Decisions, labels: pl.Series, explain: bool
) -> pl.DataFrame:
    """Return `score`, `probability` and `decision`, the last as one of the two `labels`."""
    columns = {
        "score": pl.Series(decisions.score),
        "probability": pl.Series(decisions.probability),
        "decision": labels.gather(decisions.approved.astype(np.int8)),
    }
    if explain:
        columns |= _reasons(model, decisions)
        columns["rule"] = pl.Series(rule_texts(model)).gather(decisions.group_ids)
    return pl.DataFrame(columns)


def _reasons(model: FairScorecard, decisions: Decisions) -> dict[str, pl.Series]:
    """Name the terms that push each row furthest towards its decision, against a typical row."""
    card, rows = model.scorecard, len(decisions.points)
    towards = np.where(decisions.approved, 1.0, -1.0)
    texts: list[str | None] = [None]
    pushes, chosen = np.zeros((REASONS, rows)), np.zeros((REASONS, rows), dtype=np.int64)
    for term in card.terms:
        cells = cells_of(term.axes, decisions.bins)
        push, text = term.points[cells] * towards, cells + len(texts)
        labels = zip(card.cell_labels(term), term.points, strict=True)
        texts += [f"{label} ({points:+.2f})" for label, points in labels]
        for rank in range(REASONS):  # insert into each row's sorted list
            better = push > pushes[rank]
            pushes[rank], push = np.where(better, (push, pushes[rank]), (pushes[rank], push))
            chosen[rank], text = np.where(better, (text, chosen[rank]), (chosen[rank], text))
    known = pl.Series(texts, dtype=pl.String)
    return {f"reason_{rank + 1}": known.gather(chosen[rank]) for rank in range(REASONS)}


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
