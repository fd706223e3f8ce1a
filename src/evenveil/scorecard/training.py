"""The stages of the main job, under one budget.

Privacy argument. Nothing here sees a row. Each stage asks the source for noisy counts or sums, or
is post-processing of those. Every share, threshold and bin count comes from released values.
"""

from dataclasses import replace

from evenveil._base import Progress, silent
from evenveil.privacy import allocation
from evenveil.scorecard.calibration import fit_profile, score_bounds
from evenveil.scorecard.learning.leverage import rescaled
from evenveil.scorecard.model import FairScorecard, layout_of
from evenveil.scorecard.rule import solve_rule
from evenveil.scorecard.source import Source
from evenveil.thresholds.drift import Draws


def train_scorecard(source: Source, lottery: int = 0, progress: Progress = silent) -> FairScorecard:
    """Spend all of the source's budget on a model of its rows."""
    budget = source.budget

    progress("Look at the columns", 0.0)
    found = source.discover()
    plan = source.plan(found)

    learned = source.learn(found, plan.reserved, progress)

    progress("Solve the decision rule", 0.0)
    bounds = score_bounds(learned.card)
    profile = fit_profile(bounds, source.count_scores(allocation.CALIBRATION, bounds))
    if learned.fair_at_zero:
        profile = profile.unshifted()
    edges = profile.edges(plan.bins)
    counts = source.count_groups(budget.left - plan.checks, profile, edges)
    model = FairScorecard(
        features=source.roles.features,
        target=source.roles.target,
        labels=found.labels,
        layout=layout_of(source.schema, found.notation),
        goal=source.goal,
        scorecard=learned.card.rescaled(profile.slope, profile.shift),
        edges=edges,
        approval=solve_rule(counts, edges, plan.enforced),
        lottery=lottery,
        counts=counts,
        guarantee=budget.guarantee(()),
        notes=(),
        leverage=rescaled(learned.leverage, profile.slope),
    )

    if (draws := Draws(model.approval)).could_drift(counts):
        outcomes = source.count_draws(allocation.DRAWS, model, draws)
        model = replace(model, counts=draws.checked(counts, outcomes))
    return source.finish(model)
