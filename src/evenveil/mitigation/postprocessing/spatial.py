"""Scores that do not depend unfairly on place."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np
from scipy.optimize import lsq_linear
from scipy.special import expit

from evenveil._base import Floats, InputError, Ints, check_number, settings
from evenveil.mitigation.core.batch import Batch
from evenveil.mitigation.core.context import MitigationContext
from evenveil.mitigation.core.state import Wrapped
from evenveil.mitigation.core.tree_growing import grow
from evenveil.mitigation.postprocessing.scored import PostProcessor, log_odds
from evenveil.store.trees import Trees


@dataclass(frozen=True)
class Located(Wrapped):
    """These `entries` of the features are a row's coordinates."""

    entries: Ints

    def is_valid(self) -> bool:
        inside = bool(np.all((self.entries >= 0) & (self.entries < self.width)))
        return inside and self.entries.ndim == 1


@settings
class Spatial(PostProcessor):
    locations: Sequence[str] | None = None
    _groups: ClassVar[str] = "unused"

    def _entries(self, context: MitigationContext) -> Ints:
        features = context.describe()
        numeric = [column.bins.name for column in features.columns if column.numeric]
        entries = features.entries(self.locations or numeric, numbers=True)
        if not len(entries):
            raise InputError("No column holds numbers that could be coordinates.")
        return entries


@dataclass(frozen=True)
class Polynomial(Located):
    """Coordinates, times `stretch` plus `shift`, or their length if `radial`, become x in [0, 1].

    The score is `intercept` plus `coefficients[coordinate, power - 1]` times each power of x.
    """

    stretch: Floats
    shift: Floats
    radial: bool
    coefficients: Floats
    intercept: float

    def is_valid(self) -> bool:
        count, shaped = len(self.entries), self.coefficients.ndim == 2
        shaped &= self.stretch.shape == self.shift.shape == (count,)
        return (
            super().is_valid()
            and shaped
            and len(self.coefficients) == (1 if self.radial else count)
        )

    def powers(self, matrix: Floats) -> Floats:
        points = matrix[:, self.entries] * self.stretch + self.shift
        points = np.linalg.norm(points, axis=1)[:, None] if self.radial else points
        powers = points.clip(0, 1)[..., None] ** np.arange(1, self.coefficients.shape[1] + 1)
        return np.asarray(powers.reshape(len(matrix), self.coefficients.size))


@settings
class FairPolynomial(Spatial):
    """Replace a model's scores by a c-fair polynomial of place (Shaham, Ghinita and Shahabi 2022).

    Any two scores then differ by at most `constant` times the distance between the rows, once the
    map's longer side is scaled to 1. `locations` names the columns of plane coordinates. With a
    `reference` point, only the distance to it counts, and the farthest row is scaled to 1. By
    default, every numeric column is a coordinate, each scaled by its own range. `degree` is that of
    the polynomial.
    """

    reference: Sequence[float] | None = None
    constant: float = 1.0
    degree: int = 3
    _state: Polynomial = field(init=False)

    def _check(self) -> None:
        super()._check()
        check_number("constant", self.constant, 1e-9)
        check_number("degree", self.degree, 1, 20)
        if self.reference is not None and np.size(self.reference) != np.size(self.locations or []):
            raise InputError("reference needs one number for each column of locations.")

    def _learn(self, context: MitigationContext) -> Polynomial:
        scored, entries, features = self._score(context), self._entries(context), context.describe()
        scale, centre = features.scale[entries], features.centre[entries]
        points = context.matrix[:, entries] * scale + centre
        origin, span = points.min(axis=0), np.ptp(points, axis=0)
        if self.reference is not None:
            origin = np.ravel(self.reference).astype(np.float64)
            span = np.linalg.norm(points - origin, axis=1).max(keepdims=True)
        span = span.max(keepdims=True) if self.locations else span
        span = np.where(span > 0, span, 1.0)
        count, n = 1 if self.reference is not None else len(entries), self.degree
        state = Polynomial(
            entries=entries,
            stretch=scale / span,
            shift=(centre - origin) / span,
            radial=self.reference is not None,
            coefficients=np.zeros((count, n)),
            intercept=0.0,
            **context.wrapping(scored.model),
        )
        # With these bounds, no coordinate's gradient exceeds constant/√count anywhere on [0, 1].
        limits = 6 * np.arange(1, n + 1) * self.constant / (n * (n + 1) * (2 * n + 1) * count**0.5)
        powers, limits = state.powers(context.matrix[scored.rows]), np.tile(limits, count)
        means = powers.mean(axis=0)
        basis, upper = np.linalg.qr(powers - means)
        found = lsq_linear(upper, basis.T @ scored.scores, (-limits, limits), "bvls").x
        found = found.clip(-limits, limits)
        intercept = float(scored.scores.mean() - means @ found)
        return replace(state, coefficients=found.reshape(count, n), intercept=intercept)

    def _scores(self, batch: Batch) -> Floats:
        state = self._state
        return (state.powers(batch.matrix) @ state.coefficients.ravel() + state.intercept).clip(
            0, 1
        )


