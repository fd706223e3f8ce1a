"""Everything there is to say about a trained model. It reads only the model, so it is free."""

import functools

from evenveil._base import Json
from evenveil.metrics.gaps import NOTIONS
from evenveil.metrics.results import Summary
from evenveil.metrics.summary import on_synthetic_rows, summarise, with_column
from evenveil.privacy.guarantee import Stated, guarantee_json
from evenveil.scorecard.card import Scorecard, Term
from evenveil.scorecard.model import FairScorecard
from evenveil.scorecard.reasons import rule_text
from evenveil.scorecard.tables import group_rules, rule_steps
from evenveil.tasks.audit import FORMAT
from evenveil.thresholds.frontier import differs_by_group, frontier, position, randomised_share


class ModelResult(Summary, Stated):
    format: int
    kind: str
    target: str
    positive: str
    negative: str
    fairness: str | None
    group_blind: bool
    cutoffs_differ: bool
    randomised_share: float | None
    frontier: Json
    rules: list[Json]
    columns: list[Json]
    scorecard: Json
    notes: list[str]


def describe(model: FairScorecard) -> ModelResult:
    """Return the guarantee, the fairness estimated from the noisy counts, and the model itself."""
    goal, counts, card = model.goal, model.counts, model.scorecard
    notion = goal.fairness or "demographic_parity"
    judged = [goal.fairness] if goal.fairness else list(NOTIONS)
    max_gap = goal.max_gap
    alone = (summarise(each, None, max_gap, judged) for each in model.alone)
    result: ModelResult = {
        "format": FORMAT,
        "kind": "model",
        **guarantee_json(model.guarantee),
        "target": model.target,
        "positive": model.labels[1],
        "negative": model.labels[0],
        "fairness": goal.fairness,
        "group_blind": not goal.reads_groups,
        **functools.reduce(with_column, alone, summarise(counts, model.approval, max_gap, judged)),
        "cutoffs_differ": goal.reads_groups and differs_by_group(counts, model.approval),
        "randomised_share": randomised_share(counts, model.approval),
        "frontier": {
            "notion": notion,
            "points": frontier(counts, notion, goal.group_blind),
            "model": position(counts, model.approval, notion),
        },
        "rules": _rules(model),
        "columns": [_column(card, place) for place in range(len(card.columns))],
        "scorecard": {
            "base": card.base,
            "terms": [_term(card, term) for term in sorted(card.terms, key=lambda t: -t.spread)],
        },
        "notes": list(model.notes),
    }
    if model.sites:
        result["sites"] = model.sites.summaries(counts, max_gap, judged)
    return on_synthetic_rows(result) if model.synthetic else result


def _rules(model: FairScorecard) -> list[Json]:
    return [
        {
            "group": group,
            "text": rule_text(model, approval),
            "steps": [{"score": at, "probability": to} for at, to in rule_steps(model, approval)],
        }
        for group, approval in group_rules(model)
    ]


def _column(card: Scorecard, place: int) -> Json:
    """Say how a column was read: what is pooled as "other", and where its values are clipped."""
    column, term = card.columns[place], card.terms[place]
    levels, labels = term.axes[0].levels, card.level_labels(term.axes[0])
    ends = [labels[0], labels[levels[column.intervals - 1]]] if column.intervals else []
    return {
        "name": column.name,
        "type": column.type,
        "categories": list(column.categories),
        "outer_bands": list(dict.fromkeys(ends)),
        "other_share": float(term.shares[levels[column.other]]),
        "blank_share": float(term.shares[levels[-1]]),
    }


def _term(card: Scorecard, term: Term) -> Json:
    shape = [axis.size for axis in term.axes]
    return {
        "columns": [card.columns[axis.column].name for axis in term.axes],
        "spread": term.spread,
        "levels": [card.level_labels(axis) for axis in term.axes],
        "points": term.points.reshape(shape).tolist(),
        "shares": term.shares.reshape(shape).tolist(),
    }
