"""How useful a model's decisions are, read from its own noisy counts at no further cost."""

from dataclasses import replace
from typing import TypedDict

import numpy as np

from evenveil._base import Floats, Json
from evenveil.metrics.figures import Estimates, entries, ratio, undefined, written
from evenveil.metrics.gaps import least_ratio
from evenveil.metrics.rates import BASE, PRECISION, SELECTION, TRUE_POSITIVE, z_score
from evenveil.metrics.results import Figure
from evenveil.metrics.scores import Ranked, ranked_counts, reliability
from evenveil.metrics.summary import fitted_views
from evenveil.metrics.views import View
from evenveil.scorecard.learning.descent import logistic
from evenveil.scorecard.model import Evidence, FairScorecard
from evenveil.scorecard.rule import solve_rule
from evenveil.thresholds.placement import unconstrained

SHARES = (0.05, 0.1, 0.2, 0.3, 0.5)
_BANDS = 5  # of about equal rows, in which calibration is shown
_RATES = (SELECTION, TRUE_POSITIVE, PRECISION, BASE)
_NOISE = "There are too few rows to tell from the noise."


class OperatingPoint(TypedDict):
    """`lift` is the precision over the share of positive labels. `impact_ratio` is the lowest
    group's selection rate over the highest's."""

    selected: Figure
    precision: Figure
    recall: Figure
    lift: Figure
    impact_ratio: Figure


class Performance(OperatingPoint):
    """`calibration` has each group's own AUC and curve, and `other_points` what `adjust` gives."""

    auc: Figure
    calibration: list[Json]
    other_points: list[Json]


def performance(model: FairScorecard) -> Performance:
    whole, *views = fitted_views(model.counts, np.zeros_like(model.counts.values[:, 0]), _RATES)
    bounds = np.concatenate([[0.0], logistic(model.score_edges), [1.0]])
    everyone = _ranked(whole, model, bounds)[0]
    bands = _bands(everyone, bounds)
    calibration = [
        {"columns": view.grouping.columns, "group": name, "auc": _auc(own)}
        | reliability(view, own, bands)
        for view in views
        if len(view.grouping.columns) == 1
        for name, own in zip(view.grouping.names, _ranked(view, model, bounds), strict=False)
    ]
    return {
        "auc": _auc(everyone),
        **operating_point(model.shown, model.evidence is not None),
        "calibration": calibration,
        "other_points": [{"select": share, **_at_share(model, share)} for share in SHARES],
    }


def operating_point(shown: Evidence, split: bool) -> OperatingPoint:
    whole, *views = fitted_views(shown.counts, shown.approval, _RATES, split)
    rates = whole.rates(whole.groups)[0]
    lift = ratio(whole.groups[PRECISION], whole.groups[BASE], z_score())
    least = least_ratio([view.groups[SELECTION] for view in views])
    return {
        "selected": rates[SELECTION.name],
        "precision": rates[PRECISION.name],
        "recall": rates[TRUE_POSITIVE.name],
        "lift": written(*lift, _NOISE)[0],
        "impact_ratio": least.figure if least else undefined("No two groups can be compared."),
    }


def _at_share(model: FairScorecard, share: float) -> OperatingPoint:
    goal = replace(model.goal.changed(select=share), lottery=False)
    rule = solve_rule(
        model.counts, model.score_edges, unconstrained(goal) if goal.group_blind else goal
    )
    assert rule.evidence is not None
    return operating_point(rule.evidence, True)


def _ranked(view: View, model: FairScorecard, bounds: Floats) -> list[Ranked]:
    """The two outer bins are open. Their scores are taken to lie a bin's width past the edge."""
    edges, counts = model.score_edges, model.counts
    width = np.diff(edges)[[0, -1]] if len(edges) > 1 else np.ones(2)
    middles = np.hstack([edges[0] - width[0], (edges[1:] + edges[:-1]) / 2, edges[-1] + width[1]])
    return [replace(own, scores=logistic(middles)) for own in ranked_counts(view, counts, bounds)]


def _auc(ranked: Ranked) -> Figure:
    area, error = ranked.area()
    return entries(Estimates(np.array([area]), np.array([error]), (0.0, 1.0)), _NOISE)[0]


def _bands(everyone: Ranked, bounds: Floats) -> Floats:
    below = np.maximum(everyone.weights.sum(axis=0), 1e-9).cumsum()
    places = np.abs(below - below[-1] * np.arange(1, _BANDS)[:, None] / _BANDS).argmin(axis=1)
    return np.unique(np.hstack([0.0, bounds[places + 1], 1.0]))
