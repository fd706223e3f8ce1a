"""How fair a model of classes or of amounts is, from the noisy counts that it holds."""

import numpy as np

from evenveil._base import Json
from evenveil.metrics.classes import summarise_classes
from evenveil.metrics.counts import POSITIVE
from evenveil.metrics.figures import Estimates, entries, undefined
from evenveil.metrics.gaps import INCONCLUSIVE, largest_gap, tolerance
from evenveil.metrics.rates import SELECTION, quotient, z_score
from evenveil.metrics.regression import MEASURES
from evenveil.metrics.results import AttributeEntry, JudgedGap, Summary
from evenveil.metrics.summary import as_fitted, conclude
from evenveil.metrics.verdicts import blanks_could_decide, blanks_differ, gap_over, judge, object_to
from evenveil.metrics.views import View, views_of
from evenveil.scorecard.outcomes.models import AmountScorecard, ClassScorecard
from evenveil.thresholds.goal import EQUAL_MEANS

PARITY = "demographic_parity"
_NOISE = "There are too few rows to tell from the noise"


def class_summary(model: ClassScorecard) -> Summary:
    counts, limit = as_fitted(model.counts), tolerance(model.goal.max_gap)
    found = summarise_classes(model.labels, counts, None, None, limit, [PARITY], {})
    return {"task": "classes", **found}


def amount_summary(model: AmountScorecard) -> Summary:
    """The gap in parity is the largest at any cut-off, wherever in a bin that may lie.

    That in means is in standard deviations of the target.
    """
    counts, limit = as_fitted(model.counts), tolerance(model.goal.max_gap)
    bins = np.arange(counts.values.shape[-1])
    rules = (np.tile((1 + np.sign(bins - place)) / 2, (len(counts.values), 1)) for place in bins)
    by_cut = [views_of(counts, rule, [SELECTION], split=True) for rule in rules]
    whole, *views = by_cut[0]
    attributes: list[AttributeEntry] = []
    for place, view in enumerate(views, 1):
        means = _means(model, view)
        gaps = {PARITY: gap_over([cut[place] for cut in by_cut], [SELECTION], limit)}
        gaps[EQUAL_MEANS] = _gap_in_means(view, means, model.deviation, limit)
        own = zip(view.sizes(), entries(means, f"{_NOISE}."), strict=False)
        groups = [size | {"measures": {MEASURES[0]: mean}} for size, mean in own]
        attributes.append(view.entry(groups, gaps))
    unknown = undefined("Training does not count this.")
    totals: Json = dict.fromkeys([*MEASURES, "accuracy"], unknown)
    totals |= {MEASURES[0]: entries(_means(model, whole), f"{_NOISE}.")[0], "r2": model.explained}
    rows = model.counts.values.sum(axis=(0, 1))
    commonest = float(np.clip(rows.max() / max(rows.sum(), 1.0), 0, 1))
    found = conclude(whole, totals, attributes, limit, [model.goal.fairness or PARITY], commonest)
    return {"task": "regression", **found}


def _means(model: AmountScorecard, view: View) -> Estimates:
    """Return each group's mean amount, and last that of the rows in none.

    Its error from sampling follows from the spread of the group's bins.
    """
    half, add_up = (model.high - model.low) / 2, view.grouping.add_up
    sizes, sums = add_up(model.sums).T
    noise = add_up(np.full(len(model.sums), model.noise**2))
    clear = sizes > z_score() * np.sqrt(noise)
    mean = quotient(sums, sizes, clear).clip(-1, 1)
    ends = np.clip(np.hstack([model.low, model.edges, model.high]), model.low, model.high)
    middles = ((ends[1:] + ends[:-1]) / 2 - model.low) / half - 1
    table = np.maximum(add_up(model.counts.values[:, POSITIVE]), 1e-9)
    spread = np.average((middles - np.nan_to_num(mean)[:, None]) ** 2, axis=1, weights=table)
    variance = view.scope.design_effect * spread * sizes + noise * (1 + mean**2)
    error = np.sqrt(quotient(variance, sizes**2, clear))
    return Estimates(model.low + half * (mean + 1), half * error, (model.low, model.high))


def _gap_in_means(view: View, means: Estimates, deviation: float, limit: float) -> JudgedGap:
    scaled = Estimates(means.value / deviation, means.error / deviation)
    own = scaled[np.arange(len(view.grouping))]
    judged = judge(view, largest_gap([own], most=np.inf), view.left_out(own, _NOISE), limit)
    if blanks_could_decide(view, judged, limit):
        object_to(judged, INCONCLUSIVE, blanks_differ(view, largest_gap([scaled]), limit))
    return judged
