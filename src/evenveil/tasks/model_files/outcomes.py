"""Everything there is to say about a model of classes or of amounts. It reads only the model."""

from evenveil._base import Json, Result
from evenveil.metrics.summary import on_synthetic_rows
from evenveil.scorecard.outcomes.models import AmountScorecard, OutcomeModel
from evenveil.scorecard.outcomes.verdicts import amount_summary, class_summary
from evenveil.tasks.model_files.parts import card_entry, common_entries


def describe_outcomes(model: OutcomeModel) -> Result:
    own: Json
    if isinstance(model, AmountScorecard):
        own = {**amount_summary(model), "scorecard": card_entry(model.scorecard)}
    else:
        pairs = zip(model.labels, model.cards, strict=True)
        cards = [{"label": label, **card_entry(card)} for label, card in pairs]
        own = {**class_summary(model), "labels": list(model.labels), "scorecards": cards}
    result = {**common_entries(model), "positive": None, **own, "randomised_share": 0.0}
    return on_synthetic_rows(result) if model.synthetic else result
