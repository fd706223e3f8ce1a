"""The exponential mechanism over quantiles, and over subsets."""

import numpy as np

from evenveil._base import Floats
from evenveil.privacy.accountant.base import CHANGE, CHOICE, Accountant, finite
from evenveil.privacy.accountant.pure import PureAccountant


def quantile_of(
    budget: Accountant, name: str, share: float, scaled: Floats, level: float, steps: int
) -> float:
    """Pick a quantile of values in [0, 1] from a public grid of `steps` (Smith 2011).

    Rows are rounded to the grid. A point scores minus the distance from `level`·n to the ranks
    that it holds. One row moves that by at most max(`level`, 1 - `level`).
    """
    cells = np.rint(np.clip(finite(scaled), 0, 1) * steps).astype(np.intp)
    ranks = np.append(0, np.cumsum(np.bincount(cells, minlength=steps + 1)))
    wanted = level * len(scaled)
    misses = np.maximum(np.maximum(ranks[:-1] - wanted, wanted - ranks[1:]), 0.0)
    return budget.exponential_mechanism(name, share, -misses, 2 * max(level, 1 - level)) / steps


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


def choose_subset(budget: PureAccountant, name: str, scores: Floats, size: int) -> list[int]:
    """Spend what is left on picking `size` items, with chance ∝ exp(ε · their total score).

    Scores lie in [0, 1]. Changing one moves the totals of all subsets that hold it by the same
    amount, at most 1, and the others not at all: the swing is 1. Members are drawn in order, each
    from its exact conditional law, which drawing one item `size` times over would not give.
    """
    logs = scores / budget._spend(name, CHOICE, budget.left, CHANGE)
    table, picked, start = subset_logs(logs, size), [], 0
    for left in range(size, 0, -1):
        end = len(scores) - left + 1
        weights = logs[start:end] + table[left - 1, start + 1 : end + 1]
        start += budget._noise.gumbel_max(weights.tolist(), 1.0) + 1
        picked.append(start - 1)
    return picked