@dataclass(frozen=True)
class Regions(Located):
    """The leaves of `tree` are the regions, and its values are added to the log-odds."""

    tree: Trees

    def is_valid(self) -> bool:
        shaped = self.tree.roots.shape == self.tree.base.shape == (1,)
        return super().is_valid() and shaped and self.tree.width == len(self.entries)


@settings
class FairRegions(Spatial):
    """Divide the map into regions, and calibrate a model in each (after Shaham, Ghinita and
    Shahabi 2023).

    A k-d tree of `max_depth` levels cuts the `locations` in turn, each time where both sides carry
    the same miscalibration. The paper then retrains with the region as a feature; here each region
    shifts the log-odds, so that `prefit` works. By default, every numeric column is a coordinate.
    """

    max_depth: int = 6
    min_samples_leaf: int = 50
    _state: Regions = field(init=False)

    def _check(self) -> None:
        super()._check()
        check_number("max_depth", self.max_depth, 1, 20)
        check_number("min_samples_leaf", self.min_samples_leaf, 1)

    def _learn(self, context: MitigationContext) -> Regions:
        scored, entries = self._score(context), self._entries(context)
        points, odds = context.matrix[scored.rows][:, entries], log_odds(scored.scores)
        residuals = scored.labels - scored.scores

        def merit(left: Floats, whole: Floats, level: int) -> Floats:
            # Where the residuals cancel out, every cut ties. Chance then counts as an error too.
            sides = [
                np.sqrt(np.square(s[..., 0]) + s[..., 1].clip(0)) for s in (left, whole - left)
            ]
            even = 1 - np.abs(sides[0] - sides[1]) / (sides[0] + sides[1] + 1e-9)
            balanced = np.minimum(left[..., 2], whole[2] - left[..., 2]) >= whole[2] / 4
            turn = (level - np.arange(len(left))[:, None] - 1) % len(left)
            return np.asarray((even + 1 + 2 * turn) * balanced)

        sums = np.column_stack([residuals, np.square(residuals), np.ones(len(points))])
        tree, leaves = grow(points, sums, merit, self.max_depth, self.min_samples_leaf)
        shifts = _shifts(odds, scored.labels, leaves, len(tree.left))
        tree = replace(tree, values=shifts[:, None])
        return Regions(entries=entries, tree=tree, **context.wrapping(scored.model))

    def _scores(self, batch: Batch) -> Floats:
        shifts = self._state.tree.outputs(batch.matrix[:, self._state.entries])[:, 0]
        return np.asarray(expit(log_odds(batch.scores) + shifts))

    def regions(self, X: Any) -> Ints:
        """Return a number for each row's region."""
        points, tree = Batch(self, X, None, None).matrix[:, self._state.entries], self._state.tree
        return np.searchsorted(np.flatnonzero(tree.left < 0), tree.leaves(points, tree.roots[0]))


def _shifts(odds: Floats, labels: Ints, leaves: Ints, count: int) -> Floats:
    """Fit each region's shift, shrunk as far as the regions differ by chance alone."""
    shifts, firmness = np.zeros(count), None
    for _ in range(25):
        chances = expit(odds + shifts[leaves])
        surplus = np.bincount(leaves, labels - chances, count)
        sway = np.bincount(leaves, chances * (1 - chances), count)
        if firmness is None:
            firmness = np.square(sway).sum() / max((np.square(surplus) - sway).sum(), 1e-9) + 1e-9
        shifts += np.clip((surplus - firmness * shifts) / (sway + firmness), -1, 1)
    return shifts
