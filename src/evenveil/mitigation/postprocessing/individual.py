"""Scores and decisions that treat similar people alike."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import cg
from scipy.special import expit
from sklearn.neighbors import NearestNeighbors

from evenveil._base import Floats, Ints, check_number, settings
from evenveil.estimator.wrapped import chances_of
from evenveil.mitigation.core.base import Constrained, Wrapper
from evenveil.mitigation.core.batch import Batch
from evenveil.mitigation.core.context import MitigationContext
from evenveil.mitigation.core.parity import aim
from evenveil.mitigation.core.state import Wrapped, are_chances
from evenveil.mitigation.postprocessing.scored import PostProcessor, log_odds


@dataclass(frozen=True)
class Smoothed(Wrapped):
    """`anchors` are training rows, in these `entries` of the features, with smoothed `odds`."""

    entries: Ints
    anchors: Floats
    odds: Floats
    neighbours: int
    strength: float

    def is_valid(self) -> bool:
        inside = bool(np.all((self.entries >= 0) & (self.entries < self.width)))
        shaped = self.anchors.shape == (*self.odds.shape, *self.entries.shape)
        return (
            inside and shaped and self.anchors.ndim == 2 and 0 <= self.neighbours < len(self.odds)
        )


@settings
class NeighbourSmoothing(PostProcessor):
    """Pull each row's log-odds towards those of similar rows (Petersen, Mukherjee, Sun and
    Yurochkin 2021). It reads no group.

    The fit solves (I + `strength`·L)f = log-odds on a sparse graph of at most `max_anchors`
    training rows, which the model keeps. A new row takes one step of the same system against its
    `n_neighbors` nearest anchors. Distance is measured on the standardised `columns`, by default
    all: leave out those that should not matter.
    """

    columns: Sequence[str] | None = None
    strength: float = 1.0
    n_neighbors: int = 20
    max_anchors: int = 10_000
    _state: Smoothed = field(init=False)
    _groups: ClassVar[str] = "unused"

    def _check(self) -> None:
        super()._check()
        check_number("strength", self.strength, 0.0, 1e6)
        check_number("n_neighbors", self.n_neighbors, 1, 1_000)
        check_number("max_anchors", self.max_anchors, 2)

    def _learn(self, context: MitigationContext) -> Smoothed:
        scored, features = self._score(context), context.describe()
        entries = features.entries(self.columns or list(features.spans))
        chosen = context.rng.permutation(len(scored.scores))[: self.max_anchors]
        points = context.matrix[scored.rows][np.ix_(chosen, entries)]
        anchors, places, rows = np.unique(points, axis=0, return_inverse=True, return_counts=True)
        odds = np.bincount(places.ravel(), log_odds(scored.scores[chosen])) / rows
        neighbours = min(self.n_neighbors, len(anchors) - 1)
        links = _links(anchors, anchors, neighbours)
        links = self.strength * (links + links.T) / 2
        system = sparse.diags_array(1 + links.sum(axis=1)) - links
        odds, failed = cg(system, odds, odds, rtol=1e-8, maxiter=2_000)
        if failed:
            context.notes.append("The smoothing did not converge. Lower strength.")
        context.remarks.append(f"The model holds the features of {len(anchors):,} training rows.")
        return Smoothed(
            entries=entries,
            anchors=anchors,
            odds=odds,
            neighbours=neighbours,
            strength=float(self.strength),
            **context.wrapping(scored.model),
        )

    def _scores(self, batch: Batch) -> Floats:
        state = self._state
        points = batch.matrix[:, state.entries]
        links = state.strength * _links(points, state.anchors, state.neighbours)
        odds = (log_odds(batch.scores) + links @ state.odds) / (1 + links.sum(axis=1))
        return np.asarray(expit(odds))


def _links(points: Floats, anchors: Floats, count: int) -> Any:
    """Weights fade to 0 at the first anchor that is left out, so ties cannot matter."""
    if not len(points):
        return sparse.csr_array((0, len(anchors)))
    apart, nearest = NearestNeighbors(n_neighbors=count + 1).fit(anchors).kneighbors(points)
    weights = 1 - np.square(apart) / (np.square(apart[:, -1:]) + 1e-9)
    starts = np.arange(len(points) + 1) * (count + 1)
    entries = (weights.ravel() * 3 / max(count, 1), nearest.ravel(), starts)
    return sparse.csr_array(entries, shape=(len(points), len(anchors)))


@dataclass(frozen=True)
class Debiased(Wrapped):
    """A row is scored as one of the group `favoured`, if that adds at least `least[group]`."""

    favoured: int
    least: Floats

    def is_valid(self) -> bool:
        return 0 <= self.favoured < self.groups and are_chances(self.least, self.n_groups)


@settings
class IndividualDebiasing(Wrapper, Constrained):
    """Close a group gap by correcting the rows that are themselves treated differently (Lohia,
    Ramamurthy, Bhide, Saha, Varshney and Puri 2019).

    `estimator` is fitted on the encoded features and the group. A row's bias is how much higher it
    would score in the best-off group. Rows get that score, the most biased first, until their
    group's rate is within `max_gap` of the best. Nobody is levelled down, and a gap that comes
    through other features stays.
    """

    _state: Debiased = field(init=False)
    _encodes: ClassVar[bool] = True

    @property
    def _reads_groups(self) -> bool:
        return self._notion is not None

    def _options(self, person: Any) -> Any:
        return super()._options(person).sided(True)

    def _learn(self, context: MitigationContext) -> Debiased:
        parity, feed = context.parity(self._notion), np.hstack([context.matrix, context.indicators])
        model = context.fit(self._template(context), feed=feed)
        own, least, favoured = (
            chances_of(model, feed, context.names),
            np.ones(math.prod(context.shape)),
            0,
        )
        if parity.count:
            rates, first = parity.means(own > 0.5), np.flatnonzero(parity.rate == 0)
            favoured = int(parity.group[first[np.argmax(rates[first])]])
            other = _as_group(model, context.matrix, favoured, len(context.known), context.names)
            for cell in first:
                gains = (parity.cells == cell) & (own <= 0.5) & (other > 0.5)
                behind = rates[first].max() - rates[cell] - aim(self.max_gap)
                needed = min(int(np.ceil(behind * parity.sizes[cell])), int(gains.sum()))
                if needed > 0:
                    bias = np.sort((other - own)[gains])[-needed] - 1e-9
                    least[context.known[parity.group[cell]]] = bias if needed < gains.sum() else 0.0
            scores = np.where(other - own >= least[context.group_ids], other, own)
            parity.check(scores > 0.5, self.max_gap)
        return Debiased(favoured=favoured, least=least.clip(0, 1), **context.wrapping(model))

    def _scores(self, batch: Batch) -> Floats:
        state = self._state
        own = chances_of(state.model, np.hstack([batch.matrix, batch.indicators]), state.labels)
        other = _as_group(state.model, batch.matrix, state.favoured, state.groups, state.labels)
        return np.where(other - own >= state.least[batch.group_ids], other, own)


def _as_group(model: Any, matrix: Floats, group: int, groups: int, labels: Sequence[str]) -> Floats:
    marks = np.tile(np.arange(groups) == group, (len(matrix), 1))
    return chances_of(model, np.hstack([matrix, marks]), labels)
