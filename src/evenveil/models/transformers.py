"""A private encoder, scaler and principal component analysis.

What they learn is released. The rows that they pass on are still raw: only a private step may
follow, and its ε is added to theirs.
"""

import math
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from evenveil._base import Floats, InputError, check_number, settings
from evenveil.models.base import Learner
from evenveil.models.context import MAX_WIDTH, LearnerContext, LearnerState
from evenveil.models.space import numeric_entries, slack
from evenveil.privacy import allocation
from evenveil.privacy.mechanisms.moments import release_moments, unit_moments


@dataclass(frozen=True)
class Affine(LearnerState):
    """A row becomes its entries less `centre`, times `scale`, and then along each of `axes`.

    `variances` has that of each axis, and last the total.
    """

    centre: Floats
    scale: Floats
    axes: Floats | None = None
    variances: Floats | None = None

    def is_valid(self) -> bool:
        shape = (self.encoding.width,)
        if self.axes is not None and (
            self.axes.shape[1:] != shape
            or getattr(self.variances, "shape", 0) != (len(self.axes) + 1,)
        ):
            return False
        return self.centre.shape == self.scale.shape == shape and bool(np.all(self.scale > 0))


@settings
class _Transformer(TransformerMixin, Learner):  # type: ignore[misc]
    _state: Affine = field(init=False)
    _supervised: ClassVar[bool] = False

    def transform(self, X: Any) -> Floats:
        """Return each row as numbers, which depend on that row alone."""
        table, state = self._table(X), self._state
        rows = (state.encoding.vectors(table) - state.centre) * state.scale
        return rows if state.axes is None else rows @ state.axes.T

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[Any]:
        """Name the columns that `transform` returns."""
        check_is_fitted(self)
        state = self._state
        if input_features is not None and len(input_features) != self.n_features_in_:
            raise InputError("input_features should have length equal to the number of features.")
        if state.axes is not None:
            return np.array([f"component {n + 1}" for n in range(len(state.axes))], dtype=object)
        return np.array(state.encoding.names, dtype=object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64"]
        return tags


@settings
class PrivateEncoder(_Transformer):
    """Turn a raw table into numbers: a 0/1 column for each category, and numbers in their units.

    Numbers are clamped to their range. A missing one gets the mean or, if many are missing, the
    low end and a flag. Rare categories get no column, and a column with nothing common is left out.

    Privacy argument. It holds only the encoding, which is declared or discovered through noisy
    histograms (`evenveil.privacy.discovery.columns`).
    """

    def _learn(self, context: LearnerContext, y: Any) -> Affine:
        origins, spans = context.encode(3.0).units
        return Affine(**context.done(), centre=-origins / spans, scale=spans)


@settings
class PrivateScaler(_Transformer):
    """Encode as `PrivateEncoder` does, and give each number a mean of 0 and a deviation of 1.

    Privacy argument. After the encoding, each of d numbers lies in [-1, 1] as x and as 2x² - 1.
    The rows are read through one noisy sum of these and of a count: a row adds at most 2d + 1 in
    the L1 norm, and the root of that in the L2 norm.

    Attributes
    ----------
    mean_, scale_
        What is subtracted from each output column and what it is divided by, in its own units.
    """

    def _learn(self, context: LearnerContext, y: Any) -> Affine:
        encoding = context.encode(1.5)
        numeric = numeric_entries(encoding)
        centre, scale = np.zeros(encoding.width), np.ones(encoding.width)
        centre[numeric], scale[numeric] = _standardised(
            context, context.budget.left, encoding.vectors(context.table)[:, numeric]
        )
        return Affine(**context.done(), centre=centre, scale=scale)

    def _adopt(self, state: Affine) -> Self:
        origins, spans = state.encoding.units
        self.mean_, self.scale_ = origins + spans * state.centre, spans / state.scale
        return super()._adopt(state)


@settings
class PrivatePCA(_Transformer):
    """Principal components of a raw table, encoded as by `PrivateEncoder`.

    Privacy argument. After the encoding, each row is centred by released means and shrunk to a
    public length. The rows are read through one noisy sum, for the mean, and one noisy matrix of
    second moments (Dwork, Talwar, Thakurta and Zhang 2014; see
    `evenveil.privacy.mechanisms.moments`).

    Parameters
    ----------
    n_components
        How many to keep; None keeps all. If there are fewer features, the rest are zero.
    standardize
        First give each number a deviation of 1. Otherwise numbers keep their units.

    Attributes
    ----------
    components_, explained_variance_, explained_variance_ratio_, mean_
        As in scikit-learn, over the features that `terms_` names.
    """

    n_components: int | None = None
    standardize: bool = False

    def _check(self) -> None:
        if self.n_components is not None:
            check_number("n_components", self.n_components, 1, MAX_WIDTH)

    def _learn(self, context: LearnerContext, y: Any) -> Affine:
        encoding, budget = context.encode(), context.budget
        entries, numeric = encoding.vectors(context.table), numeric_entries(encoding)
        centre, scale, variance = encoding.mean, encoding.units[1], encoding.variance
        centre[numeric], inverse = _standardised(
            context, allocation.STANDARDISING * budget.left, entries[:, numeric]
        )
        variance[numeric] = inverse**-2
        if self.standardize:
            scale[numeric] = inverse
        width, deviations = encoding.width, np.sqrt(variance + 1e-12) * scale
        length = 1.3 * slack(context.signal() / (width + 1)) * math.hypot(*deviations, 1e-30)
        l1 = float(np.where(numeric, 0.8 * deviations, 2 * variance).sum()) + 1e-30
        l1 /= math.hypot(*deviations, 1e-30)
        kept = self.n_components or width
        axes, variances = np.zeros((kept, width)), np.zeros(kept + 1)
        if width:
            rows = (entries - centre) * (scale / length)
            noisy = release_moments(budget, "Release the covariance", budget.left, rows, 1.0, l1)
            values, vectors = np.linalg.eigh(noisy.arrays[0] * length**2 / context.rows)
            values, vectors = np.maximum(values[::-1], 0.0), vectors.T[::-1][:kept]
            largest = vectors[np.arange(len(vectors)), np.abs(vectors).argmax(axis=1)]
            axes[:width] = vectors * np.sign(largest)[:, None]
            variances[: len(vectors)], variances[-1] = values[:kept], values.sum()
        return Affine(**context.done(), centre=centre, scale=scale, axes=axes, variances=variances)

    def _adopt(self, state: Affine) -> Self:
        if state.variances is None:
            raise ValueError("there are no components")
        origins, spans = state.encoding.units
        self.mean_, self.components_ = origins + spans * state.centre, state.axes
        self.explained_variance_ = state.variances[:-1]
        self.explained_variance_ratio_ = state.variances[:-1] / max(state.variances[-1], 1e-300)
        self.terms_ = np.array(state.encoding.names, dtype=object)
        return super()._adopt(state)


def _standardised(context: LearnerContext, share: float, entries: Floats) -> tuple[Floats, Floats]:
    """Release the mean of each column of numbers in [0, 1], and one over its deviation."""
    means, squares, doubt = unit_moments(context.budget, share, 2 * entries - 1)
    return (means + 1) / 2, 2 / np.sqrt(np.maximum(squares - means**2, doubt + 1e-12))
