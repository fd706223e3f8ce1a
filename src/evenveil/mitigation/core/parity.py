"""The exact group rates that a fit steers by. Nothing here is private."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from evenveil._base import Floats, InputError, Ints, Mask
from evenveil.metrics.gaps import DEFAULT_MAX_GAP, NOTIONS

FEWEST_ROWS = 20
NO_GAP = 0.005
"""What a search accepts when it aims at no gap."""


class Parity:
    """A cell is one rate of one group, such as the true positive rate of women.

    `cells` holds each row's cell, or `count` if it has none. `rate` and `group` say what each cell
    is. A cell that is too small to steer by is left out, as long as two larger ones remain.
    """

    def __init__(
        self, groups: Ints, labels: Ints, notion: str | None, note: Callable[[str], None]
    ) -> None:
        self.labels, self._note = labels, note
        rates, width = NOTIONS[notion] if notion else (), int(groups.max(initial=0)) + 1
        codes = np.full(len(groups), len(rates) * width)
        for place, rate in enumerate(rates):
            held = (groups >= 0) & np.isin(labels, rate.labels)
            codes[held] = place * width + groups[held]
        sizes = np.bincount(codes, minlength=len(rates) * width + 1)[:-1].reshape(-1, width)
        large = sizes >= FEWEST_ROWS
        kept = np.where(large.sum(axis=1, keepdims=True) > 1, large, sizes > 0)
        if np.any(sizes[~kept]):
            note(f"Rates of groups with under {FEWEST_ROWS} rows to go by were not evened out.")
        kept &= kept.sum(axis=1, keepdims=True) > 1
        rate_of, self.group = np.nonzero(kept)
        self.rate: Ints = np.unique(rate_of, return_inverse=True)[1]
        self.sizes, self.count = sizes[kept].astype(np.float64), int(kept.sum())
        places = np.full(kept.size + 1, self.count)
        places[np.flatnonzero(kept)] = range(self.count)
        self.cells = places[codes]
        rows = np.flatnonzero(self.cells < self.count)
        entries = (1 / self.sizes[self.cells[rows]], (self.cells[rows], rows))
        self.averages = sparse.csr_array(entries, shape=(self.count, len(groups)))
        self.mix = self.sizes / np.bincount(self.rate, self.sizes)[self.rate]

    def means(self, values: Floats | Mask) -> Floats:
        return np.asarray(self.averages @ values.astype(np.float64, copy=False))

    def pooled(self, means: Floats) -> Floats:
        """Return for each cell the mean over all cells of its rate."""
        return np.asarray(self.summed((means.T * self.mix).T))

    def summed(self, values: Floats) -> Floats:
        """Return for each cell the sum over all cells of its rate."""
        sums = np.zeros((int(self.rate.max(initial=0)) + 1, *values.shape[1:]))
        np.add.at(sums, self.rate, values)
        return sums[self.rate]

    def ahead(self, values: Floats | Mask) -> Floats:
        means = self.means(values)
        return means - self.pooled(means)

    def back(self, gradients: Floats) -> Floats:
        """Turn the gradients of a loss in each cell's `ahead` into its gradients in each row's
        value."""
        return np.asarray(self.averages.T @ (gradients - (self.summed(gradients).T * self.mix).T))

    def by_row(self, values: Floats) -> Floats:
        """Give each row its cell's value, or 0."""
        return np.asarray(np.append(values, 0.0)[self.cells])

    def gap(self, chances: Floats | Mask) -> float:
        means = self.means(chances)
        return max((float(np.ptp(means[self.rate == r])) for r in set(self.rate)), default=0.0)

    def allowed(self, chances: Floats | Mask, max_gap: float) -> Floats:
        """Return how far each cell could be ahead or behind, were its rate's gap `max_gap`."""
        ahead = self.ahead(chances)
        gaps = np.array([np.ptp(ahead[self.rate == rate]) for rate in np.unique(self.rate)])
        return np.asarray(np.abs(ahead) * max_gap / np.maximum(gaps[self.rate], 1e-12))

    def merit(self, chances: Floats | Mask, max_gap: float | None) -> float:
        """Return the accuracy, less a point for each point by which the gap is too wide."""
        accuracy = 1 - float(np.abs(self.labels - chances).mean())
        return accuracy - max(self.gap(chances) - aim(max_gap), 0.0)

    def check(self, chances: Floats | Mask, max_gap: float | None) -> None:
        if self.count:
            check_outcome(self.gap(chances), float(chances.mean()), max_gap, self._note)


def aim(max_gap: float | None) -> float:
    return max(max_gap or 0.0, NO_GAP)


def check_outcome(
    gap: float, selected: float, max_gap: float | None, note: Callable[[str], None]
) -> None:
    """Say so if the decisions miss the constraint, or meet it only by being all alike."""
    limit = DEFAULT_MAX_GAP if max_gap is None else max_gap
    if gap > limit + NO_GAP:
        note(
            f"The constraint was not met: the gap on the training rows is {gap:.3f}, over "
            f"{limit:g}. This method can come no closer at a fair cost in accuracy."
        )
    elif not 0.001 < selected < 0.999:
        note("The groups were evened out by giving nearly everyone the same decision.")


def best_mix(
    gains: Floats, rates: Any, families: Ints, max_gap: float, totals: Any = None
) -> tuple[Floats, Floats]:
    """Maximise `gains`·x over x from 0 to 1, where `totals`·x = 1 if given.

    The entries of `rates`·x that share a family must lie within `max_gap` of each other. Also
    return what it would cost to raise each of them.
    """
    count, width = int(families.max(initial=-1)) + 1, len(gains)
    common = sparse.csr_array(np.eye(count)[families])
    above = sparse.hstack([sparse.csr_array(rates), -common])
    equal = {}
    if totals is not None:
        padded = sparse.hstack([totals, sparse.csr_array((totals.shape[0], count))])
        equal = {"A_eq": padded, "b_eq": np.ones(totals.shape[0])}
    found = linprog(
        np.append(-gains, np.zeros(count)),
        A_ub=sparse.vstack([above, -above]),
        b_ub=np.full(2 * len(families), max_gap / 2),
        bounds=[(0, 1)] * width + [(None, None)] * count,
        **equal,
    )
    if found.x is None:
        raise InputError(f"The fairness constraint could not be solved. {found.message}")
    upper, lower = found.ineqlin.marginals.reshape(2, -1)
    return np.clip(found.x[:width], 0, 1).round(9), lower - upper
