"""Take what noise can be taken out of a table of counts. All of it is post-processing."""

import numpy as np

from evenveil._base.types import Floats
from evenveil.metrics.counts import NEGATIVE, POSITIVE, Counts
from evenveil.privacy.discovery.grid import plausible

_MISFIT = 0.25  # how far, relatively, a group's true count is expected to stray from the model


def smoothed(counts: Counts) -> Floats:
    """Return positive estimates of `values[slot, label, bin]` for the two labels.

    Each slot and label is modelled as that label's scores over all slots, tilted towards high or
    low bins. A cell then moves from its noisy count towards the model as far as the noise
    outweighs the model's error: hardly at all in a large group, most of the way in a small one.
    """
    values = counts.values[:, [NEGATIVE, POSITIVE]]
    variance = counts.variance[:, [NEGATIVE, POSITIVE]] + 1e-9
    sigma = float(np.sqrt(variance.mean()))
    slots, _, bins = values.shape
    # A slot that holds little but noise should not blur the shape that all are compared with.
    sizes = np.maximum(values.sum(axis=(1, 2)), 0) + 1e-9
    trust = sizes**2 / (sizes**2 + 18 * bins * sigma**2)
    pooled = np.tensordot(trust / trust.max(), values, 1)
    pooled = np.stack([plausible(row, max(row.sum(), 1.0)) for row in pooled]) + 0.1 * sigma + 1e-3

    tilts = np.linspace(-8, 8, 65)
    shapes = pooled[:, None, :] * np.exp(np.outer(tilts, np.linspace(-0.5, 0.5, bins)))
    shapes /= shapes.sum(axis=-1, keepdims=True)
    model = np.empty_like(values)
    for slot in range(slots):
        seen, noise = values[slot][:, None, :], variance[slot][:, None, :]
        rough = np.maximum((seen * shapes).sum(-1) / np.square(shapes).sum(-1), 0)[..., None]
        spread = noise + _scatter(rough * shapes)
        totals = (seen * shapes / spread).sum(-1) / (shapes**2 / spread).sum(-1)
        fitted = np.maximum(totals, 0.5 * sigma + 1e-3)[..., None] * shapes
        misfit = (np.square(seen - fitted) / spread + np.log(spread)).sum(-1) + (tilts / 2.5) ** 2
        belief = np.exp((misfit.min(axis=1, keepdims=True) - misfit) / 2)
        model[slot] = np.einsum("lt,ltb->lb", belief / belief.sum(axis=1, keepdims=True), fitted)

    scatter = _scatter(np.maximum(model, values - 2 * sigma))
    return np.maximum(model + scatter / (scatter + variance) * (values - model), 0.05 * model)


def _scatter(expected: Floats) -> Floats:
    return expected + np.square(_MISFIT * expected)
