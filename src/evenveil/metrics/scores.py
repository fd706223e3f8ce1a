"""How well scores rank (AUC) and how far they mean the same in each group (calibration)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from evenveil._base import Floats, Ints
from evenveil.metrics.counts import NEGATIVE, POSITIVE, Counts
from evenveil.metrics.figures import Estimates, Figures, entries
from evenveil.metrics.gaps import INCONCLUSIVE, largest_gap
from evenveil.metrics.rates import BASE, Tally, quotient, z_score
from evenveil.metrics.results import AttributeEntry, GroupEntry
from evenveil.metrics.verdicts import blanks_could_decide, blanks_differ, judge, object_to
from evenveil.metrics.views import View

BANDS = 10
NOISY_BINS = 2 * BANDS
SCORE_NOTIONS = ("auc", "calibration")


@dataclass(frozen=True)
class Ranked:
    """One group's weight at each of its rising `scores`, as `[label, score]`.

    `squares` is the variance due to sampling, which adds up the squared weights, and `noise` is
    that of the noise.
    """

    scores: Floats
    weights: Floats
    squares: Floats
    noise: Floats

    def area(self) -> tuple[float, float]:
        """Return the AUC and its standard error (DeLong and others 1988), with noise added in."""
        totals = self.weights.sum(axis=1)
        if np.any(totals <= z_score() * np.sqrt(self.noise.sum(axis=1))):
            return np.nan, np.nan
        shares = self.weights / totals[:, None]
        below = shares.cumsum(axis=1) - shares / 2
        beaten = np.array([1 - below[POSITIVE], below[NEGATIVE]])
        area = float(shares[POSITIVE] @ beaten[POSITIVE])
        spread = np.maximum(self.squares, 0) + self.noise
        variance = (spread * (beaten - area) ** 2).sum(axis=1) / totals**2
        # A perfect ranking of a few rows shows no spread, and is still no certainty.
        one_row = (spread.sum(axis=1) / totals**2).max()
        return min(max(area, 0.0), 1.0), float(np.sqrt(variance.sum() + one_row**2))

    def banded(self, edges: Floats) -> Floats:
        """Return for each band the sums of a `Tally` of positive labels, and the sum of scores."""
        band = bin_of(self.scores, edges)
        weights, noise, squares = self.weights, self.noise, self.squares
        parts = [weights[POSITIVE], weights.sum(axis=0), noise[POSITIVE], noise[POSITIVE]]
        parts += [noise.sum(axis=0), squares[POSITIVE], squares.sum(axis=0)]
        parts += [self.scores * weights.sum(axis=0)]
        return np.array([np.bincount(band, part, len(edges) - 1) for part in parts])


def bin_of(scores: Floats, edges: Floats) -> Ints:
    return np.searchsorted(edges[1:-1], scores, side="right")


def even_edges(low: float, high: float, bins: int) -> Floats:
    return np.array([float(f"{edge:.12g}") for edge in np.linspace(low, high, bins + 1)])


def ranked_rows(
    groups: Ints, count: int, labels: Ints, scores: Floats, weights: Floats, squares: Floats
) -> Iterator[Ranked]:
    """Rank the labelled rows of each of `count` groups. Not private."""
    kept = np.flatnonzero((labels <= POSITIVE) & ~np.isnan(scores))
    kept = kept[np.argsort(groups[kept], kind="stable")]
    for rows in np.split(kept, np.searchsorted(groups[kept], np.arange(1, count + 1)))[:count]:
        distinct, places = np.unique(scores[rows], return_inverse=True)
        cells = labels[rows] * len(distinct) + places
        sums = (np.bincount(cells, part[rows], 2 * len(distinct)) for part in (weights, squares))
        first, second = (part.astype(np.float64).reshape(2, len(distinct)) for part in sums)
        yield Ranked(distinct, first, second, np.zeros(first.shape))


def ranked_counts(view: View, counts: Counts, edges: Floats) -> Iterator[Ranked]:
    """Rank each group of noisy counts, every score standing at the middle of its bin."""
    values, noise = (view.grouping.add_up(part[:, :2]) for part in (counts.values, counts.variance))
    for weights, variance in zip(values, noise, strict=True):
        yield Ranked(
            (edges[1:] + edges[:-1]) / 2, weights, weights * counts.scope.design_effect, variance
        )


def add_scores(
    entry: AttributeEntry,
    view: View,
    groups: Sequence[Ranked],
    edges: Floats,
    max_gap: float | None,
) -> None:
    """Add each group's AUC and reliability curve to an attribute's `entry`, and the two gaps.

    The calibration gap is the largest difference between two groups' shares of positive labels
    within one band of scores. `calibration_error` reads scores as probabilities.

    The last of `groups` holds the rows that are in none.
    """
    found = np.reshape([group.area() for group in groups], (-1, 2))
    areas = Estimates(found[:, 0], found[:, 1], (0.0, 1.0))
    lacking, own = "There are too few rows of one of the labels", np.arange(len(groups) - 1)
    banded = np.reshape([group.banded(edges) for group in groups], (-1, 8, len(edges) - 1))
    kept, clustering = 7 if view.groups[BASE].weighted else 5, view.scope.design_effect
    for group, area, sums in zip(
        entry["groups"], entries(areas[own], f"{lacking}."), banded[own], strict=True
    ):
        group |= {"auc": area, **_curve(view, Tally(sums[:kept], clustering), sums[-1], edges)}
    bands = [Tally(sums, clustering) for sums in banded[:, :kept].transpose(2, 1, 0)]
    notions: dict[str, tuple[Sequence[Figures], str | None]] = {
        "auc": ([areas], view.left_out(areas[own], lacking)),
        "calibration": (bands, view.left_out(view.groups[BASE], view.lacking(BASE))),
    }
    for name, (figures, unseen) in notions.items():
        judged = judge(view, largest_gap([each[own] for each in figures]), unseen, max_gap)
        if blanks_could_decide(view, judged, max_gap):
            object_to(judged, INCONCLUSIVE, blanks_differ(view, largest_gap(figures), max_gap))
        entry["gaps"][name] = judged


def reliability(view: View, group: Ranked, edges: Floats) -> GroupEntry:
    """Return one unweighted group's share of positive labels in each band of scores."""
    sums = group.banded(edges)
    return _curve(view, Tally(sums[:5], view.scope.design_effect), sums[-1], edges)


def _curve(view: View, tally: Tally, score_sums: Floats, edges: Floats) -> GroupEntry:
    scores = np.clip(quotient(score_sums, tally.total, tally.defined), edges[:-1], edges[1:])
    rates = entries(tally, "")
    curve = [
        {
            "from": float(edges[band]),
            "to": float(edges[band + 1]),
            "count": view.amount(tally.total[band]),
            "score": float(scores[band]),
            "positive_rate": rates[band],
        }
        for band in np.flatnonzero(tally.defined)
    ]
    error = None
    if curve and edges[0] >= 0 and edges[-1] <= 1:
        misses = np.abs(tally.value - scores)[tally.defined]
        error = float(np.average(misses, weights=tally.total[tally.defined]))
    return {"calibration_error": error, "reliability": curve}
