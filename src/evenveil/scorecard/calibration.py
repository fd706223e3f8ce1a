"""One noisy look at the scores, to calibrate them and to place the rule's bins.

Privacy argument. A row's score comes from the released scorecard and that row, and the row adds 1
to one cell of a histogram over a fixed grid. The rest is post-processing.
"""

from dataclasses import dataclass

import numpy as np

from evenveil._base.types import Floats, Ints
from evenveil.privacy.accountant.base import Noisy
from evenveil.privacy.accountant.gaussian import Budget
from evenveil.privacy.discovery.grid import plausible
from evenveil.scorecard.learning.descent import logistic

STEP = "Calibrate the scores"
_REACH = 8.0


@dataclass(frozen=True)
class ScoreProfile:
    """`slope`·points + `shift` are calibrated log-odds; `rows` lie between calibrated `bounds`."""

    slope: float
    shift: float
    bounds: Floats
    rows: Floats

    def edges(self, bins: int) -> Floats:
        """Cut the scores into about this many bins, narrow where decisions are close.

        Zero, the most accurate cut when nothing is constrained, is always an edge.
        """
        chance = logistic((self.bounds[:-1] + self.bounds[1:]) / 2)
        weight = np.append(
            0.0,
            np.cumsum((self.rows + 1e-6) ** 0.7 * (chance * (1 - chance)) ** 0.7),
        )
        at_zero = np.interp(0.0, self.bounds, weight)
        marks = at_zero + np.arange(-bins, bins + 1) * weight[-1] / bins
        inside = (marks > 0.3 * weight[-1] / bins) & (marks < weight[-1] * (1 - 0.3 / bins))
        return np.unique(np.append(np.round(np.interp(marks[inside], weight, self.bounds), 4), 0.0))


def profile_scores(
    budget: Budget, share: float, points: Floats, labels: Ints, centre: float, spread: float
) -> ScoreProfile:
    """`centre` and `spread` say where the points lie, as far as the released scorecard tells."""
    bounds = score_bounds(centre, spread)
    cells = np.searchsorted(bounds[1:-1], points, side="right") * 2 + labels
    return fit_profile(bounds, budget.histograms(STEP, share, [(cells, 2 * (len(bounds) - 1))]))


def score_bounds(centre: float, spread: float) -> Floats:
    reach = min(max(3.5 * spread, 0.1), _REACH)
    return np.asarray(centre + np.linspace(-reach, reach, 25))


def fit_profile(bounds: Floats, noisy: Noisy) -> ScoreProfile:
    """`noisy` counts the rows between `bounds`, the negative and the positive in turn."""
    negative, positive = noisy.arrays[0].reshape(-1, 2).T
    rows = plausible(negative + positive, max(float(noisy.arrays[0].sum()), 1.0))

    # Platt (1999) scaling by Gauss-Newton steps, held near "no change" where noise dominates.
    middles = np.stack([(bounds[:-1] + bounds[1:]) / 2, np.ones(len(rows))], axis=1)
    prior, firmness = np.array([0.9, 0.0]), np.diag([0.25**-2, 0.3**-2])
    fit = prior.copy()
    for _ in range(30):
        chance = logistic(middles @ fit)
        surprise = (1 - chance) * positive - chance * negative
        sway = rows * chance * (1 - chance)
        variance = sway + noisy.sigma**2 * (chance**2 + (1 - chance) ** 2) + 1e-3
        pull = middles.T @ (sway * surprise / variance) - firmness @ (fit - prior)
        step = np.linalg.solve((middles.T * sway**2 / variance) @ middles + firmness, pull)
        fit += np.clip(step, -0.25, 0.25)
        fit[0] = max(fit[0], 0.1)
    return ScoreProfile(float(fit[0]), float(fit[1]), fit[0] * bounds + fit[1], rows)
