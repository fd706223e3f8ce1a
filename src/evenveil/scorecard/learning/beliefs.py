"""What the noisy gradients so far say about each term, and where to look next. Post-processing.

A term's points are a sum of directions. Each direction has a noisy estimate, of a known precision,
and a prior. How large and how smooth a term is, is learned from its own estimates and from those of
the other terms (empirical Bayes; Efron and Morris 1973). So a useless column shrinks to nothing,
and a column of codes is allowed to be jagged.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from evenveil._base import Floats
from evenveil.scorecard.card import Term
from evenveil.scorecard.learning.basis import Spectrum

# All of these are empirical, and benchmarks/ranking.py shows their effect.
_SIZES = np.geomspace(1e-4, 20, 22)  # the factors on a term's spectrum that are considered
_DECAYS = np.array([0.8, 1.2, 1.8])  # and its powers, from jagged to smooth
_COLUMN, _PAIR = 4.0, 0.02  # the usual factor of a lone column, and of a pair
_SHARING = 1.5  # columns share that by this power of their number, since many repeat one another
_LARGEST_USUAL = 0.3
_SIZE_DEVIATION = 2.0  # of its logarithm
_PRIOR_TERMS, _PASSES = 8, 5  # the weight of that beside the table's own terms; passes of EM
_OUTLIERS, _SPREADS = 0.1, (0.45, 7.5)  # the share of far larger directions; the variance of each
_OVERLAP = 1.25  # columns overlap, so an estimate varies this much more than its precision says
_CAUTION = 0.8  # on the prior's variance
_UNSEEN = 1e-9  # the precision of a direction that has not been looked at
_BISECTIONS, _WATER = 30, (-20.0, 30.0)  # the range of the logarithm of the water level


@dataclass
class Belief:
    """For each direction of a term: its `weights`, a noisy `estimate` with no shrinkage, the
    `precision` of that, the variance of the `prior`, and the variance that is `hoped` for.

    A larger estimate also widens its own prior, and so is kept more of. That is its `sway`.
    """

    spectrum: Spectrum
    weights: Floats
    estimate: Floats
    precision: Floats
    prior: Floats
    hoped: Floats
    sway: Floats

    @classmethod
    def blank(cls, spectrum: Spectrum) -> "Belief":
        return cls(spectrum, *np.zeros((6, len(spectrum.variances))))

    @property
    def term(self) -> Term:
        block = self.spectrum.block
        return Term(block.axes, block.basis @ self.weights, block.shares)

    def error(self, chance: float) -> Floats:
        """Return the variance of each estimate, of which `chance` comes from the labels."""
        return chance + 1 / np.maximum(self.precision, _UNSEEN)

    def kept(self, chance: float) -> Floats:
        """Return the part of each estimate that is most likely true."""
        return self.prior / (self.prior + self.error(chance))


def learn_priors(beliefs: Sequence[Belief], chance: float) -> None:
    """Set each `prior` and each hope from the estimates. Pairs learn only from other pairs."""
    for axes in (1, 2):
        alike = [belief for belief in beliefs if len(belief.spectrum.block.axes) == axes]
        if not alike:
            continue
        usual = min(_COLUMN / len(alike) ** _SHARING, _LARGEST_USUAL) if axes == 1 else _PAIR
        fits = [_fits(belief, _OVERLAP * belief.error(chance)) for belief in alike]
        chances = _posteriors(np.array([fit for fit, *_ in fits]), usual)
        for belief, own, (_, kept, squares) in zip(alike, chances, fits, strict=True):
            error, mean = _OVERLAP * belief.error(chance), own @ kept
            belief.prior = _CAUTION * error * mean / (1 - mean) + 1e-12
            belief.hoped = error * (own @ (kept / (1 - kept))) + 1e-12
            belief.sway = (own @ squares - mean**2) * belief.estimate**2 / error  # Efron (2011)


def _fits(belief: Belief, error: Floats) -> tuple[Floats, Floats, Floats]:
    """Return for each size and decay its log-likelihood, the part of each estimate that it keeps,
    and the mean square of that part."""
    variances = belief.spectrum.variances
    largest = variances.max(initial=1e-9)
    shapes = largest * (variances / largest) ** _DECAYS[:, None]
    ratios = (shapes[:, None] * _SIZES[:, None]).reshape(len(_DECAYS) * len(_SIZES), -1) / error
    kept = [spread * ratios / (1 + spread * ratios) for spread in _SPREADS]
    usual, far = ((np.log1p(-own) + own * belief.estimate**2 / error) / 2 for own in kept)
    far += math.log(_OUTLIERS)
    either = np.logaddexp(usual + math.log1p(-_OUTLIERS), far)
    outlier = np.exp(far - either)
    mean, square = (kept[0] ** n + outlier * (kept[1] ** n - kept[0] ** n) for n in (1, 2))
    return either.sum(axis=1), mean, square


def _posteriors(fits: Floats, usual: float) -> Floats:
    """Return each term's chance of each size and decay, under a prior that the terms share."""
    start = np.tile(np.exp(-((np.log(_SIZES / usual) / _SIZE_DEVIATION) ** 2) / 2), len(_DECAYS))
    shared = start = start / start.sum()
    likelihoods = np.exp(fits - fits.max(axis=1, keepdims=True))
    for _ in range(_PASSES):
        chances = likelihoods * shared
        chances /= chances.sum(axis=1, keepdims=True)
        shared = (chances.sum(axis=0) + _PRIOR_TERMS * start) / (len(fits) + _PRIOR_TERMS)
    return np.asarray(chances)


def water_filling(hoped: Floats, precision: Floats, noise: float, chance: float) -> Floats:
    """Share out a row's squared length of 1 among directions, to lower the expected error most.

    All of it would give one direction an estimate of variance `noise`. Directions that are likely
    to be too small to see, or are known well enough, get nothing.
    """
    low, high = _WATER
    for _ in range(_BISECTIONS):
        level = (low + high) / 2
        shares = noise * np.maximum((hoped * math.exp(level) - 1) / (hoped + chance) - precision, 0)
        low, high = (low, level) if shares.sum() > 1 else (level, high)
    return np.asarray(shares)
