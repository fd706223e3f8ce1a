"""How far a rule must stay inside its tolerance, and how hard it tries, given the noise."""

import math
from collections.abc import Sequence

import numpy as np

from evenveil._base import Floats, Ints
from evenveil.metrics.counts import Counts
from evenveil.metrics.rates import SELECTION, Rate, Tally, z_score

SURE = 0.02  # a rate known this well is held to its constraint at any cost in accuracy
_DEAREST = 50  # the most accuracy that a unit of gap is worth; it keeps a programme well scaled


def usable_groups(counts: Counts) -> Ints:
    """Return the known groups that have enough rows to tell from the noise."""
    sizes = Tally.of(SELECTION, counts, np.ones_like(counts.values[:, 0]))
    return counts.known[sizes.defined[counts.known]]


def standard_errors(
    counts: Counts, approval: Floats, rates: Sequence[Rate], groups: Ints
) -> Floats:
    """Return the standard error of `[rate, group]` under a rule."""
    ends = [Tally.of(rate, counts, approval)[groups].interval(z_score()) for rate in rates]
    widths = np.array([high - low for low, high in ends])
    return np.asarray(np.nan_to_num(widths, nan=1.0) / (2 * z_score()))


def margins(errors: Floats) -> Floats:
    """Return half of each interval; among many groups, how far the worst error is likely to go."""
    return max(z_score(), math.sqrt(2 * math.log(max(errors.shape[1], 1)))) * errors


def penalties(sizes: Floats, errors: Floats) -> Floats:
    """Return the accuracy that a unit of each rate's gap is worth.

    It is little where `errors` are large. Otherwise one tiny group, whose counts are mostly noise,
    could drag every other group down to guessing.
    """
    return np.asarray(2 * sizes + np.minimum((SURE / np.maximum(errors, 1e-6)) ** 2, _DEAREST))
