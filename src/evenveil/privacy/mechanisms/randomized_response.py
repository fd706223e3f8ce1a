"""Randomised response, which gives each answer local differential privacy."""

import math

import numpy as np

from evenveil._base import Ints
from evenveil.privacy.accountant.base import CHANGE
from evenveil.privacy.accountant.pure import PureAccountant


def truth_rate(epsilon: float, options: int) -> float:
    """Return how often randomised response passes a value on, rather than a uniform draw."""
    return -math.expm1(-epsilon) / (1 + (options - 1) * math.exp(-epsilon))


def randomized_codes(budget: PureAccountant, name: str, codes: Ints, options: int) -> Ints:
    """Spend what is left on randomised response (Warner 1965) to each code.

    A code is passed on with probability t and otherwise drawn uniformly, so an answer is at most
    1 + t·options/(1 - t) = exp(ε) times likelier under one code than under another. Rounding makes
    t smaller, never larger. A code out of range is always drawn.
    """
    epsilon = 1 / budget._spend(name, "randomised response", budget.left, CHANGE)
    told = budget._noise.uniform(len(codes)) < truth_rate(epsilon, options) - 2**-50
    told &= (codes >= 0) & (codes < options)
    return np.where(told, codes, budget.random_partition(len(codes), options))
