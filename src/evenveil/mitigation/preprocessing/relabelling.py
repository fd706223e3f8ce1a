"""Change the training labels that look discriminatory."""

from collections.abc import Sequence
from dataclasses import field
from typing import Any

import numpy as np
from sklearn.neighbors import NearestNeighbors

from evenveil._base import Floats, Ints, check_choice, check_number, settings
from evenveil.estimator.wrapped import chances_of
from evenveil.mitigation.core.base import Wrapper
from evenveil.mitigation.core.batch import Batch
from evenveil.mitigation.core.context import MitigationContext
from evenveil.mitigation.core.state import Wrapped

_MOST_COMPARED = 20_000


@settings
class Relabelling(Wrapper):
    """Fit `estimator` on corrected labels, aiming at demographic parity.

    Parameters
    ----------
    method
        "massaging" ranks the rows with `estimator` and flips those nearest the border, until every
        group has the same share of positive labels (Kamiran and Calders 2012).
        "situation_testing" makes a negative label positive where the row's nearest neighbours in
        the best-off group are positive more often than those in its own group, by at least
        `threshold` (Luong, Ruggieri and Turini 2011). It uses `n_neighbors` of each, from at most
        20,000 rows of a group.
    group_blind
        If False, `estimator` gets the encoded features and the group. Where the features say
        little about the group, only then can it learn what the new labels say.
    """

    method: str = "massaging"
    n_neighbors: int = 16
    threshold: float = 0.1
    group_blind: bool = True
    _state: Wrapped = field(init=False)

    @property
    def _encodes(self) -> bool:  # type: ignore[override]
        return not self.group_blind

    @property
    def _reads_groups(self) -> bool:
        return not self.group_blind or super()._reads_groups

    def _check(self) -> None:
        check_choice("method", self.method, ["massaging", "situation_testing"])
        check_number("n_neighbors", self.n_neighbors, 1, 1_000)
        check_number("threshold", self.threshold, 0.0, 1.0)

    def _options(self, person: Any) -> Any:
        return super()._options(person).sided(self.method != "massaging")

    def _learn(self, context: MitigationContext) -> Wrapped:
        template, labels = self._template(context), context.labels
        members = [np.flatnonzero(context.groups == group) for group in range(len(context.known))]
        members = [rows for rows in members if len(rows)]
        feed = None if self.group_blind else np.hstack([context.matrix, context.indicators])
        if len(members) > 1:
            if self.method == "massaging":
                ranker = context.fit(template, feed=feed)
                ranks = (
                    context.scores(ranker)
                    if feed is None
                    else chances_of(ranker, feed, context.names)
                )
                labels = massaged(labels, members, ranks)
            else:
                labels = self._tested(context, members)
            context.remarks.append(f"{np.sum(labels != context.labels):,} labels were changed.")
        return Wrapped(**context.wrapping(context.fit(template, labels=labels, feed=feed)))

    def _scores(self, batch: Batch) -> Floats:
        state = self._state
        if not state.encoded or getattr(state.model, "n_features_in_", 0) == state.width:
            return batch.scores
        return chances_of(state.model, np.hstack([batch.matrix, batch.indicators]), state.labels)

    def _tested(self, context: MitigationContext, members: Sequence[Ints]) -> Ints:
        labels, matrix = context.labels.copy(), context.matrix
        large = [rows for rows in members if len(rows) > self.n_neighbors] or members
        best = max(large, key=lambda rows: labels[rows].mean())

        def nearby(pool: Ints, rows: Ints, own: bool) -> Floats:
            pool = context.rng.permutation(pool)[:_MOST_COMPARED]
            count = min(self.n_neighbors + own, len(pool))
            search = NearestNeighbors(n_neighbors=count).fit(matrix[pool])
            found = pool[search.kneighbors(matrix[rows], return_distance=False)]
            others = found != rows[:, None]
            others &= others.cumsum(axis=1) <= self.n_neighbors
            hits = (context.labels[found] * others).sum(axis=1)
            return np.asarray(hits / np.maximum(others.sum(axis=1), 1))

        for rows in members:
            denied = rows[context.labels[rows] == 0]
            if len(denied) and context.labels[rows].mean() < context.labels[best].mean():
                lead = nearby(best, denied, False) - nearby(rows, denied, True)
                labels[denied[(lead >= self.threshold) & (lead > 0)]] = 1
        return labels if labels.min() == 0 else context.labels


def massaged(labels: Ints, members: Sequence[Ints], scores: Floats) -> Ints:
    """Promote each group's best negatives, or demote its worst positives, to the common share."""
    result, share = labels.copy(), labels[np.concatenate(members)].mean()
    for rows in members:
        short = round(share * len(rows) - labels[rows].sum())
        wrong = rows[labels[rows] == (short < 0)]
        nearest = np.argsort(-np.sign(short) * scores[wrong], kind="stable")[: abs(short)]
        result[wrong[nearest]] = short > 0
    return result
