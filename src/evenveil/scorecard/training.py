"""The stages of the main job, under one budget.

Privacy argument. Nothing here sees a row. Each stage asks the source for noisy counts or sums, or
is post-processing of those. Every share, threshold and bin count comes from released values.
"""

from dataclasses import replace

from evenveil._base import Floats, Progress, silent
from evenveil.metrics.counts import Counts
from evenveil.privacy import allocation
from evenveil.scorecard import rule
from evenveil.scorecard.calibration import fit_profile, score_bounds
from evenveil.scorecard.learning.leverage import rescaled
from evenveil.scorecard.model import FairScorecard
from evenveil.scorecard.source import Source
from evenveil.scorecard.trained import Histogram, described
from evenveil.thresholds.drift import Draws

_EVEN_BINS = 0.65  # of the bins, spread over all scores so that `adjust` can cut anywhere


def train_scorecard(source: Source, lottery: int = 0, progress: Progress = silent) -> FairScorecard:
    """Spend all of the source's budget on a model of its rows."""
    budget = source.budget

    progress("Look at the columns", 0.5)
    found = source.discover()
    plan = source.plan(found)

    learned = source.learn(found, plan.reserved, progress)

    progress("Solve the decision rule", 0.0)
    bounds = score_bounds(learned.card)
    profile = fit_profile(bounds, source.count_scores(allocation.CALIBRATION, bounds))
    if learned.fair_at_zero:
        profile = profile.unshifted()
    grid = profile.edges(plan.bins, source.goal.break_even, _EVEN_BINS)
    counts = source.count_groups(rule.STEP, budget.left - plan.recount - plan.checks, profile, grid)

    def recount(edges: Floats) -> Counts:
        return source.count_groups(rule.RECOUNT, budget.left - plan.checks, profile, edges)

    solved = rule.solve_rule(counts, grid, plan.enforced, recount)
    model = FairScorecard(
        **described(source.roles, source.schema, found.notation),
        labels=found.labels,
        goal=source.goal,
        scorecard=learned.card.rescaled(profile.slope, profile.shift),
        edges=solved.edges,
        approval=solved.approval,
        grid=grid,
        evidence=solved.evidence,
        lottery=lottery,
        counts=counts,
        guarantee=budget.guarantee(()),
        notes=(),
        histograms=Histogram.of_columns(found.columns),
        leverage=rescaled(learned.leverage, profile.slope),
    )

    if solved.evidence is None and (draws := Draws(model.approval)).could_drift(counts):
        outcomes = source.count_draws(allocation.DRAWS, model, draws)
        model = replace(model, counts=draws.checked(counts, outcomes))
    return source.finish(model)
