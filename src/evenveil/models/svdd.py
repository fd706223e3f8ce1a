"""Private support vector data description (Park, Choi, Byun, Lee and Park 2023)."""

import math
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import OutlierMixin
from sklearn.metrics import pairwise_distances_argmin

from evenveil._base import Floats, Ints, check_number, settings
from evenveil.models.base import Learner, PrivateClassifier, public_generator
from evenveil.models.context import LearnerContext, LearnerState
from evenveil.models.linear import check_waves
from evenveil.models.space import Waves, standard_scale
from evenveil.privacy.discovery.encoding import Encoding
from evenveil.privacy.mechanisms.erm import ball_centre
from evenveil.privacy.mechanisms.selection import quantile_of


@dataclass(frozen=True)
class Ball(LearnerState):
    """A row is inside if the dot product of its `waves` with `centre` is at least `level`."""

    waves: Waves
    centre: Floats
    level: float

    def is_valid(self) -> bool:
        return self.waves.fits(self.encoding) and self.centre.shape == (self.waves.width,)


@dataclass(frozen=True)
class Peaks(LearnerState):
    """A row gets the class `shares` of the nearest of `points`, after its entries are scaled."""

    scale: Floats
    points: Floats
    shares: Floats

    def is_valid(self) -> bool:
        shapes = [self.scale.shape, self.points.shape[1:], self.shares.shape]
        wanted = [(self.encoding.width,)] * 2 + [(len(self.points), len(self.labels))]
        return shapes == wanted and len(self.points) > 0


@settings
class _Description(Learner):
    nu: float = 0.5
    gamma: float | None = None
    n_components: int | None = None
    random_state: Any = None

    def _check(self) -> None:
        check_number("nu", self.nu, 1e-4, 1.0)
        check_waves(self.gamma, self.n_components, self.random_state)

    def _waves(
        self, context: LearnerContext, gamma: float | None, rng: np.random.Generator
    ) -> Waves:
        signal = self.nu * context.signal()
        count = self.n_components or int(np.clip(3 * math.sqrt(signal), 16, 400))
        return Waves.of(context.encoding, gamma, count, rng)

    def _centre(self, context: LearnerContext, part: float, rows: Floats) -> Floats:
        share, outside = part * context.budget.left, max(self.nu * context.rows, 1.0)
        centre = ball_centre(context.budget, "Find the centre", share, rows, outside)
        return centre / max(float(np.linalg.norm(centre)), 1.0)


