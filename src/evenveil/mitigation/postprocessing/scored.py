"""What the post-processors share: a model's scores, and the table that counts them.

Privacy argument. A row's score comes from that row and the wrapped model, whose own guarantee is
added. The row then adds 1 to one cell of each of two histograms over public codes, which place the
bins, and to one cell of a histogram over those bins. All else is post-processing.
"""

import copy
import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, logit
from sklearn.exceptions import NotFittedError
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from evenveil._base import Floats, InputError, Ints, check_number, settings
from evenveil.estimator.wrapped import steps_of
from evenveil.metrics.counts import NEGATIVE, POSITIVE, Counts, Observations
from evenveil.mitigation.core.base import Wrapper
from evenveil.mitigation.core.context import MitigationContext
from evenveil.privacy import allocation
from evenveil.privacy.accountant.base import Noisy
from evenveil.privacy.accountant.gaussian import GaussianAccountant
from evenveil.privacy.discovery.grid import plausible
from evenveil.scorecard.calibration import ScoreProfile
from evenveil.tables.cells import clean
from evenveil.tables.notation import Notation
from evenveil.thresholds import drift
from evenveil.thresholds.lottery import keyed_draws
from evenveil.thresholds.smoothing import smoothed

COUNTING = "Count by group, label and score"
_SLICES = 4_096
_ENOUGH = 40_000  # rows to place the bins by
_FOLDS, _ENOUGH_TO_FOLD = 4, 1_000
_TOO_RIGHT = 0.995
_ROWS_PER_WEIGHT, _FEW_WEIGHTS = 50, 40  # with so few, a group large enough to pass has the rows
_OWN_ROWS = (
    "These are the rows that the wrapped model learned from, and it may treat new ones "
    "differently. Set holdout=0.3, or audit it on new rows."
)
_PREFIT = (
    "The wrapped model may have learned from these rows, and may treat new ones differently. "
    "Audit it on new rows."
)
_PREFIT_BY_HEART = (
    "The model makes almost no mistake on these rows. If it has learned them by heart, new rows "
    "will be treated differently: fit the rule on other rows."
)
_GRID = np.sinh(np.linspace(-3, 3, 49))  # log-odds, finest where decisions are close


@dataclass(frozen=True)
class Scored:
    """A fitted model, and its scores of the rows that the next step learns from."""

    model: object
    rows: Ints | slice
    scores: Floats
    group_ids: Ints
    labels: Ints


@settings
class PostProcessor(Wrapper):
    """Learns from the scores of a model that it fits first, unless that is `prefit`."""

    prefit: bool = False
    holdout: float = 0.0

    def _check(self) -> None:
        check_number("holdout", self.holdout, 0.0, 0.9)
        if not self.prefit:
            return
        if self.estimator is None or self.holdout:
            raise InputError("prefit=True needs a fitted estimator, and takes no holdout.")
        try:
            if hasattr(self.estimator, "__sklearn_tags__"):
                check_is_fitted(self.estimator)
        except NotFittedError:
            raise InputError(
                "prefit=True, but the estimator is not fitted. Cloning unfits it; to prevent that, "
                "wrap it in scikit-learn's FrozenEstimator."
            ) from None

    def _score(self, context: MitigationContext) -> Scored:
        """A model may treat its own rows unlike new ones, which are what the rule is for."""
        scored = self._fit_and_score(context)
        left_out = self.holdout or (self.estimator is None and context.budget is not None)
        if left_out or _too_plain_to_overfit(scored.model, context):
            return scored
        context.scope = context.scope.doubting(_PREFIT if self.prefit else _OWN_ROWS)
        if context.budget is not None or context.size < _ENOUGH_TO_FOLD:
            return scored
        if self.prefit and _by_heart(scored):
            context.notes.append(_PREFIT_BY_HEART)
        if self.prefit or np.bincount(context.labels).min() < _FOLDS:
            return scored
        return replace(scored, scores=self._out_of_fold(context, scored))

    def _fit_and_score(self, context: MitigationContext) -> Scored:
        rows: Ints | slice = slice(None)
        if self.prefit:
            model = copy.deepcopy(self.estimator)  # so that a later refit cannot change this one
        elif self.holdout:
            held = context.held_out(self.holdout)
            rows = np.flatnonzero(held)
            if context.budget is None and not 0 < len(rows) < context.size:
                raise InputError("There are too few rows to hold some out.")
            model = context.fit(self._template(context), rows=np.flatnonzero(~held))
        else:
            model = context.fit(self._template(context))
        own_scorecard = self.estimator is None and context.budget is not None and not self.holdout
        scores = context.left_out_scores(model) if own_scorecard else context.scores(model)[rows]
        return Scored(model, rows, scores, context.group_ids[rows], context.labels[rows])

    def _out_of_fold(self, context: MitigationContext, scored: Scored) -> Floats:
        """Score each row by a model that learned from the other folds."""
        folds, scores = np.empty(context.size, dtype=np.intp), scored.scores.copy()
        folds[np.lexsort((context.coins(), context.labels))] = np.arange(context.size) % _FOLDS
        for fold in range(_FOLDS):
            model = context.fit(self._template(context), rows=np.flatnonzero(folds != fold))
            scores[folds == fold] = context.scores(model)[folds == fold]
        return scores


