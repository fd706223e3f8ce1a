"""One noisy count of the scores, to calibrate them and to place the rule's bins.

Privacy argument. A row's score comes from the released scorecard and that row, and the row adds 1
to one cell of a histogram over a fixed grid. The rest is post-processing.
"""

from dataclasses import dataclass, replace

import numpy as np

from evenveil._base import Floats, Ints
from evenveil.privacy.accountant.base import Noisy
from evenveil.privacy.accountant.gaussian import GaussianAccountant
from evenveil.privacy.discovery.grid import plausible
from evenveil.scorecard.card import Scorecard
from evenveil.scorecard.learning.descent import logistic

STEP = "Calibrate the scores"
_DEVIATIONS, _REACH, _CELLS = 3.5, (0.1, 8.0), 24  # of the grid, whose reach is in log-odds
_FOCUS = 0.7  # the power of rows times doubt that sets the density of edges; empirical
_NARROWEST_END = 0.3  # of a bin; a narrower one at either end joins its neighbour
_PRIOR, _PRIOR_DEVIATIONS = (0.9, 0.0), (0.25, 0.3)  # of the slope and the shift; empirical
_NEWTON_STEPS, _LONGEST_STEP, _LEAST_SLOPE = 30, 0.25, 0.1


@dataclass(frozen=True)
class ScoreProfile:
    """`slope`·points + `shift` are calibrated log-odds; `rows` lie between calibrated `bounds`."""

    slope: float
    shift: float
    bounds: Floats
    rows: Floats

    def unshifted(self) -> "ScoreProfile":
        return replace(self, shift=0.0, bounds=self.bounds - self.shift)

    def edges(self, bins: int, cut: float = 0.0, even: float = 0.0) -> Floats:
        """Cut the scores into about this many bins, narrow where decisions are close.

        The `cut` that is best when nothing is constrained is always an edge. The part `even` of the
        bins is spread over all the rows instead, and most finely over the tails.
        """
        chance = logistic((self.bounds[:-1] + self.bounds[1:]) / 2 - cut)
        doubt = np.append(0.0, np.cumsum(((self.rows + 1e-6) * chance * (1 - chance)) ** _FOCUS))
        rank = np.append(0.0, np.cumsum(self.rows + 1e-6))
        tails = np.arccos(np.clip(1 - 2 * rank / rank[-1], -1, 1)) / np.pi
        weight = (1 - even) * doubt / doubt[-1] + even * tails
        marks = np.interp(cut, self.bounds, weight) + np.arange(-bins, bins + 1) / bins
        inside = (np.abs(marks - 0.5) < 0.5 - _NARROWEST_END / bins) & (
            np.arange(-bins, bins + 1) != 0
        )
        return np.unique(np.append(np.round(np.interp(marks[inside], weight, self.bounds), 4), cut))


def score_bounds(card: Scorecard) -> Floats:
    """Return an even grid over where the card's points lie, as far as it tells itself."""
    reach = float(np.clip(_DEVIATIONS * card.spread, *_REACH))
    return np.asarray(card.base + np.linspace(-reach, reach, _CELLS + 1))


def count_scores(
    budget: GaussianAccountant, share: float, points: Floats, labels: Ints, bounds: Floats
) -> Noisy:
    cells = np.searchsorted(bounds[1:-1], points, side="right") * 2 + labels
    return budget.histograms(STEP, share, [(cells, 2 * (len(bounds) - 1))])


def fit_profile(bounds: Floats, noisy: Noisy) -> ScoreProfile:
    """`noisy` counts the rows between `bounds`, the negative and the positive in turn."""
    negative, positive = noisy.arrays[0].reshape(-1, 2).T
    rows = plausible(negative + positive, max(float(noisy.arrays[0].sum()), 1.0))

    # Platt (1999) scaling by Gauss-Newton steps, held near "no change" where noise dominates.
    middles = np.stack([(bounds[:-1] + bounds[1:]) / 2, np.ones(len(rows))], axis=1)
    prior, firmness = np.array(_PRIOR), np.diag(np.power(_PRIOR_DEVIATIONS, -2))
    fit = prior.copy()
    for _ in range(_NEWTON_STEPS):
        chance = logistic(middles @ fit)
        surprise = (1 - chance) * positive - chance * negative
        sway = rows * chance * (1 - chance)
        variance = sway + noisy.sigma**2 * (chance**2 + (1 - chance) ** 2) + 1e-3
        pull = middles.T @ (sway * surprise / variance) - firmness @ (fit - prior)
        step = np.linalg.solve((middles.T * sway**2 / variance) @ middles + firmness, pull)
        fit += np.clip(step, -_LONGEST_STEP, _LONGEST_STEP)
        fit[0] = max(fit[0], _LEAST_SLOPE)
    return ScoreProfile(float(fit[0]), float(fit[1]), fit[0] * bounds + fit[1], rows)
