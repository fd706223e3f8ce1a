"""The likelihood-ratio attack of Carlini and others (2022)."""

from collections.abc import Callable

import numpy as np

from evenveil._base import Floats, Mask

_SURE = 1e-4
_POOLED_WEIGHT = 8


def log_odds(confidence: Floats) -> Floats:
    return np.asarray(np.log((confidence + _SURE) / (1 - confidence + _SURE)))


def likelihood_ratios(
    confidence: Floats,
    retrain: Callable[[Mask], Floats],
    pairs: int,
    generator: np.random.Generator,
) -> Floats:
    """Return how much likelier each row's `confidence` is if the row was trained on, in logs.

    `retrain` fits a shadow model on some rows, and gives its confidence in every row's label.
    Shadows come in `pairs` that split the rows, so each row is inside half of them.
    """
    inside, outside = np.empty((2, pairs, len(confidence)))
    for pair in range(pairs):
        half = generator.permutation(len(confidence)) < len(confidence) // 2
        first, second = log_odds(retrain(half)), log_odds(retrain(~half))
        inside[pair], outside[pair] = np.where(half, [first, second], [second, first])
    seen = log_odds(confidence)
    return _log_density(seen, inside) - _log_density(seen, outside)


def _log_density(seen: Floats, samples: Floats) -> Floats:
    """Fit a normal to each row. A few samples say little of its spread, so the rows share."""
    own, weight = samples.var(axis=0, ddof=1), len(samples) - 1
    variance = (weight * own + _POOLED_WEIGHT * own.mean()) / (weight + _POOLED_WEIGHT) + 1e-9
    return np.asarray(-((seen - samples.mean(axis=0)) ** 2 / variance + np.log(variance)) / 2)
