"""Learn a scorecard whose points add up to an amount.

Clipped gradients pull the fit towards the median, so a noisy mean of the errors moves it back. If
the budget is ample, a second scorecard is fitted to those errors, scaled by their noisy spread.

Privacy argument. That of `learn_scorecard`. Besides it, the rows are read only by noisy sums of
values that are clamped to a public range.
"""

import functools
import math
from collections.abc import Callable

import numpy as np

from evenveil._base import Floats, Ints, Progress
from evenveil.privacy import allocation
from evenveil.privacy.accountant.gaussian import GaussianAccountant
from evenveil.privacy.discovery.encoding import Field
from evenveil.privacy.mechanisms.moments import unit_moments
from evenveil.privacy.mechanisms.spread import Spread
from evenveil.scorecard.card import Scorecard, added
from evenveil.scorecard.learning.binning import Binned
from evenveil.scorecard.learning.curvature import Curvature
from evenveil.scorecard.learning.descent import CLIP, Loss
from evenveil.scorecard.learning.learner import learn_scorecard
from evenveil.scorecard.learning.leverage import left_out_under

_SIGNAL_FOR_TWO = 1_000  # rows over the noise on a count
SPREAD = 1.3  # the deviation of a target for which the descent's clip is set
_UNEXPLAINED = 0.3  # the least of its variance that a scorecard is taken to leave
_REACH = 3  # deviations, at which errors are clamped for their mean
_DOUBTFUL = 0.03  # the noise on that mean, in units of the reach, which halves the move


class SquaredLoss:
    """Scaled to the curvature that the logistic loss has at even odds."""

    dual_share = 0.0

    def __init__(self, targets: Floats) -> None:
        self._targets = targets

    def gradients(self, scores: Floats) -> Floats:
        return (scores - self._targets) / 4

    def dual_step(self, share: float, scores: Floats) -> None:
        """This loss is fixed."""


def squared_curvature(spread: float) -> Curvature:
    """Describe the squared loss, whose errors are what scores of this `spread` leave over."""
    variance = max(SPREAD**2 - spread**2, _UNEXPLAINED * SPREAD**2)
    unclipped = math.erf(4 * CLIP / math.sqrt(2 * variance))
    return Curvature(unclipped / 4, variance, 0.0)


def spread_of(target: Field) -> Spread:
    """Guess from the target's histogram, in shares of its range."""
    mean, square = (float(moment[0]) for moment in target.moments)
    return Spread(mean, math.sqrt(max(square - mean**2, 1e-4)), 0.0)


def learn_amounts(
    budget: GaussianAccountant,
    share: float,
    data: Binned,
    values: Floats,
    target: Field,
    progress: Progress,
    loss_of: Callable[[Floats], Loss] | None = None,
    people: Ints | None = None,
    measured: Spread | None = None,
) -> tuple[Scorecard, Floats]:
    """Spend `share` on a scorecard of `values`, which are scaled to the range of `target`.

    Also return each row's points as if it had been left out, with the others of its `people`.

    A loss of the caller's own gets one round, since a second would fit what it left out on purpose.
    """
    known = measured or spread_of(target)
    mean, spread, errors = known.mean, known.deviation, values - known.mean
    span, reserved, cards = target.high - target.low, budget.left - share, []
    pulls = np.zeros(data.count)
    ample = loss_of is None and data.rows / budget.sigma(share) > _SIGNAL_FOR_TWO
    for part in allocation.AMOUNT_ROUNDS if ample else (1.0,):
        loss = (loss_of or SquaredLoss)(errors * SPREAD / spread)
        learning = (budget.left - reserved) * part * allocation.AMOUNT_LEARNING
        card, levers = learn_scorecard(budget, learning, data, loss, progress, squared_curvature)
        own = left_out_under(loss, card, levers, data.bins, people, budget.coins(data.count))
        pulls += (card.points(data.bins, data.count) - own) * span * spread / SPREAD
        card = card.rescaled(spread / SPREAD, 0.0)
        errors = errors - card.points(data.bins, data.count)
        scaled = np.clip(errors / (_REACH * spread), -1, 1)[:, None]
        shifting = allocation.AMOUNT_SHIFT * share if part < 1 else budget.left - reserved
        means, squares, doubt = unit_moments(budget, shifting, scaled)
        shift = _REACH * spread * float(means[0]) / (1 + (doubt / _DOUBTFUL) ** 2)
        cards.append(card.rescaled(span, span * shift))
        errors, spread = (
            errors - shift,
            _REACH * spread * math.sqrt(max(squares[0], 0) + doubt + 1e-4),
        )
    card = functools.reduce(added, cards).rescaled(1.0, target.low + span * mean)
    return card, card.points(data.bins, data.count) - pulls
