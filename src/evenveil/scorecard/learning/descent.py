"""Noisy full-batch gradient descent."""

import math
from collections.abc import Callable
from typing import Protocol

import numpy as np

from evenveil._base.types import Floats, Ints
from evenveil.privacy.accountant.gaussian import Budget, RowVectors

STEP = "Learn the scorecard"
CLIP = 0.45
MOMENTUM = 0.8
_CHANCE = 0.008
_FEWEST_STEPS = 32


class Rows(RowVectors, Protocol):
    """Rows as vectors of `width` entries and about unit length, made from `terms` columns."""

    @property
    def width(self) -> int: ...

    @property
    def terms(self) -> int: ...

    def scores(self, weights: Floats) -> Floats: ...


class Loss(Protocol):
    """`steering` is the part of the descent's budget that the loss spends to adapt itself."""

    steering: float

    def slopes(self, scores: Floats) -> Floats:
        """Return the slope of each row's loss, from that row and released values alone."""

    def steer(self, share: float, scores: Floats) -> None: ...


class LogisticLoss:
    steering = 0.0

    def __init__(self, labels: Ints | Floats) -> None:
        self._labels = labels.astype(np.float64)

    def slopes(self, scores: Floats) -> Floats:
        return logistic(scores) - self._labels

    def steer(self, share: float, scores: Floats) -> None:
        """This loss is fixed."""


def logistic(scores: Floats) -> Floats:
    """Return 1/(1+exp(-scores)), several times faster than SciPy's expit."""
    chances = np.exp(np.minimum(-scores, 700.0))
    chances += 1.0
    return np.reciprocal(chances, out=chances)


def stride(signal: float, rows: float, terms: int, curvature: float) -> tuple[float, float]:
    """Return what the steps' rates should add up to, and the largest rate that is safe."""
    limits = (1050 * (signal / 4000) ** 0.85, _CHANCE * rows * max(terms, 3))
    distance = (0.18 / curvature) ** 0.5 / math.hypot(*(1 / limit for limit in limits))
    return distance, 25 * 0.18 / max(curvature, 0.1)


def schedule(
    signal: float, rows: float, terms: int, curvature: float, fewest: int = _FEWEST_STEPS
) -> tuple[int, float]:
    """Return the number of steps and their rate."""
    distance, largest = stride(signal, rows, terms, curvature)
    steps = 2 * int(np.clip(distance / largest / 2, fewest // 2, 50))
    return steps, min(distance / steps, largest)


def descend(
    budget: Budget,
    share: float,
    design: Rows,
    loss: Loss,
    start: Floats,
    rows: float,
    curvature: float,
    tick: Callable[[float], None] = lambda _: None,
    *,
    name: str = STEP,
    clip: float = CLIP,
    fewest: int = _FEWEST_STEPS,
    exposed: Callable[[Floats], Floats] | None = None,
) -> Floats:
    """Return the weights of `design` to add to the scores `start`.

    Privacy argument. Each step reads the rows through `Budget.clipped_sum`, at an equal part of
    `share`. The number of steps, their size and the divisor come from `rows` and `curvature`,
    which are released estimates. `exposed` gives the slopes of a further loss that reads nothing
    protected, and so gets neither clipping nor noise.

    Stopping early is the only regulariser, so the distance travelled grows with the ratio of
    signal to noise, up to where it would fit chance in the labels. The result is the average of
    the second half of the path.
    """
    steps, rate = schedule(rows / budget.sigma(share), rows, design.terms, curvature, fewest)
    for_gradient = share * (1 - loss.steering) / steps

    weights, velocity, total, last = np.zeros((4, design.width))
    for step in range(steps):
        scores = start + design.scores(weights + MOMENTUM * velocity)
        if loss.steering and step % 2:
            loss.steer(2 * share * loss.steering / steps, scores)
        gradient = budget.clipped_sum(name, for_gradient, design, loss.slopes(scores), clip) / rows
        if exposed is not None:
            gradient += design.weighted_sum(exposed(scores)) / rows
        if gradient @ last < -0.5 * np.linalg.norm(gradient) * np.linalg.norm(last):
            rate *= 0.7  # the steps overshoot, as they do where columns repeat one another
        last = gradient
        velocity = MOMENTUM * velocity - rate * gradient
        weights = weights + velocity
        if step >= steps // 2:
            total += weights
        tick((step + 1) / steps)
    return np.asarray(total / (steps // 2))