def _may_read_labels(step: object) -> bool:
    return not hasattr(step, "__sklearn_tags__") or bool(get_tags(step).target_tags.required)


def _too_plain_to_overfit(model: object, context: MitigationContext) -> bool:
    """A linear model scores its own rows much as new ones, if each group has many for a weight."""
    *preparing, (_, last) = steps_of(model) or [("", model)]
    if not hasattr(last, "coef_") or any(_may_read_labels(step) for _, step in preparing):
        return False
    groups = max(len(context.known), 1)
    smallest = context.rows / groups**2  # a guess, since a private fit may not count
    if context.budget is None:
        smallest = np.bincount(context.groups + 1, minlength=groups + 1)[1:].min() or context.rows
    return bool(np.shape(last.coef_)[-1] <= max(smallest / _ROWS_PER_WEIGHT, _FEW_WEIGHTS))


def _by_heart(scored: Scored) -> bool:
    """Say whether a model is right too often to be believed. Not private."""
    scores, labels = scored.scores, scored.labels
    decided = scores > 0.5 if scores.ndim == 1 else scores.argmax(axis=1)
    return bool(np.mean(decided == labels) > _TOO_RIGHT > np.bincount(labels).max() / len(labels))


@dataclass(frozen=True)
class Tabulated:
    """`counts` of the rows between score `edges`. A score on an edge is in the upper bin."""

    edges: Floats
    counts: Counts

    @property
    def estimate(self) -> Floats:
        """`[group, label, bin]`, never negative."""
        return smoothed(self.counts) if self.counts.noisy else self.counts.values[:, :2]

    @property
    def middles(self) -> Floats:
        bounds = np.concatenate([[0.0], self.edges, [1.0]])
        return np.asarray((bounds[:-1] + bounds[1:]) / 2)


def tabulate(
    context: MitigationContext,
    scored: Scored,
    bins: int,
    cut: float | None = None,
    kept: float = 0.0,
) -> Tabulated:
    """Count in about `bins` bins, or in as many as noise allows.

    Bins for thresholds have an edge just above the plain `cut`. All that is left of the study's
    budget is spent, but for the share `kept`.
    """
    budget = context.budget
    if budget is None:
        edges = _even_edges(scored.scores, bins, cut is not None)
    else:
        edges = _edges(budget, context, scored)
    if budget is not None and len(edges) >= bins:
        edges = edges[np.linspace(-1, len(edges), bins + 1).round().astype(int)[1:-1]]
    if cut is not None:
        edges = np.unique(np.append(edges[np.abs(edges - cut) > 1e-9], np.nextafter(cut, 2)))
    placed = bins_of(scored.scores, edges)
    seen = Observations(context.attributes, scored.group_ids, scored.labels, placed, len(edges) + 1)
    seen = replace(seen, scope=context.scope)
    if budget is None:
        return Tabulated(edges, seen.exact())
    return Tabulated(edges, seen.noisy(budget, COUNTING, budget.left - kept, [NEGATIVE, POSITIVE]))


