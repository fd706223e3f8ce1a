"""Noisy full-batch gradient descent."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from evenveil._base import Floats, Ints
from evenveil.privacy.accountant.gaussian import GaussianAccountant, RowVectors

STEP = "Learn the scorecard"
CLIP = 0.45  # on a row's gradient, which is at most 1 long; only large errors reach it
MOMENTUM = 0.8

# How far to go. These are empirical, and benchmarks/training_accuracy.py shows their effect.
_DISTANCE, _AT_SIGNAL, _DISTANCE_POWER = 1_050, 4_000, 0.85  # as far as the noise allows
_CHANCE, _FEWEST_TERMS = 0.008, 3  # for each row and term, before chance in the labels is fitted
_USUAL_CURVATURE, _LEAST_CURVATURE = 0.18, 0.1  # the variance of a label that 1 row in 4 has; in 9
_SAFE_RATE = 25  # at the usual curvature
_FEWEST_STEPS, _MOST_STEPS = 32, 100
_OVERSHOT, _SHRINK = -0.5, 0.7  # the cosine of two gradients under which the rate shrinks so


class DesignMatrix(RowVectors, Protocol):
    """Rows as vectors of `width` entries and about unit length, made from `terms` columns."""

    @property
    def width(self) -> int: ...

    @property
    def terms(self) -> int: ...

    def scores(self, weights: Floats) -> Floats: ...


@dataclass(frozen=True)
class _Outer:
    """Where a row has several scores: its vector times each of its `gradients`, end to end."""

    design: DesignMatrix
    gradients: Floats

    @property
    def norms(self) -> Floats:
        return np.asarray(self.design.norms * np.linalg.norm(self.gradients, axis=1))

    def weighted_sum(self, weights: Floats) -> Floats:
        return self.design.weighted_sum(weights[:, None] * self.gradients)


class Loss(Protocol):
    """`dual_share` is the part of the descent's budget that the loss spends to adapt itself."""

    dual_share: float

    def gradients(self, scores: Floats) -> Floats:
        """Return the gradient of each row's loss, from that row and released values alone."""

    def dual_step(self, share: float, scores: Floats) -> None: ...


class LogisticLoss:
    dual_share = 0.0

    def __init__(self, labels: Ints | Floats) -> None:
        self._labels = labels.astype(np.float64)

    def gradients(self, scores: Floats) -> Floats:
        return logistic(scores) - self._labels

    def dual_step(self, share: float, scores: Floats) -> None:
        """This loss is fixed."""


def logistic(scores: Floats) -> Floats:
    """Return 1/(1+exp(-scores)), several times faster than SciPy's expit."""
    chances = np.exp(np.minimum(-scores, 700.0))
    chances += 1.0
    return np.reciprocal(chances, out=chances)


def distance_to_go(signal: float, rows: float, terms: int, curvature: float) -> tuple[float, float]:
    """Return what the steps' rates should add up to, and the largest rate that is safe.

    Stopping early is the only regulariser, so the distance grows with the `signal`, which is the
    ratio of rows to noise, up to where it would fit chance in the labels.
    """
    by_noise = _DISTANCE * (signal / _AT_SIGNAL) ** _DISTANCE_POWER
    by_chance = _CHANCE * rows * max(terms, _FEWEST_TERMS)
    distance = (_USUAL_CURVATURE / curvature) ** 0.5 / math.hypot(1 / by_noise, 1 / by_chance)
    return distance, _SAFE_RATE * _USUAL_CURVATURE / max(curvature, _LEAST_CURVATURE)


@dataclass(frozen=True)
class StepSchedule:
    """So many `steps`, of which the last are `averaged`.

    While the gradients agree, the `rate` is multiplied by `growth`, up to `highest`.
    """

    steps: int
    rate: float
    averaged: int
    growth: float = 1.0
    highest: float = math.inf


