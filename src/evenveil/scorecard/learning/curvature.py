"""How a clipped loss bends, worked out from released values alone."""

from dataclasses import dataclass

import numpy as np

from evenveil.scorecard.learning.descent import CLIP, logistic

_NORMAL = np.linspace(-3, 3, 41)  # where a normal density is summed
_DENSITY = np.exp(-(_NORMAL**2) / 2) / np.exp(-(_NORMAL**2) / 2).sum()
_BISECTIONS, _FARTHEST, _SUREST = 16, 12.0, 1e-6
_LEAST = 0.25  # of the unclipped curvature, which is left however much is clipped


@dataclass(frozen=True)
class Curvature:
    """The mean `bend` of the clipped loss; the `variance` that one row's label leaves in a
    direction's estimate; and the score at which the loss is least, if all rows have it."""

    bend: float
    variance: float
    start: float


def logistic_curvature(positive_share: float, spread: float) -> Curvature:
    """Take the true log-odds to be normal, with this `spread`."""
    low, high = -_FARTHEST, _FARTHEST
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        true = logistic(middle + spread * _NORMAL).clip(_SUREST, 1 - _SUREST)
        low, high = (low, middle) if _DENSITY @ true > positive_share else (middle, high)
    # Clipping weakens the pull of the rarer label, so the loss is least at a surer chance.
    rarer = np.minimum(true, 1 - true)
    fitted = np.minimum(rarer * CLIP / (1 - rarer), rarer)
    felt = (1 - rarer) * (fitted < CLIP) + rarer * (1 - fitted < CLIP)
    plain = float(_DENSITY @ (rarer * (1 - rarer)))
    start = np.where(true < 0.5, 1, -1) * np.log(fitted / (1 - fitted))
    bend = max(float(_DENSITY @ (fitted * (1 - fitted) * felt)), _LEAST * plain)
    squares = (1 - rarer) * np.minimum(fitted, CLIP) ** 2 + rarer * np.minimum(
        1 - fitted, CLIP
    ) ** 2
    return Curvature(bend, float(_DENSITY @ squares) / bend**2, float(_DENSITY @ start))
