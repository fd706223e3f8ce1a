"""Take what noise can be taken out of a table of counts. All of it is post-processing."""

import numpy as np

from evenveil._base import Floats
from evenveil.metrics.counts import NEGATIVE, POSITIVE, Counts
from evenveil.privacy.discovery.grid import plausible

# All of these are empirical.
_MISFIT = 0.25  # how far, relatively, a group's true count is expected to stray from the model
_CLEAR = 18  # a group counts half towards the shape where its squared rows are so many variances
_TILTS, _USUAL_TILT = np.linspace(-8, 8, 65), 2.5  # in log-odds across the bins, and their prior
_FLOOR, _LEAST_TOTAL = 0.1, 0.5  # in deviations of the noise: of a pooled bin, and of a group
_LEAST_OF_MODEL = 0.05  # no estimate is less of the model's, so none is 0


def estimated(counts: Counts) -> Floats:
    """Return positive estimates of `values[group, label, bin]`, whether or not there is noise."""
    return smoothed(counts) if counts.noisy else counts.values[:, :2] + 1e-12


def smoothed(counts: Counts) -> Floats:
    """Return positive estimates of `values[group, label, bin]` for the two labels.

    Each group and label is modelled as that label's scores over all n_groups, tilted towards high
    or low bins. A cell then moves from its noisy count towards the model as far as the noise
    outweighs the model's error: hardly at all in a large group, most of the way in a small one.
    """
    values = counts.values[:, [NEGATIVE, POSITIVE]]
    variance = counts.variance[:, [NEGATIVE, POSITIVE]] + 1e-9
    sigma = float(np.sqrt(variance.mean()))
    n_groups, _, bins = values.shape
    # A group that holds little but noise should not blur the shape that all are compared with.
    sizes = np.maximum(values.sum(axis=(1, 2)), 0) + 1e-9
    trust = sizes**2 / (sizes**2 + _CLEAR * bins * sigma**2)
    pooled = np.tensordot(trust / trust.max(), values, 1)
    pooled = (
        np.stack([plausible(row, max(row.sum(), 1.0)) for row in pooled]) + _FLOOR * sigma + 1e-3
    )

    shapes = pooled[:, None, :] * np.exp(np.outer(_TILTS, np.linspace(-0.5, 0.5, bins)))
    shapes /= shapes.sum(axis=-1, keepdims=True)
    model = np.empty_like(values)
    for group_id in range(n_groups):
        seen, noise = values[group_id][:, None, :], variance[group_id][:, None, :]
        rough = np.maximum((seen * shapes).sum(-1) / np.square(shapes).sum(-1), 0)[..., None]
        spread = noise + _scatter(rough * shapes)
        totals = (seen * shapes / spread).sum(-1) / (shapes**2 / spread).sum(-1)
        fitted = np.maximum(totals, _LEAST_TOTAL * sigma + 1e-3)[..., None] * shapes
        misfit = (np.square(seen - fitted) / spread + np.log(spread)).sum(-1)
        misfit += (_TILTS / _USUAL_TILT) ** 2
        belief = np.exp((misfit.min(axis=1, keepdims=True) - misfit) / 2)
        model[group_id] = np.einsum(
            "lt,ltb->lb", belief / belief.sum(axis=1, keepdims=True), fitted
        )

    scatter = _scatter(np.maximum(model, values - 2 * sigma))
    return np.maximum(
        model + scatter / (scatter + variance) * (values - model), _LEAST_OF_MODEL * model
    )


def _scatter(expected: Floats) -> Floats:
    return expected + np.square(_MISFIT * expected)
