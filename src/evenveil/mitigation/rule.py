"""The decision rule: a chance of approval for each group and score bin, solved from counts.

This is the linear programme of Hardt, Price and Srebro (2016) with a tolerance, over any number
of groups. It reads only released counts, so it costs no privacy.
"""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from evenveil._base.types import Floats, Ints
from evenveil.metrics.counts import NEGATIVE, POSITIVE, Counts
from evenveil.metrics.gaps import NOTIONS
from evenveil.metrics.rates import SELECTION, Rate, Tally, z_score
from evenveil.mitigation.smoothing import smoothed

_SURE = 0.02  # a rate known this well is held to its constraint at any cost in accuracy


class RuleSolver:
    """Finds `approval[slot, bin]`, which never falls as the score rises.

    Slots with an unknown group, or too few rows to tell from the noise, get the pooled rule. With
    `blind`, every slot gets the same rule.
    """

    def __init__(self, counts: Counts, notion: str, blind: bool) -> None:
        self._counts, self._rates, self._blind = counts, NOTIONS[notion], blind
        self.estimate = smoothed(counts)
        sizes = Tally.of(SELECTION, counts, np.ones_like(counts.values[:, 0]))
        self._groups: Ints = counts.known[sizes.defined[counts.known]]

    def solve(self, max_gap: float | None) -> Floats:
        """Return the most accurate rule whose gap the counts can show to be within `max_gap`.

        Each group gives up the width of its own interval, so that the verdict can be "pass".
        With None, or if the intervals are wider than `max_gap`, aim for no gap at all.
        """
        errors = self.errors()
        return self.within(np.maximum((max_gap or 0.0) / 2 - z_score() * errors, 0.0), errors)

    def errors(self) -> Floats:
        """Return the standard error of each constrained rate in each group, near the solution."""
        guess = np.full((len(self._rates), len(self._groups)), _SURE)
        approval = self.within(np.zeros_like(guess), guess)
        ends = [
            Tally.of(rate, self._counts, approval)[self._groups].interval(z_score())
            for rate in self._rates
        ]
        widths = np.array([high - low for low, high in ends])
        return np.asarray(np.nan_to_num(widths, nan=1.0) / (2 * z_score()))

    def within(self, slack: Floats, errors: Floats) -> Floats:
        """Keep each group's rates within `slack[rate, group]` of common values.

        The bound is soft where `errors` is large. Otherwise one tiny group, whose counts are
        mostly noise, could drag every other group down to guessing.
        """
        slots, _, bins = self.estimate.shape
        everyone = self.estimate.sum(axis=0)
        if len(self._groups) < 2:
            return np.tile(_best_cut(everyone), (slots, 1))
        groups = self.estimate[self._groups]
        gains = (groups[:, POSITIVE] - groups[:, NEGATIVE]) / everyone.sum()
        mixes = [_mix(groups, rate) for rate in self._rates]
        sizes = groups.sum(axis=(1, 2)) / everyone.sum()
        prices = 2 * sizes + np.minimum((_SURE / np.maximum(errors, 1e-6)) ** 2, 50)
        if self._blind:
            # One rule for all can often close a gap only by approving nobody. Give up at most a
            # point of accuracy for a point of gap, and chase no gap that may be chance.
            prices, slack = np.minimum(prices, 1.0), np.maximum(slack, errors / 2)
        chosen, common = _programme(gains, mixes, slack, prices, self._blind)
        pooled = chosen[0] if self._blind else _cut_at(_mix(everyone, self._rates[0]), common[0])
        approval = np.tile(pooled, (slots, 1))
        approval[self._groups] = chosen
        return approval


def _mix(table: Floats, rate: Rate) -> Floats:
    """Return how the rows that `rate` is about are spread over the bins."""
    rows = table[..., [label for label in rate.labels if label <= POSITIVE], :].sum(axis=-2)
    return np.asarray(rows / rows.sum(axis=-1, keepdims=True))


def _best_cut(table: Floats) -> Floats:
    gains = np.append(np.cumsum((table[POSITIVE] - table[NEGATIVE])[::-1])[::-1], 0.0)
    return (np.arange(table.shape[-1]) >= np.argmax(gains)).astype(np.float64)


def _cut_at(mix: Floats, rate: float) -> Floats:
    """Approve from the top bin down until `rate` is reached."""
    above = np.cumsum(mix[::-1])[::-1] - mix
    return np.asarray(np.clip((rate - above) / mix, 0, 1).round(6), dtype=np.float64)


def _programme(
    gains: Floats, mixes: Sequence[Floats], slack: Floats, prices: Floats, shared: bool
) -> tuple[Floats, Floats]:
    """Return the best approvals, and the common value of each rate.

    The variables are the approvals, one common value a rate, and one excess a rate and group.
    """
    groups, bins = gains.shape
    rules = 1 if shared else groups
    achieved = sparse.vstack(
        [
            sparse.csr_array(mix) if shared else sparse.block_diag(list(mix[:, None]))
            for mix in mixes
        ]
    )
    common = sparse.kron(sparse.eye_array(len(mixes)), np.ones((groups, 1)))
    excess = sparse.eye_array(len(mixes) * groups)
    rising = sparse.kron(
        sparse.eye_array(rules), np.eye(bins - 1, bins) - np.eye(bins - 1, bins, 1)
    )
    limits = sparse.block_array(
        [[achieved, -common, -excess], [-achieved, common, -excess], [rising, None, None]]
    )
    bounds = np.concatenate([slack.ravel(), slack.ravel(), np.zeros(rising.shape[0])])
    worth = gains.sum(axis=0) if shared else gains.ravel()
    costs = np.concatenate([-worth, np.zeros(len(mixes)), prices.ravel()])
    # Approving nobody is always feasible, and every variable is bounded.
    solution = linprog(costs, A_ub=limits, b_ub=bounds, bounds=(0, 1), method="highs-ds").x
    approval = np.round(np.clip(solution[: rules * bins], 0, 1), 6).reshape(rules, bins)
    return np.maximum.accumulate(approval, axis=1), solution[rules * bins :][: len(mixes)]
