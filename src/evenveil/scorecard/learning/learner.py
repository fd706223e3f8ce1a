"""Learn a scorecard privately, with nothing to tune.

Each round shares out a row's limited influence among the directions that are still in doubt, and
takes preconditioned steps towards the most probable points. The mean of its gradients then adds to
what is known of each direction, from which the priors are learned again. If the budget is rich
enough, the pairs of columns whose joint effect was missed most join between the rounds.

Privacy argument. The rows are read only by `noisy_gradient` and `choose_pairs`. A row's vector and
its weight follow from its own bins and from what those have released. All else is post-processing.
"""

import functools
import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from evenveil._base import Floats, Mask, Progress
from evenveil.privacy import allocation
from evenveil.privacy.accountant.gaussian import GaussianAccountant
from evenveil.privacy.discovery.features import with_extent
from evenveil.scorecard.card import Scorecard, Term
from evenveil.scorecard.learning.bands import SLIGHT, monotone
from evenveil.scorecard.learning.basis import column_spectrum
from evenveil.scorecard.learning.beliefs import Belief, learn_priors, water_filling
from evenveil.scorecard.learning.binning import Binned
from evenveil.scorecard.learning.curvature import Curvature, logistic_curvature
from evenveil.scorecard.learning.descent import (
    CLIP,
    STEP,
    Loss,
    StepSchedule,
    nesterov,
    noisy_gradient,
)
from evenveil.scorecard.learning.design import INTERCEPT, Design
from evenveil.scorecard.learning.leverage import Response, banded, leverage
from evenveil.scorecard.learning.pairs import choose_pairs

# "Signal" is the number of rows over the noise that a share of the budget puts on a count.
# All of these are empirical, and benchmarks/ranking.py shows their effect.
_SIGNAL_FOR_PAIRS = 2_500
_STEPS, _STEERED_STEPS = (10, 12, 20), (16, 24, 40)  # of each round; more if the loss adapts itself
_RATE, _FIRST, _GROWTH = 0.15, 1.0, 2.5  # of a Newton step: the most; at first, for each term
_MEMORY, _STEERED_MEMORY = 0.7, 0.6  # the precision that an estimate keeps, as other terms move
_LAST_STEP = 0.7  # of a Newton step from a round's mean, under the new priors
_SHORTEST = 0.75  # a row's vector is scaled to length 1, unless it is shorter than this
_APART = 0.7  # of the spread that a card guesses for itself, since its terms offset each other
_IDLE = 1e-5  # a direction with less of a row's squared length sits a round out
_SHIFT = 9.0  # the variance of the prior on the intercept, around the base rate


def learn_scorecard(
    budget: GaussianAccountant,
    share: float,
    data: Binned,
    loss: Loss,
    progress: Progress,
    curvature_at: Callable[[float], Curvature] | None = None,
) -> tuple[Scorecard, tuple[Term, ...]]:
    """Spend `share` of the budget on a scorecard that lowers `loss`. Also return its `leverage`.

    `curvature_at` describes the loss at a spread of the scores, unless it is the logistic one.
    """
    reserved, signal = budget.left - share, data.rows / budget.sigma(share)
    curvature_at = curvature_at or functools.partial(logistic_curvature, data.positive_share)
    fit, steps = (
        _Fit(budget, data, loss, curvature_at, signal),
        _STEERED_STEPS if loss.dual_share else _STEPS,
    )

    def tick(number: int, done: float) -> None:
        progress(STEP, (number + done) / len(steps))

    for number, part in enumerate(allocation.ROUNDS):  # each round takes its part of what is left
        fit.descend((budget.left - reserved) * part, steps[number], functools.partial(tick, number))
        if signal > _SIGNAL_FOR_PAIRS and part < 1:
            fit.add_pairs(share * allocation.PAIRS)
    fit.drop_slight_pairs()
    responses = [fit.response(belief) for belief in fit.beliefs]
    card = monotone(banded(monotone(fit.card, data.rising), responses), data.rising)
    return card, leverage(card, responses, data.rows)


