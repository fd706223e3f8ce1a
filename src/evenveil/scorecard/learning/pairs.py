"""Choose the pairs of columns whose joint effect a scorecard misses most.

Privacy argument. The rows are read only by `GaussianAccountant.worst_pairs`. Where they are many,
each takes part only if a secret coin of its own says so.
"""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from evenveil._base import Floats
from evenveil.privacy.accountant.gaussian import GaussianAccountant
from evenveil.scorecard.card import Term, cells_of
from evenveil.scorecard.learning.basis import Spectrum, coarse_spectrum, crossed
from evenveil.scorecard.learning.binning import Binned
from evenveil.scorecard.learning.descent import CLIP

STEP = "Choose pairs of columns"
# All of these are empirical, and benchmarks/ranking.py shows their effect.
_CANDIDATES, _LEAST_VARIANCE = 16, 0.05  # which columns may pair
_ROOT_SIGNAL_PER_LEVEL, _LEVELS = 6, (4, 12)  # of each column of a pair
_ROOT_SIGNAL_PER_PAIR, _PAIRS = 8, (2, 10)  # to add after a round
_CHANCE_ERROR, _LUCK = 0.45, 3  # a pair's handicap for sampling error, and for the noise
_ENOUGH_ROWS, _ENOUGH_SIGNAL = 80_000, 4_000  # beyond both, more rows only take time


def choose_pairs(
    budget: GaussianAccountant, share: float, data: Binned, terms: Sequence[Term], errors: Floats
) -> list[Spectrum]:
    """Pick the pairs in whose cells the `errors` that these `terms` leave cancel out least."""
    sigma = budget.sigma(share)
    rows = min(data.rows, max(_ENOUGH_ROWS, _ENOUGH_SIGNAL * sigma))
    root = math.sqrt(data.rows / sigma)
    levels = int(np.clip(root / _ROOT_SIGNAL_PER_LEVEL, *_LEVELS))
    free = set(range(len(data.bins))) - set(data.rising)  # a pair could undo a monotone column
    useful = sorted(sorted(free), key=lambda column: -terms[column].spread)[:_CANDIDATES]
    coarse = [coarse_spectrum(c, data.histograms[c], levels) for c in sorted(useful)]
    coarse = [each for each in coarse if each.variances.sum() > _LEAST_VARIANCE]
    blocks = [each.block for each in coarse]
    taken = {tuple(axis.column for axis in term.axes) for term in terms}
    # A pair must beat the errors that fail to cancel by chance, which go with the root of each
    # cell's rows, and the luck of the noisiest of many candidates.
    chance = _CHANCE_ERROR * math.sqrt(rows * data.variance)
    roots = [float(np.sqrt(block.shares).sum()) for block in blocks]
    luck = _LUCK * sigma * math.log(len(blocks) + 1)
    handicaps = {
        (a, b): chance * roots[a] * roots[b] + luck
        for a, b in itertools.combinations(range(len(blocks)), 2)
        if (blocks[a].axes[0].column, blocks[b].axes[0].column) not in taken
    }
    bins = data.bins
    if rows < data.rows:
        sample = np.flatnonzero(budget.coins(data.count) < rows / data.rows)
        bins, errors = [column[sample] for column in bins], errors[sample]
    columns = [cells_of(block.axes, bins) for block in blocks]
    most = int(np.clip(root / _ROOT_SIGNAL_PER_PAIR, *_PAIRS))
    picked = budget.worst_pairs(STEP, share, columns, handicaps, errors, CLIP, most)
    return [crossed(coarse[a], coarse[b]) for a, b in picked]
