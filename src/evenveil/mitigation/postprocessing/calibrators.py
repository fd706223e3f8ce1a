"""Scores that mean the same in every group."""

import math
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np
from scipy.optimize import isotonic_regression, minimize
from scipy.special import expit

from evenveil._base import Floats, check_choice, check_number, settings
from evenveil.metrics.counts import POSITIVE
from evenveil.mitigation.core.base import GIVE_EPSILON, MayBePrivate
from evenveil.mitigation.core.batch import Batch
from evenveil.mitigation.core.context import MitigationContext
from evenveil.mitigation.core.parity import FEWEST_ROWS
from evenveil.mitigation.core.state import Wrapped, are_chances
from evenveil.mitigation.postprocessing.scored import PostProcessor, log_odds, tabulate

METHODS = ("platt", "binning", "isotonic")
_FAR = 25.0  # beyond any log-odds


@dataclass(frozen=True)
class Curve:
    """A function of the score, through `values` at rising `knots`."""

    knots: Floats
    values: Floats

    def __post_init__(self) -> None:
        if self.knots.shape != self.values.shape or self.knots.ndim != 1 or not len(self.knots):
            raise ValueError("a curve does not fit its knots")

    def at(self, scores: Floats, method: str) -> Floats:
        if method == "platt":  # a line, in log-odds
            return np.asarray(expit(np.interp(log_odds(scores), self.knots, self.values)))
        if method == "binning":  # each knot starts a step
            return self.values[np.searchsorted(self.knots[1:], scores, side="right")].clip(0, 1)
        return np.asarray(np.interp(scores, self.knots, self.values).clip(0, 1))


@dataclass(frozen=True)
class Calibrated(Wrapped):
    """A curve for each group."""

    method: str
    curves: tuple[Curve, ...]

    def is_valid(self) -> bool:
        return self.method in METHODS and len(self.curves) == self.n_groups


@settings
class GroupCalibrator(PostProcessor, MayBePrivate):
    """Make a score of r mean a chance of r in every group. Decisions cut it at one half.

    Privacy argument. With an `epsilon`, the curves are fitted to the noisy histograms of
    `FairThresholds`, in each of which a row counts once. The wrapped model's ε is added.

    Parameters
    ----------
    method
        "platt" fits a line in the log-odds (Platt 1999), "binning" gives each bin of scores its
        share of positive labels (Zadrozny and Elkan 2001), and "isotonic" fits the best rising
        function (Zadrozny and Elkan 2002). A group of under 20 rows gets the pooled curve.
    bins
        How many bins "binning" uses, at most.

    The other settings are those of `FairThresholds`.
    """

    method: str = "platt"
    bins: int = 15
    _state: Calibrated = field(init=False)
    _reads_groups: ClassVar[bool] = True

    def _check(self) -> None:
        super()._check()
        check_choice("method", self.method, METHODS)
        check_number("bins", self.bins, 2, 1_000)

    def _learn(self, context: MitigationContext) -> Calibrated:
        scored, method, least = self._score(context), self.method, float(FEWEST_ROWS)
        n_groups = math.prod(context.shape)
        if context.budget is None and method != "binning":
            knots, owners = scored.scores, scored.group_ids
            hits, rows = scored.labels.astype(np.float64), np.ones(len(knots))
        else:
            table = tabulate(context, scored, self.bins if method == "binning" else 40)
            marks = np.append(0.0, table.edges) if method == "binning" else table.middles
            knots, owners = np.tile(marks, n_groups), np.repeat(np.arange(n_groups), len(marks))
            estimate = table.estimate
            hits, rows = estimate[:, POSITIVE].ravel(), estimate.sum(axis=1).ravel()
            least += 10 * float(np.sqrt(table.counts.variance[0].sum()))
        pooled = _curve(method, knots, hits, rows, None)
        curves = [pooled] * n_groups
        for group_id in context.known if context.attributes else ():
            if rows[own := owners == group_id].sum() >= least:
                curves[group_id] = _curve(method, knots[own], hits[own], rows[own], pooled)
        fields = context.wrapping(scored.model, GIVE_EPSILON)
        return Calibrated(method=method, curves=tuple(curves), **fields)

    def _scores(self, batch: Batch) -> Floats:
        scores = np.empty(len(batch))
        for group_id in np.unique(batch.group_ids):
            own = batch.group_ids == group_id
            scores[own] = self._state.curves[group_id].at(batch.scores[own], self._state.method)
        return scores


def _curve(method: str, scores: Floats, hits: Floats, rows: Floats, pooled: Curve | None) -> Curve:
    knots, places = np.unique(scores, return_inverse=True)
    hits, rows = (np.bincount(places, part).astype(np.float64) for part in (hits, rows))
    if method == "platt":
        return _platt(log_odds(knots), hits, rows)
    if method == "binning":  # one more row, like everyone's, fills an empty bin
        usual = (knots + np.append(knots[1:], 1.0)) / 2 if pooled is None else pooled.values
        return Curve(knots, (hits + usual) / (rows + 1))
    fit = isotonic_regression(hits / (rows + 1e-300), weights=rows + 1e-300)
    corners = np.unique(np.append(fit.blocks[:-1], fit.blocks[1:] - 1))
    return Curve(knots[corners], fit.x[corners])


