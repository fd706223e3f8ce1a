"""A random mapping that keeps the label and hides the rest (after Jin and Lai 2022)."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl
from scipy.special import softmax, xlogy
from sklearn.cluster import KMeans
from sklearn.metrics import pairwise_distances_argmin

from evenveil._base import Floats, Ints, check_number, settings
from evenveil.estimator.base import NO_PERSON
from evenveil.estimator.inputs import sized
from evenveil.mitigation.core.base import Transformer
from evenveil.mitigation.core.batch import Batch
from evenveil.mitigation.core.context import MitigationContext
from evenveil.mitigation.core.state import MitigationState, are_chances
from evenveil.tables.frames import as_column, check_aligned
from evenveil.tables.groups import exact_attribute

_FIX = "It limits what is leaked on average. For an ε, use evenveil.privacy.randomized_response."


@dataclass(frozen=True)
class Channel(MitigationState):
    """A row's cell is the nearest of `centres` after `projection`; `chances[cell]` gives its code.

    `information` is what a code says of the label, the private column and the group, in nats.
    """

    projection: Floats
    centres: Floats
    chances: Floats
    information: Floats

    def is_valid(self) -> bool:
        return (
            self.centres.ndim == 2
            and self.projection.shape == (self.width, self.centres.shape[1])
            and are_chances(self.chances, len(self.centres), self.chances.shape[-1])
            and self.information.shape == (3,)
        )


@settings
class FairMapping(Transformer):
    """Turn each row into one random code, to send to a service that predicts the label from it.

    The code U maximises I(U; label) - `privacy_strength`·I(U; private) - `strength`·I(U; group).
    This bounds what leaks on average over rows like those it was fitted on. It is not differential
    privacy, and it does not protect the training rows.

    Parameters
    ----------
    n_components
        The number of codes. `transform` returns a 0/1 column for each.
    privacy_strength, strength
        The price of a nat about the private column, and of one about the group.
    n_cells
        Rows are first sorted into at most this many cells.
    random_state
        Keys the draws. Keep it from the service.

    Attributes
    ----------
    information_
        The mutual information of the code with "label", "private" and "group", in nats.
    """

    n_components: int = 4
    privacy_strength: float = 5.0
    strength: float = 5.0
    n_cells: int = 100
    _state: Channel = field(init=False)
    _target: ClassVar[str] = "classes"
    _reads_groups: ClassVar[bool] = False
    __metadata_request__fit = NO_PERSON

    def fit(  # type: ignore[override]
        self, X: Any, y: Any = None, *, sensitive_features: Any = None, private_features: Any = None
    ) -> Self:
        """Learn the mapping. `private_features` is a column of categories to keep hidden."""
        check_number("n_components", self.n_components, 1, 100)
        check_number("n_cells", self.n_cells, 1, 2_000)
        check_number("privacy_strength", self.privacy_strength, 0.0, 1e6)
        check_number("strength", self.strength, 0.0, 1e6)
        context = MitigationContext(self._options(None), X, y, sensitive_features, None)
        secrets: Ints = np.zeros(context.size, dtype=np.intp)
        if private_features is not None:
            check_aligned(y=sized(y), private_features=private_features)
            column = as_column(private_features, "private_features")
            secrets = exact_attribute(column).place(column)[context.kept]
        codes = [
            np.unique(c, return_inverse=True)[1]
            for c in (context.labels, secrets, context.group_ids)
        ]
        marks = [np.eye(column.max() + 1)[column] for column in codes]
        projection, centres = _cells(context.matrix, np.hstack(marks), self.n_cells, context.rng)
        cells = pairwise_distances_argmin(context.matrix @ projection, centres)
        joints = [np.full((len(centres), mark.shape[1]), 1e-9) for mark in marks]
        for joint, values in zip(joints, codes, strict=True):
            np.add.at(joint, (cells, values), 1.0)
            joint /= joint.sum()
        worth = np.array([1.0, -self.privacy_strength, -self.strength])
        found = [_climb(joints, worth, self.n_components, context.rng) for _ in range(3)]
        chances, information = max(found, key=lambda pair: float(pair[1] @ worth))
        state = Channel(
            projection=projection,
            centres=centres,
            chances=chances,
            information=information,
            **context.done(_FIX),
        )
        return self._adopt(state)

    def fit_transform(  # type: ignore[override]
        self, X: Any, y: Any = None, *, sensitive_features: Any = None, private_features: Any = None
    ) -> Any:
        self.fit(X, y, sensitive_features=sensitive_features, private_features=private_features)
        return self.transform(X)

    def transform(self, X: Any, *, sensitive_features: Any = None, ids: Any = None) -> Floats:
        """Draw each row's code, keyed by `ids` or else by its features.

        Equal rows share one draw, so where many rows are equal, give `ids`. No group is read.
        """
        batch, state = Batch(self, X, None, ids), self._state
        cells = pairwise_distances_argmin(batch.matrix @ state.projection, state.centres)
        passed = batch.draws(np.arange(len(batch)))[:, None] >= state.chances.cumsum(axis=1)[cells]
        return np.asarray(np.eye(state.chances.shape[1])[passed[:, :-1].sum(axis=1)])

    def _names(self) -> Sequence[str]:
        return [f"code {number + 1}" for number in range(self._state.chances.shape[1])]

    def _adopt(self, state: Channel) -> Self:
        names = ("label", "private", "group")
        self.information_ = dict(zip(names, state.information.tolist(), strict=True))
        return super()._adopt(state)


def _cells(
    rows: Floats, marks: Floats, most: int, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Keep each distinct row if there are few. Else cluster what they predict of the `marks`."""
    distinct = pl.DataFrame(rows).unique(maintain_order=True)
    if len(distinct) <= most:
        return np.eye(rows.shape[1]), distinct.to_numpy(order="c")
    projection = np.linalg.solve(rows.T @ rows + np.eye(rows.shape[1]), rows.T @ marks)
    points = rows @ projection
    count = min(most, len(np.unique(points.round(9), axis=0)))
    means = KMeans(count, max_iter=30, random_state=int(rng.integers(2**31))).fit(points)
    return projection.astype(np.float64), means.cluster_centers_


def _climb(
    joints: Sequence[Floats], worth: Floats, codes: int, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Take exponentiated-gradient steps from a random channel, bringing the prices in slowly."""

    def at(logs: Floats) -> tuple[Floats, Floats]:
        """Return each mutual information, and its gradient for each cell and code."""
        chances, amounts, gradients = softmax(logs, axis=1), [], []
        for joint in joints:
            both = joint.T @ chances + 1e-300
            lift = both / both.sum(axis=1, keepdims=True) / both.sum(axis=0)
            amounts.append(max(xlogy(both, lift).sum(), 0.0))
            gradients.append(joint / joint.sum(axis=1, keepdims=True) @ np.log(lift))
        return np.array(amounts), np.array(gradients)

    logs = rng.normal(size=(len(joints[0]), codes))
    amounts, gradients = at(logs)
    for part in (0.1, 0.3, 1.0):
        multipliers, rate = worth * [1, part, part], 1.0
        for _ in range(60):
            ahead = logs + rate * np.tensordot(multipliers, gradients, 1)
            ahead = np.maximum(ahead - ahead.max(axis=1, keepdims=True), -12.0)
            found = at(ahead)
            better = found[0] @ multipliers >= amounts @ multipliers
            if better:
                logs, (amounts, gradients) = ahead, found
            rate *= 1.3 if better else 0.4
    return softmax(logs, axis=1), amounts
