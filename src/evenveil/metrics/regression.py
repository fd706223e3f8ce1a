"""Fairness of predicted amounts. Nothing here is private."""

import math
from collections.abc import Mapping

import numpy as np

from evenveil._base import Floats, Ints
from evenveil.metrics.figures import Estimates, entries, undefined
from evenveil.metrics.gaps import INCONCLUSIVE, Gap, largest_gap
from evenveil.metrics.rates import SELECTION, Tally, quotient
from evenveil.metrics.results import AttributeEntry, Figure
from evenveil.metrics.verdicts import blanks_could_decide, blanks_differ, judge, object_to
from evenveil.metrics.views import View
from evenveil.tables.headcount import SMALL_GROUP

MEASURES = ("mean_prediction", "mean_error", "mean_absolute_error", "mean_squared_error")
MOMENTS = 5
_MOST_COMPARISONS = 50_000_000


def moments(
    predictions: Floats, truths: Floats, weights: Floats, squares: Floats
) -> dict[str, Floats]:
    """Return for each measure the terms, row by row, whose sums give its mean and its error.

    `squares` are those of the `weights`, or more where rows are not independent.
    """
    errors = predictions - truths
    terms = {}
    for name, values in zip(
        MEASURES, (predictions, errors, np.abs(errors), errors**2), strict=True
    ):
        x, known = np.nan_to_num(values), ~np.isnan(values)
        terms[name] = known * np.array([weights, weights * x, squares, squares * x, squares * x**2])
    return terms


def _means(sums: Floats, signed: bool) -> Estimates:
    total, weighted, squares, first, second = sums
    mean, rows = quotient(weighted, total), quotient(total**2, squares)
    spread = np.maximum(second - 2 * mean * first + mean**2 * squares, 0)
    # As wide as Student's interval, to the first order in 1/rows.
    widening = quotient(rows + 2.5, rows - 1, rows > 1.5)
    error = np.sqrt(quotient(spread * widening, total**2))
    return Estimates(mean, error, (-math.inf if signed else 0.0, math.inf))


def measured(groups: Ints, count: int, terms: Mapping[str, Floats]) -> dict[str, Estimates]:
    return {
        name: _means(
            np.array([np.bincount(groups, part, count + 1)[:count] for part in parts]),
            signed=name in MEASURES[:2],
        )
        for name, parts in terms.items()
    }


def measure_entries(means: Mapping[str, Estimates]) -> list[dict[str, Figure]]:
    columns = (entries(mean, "There are no rows with both numbers.") for mean in means.values())
    return [dict(zip(means, row, strict=True)) for row in zip(*columns, strict=True)]


def spread_of(figures: Estimates) -> Figure:
    """Return the largest difference between groups, in the figures' own unit and unjudged."""
    values = figures.value[~np.isnan(figures.value)]
    if len(values) < 2:
        return undefined("There are fewer than two groups to compare.")
    gap = largest_gap([figures], most=math.inf)
    if gap is None or figures.defined.sum() < len(values):
        return {"value": float(np.ptp(values)), "low": gap.low if gap else 0.0, "high": None}
    return gap.figure


def regression_entry(
    view: View,
    groups: Ints,
    predictions: Floats,
    weights: Floats,
    terms: Mapping[str, Floats],
    max_gap: float | None,
) -> AttributeEntry:
    """Report one grouping, given each row's group."""
    means = measured(groups, len(view.grouping), terms)
    sizes = zip(view.sizes(), measure_entries(means), strict=True)
    tally = view.groups[SELECTION]
    parity = judge(view, _distribution_gap(tally, groups, predictions, weights), None, max_gap)
    if blanks_could_decide(view, parity, max_gap):
        tally = Tally.joined([tally, view.outside(SELECTION)])
        groups = groups + np.isnan(predictions)
        gap = _distribution_gap(tally, groups, predictions, weights)
        object_to(parity, INCONCLUSIVE, blanks_differ(view, gap, max_gap))
    entry = view.entry(
        [{**size, "measures": own} for size, own in sizes], {"demographic_parity": parity}
    )
    return {**entry, "differences": {name: spread_of(mean) for name, mean in means.items()}}


def commonest_share(predictions: Floats, weights: Floats) -> float:
    """Return the share of the predicted rows that get the commonest amount."""
    known = ~np.isnan(predictions)
    sums = np.bincount(np.unique(predictions[known], return_inverse=True)[1], weights[known])
    return float(sums.max() / sums.sum())


def _distribution_gap(
    tally: Tally, groups: Ints, predictions: Floats, weights: Floats
) -> Gap | None:
    """Return the largest parity gap at any threshold (Agarwal, Dudík and Wu 2019).

    It is the Kolmogorov-Smirnov distance, bounded below by the inequality of Dvoretzky, Kiefer
    and Wolfowitz and above by Hoeffding's. With very many groups, thresholds are thinned out.
    """
    present = np.flatnonzero(tally.defined)
    if len(present) < 2:
        return None
    cuts = np.unique(predictions[groups < len(tally.total)])
    step = math.ceil(len(cuts) / max(_MOST_COMPARISONS // len(present) ** 2, SMALL_GROUP))
    cuts = cuts[step - 1 :: step]
    cells = groups * (len(cuts) + 1) + np.searchsorted(cuts, predictions)
    sums = np.bincount(cells, weights, (len(tally.total) + 1) * (len(cuts) + 1))
    shares = sums.reshape(-1, len(cuts) + 1)[present] / tally.total[present, None]
    below = shares.cumsum(axis=1)
    apart = np.array([np.abs(below - own).max(axis=1) for own in below])
    inverse = (tally.design_effect / np.where(tally.defined, tally.total, 1))[present]
    scale = np.sqrt((inverse[:, None] + inverse) / 2)
    np.fill_diagonal(scale, 0.0)
    low = apart - scale * math.sqrt(math.log(2 * math.comb(len(present), 2) / 0.025))
    high = apart + scale * math.sqrt(math.log(1 / 0.025)) + (step > 1) * shares.max()
    return Gap(min(float(apart.max()), 1.0), float(low.max()), min(float(high.max()), 1.0))
