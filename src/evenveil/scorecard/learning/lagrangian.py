"""A loss that teaches one scorecard to be fair without reading the group when it decides.

It is the Lagrangian of Agarwal and others (2018), solved inside the descent: the logistic loss,
plus a price on each group's predicted rate. A group's price rises while its rate is above the
others' and falls while it is below. A term proportional to the current gap damps the swings.

Privacy argument. A row's slope depends on its own score, label and group and on the prices. The
prices depend only on noisy histograms of (group, label, decision), in which a row counts once.
"""

import numpy as np

from evenveil._base.types import Floats, Ints
from evenveil.metrics.gaps import NOTIONS
from evenveil.metrics.rates import SELECTION
from evenveil.privacy.accountant.base import Noisy
from evenveil.privacy.accountant.gaussian import Budget
from evenveil.scorecard.learning.descent import logistic

STEP = "Steer the scorecard towards fairness"
_GAIN, _DAMPING, _DEAREST = 1.7, 12.0, 4.0


class PricedLoss:
    """`groups` numbers each row's group from 0, or is `count` where the group is unknown."""

    def __init__(
        self,
        budget: Budget,
        labels: Ints,
        groups: Ints,
        count: int,
        notion: str,
        max_gap: float | None,
    ) -> None:
        rates = NOTIONS[notion]
        self.steering = 0.1 * len(rates)
        self._budget, self._labels = budget, labels.astype(np.float64)
        self._slack = 0.6 * (max_gap or 0.0)
        # A cell is one constrained rate of one group. Rows in no cell get the last, with no price.
        self._shape = (len(rates), count)
        cells = np.full(len(labels), len(rates) * count)
        for place, rate in enumerate(rates):
            held = (groups < count) & (rate is SELECTION or labels == rate.labels[0])
            cells[held] = place * count + groups[held]
        self._cells = cells
        self._prices, self._sizes, self._recent = np.zeros((3, *self._shape))
        self._looks = 0
        self.charge(np.zeros(self._prices.size), 1.0)

    def charge(self, tariff: Floats, scale: float) -> None:
        """Set the price in each cell, and the factor on every slope."""
        self.tariff, self.scale = tariff, scale
        self._row_prices: Floats = np.append(tariff, 0.0)[self._cells]

    def slopes(self, scores: Floats) -> Floats:
        chance = logistic(scores)
        return self.scale * (chance - self._labels + 2 * self._row_prices * chance * (1 - chance))

    def steer(self, share: float, scores: Floats) -> None:
        """Spend `share` on one look at the groups' rates, and move the prices."""
        self.adapt(self._budget.histograms(STEP, share, [self.codes(scores)]))

    def codes(self, scores: Floats) -> tuple[Ints, int]:
        """Return each row's cell and decision as one code, and the number of codes."""
        return self._cells * 2 + (scores >= 0), 2 * self._prices.size

    def adapt(self, noisy: Noisy) -> None:
        """Move the prices, given a histogram of `codes`."""
        declined, approved = noisy.arrays[0].reshape(-1, 2).T.reshape(2, *self._shape)
        self._looks += 1
        self._sizes += (declined + approved - self._sizes) / self._looks
        sizes = np.maximum(self._sizes, 1.0)
        mix = sizes / sizes.sum(axis=1, keepdims=True)
        overall = np.clip(approved.sum(axis=1) / sizes.sum(axis=1), 0, 1)[:, None]
        ahead = np.clip(((1 - overall) * approved - overall * declined) / sizes, -0.3, 0.3)

        # Rates near 0 or 1 answer weakly to a price. Those that are mostly noise set none.
        doubt = noisy.sigma / sizes
        response = 1 / np.maximum(4 * overall * (1 - overall), 0.25) / (1 + (doubt / 0.4) ** 2)
        allowed = self._slack * (1 - mix)
        prices = _shrink(self._prices + _GAIN * response * ahead, _GAIN * response * allowed)
        self._prices = np.clip(prices - (mix * prices).sum(1, keepdims=True), -_DEAREST, _DEAREST)
        self._recent += 0.7 * (ahead - self._recent)
        damping = _DAMPING * response / (1 + doubt / 0.05) * _shrink(self._recent, allowed)
        # Without the factor, clipping would undo the prices.
        self.charge((self._prices + damping).ravel(), 1 / (1 + 0.5 * np.abs(self._prices).max()))


def _shrink(values: Floats, by: Floats) -> Floats:
    return np.asarray(np.sign(values) * np.maximum(np.abs(values) - by, 0))
