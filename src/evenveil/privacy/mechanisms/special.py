"""Mechanisms whose ε does not come from adding Laplace noise to a bounded result."""

import math

import numpy as np

from evenveil._base.types import Floats, Ints
from evenveil.privacy.accountant.base import CHOICE, Spending, finite
from evenveil.privacy.accountant.pure import PureBudget

_GRID = 1 << 24
_BATCH = 4_096
_CHANGE = 0.5  # a budget for `Terms.only` counts a changed value as two rows


def bounded_scale(sensitivity: float, epsilon: float, width: float) -> float:
    """Return the least scale at which Laplace noise, redrawn until in range, is ε-DP.

    Near an end less of the noise is in range, so the usual scale is too small (Holohan, Antonatos,
    Braghin and Mac Aonghusa 2018).
    """
    shift = min(sensitivity, width)

    def cost(scale: float) -> float:
        inside = -math.expm1(-shift / scale) - math.expm1((shift - width) / scale)
        return shift / scale + math.log(inside / -math.expm1(-width / scale))

    low, high = shift / epsilon, 2 * shift / epsilon
    for _ in range(50):
        middle = (low + high) / 2
        low, high = (low, middle) if cost(middle) <= epsilon else (middle, high)
    return high


def bounded_value(
    budget: PureBudget, name: str, value: float, sensitivity: float, low: float, high: float
) -> float:
    """Spend what is left on `value`, with Laplace noise that keeps it within [`low`, `high`].

    The noise is exact on a grid of 2⁻²⁴ of the sensitivity, which the budget's margin covers.
    """
    mechanism = "bounded Laplace noise, drawn exactly"
    epsilon = 1 / budget._spend(name, mechanism, budget.left, 1.0)
    cells = math.ceil((high - low) / min(sensitivity, high - low) * _GRID)
    step = (high - low) / cells
    scale = bounded_scale(sensitivity / step + 1, epsilon, cells)
    start = np.full(min(4 + int(4 * scale / cells), _BATCH), round((value - low) / step))
    while True:
        drawn = budget._noise.laplace(start, scale)
        inside = drawn[(drawn >= 0) & (drawn <= cells)]
        if len(inside):
            return min(low + float(inside[0]) * step, high)


def truth_rate(epsilon: float, options: int) -> float:
    """Return how often randomised response passes a value on, rather than a uniform draw."""
    return -math.expm1(-epsilon) / (1 + (options - 1) * math.exp(-epsilon))


def respond(budget: PureBudget, name: str, codes: Ints, options: int) -> Ints:
    """Spend what is left on randomised response (Warner 1965) to each code.

    A code is passed on with probability t and otherwise drawn uniformly, so an answer is at most
    1 + t·options/(1 - t) = exp(ε) times likelier under one code than under another. Rounding makes
    t smaller, never larger. A code out of range is always drawn.
    """
    epsilon = 1 / budget._spend(name, "randomised response", budget.left, _CHANGE)
    told = budget._noise.uniform(len(codes)) < truth_rate(epsilon, options) - 2**-50
    told &= (codes >= 0) & (codes < options)
    return np.where(told, codes, budget.deal(len(codes), options))


def quantile_of(
    budget: Spending, name: str, share: float, scaled: Floats, level: float, steps: int
) -> float:
    """Pick a quantile of values in [0, 1] from a public grid of `steps` (Smith 2011).

    Rows are rounded to the grid. A point scores minus the distance from `level`·n to the ranks
    that it holds. One row moves that by at most max(`level`, 1 - `level`).
    """
    cells = np.rint(np.clip(finite(scaled), 0, 1) * steps).astype(np.intp)
    ranks = np.append(0, np.cumsum(np.bincount(cells, minlength=steps + 1)))
    wanted = level * len(scaled)
    misses = np.maximum(np.maximum(ranks[:-1] - wanted, wanted - ranks[1:]), 0.0)
    return budget.choose(name, share, -misses, 2 * max(level, 1 - level)) / steps


def subset_logs(logs: Floats, size: int) -> Floats:
    """Return at [k, i] the log of the total weight of the k-subsets of items i and later.

    A subset weighs the product of its items' weights, whose logarithms are `logs`. Further axes
    of `logs` hold separate lists.
    """
    table = np.full((size + 1, len(logs) + 1, *logs.shape[1:]), -np.inf)
    table[0] = 0.0
    for held in range(1, size + 1):
        table[held, :-1] = np.logaddexp.accumulate((logs + table[held - 1, 1:])[::-1])[::-1]
    return table


def choose_subset(budget: PureBudget, name: str, scores: Floats, size: int) -> list[int]:
    """Spend what is left on picking `size` items, with chance ∝ exp(ε · their total score).

    Scores lie in [0, 1]. Changing one moves the totals of all subsets that hold it by the same
    amount, at most 1, and the others not at all: the swing is 1. Members are drawn in order, each
    from its exact conditional law, which drawing one item `size` times over would not give.
    """
    logs = scores / budget._spend(name, CHOICE, budget.left, _CHANGE)
    table, picked, start = subset_logs(logs, size), [], 0
    for left in range(size, 0, -1):
        end = len(scores) - left + 1
        weights = logs[start:end] + table[left - 1, start + 1 : end + 1]
        start += budget._noise.softmax(weights.tolist(), 1.0) + 1
        picked.append(start - 1)
    return picked
