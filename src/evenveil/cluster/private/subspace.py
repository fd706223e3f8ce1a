"""Private subspaces, one for each cluster."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from sklearn.utils import check_random_state

from evenveil._base import Floats, InputError, Ints, check_number, settings, warn
from evenveil.cluster.base import Clusters
from evenveil.cluster.private.base import PrivatePlacer
from evenveil.cluster.space import LARGEST, PointSpace
from evenveil.estimator.inputs import read_fit_inputs
from evenveil.privacy.accountant.base import Accountant, clip_rows
from evenveil.privacy.discovery.domains import count_rows, discover_notation
from evenveil.tables.schema import as_schema

MAX_WIDTH = 200
_STARTS, _EARLY, _LATE = 4, 4, 4


@dataclass(frozen=True)
class Subspaces(Clusters):
    bases: Floats

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.bases.ndim != 3 or self.bases.shape[::2] != self.centres.shape:
            raise ValueError("the subspaces do not fit the columns")


@settings
class PrivateSubspaceClustering(PrivatePlacer):
    """Subspaces through the origin that the rows lie near, under differential privacy.

    This is the noisy k-plane method of Wang, Wang and Singh (2015). Their Gibbs sampler is left
    out: its guarantee needs exact samples, which a finite chain does not give. Only a row's
    direction counts, so no ranges are needed. A cell that is no number counts as 0.

    Privacy argument. Each row is scaled to length 1, and joins the one cluster whose released
    subspace is nearest. Its outer product moves that cluster's second moments by 1 in the L2 norm,
    and by at most the number of columns in the L1 norm. The steps compose in the budget.

    Attributes
    ----------
    components_
        For each cluster, `n_components` orthonormal rows that span its subspace.
    """

    _state: Subspaces = field(init=False)
    n_clusters: int = field(default=2, kw_only=False)
    n_components: int = 1
    random_state: Any = None

    def fit(
        self, X: Any, y: Any = None, *, sensitive_features: Any = None, person: Any = None
    ) -> Self:
        """Learn the subspaces. No cell can make this fail. Sensitive columns are only left out."""
        schema, notes = as_schema(self.schema), list[str]()
        data = read_fit_inputs(X, None, sensitive_features, person, schema, supervised=False)
        names, random = data.inputs.features, check_random_state(self.random_state)
        check_number("n_clusters", self.n_clusters, 1, 100)
        if len(names) > MAX_WIDTH:
            raise InputError(f"X has {len(names):,} columns; the limit here is {MAX_WIDTH}.")
        check_number("n_components", self.n_components, 1, len(names))
        sampled = self._open(data, schema, "private subspace clustering")
        budget, table = sampled.budget, sampled.bound_contributions(data.table)
        rows = count_rows(budget, table)
        notation = discover_notation(budget, table, names, schema.notation, rows)
        reach = np.full(len(names), LARGEST)
        space = PointSpace(names, notation, -reach, reach, 0 * reach, np.ones(len(names)))
        points = space.points(table)
        points = clip_rows(points / np.linalg.norm(points, axis=1, keepdims=True).clip(1e-100), 1.0)

        shape, share = (self.n_clusters, len(names), self.n_components), budget.left / 2
        tried = []
        for _ in range(_STARTS):
            start = np.linalg.qr(random.standard_normal(shape))[0].mT
            tried.append(_refined(budget, points, start, _EARLY, share / _STARTS))
        best = max(tried, key=lambda pair: pair[1])[0]
        bases = _refined(budget, points, best, _LATE, share)[0]
        for note in notes:
            warn(note)
        origins = np.zeros(shape[:2])
        shared = (data.inputs, self._promise(sampled, data), space, origins, "means", ())
        return self._adopt(Subspaces(*shared, None, None, None, tuple(notes), bases))

    def _place(self, X: Any, sensitive_features: Any, members: Any = None) -> Ints:
        return _closest(self._read(X), self._state.bases)

    def _adopt(self, state: Any) -> Self:
        self.components_ = state.bases
        return super()._adopt(state)


def _closest(points: Floats, bases: Floats) -> Ints:
    return np.asarray(np.argmax([np.square(points @ b.T).sum(axis=1) for b in bases], axis=0))


def _refined(
    budget: Accountant, points: Floats, bases: Floats, steps: int, share: float
) -> tuple[Floats, float]:
    """Return the subspaces after some noisy steps, and how much of the rows they seem to hold."""
    clusters, size, width = bases.shape
    for _ in range(steps):
        labels = _closest(points, bases)
        parts = (points[labels == cluster] for cluster in range(clusters))
        exact = np.array([part.T @ part for part in parts])
        noisy = budget.perturb("Fit the subspaces", share / steps, exact, 1.0, width).arrays[0]
        values, vectors = np.linalg.eigh((noisy + noisy.mT) / 2)
        bases = np.ascontiguousarray(vectors[..., -size:].mT)
    return bases, float(values[:, -size:].sum())