class _Fit:
    """A scorecard between its rounds, with the `scores` and the `reach` of the rows."""

    def __init__(
        self,
        budget: GaussianAccountant,
        data: Binned,
        loss: Loss,
        curvature_at: Callable[[float], Curvature],
        signal: float,
    ) -> None:
        self.budget, self.data, self.loss, self.curvature_at = budget, data, loss, curvature_at
        self.columns = tuple(map(with_extent, data.histograms))
        each = signal / math.sqrt(max(len(self.columns), 1))
        self.beliefs = [
            Belief.blank(column_spectrum(*own, each)) for own in enumerate(data.histograms)
        ]
        self.curvature = curvature_at(0.0)
        self.start, self.shift = self.curvature.start, 0.0
        self.scores, self.reach = np.full(data.count, self.start), np.ones(data.count)
        learn_priors(self.beliefs, self.chance)

    @property
    def card(self) -> Scorecard:
        return Scorecard(
            self.columns, self.start + self.shift, tuple(belief.term for belief in self.beliefs)
        )

    @property
    def chance(self) -> float:
        """The variance that chance in the labels gives any direction's estimate."""
        return self.curvature.variance / self.data.rows

    def _all(self, name: str) -> Floats:
        return np.concatenate([np.zeros(0), *(getattr(belief, name) for belief in self.beliefs)])

    def _each(self, values: Floats) -> list[Floats]:
        ends = np.cumsum([len(belief.weights) for belief in self.beliefs], dtype=np.intp)
        return np.split(values, ends)[:-1]

    def _set(self, name: str, active: Mask, values: Floats) -> None:
        every = self._all(name)
        every[active] = values
        for belief, own in zip(self.beliefs, self._each(every), strict=True):
            setattr(belief, name, own)

    def descend(self, share: float, steps: int, tick: Callable[[float], None]) -> None:
        """Spend `share` on one round. Arrays hold the intercept, then the active directions."""
        budget, data, loss = self.budget, self.data, self.loss
        self.curvature = self.curvature_at(_APART * self.card.spread)
        bend = self.curvature.bend
        noise = (budget.sigma(share * (1 - loss.dual_share), CLIP) / data.rows / bend) ** 2
        known = self._all("precision") * (_STEERED_MEMORY if loss.dual_share else _MEMORY)
        energies = water_filling(self._all("hoped"), known, noise, self.chance)
        active = energies > _IDLE
        design = self._design(np.sqrt(energies * active))
        # A row's weight must not depend on its label, or long vectors would seem to be negative.
        self.reach = 1 / np.maximum(design.norms, _SHORTEST)

        lengths = np.append(INTERCEPT, np.sqrt(energies[active]))
        precision = lengths**2 / noise + np.append(0.0, known[active])
        fresh = lengths**2 / noise / precision
        start = np.append(self.shift, self._all("weights")[active])
        earlier = np.append(0.0, self._all("estimate")[active])

        def ridge() -> Floats:
            priors = np.append(_SHIFT, self._all("prior")[active])
            return np.asarray((self.chance + 1 / precision) / priors)

        pull, means = ridge(), np.zeros((2, len(start)))
        unit = 1 / np.sqrt(1 + pull)  # in these units, each direction has a curvature of 1

        def gradient_at(step: int, moves: Floats) -> Floats:
            weights = start + unit * moves
            scores = design.scores(unit * moves / lengths)
            scores += self.scores
            total = noisy_gradient(budget, share / steps, design, loss, scores, step, self.reach)
            estimate = weights - total / (data.rows * bend * lengths)
            means[:] += np.array([weights, fresh * estimate + (1 - fresh) * earlier]) / steps
            tick((step + 1) / steps)
            return np.asarray(
                unit * ((1 + pull) * weights - fresh * estimate - (1 - fresh) * earlier)
            )

        # The first step is safe even if all terms repeat one another.
        firmness = np.zeros(len(active))
        firmness[active] = (fresh * unit**2)[1:]
        first = min(_RATE, _FIRST / (1 + sum(own.max(initial=0) for own in self._each(firmness))))
        variances = steps * noise * (unit * fresh / lengths) ** 2
        nesterov(gradient_at, len(start), StepSchedule(steps, first, 1, _GROWTH, _RATE, variances))
        weights, estimate = means
        self._set("estimate", active, estimate[1:])
        self._set("precision", active, precision[1:])
        learn_priors(self.beliefs, self.chance)
        weights[1:] += _LAST_STEP * (estimate / (1 + ridge()) - weights)[1:]
        for belief in self.beliefs:  # what sat this round out follows its new prior too
            belief.weights = belief.estimate * belief.kept(self.chance)
        self._set("weights", active, weights[1:])
        self.shift = float(weights[0])
        self.scores = self.card.points(data.bins, data.count)

    def _design(self, lengths: Floats) -> Design:
        blocks = [
            replace(belief.spectrum.block, basis=(belief.spectrum.block.basis * own)[:, own > 0])
            for belief, own in zip(self.beliefs, self._each(lengths), strict=True)
            if own.any()
        ]
        return Design(blocks, INTERCEPT, self.data.bins, self.data.count)

    def add_pairs(self, share: float) -> None:
        errors = self.loss.gradients(self.scores).clip(-CLIP, CLIP) * np.minimum(self.reach, 1.0)
        pairs = choose_pairs(self.budget, share, self.data, self.card.terms, errors)
        self.beliefs += map(Belief.blank, pairs)
        learn_priors(self.beliefs, self.chance)

    def drop_slight_pairs(self) -> None:
        least, columns = SLIGHT * self.card.spread, len(self.columns)
        self.beliefs[columns:] = [own for own in self.beliefs[columns:] if own.term.spread > least]

    def response(self, belief: Belief) -> Response:
        """A weight that has not yet shrunk as far as its prior asks follows its estimate more."""
        error = np.sqrt(belief.error(self.chance))
        reached = np.abs(belief.weights) / (np.abs(belief.estimate) + error)
        follows = np.maximum(belief.kept(self.chance), reached) + belief.sway
        gains = follows / self.curvature.bend
        return Response(belief.spectrum.block, gains, follows * error)