def with_draws_checked(
    context: MitigationContext, scored: Scored, edges: Floats, counts: Counts, approval: Floats
) -> Counts:
    """Check that the rule's draws come out as `counts` say. A private study spends what is left."""
    draws, budget = drift.Draws(approval), context.budget
    if not draws.could_drift(counts):
        return counts
    bins = bins_of(context.scores(scored.model)[scored.rows] if budget else scored.scores, edges)
    drawn = np.flatnonzero(draws.drawn[scored.group_ids, bins])
    group_ids, bins, table = scored.group_ids[drawn], bins[drawn], context.table
    table = table.rows(np.arange(context.size)[scored.rows][drawn])
    notation = context.features.notation if context.features else Notation()
    cells = [clean(table[name], notation) for name in context.inputs.features]
    lots = keyed_draws(context.options.lottery, cells, None, np.arange(len(drawn)), lambda _: None)
    codes, size = draws.codes(group_ids, bins, lots < approval[group_ids, bins])
    if budget is None:
        return draws.checked(counts, Noisy([np.bincount(codes, minlength=size).astype(float)], 0.0))
    return draws.checked(counts, budget.histograms(drift.STEP, budget.left, [(codes, size)]))


def bins_of(scores: Floats, edges: Floats) -> Ints:
    """Do as `searchsorted` for scores from 0 to 1, but search only those that lie near an edge."""
    coarse = np.searchsorted(edges, np.arange(_SLICES + 2) / _SLICES, side="right")
    slices = (scores * _SLICES).astype(np.intp)
    placed = coarse[slices]
    near = np.flatnonzero((np.diff(coarse) > 0)[slices])
    placed[near] = np.searchsorted(edges, scores[near], side="right")
    return placed


def log_odds(scores: Floats) -> Floats:
    return np.asarray(logit(np.clip(scores, 1e-9, 1 - 1e-9)))


def _even_edges(scores: Floats, bins: int, by_value: bool) -> Floats:
    """Cut midway between neighbouring values, so that rounding cannot move a tie across.

    The bins hold equal numbers of rows. With `by_value`, half of the cuts are evenly spaced
    instead, since a threshold can lie where rows are few.
    """
    ordered = np.sort(scores[:: len(scores) // _ENOUGH + 1])
    steps = np.flatnonzero(np.diff(ordered) > 1e-12 * ordered[1:])
    if len(steps) >= bins:
        shares = np.linspace(0, 1, bins // (1 + by_value) + 1)[1:-1]
        marks = shares * len(ordered)
        if by_value:
            marks = np.append(
                marks, np.searchsorted(ordered, ordered[0] + shares * np.ptp(ordered))
            )
        steps = np.unique(steps[np.searchsorted(steps, marks - 1).clip(max=len(steps) - 1)])
    return (ordered[steps] + ordered[steps + 1]) / 2


def _edges(budget: GaussianAccountant, context: MitigationContext, scored: Scored) -> Floats:
    """The smallest group that matters sets how many bins there are: each adds noise to it."""
    cells = np.searchsorted(_GRID[1:-1], log_odds(scored.scores), side="right")
    by_label = (scored.group_ids * 2 + scored.labels, 2 * math.prod(context.shape))
    share = allocation.SCORE_EDGES * budget.left
    spread, sizes = budget.histograms(
        "Place the score bins", share, [(cells, len(_GRID) - 1), by_label]
    ).arrays
    known = np.maximum(sizes.reshape(-1, 2)[context.known], 0)
    weighty = known[known.sum(axis=1) >= 0.02 * known.sum()]
    rows = np.sqrt(weighty.sum(axis=1) * weighty.min(axis=1, initial=np.inf))
    smallest = float(rows.min()) if len(rows) else 0.0
    bins = int(np.clip(0.8 * math.sqrt(smallest / budget.sigma(budget.left)), 4, 40))
    profile = ScoreProfile(1.0, 0.0, _GRID, plausible(spread, max(float(spread.sum()), 1.0)))
    return np.asarray(expit(profile.edges(bins)))