def _platt(odds: Floats, hits: Floats, rows: Floats) -> Curve:
    """Platt's targets stop short of 0 and 1, so that the line is finite."""
    misses = rows - hits
    targets = hits * (hits.sum() + 1) / (hits.sum() + 2) + misses / (misses.sum() + 2)
    design, total = np.stack([odds, np.ones(len(odds))]), rows.sum() + 1e-9

    def loss(line: Floats) -> tuple[float, Floats]:
        margins = line @ design
        value = rows @ np.logaddexp(0, margins) - targets @ margins
        return value / total, design @ (rows * expit(margins) - targets) / total

    gradient, shift = minimize(loss, [1.0, 0.0], jac=True, method="BFGS", tol=1e-8).x
    ends = np.array([-_FAR, _FAR])
    return Curve(ends, gradient * ends + shift)


@dataclass(frozen=True)
class Mixed(Wrapped):
    """With the chance `withheld[group]`, a row's score is its group's `base_rate`."""

    withheld: Floats
    base_rate: Floats

    def is_valid(self) -> bool:
        return are_chances(self.withheld, self.n_groups) and are_chances(
            self.base_rate, self.n_groups
        )


@settings
class CalibratedOdds(PostProcessor, MayBePrivate):
    """Equalise one cost of errors between groups, and keep the scores calibrated (Pleiss,
    Raghavan, Wu, Kleinberg and Weinberger 2017).

    In the better-served groups, a random share of rows get the group's base rate as their score.
    That only ever levels down. The scores should be calibrated first: wrap a `GroupCalibrator`.

    Privacy argument. With an `epsilon`, the costs are read from the noisy histograms of
    `FairThresholds`, in each of which a row counts once. The wrapped model's ε is added.

    Parameters
    ----------
    cost
        The weight of the mean score among negatives. The mean shortfall from 1 among positives
        gets the rest, so 0 equalises false negatives and 1 false positives.

    The other settings are those of `FairThresholds`.
    """

    cost: float = 0.0
    _state: Mixed = field(init=False)
    _reads_groups: ClassVar[bool] = True

    def _check(self) -> None:
        super()._check()
        check_number("cost", self.cost, 0.0, 1.0)

    def _learn(self, context: MitigationContext) -> Mixed:
        scored, group_ids = self._score(context), math.prod(context.shape)
        if context.budget is None:
            cells, least = scored.group_ids * 2 + scored.labels, 0.0
            rows, sums = (
                np.bincount(cells, part, 2 * group_ids).reshape(-1, 2).astype(np.float64)
                for part in (None, scored.scores)
            )
        else:
            table = tabulate(context, scored, 40)
            rows, sums = table.estimate.sum(axis=-1), table.estimate @ table.middles
            least = 4 * float(np.sqrt(table.counts.variance[0, 0].sum()))
        negatives, positives = (sums / np.maximum(rows, 1e-9)).T
        base = rows[:, POSITIVE] / np.maximum(rows.sum(axis=1), 1e-9)
        costs = self.cost * negatives + (1 - self.cost) * (1 - positives)
        trivial = self.cost * base + (1 - self.cost) * (1 - base)
        groups, withheld = (
            context.known[rows[context.known].min(axis=1) > least],
            np.zeros(group_ids),
        )
        worst = costs[groups].max(initial=0.0)
        room = trivial[groups] - costs[groups]
        withheld[groups] = np.where(room > 1e-9, (worst - costs[groups]) / room.clip(1e-9), 0.0)
        if np.any(np.maximum(trivial, costs)[groups] < worst - 1e-9):
            context.notes.append(
                "Equal costs are infeasible: even its base rate serves one group better than the "
                "model serves another. The gap was narrowed as far as it can be."
            )
        fields = context.wrapping(scored.model, GIVE_EPSILON)
        return Mixed(withheld=withheld.clip(0, 1), base_rate=base, **fields)

    def _scores(self, batch: Batch) -> Floats:
        share, base = self._state.withheld[batch.group_ids], self._state.base_rate[batch.group_ids]
        rows, scores = np.flatnonzero(share > 0), batch.scores.copy()
        draws = batch.draws(rows)  # the draw that decides, so that score and decision agree
        withheld = rows[np.where(scores[rows] > 0.5, draws >= 1 - share[rows], draws < share[rows])]
        scores[withheld] = base[withheld]
        return scores

    def _chances(self, batch: Batch, scores: Floats) -> Floats:
        share, base = self._state.withheld[batch.group_ids], self._state.base_rate[batch.group_ids]
        return np.asarray((1 - share) * (batch.scores > 0.5) + share * (base > 0.5))
