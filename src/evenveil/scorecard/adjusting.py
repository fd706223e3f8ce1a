"""Another rule for a trained scorecard. It reads only the model, so it costs no privacy."""

from dataclasses import replace

from evenveil._base import InputError
from evenveil.scorecard.model import FairScorecard
from evenveil.scorecard.rule import solve_rule
from evenveil.thresholds import drift
from evenveil.thresholds.goal import FairnessConstraint
from evenveil.thresholds.placement import unconstrained


def adjusted(model: FairScorecard, goal: FairnessConstraint) -> FairScorecard:
    """Solve the rule again for `goal`. Counts of the old rule's decisions go with that rule."""
    if goal.fairness is not None and not model.sensitive:
        raise InputError("This model was trained with no sensitive column, so it has no groups.")
    counts = drift.unchecked(model.counts)
    # A blind scorecard was taught its fairness. All that is left to choose is where to cut it.
    moved = goal.group_blind and (goal.select, goal.cost) != (None, None) and not goal.lottery
    rule = solve_rule(counts, model.score_edges, unconstrained(goal) if moved else goal)
    if rule.evidence is None and drift.Draws(rule.approval).could_drift(counts):
        counts = replace(counts, scope=counts.scope.doubting(drift.UNCHECKED))
    model = replace(model, goal=goal, counts=counts, grid=model.score_edges, sites=None, alone=())
    return replace(model, edges=rule.edges, approval=rule.approval, evidence=rule.evidence)
