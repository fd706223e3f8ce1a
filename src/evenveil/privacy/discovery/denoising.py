"""Weigh a column's noisy counts against what naming its frequent values showed. Post-processing.

In a small table the noise on a count is as large as the counts, and puts rows where there are none.
Naming had far more of the budget. The rows that it did not find most likely lie next to those that
it did.
"""

from dataclasses import replace

import numpy as np

from evenveil._base import Floats
from evenveil.privacy.discovery.columns import ColumnHistogram

# All of these are empirical, and benchmarks/ranking.py shows their effect.
_BELOW, _ABOVE = 0.45, 0.25  # each order of magnitude beyond the named holds this part of the last
_UNMEASURED, _BLANK = 0.05, 0.15  # of the unnamed rows: no numbers among numbers; blank among words
_LEAST_UNNAMED = 0.3  # in noises
_VARIATION, _NAMED_NOISE = 0.7, 0.5  # the deviation of a guess: as a part of it; in noises
_SURPRISE = 3.0  # noises, beyond which a count overrules the guess


def denoised(histogram: ColumnHistogram) -> ColumnHistogram:
    """Move each count towards its guess, the further the more noise it has (Wiener 1949)."""
    if histogram.named is None:
        return histogram
    counts, noise, total = histogram.rows, histogram.noise, float(histogram.rows.sum())
    guess = _guess(histogram, histogram.named, total)
    variance = (_VARIATION * guess) ** 2
    words = slice(histogram.bins.intervals, histogram.bins.other)
    variance[words] = (_NAMED_NOISE * noise) ** 2
    variance += np.maximum((counts - guess) ** 2 - (_SURPRISE * noise) ** 2, 0)
    rows = guess + (counts - guess) * variance / (variance + noise**2)
    return replace(histogram, rows=rows * total / max(rows.sum(), 1e-9))


def _guess(histogram: ColumnHistogram, named: ColumnHistogram, total: float) -> Floats:
    unnamed = max(total - named.rows.sum(), _LEAST_UNNAMED * histogram.noise)
    rest = named.rows[named.bins.intervals :].copy()
    if histogram.type == "category":
        rest[-2:] = unnamed * np.array([1 - _BLANK, _BLANK])
        return rest
    rest[-2:] = unnamed * _UNMEASURED / 2
    found, places = named.interval_rows, np.arange(named.bins.intervals)
    beyond = places[:, None] - places
    sized = found * (named.bounds[:-1] != 0)  # zeros say nothing of how large the others are
    if not sized.any():
        return histogram.rows
    near = np.where(beyond > 0, _ABOVE, _BELOW) ** np.abs(beyond) @ sized * (found == 0)
    rows = found + unnamed * (1 - _UNMEASURED) * near / max(near.sum(), 1e-300)
    below = np.interp(histogram.bounds[1:-1], named.bounds, np.append(0.0, np.cumsum(rows)))
    return np.append(np.diff([0.0, *below, rows.sum()]), rest)