@settings
class PrivateSVDD(OutlierMixin, _Description):  # type: ignore[misc]
    """Flag anomalies: rows outside a ball that holds most rows in a kernel's feature space.

    Privacy argument. The kernel is replaced by public random features of length 1, and the ball is
    solved in those. Its centre has an L2 sensitivity of 2/(`nu`·n), for a released estimate n of
    the number of rows (`evenveil.privacy.mechanisms.erm`). The radius is a private quantile of the
    rows' distances from the released centre. No support vector is kept.

    Parameters
    ----------
    nu
        The share of rows that pull on the centre. The noise goes with 1/`nu`.
    contamination
        The share of rows to leave outside the ball.
    gamma, n_components, random_state
        As for `PrivateSVM`.
    """

    contamination: float = 0.1
    _state: Ball = field(init=False)
    _supervised: ClassVar[bool] = False

    def score_samples(self, X: Any) -> Floats:
        """Return how typical each row is; lower is stranger."""
        entries = self._vectors(X)
        return self._state.waves.vectors(entries) @ self._state.centre

    def decision_function(self, X: Any) -> Floats:
        """Return `score_samples` less `offset_`, which is negative outside the ball."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any) -> Ints:
        """Return -1 for an anomaly and 1 for any other row."""
        return np.where(self.decision_function(X) < 0, -1, 1)

    def _check(self) -> None:
        super()._check()
        check_number("contamination", self.contamination, 1e-6, 0.5)

    def _learn(self, context: LearnerContext, y: Any) -> Ball:
        entries, budget = context.encode().vectors(context.table), context.budget
        waves = self._waves(context, self.gamma, public_generator(self.random_state))
        rows = waves.vectors(entries)
        centre = self._centre(context, 0.9, rows)
        reach = float(np.linalg.norm(centre)) + 1e-12
        scaled = (rows @ centre / reach + 1) / 2
        low = quantile_of(
            budget, "Find the radius", budget.left, scaled, self.contamination, 16_384
        )
        return Ball(**context.done(), waves=waves, centre=centre, level=(2 * low - 1) * reach)

    def _adopt(self, state: Ball) -> Self:
        self.offset_ = state.level
        return super()._adopt(state)


@settings
class PrivateSVDDClassifier(_Description, PrivateClassifier):
    """Climb the private support function to its peaks, and label each peak by the rows near it.

    Privacy argument. The centre is released as in `PrivateSVDD`. Climbs start from points drawn
    from the released marginals, never from rows, so the peaks are post-processing. A row then adds
    1 to the count of its class at its nearest peak, and every count gets noise, even an empty one.

    Parameters
    ----------
    nu, gamma, n_components, random_state
        As for `PrivateSVDD`. A larger `gamma` gives more peaks; None is 8 over the total variance.
    """

    _state: Peaks = field(init=False)

    def _learn(self, context: LearnerContext, y: Any) -> Peaks:
        labels, encoding = context.classes(y, self.pos_label), context.encode()
        entries, rng = encoding.vectors(context.table), public_generator(self.random_state)
        scale, budget, classes = 2 * standard_scale(encoding), context.budget, len(context.labels)
        gamma = self.gamma or 8 / max(float(encoding.variance @ scale**2), 1e-3)
        waves = self._waves(context, gamma, rng)
        centre = self._centre(context, 0.5, waves.vectors(entries))
        count = int(np.clip(context.signal() / classes / 8, 4, min(context.rows / 2 + 4, 500)))
        starts = _drawn(encoding, count, rng) * scale
        points = _peaks(starts, Waves(waves.frequencies / scale[:, None]), centre, gamma)
        cells = _nearest(entries * scale, points) * classes + labels
        noisy = budget.histograms("Label the peaks", budget.left, [(cells, len(points) * classes)])
        counts = noisy.arrays[0].reshape(-1, classes)
        totals = np.maximum(counts.sum(axis=0), 1.0)
        counts = np.maximum(counts, 0.0) + (1 + 2 * noisy.sigma) * totals / totals.sum()
        shares = counts / counts.sum(axis=1, keepdims=True)
        return Peaks(**context.done(), scale=scale, points=points, shares=shares)

    def _scores(self, X: Any) -> Floats:
        entries, state = self._vectors(X), self._state
        return state.shares[_nearest(entries * state.scale, state.points)]

    def _chances(self, scores: Floats) -> Floats:
        return scores


def _drawn(encoding: Encoding, count: int, rng: np.random.Generator) -> Floats:
    """Draw encoded rows whose columns are independent, each with its released marginal."""
    parts = [np.empty((count, 0))]
    for column in encoding.fields:
        chances = np.maximum(column.shares, 0.0)
        bins = rng.choice(len(chances), count, p=chances / chances.sum())
        parts.append(column.typical[bins])
    return np.hstack(parts)


def _peaks(points: Floats, waves: Waves, centre: Floats, gamma: float) -> Floats:
    """Take 20 small steps up the support function, and merge the points that meet on a grid."""
    on_cosines, on_sines = np.split(centre, 2)
    reach = 1 / math.sqrt(2 * gamma)
    for _ in range(20):
        angles = points @ waves.frequencies
        uphill = (np.cos(angles) * on_sines - np.sin(angles) * on_cosines) @ waves.frequencies.T
        lengths = np.linalg.norm(uphill, axis=1, keepdims=True)
        points = points + 0.04 * reach * uphill / (lengths + np.median(lengths) + 1e-300)
    _, firsts = np.unique(np.rint(points * 4 / reach), axis=0, return_index=True)
    return points[np.sort(firsts)]


def _nearest(rows: Floats, points: Floats) -> Ints:
    if not rows.size:
        return np.zeros(len(rows), dtype=np.intp)
    return np.asarray(pairwise_distances_argmin(rows, points))
