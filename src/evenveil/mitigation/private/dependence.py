"""The χ² dependence between predictions and groups, as a penalty (Lowy, Gupta, Razaviyayn 2022).

It is the largest value, over a table V of ratios, of a mean over rows. So each row has its own
gradient, which can be clipped, and the best V is P(decision | group) / P(decision).

Privacy argument. A row's gradient depends on its own score, label and group, and on V. V depends
only on noisy histograms of (group, decision), in which a row counts once. The groups' shares come
from those too, never from exact counts.
"""

import numpy as np

from evenveil._base import Floats, Ints
from evenveil.metrics.gaps import NOTIONS
from evenveil.privacy import allocation
from evenveil.privacy.accountant.base import Accountant
from evenveil.scorecard.learning.descent import logistic

STEP = "Measure the dependence on the groups"
_SHARPNESS = 1.5  # of the smooth stand-in for a decision, through which gradients pass
_GAIN, _DEAREST = 0.6, 8.0


def conditions(labels: Ints, notion: str) -> tuple[Ints, int]:
    """Return which of the notion's rates each row counts towards, or -1, and how many there are."""
    places = np.full(len(labels), -1)
    for place, rate in enumerate(NOTIONS[notion]):
        places[np.isin(labels, rate.labels)] = place
    return places, len(NOTIONS[notion])


def best_ratios(sums: Floats) -> tuple[Floats, Floats]:
    """From `sums[rate, group, decision]`, return each group's share and the best V."""
    sizes = sums.sum(axis=2, keepdims=True)
    overall = sums.sum(axis=1, keepdims=True) / sizes.sum(axis=1, keepdims=True)
    return sizes / sizes.sum(axis=1, keepdims=True), sums / sizes / overall


def multipliers(shares: Floats, ratios: Floats) -> Floats:
    """Return at [rate, group] the gradient of a row's penalty in its chance of approval."""
    terms = 2 * ratios - (shares * ratios**2).sum(axis=1, keepdims=True)
    return np.asarray(terms[..., 1] - terms[..., 0])


class NoisyDependence:
    """The loss of noisy descent-ascent. Without `labels` it holds the penalty alone.

    `cells` numbers each row's (rate, group) in a table of this `shape`, or is -1.
    """

    def __init__(
        self,
        budget: Accountant,
        cells: Ints,
        shape: tuple[int, int],
        penalty: float,
        labels: Ints | None,
    ) -> None:
        self.dual_share = allocation.DUAL_STEPS * shape[0]
        self._budget, self._cells, self._penalty, self._labels = budget, cells, penalty, labels
        self._ratios, self._totals = np.ones((*shape, 2)), np.zeros((*shape, 2))
        self._row_multipliers, self._scale, self._counted = np.zeros(len(cells)), 1.0, 0

    def gradients(self, scores: Floats) -> Floats:
        chance = logistic(_SHARPNESS * scores)
        gradients = self._row_multipliers * _SHARPNESS * chance * (1 - chance)
        if self._labels is None:
            return gradients
        return self._scale * (gradients + logistic(scores) - self._labels)

    def dual_step(self, share: float, scores: Floats) -> None:
        """Spend `share` on one step of ascent in V."""
        codes = [(2 * self._cells + (scores > 0), self._ratios.size)]
        noisy = self._budget.histograms(STEP, share, codes)
        counts = noisy.arrays[0].reshape(self._ratios.shape)
        self._counted += 1
        self._totals += (counts - self._totals) / min(self._counted, 5)
        sizes = np.maximum(self._totals.sum(axis=2, keepdims=True), 1.0)
        shares = sizes / sizes.sum(axis=1, keepdims=True)
        overall = np.clip(counts.sum(axis=1, keepdims=True) / sizes.sum(axis=1)[:, None], 0, 1)
        # Written as a difference, a group's lead is free of bias from the noise on its size.
        ahead = np.clip(
            (counts * overall[..., ::-1] - counts[..., ::-1] * overall) / sizes, -0.3, 0.3
        )
        ahead -= (shares * ahead).sum(axis=1, keepdims=True)
        trust = 1 / (1 + (noisy.sigma / sizes / 0.3) ** 2)
        rate = trust * min(_GAIN / max(self._penalty, 1e-9), 0.5)
        self._ratios += rate * (1 + ahead / np.maximum(overall, 0.1) - self._ratios)
        found = np.clip(self._penalty * multipliers(shares, self._ratios), -_DEAREST, _DEAREST)
        self._row_multipliers = np.append(found, 0.0)[self._cells]
        self._scale = 1 / (1 + 0.3 * np.abs(found).max())  # or clipping would undo them