def step_schedule(
    signal: float,
    rows: float,
    terms: int,
    curvature: float,
    fewest: int = _FEWEST_STEPS,
    farthest: float = math.inf,
) -> StepSchedule:
    distance, largest = distance_to_go(signal, rows, terms, curvature)
    distance = min(distance, farthest)
    half = int(np.clip(distance / largest / 2, fewest // 2, _MOST_STEPS // 2))
    return StepSchedule(2 * half, min(distance / (2 * half), largest), half)


class Descended(NamedTuple):
    """The averaged `weights`, the `time` that plain gradient flow would take to get as far, and the
    last `rate`."""

    weights: Floats
    time: float
    rate: float


def nesterov(
    gradient_at: Callable[[int, Floats], Floats], width: int, schedule: StepSchedule
) -> Descended:
    """Follow the released gradient of each step, with momentum (Nesterov 1983)."""
    steps, rate, averaged = schedule.steps, schedule.rate, schedule.averaged
    weights, velocity, total, last = np.zeros((4, width))
    speed = time = 0.0
    for step in range(steps):
        gradient = gradient_at(step, weights + MOMENTUM * velocity)
        if gradient @ last < _OVERSHOT * np.linalg.norm(gradient) * np.linalg.norm(last):
            rate *= _SHRINK  # as happens where columns repeat one another
        elif step:
            rate = min(schedule.growth * rate, schedule.highest)
        last, velocity = gradient, MOMENTUM * velocity - rate * gradient
        weights = weights + velocity
        speed = MOMENTUM * speed + rate  # the velocity under a constant gradient
        time += speed * min((steps - step) / averaged, 1.0)
        if step >= steps - averaged:
            total += weights
    return Descended(np.asarray(total / averaged), time, rate)


def noisy_gradient(
    budget: GaussianAccountant,
    share: float,
    design: DesignMatrix,
    loss: Loss,
    scores: Floats,
    step: int,
    reach: Floats | None = None,
    name: str = STEP,
    clip: float = CLIP,
) -> Floats:
    """Spend `share` on the sum of the rows' gradients, and at every other `step` on the loss's own.

    With a `reach` for each row, its error is first clamped to the clip and multiplied by that.
    """
    if loss.dual_share and step % 2:
        loss.dual_step(2 * share * loss.dual_share, scores)
    share, gradients = share * (1 - loss.dual_share), loss.gradients(scores)
    if gradients.ndim > 1:
        return budget.clipped_sum(
            name, share, _Outer(design, gradients), np.ones(len(scores)), clip
        )
    if reach is not None:
        gradients = gradients.clip(-clip, clip)
        gradients *= reach
    return budget.clipped_sum(name, share, design, gradients, clip)


def descend(
    budget: GaussianAccountant,
    share: float,
    design: DesignMatrix,
    loss: Loss,
    start: Floats,
    rows: float,
    curvature: float,
    tick: Callable[[float], None] = lambda _: None,
    *,
    name: str = STEP,
    clip: float = CLIP,
    fewest: int = _FEWEST_STEPS,
    farthest: float = math.inf,
    exposed: Callable[[Floats], Floats] | None = None,
) -> Floats:
    """Return the weights of `design` to add to the scores `start`.

    Privacy argument. Each step reads the rows through `GaussianAccountant.clipped_sum`, at an equal
    part of `share`. The number of steps, their size and the divisor come from `rows` and
    `curvature`, which are released estimates. `exposed` gives the gradients of a further loss that
    reads nothing protected, and so gets neither clipping nor noise.
    """
    schedule = step_schedule(
        rows / budget.sigma(share), rows, design.terms, curvature, fewest, farthest
    )
    each = share / schedule.steps

    def gradient_at(step: int, weights: Floats) -> Floats:
        scores = start + design.scores(weights)
        total = noisy_gradient(budget, each, design, loss, scores, step, None, name, clip)
        if exposed is not None:
            total += design.weighted_sum(exposed(scores))
        tick((step + 1) / schedule.steps)
        return total / rows

    return nesterov(gradient_at, design.width, schedule).weights
