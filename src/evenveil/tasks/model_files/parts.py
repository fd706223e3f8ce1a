"""What is said of every trained model of the main job."""

from evenveil._base import Json
from evenveil.metrics.law import protected_columns
from evenveil.privacy.guarantee import Stated, guarantee_json
from evenveil.scorecard.card import Scorecard, Term
from evenveil.scorecard.trained import TrainedModel
from evenveil.tasks.audit import FORMAT


class CommonEntries(Stated):
    format: int
    kind: str
    target: str
    fairness: str | None
    group_blind: bool
    monotone: dict[str, str]
    weight: str | None
    protected_features: list[Json]
    columns: list[Json]
    notes: list[str]


def common_entries(model: TrainedModel) -> CommonEntries:
    card, shaping = model.cards[0], model.shaping
    return {
        "format": FORMAT,
        "kind": "model",
        **guarantee_json(model.guarantee),
        "target": model.target,
        "fairness": model.goal.fairness,
        "group_blind": not model.goal.reads_groups,
        "monotone": {trend.column: "up" if trend.rising else "down" for trend in shaping.trends},
        "weight": shaping.weight,
        "protected_features": protected_columns(column.name for column in card.columns),
        "columns": [_column(card, place) for place in range(len(card.columns))],
        "notes": list(model.notes),
    }


def card_entry(card: Scorecard) -> Json:
    terms = sorted(card.terms, key=lambda term: -term.spread)
    return {"base": card.base, "terms": [_term(card, term) for term in terms]}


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
