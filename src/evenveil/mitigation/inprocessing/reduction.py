"""Fair classification as a sequence of cost-sensitive fits."""

from dataclasses import field
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import softmax

from evenveil._base import Floats, check_number, settings
from evenveil.mitigation.core.base import Constrained, Wrapper
from evenveil.mitigation.core.batch import Batch
from evenveil.mitigation.core.context import MitigationContext
from evenveil.mitigation.core.minimise import not_converged
from evenveil.mitigation.core.parity import Parity, best_mix
from evenveil.mitigation.inprocessing.ensemble import Ensemble

_TOLERANCE = 2e-4


class Candidates:
    """The classifiers found so far. The first two approve nobody and everybody."""

    def __init__(
        self, context: MitigationContext, template: Any, parity: Parity, max_gap: float
    ) -> None:
        self._context, self._template, self._parity, self._max_gap = (
            context,
            template,
            parity,
            max_gap,
        )
        self.members: list[Any] = [None, None]
        self._accuracy = [1 - float(context.labels.mean()), float(context.labels.mean())]
        self._rates = [np.zeros(parity.count), np.ones(parity.count)]

    def respond(self, multipliers: Floats) -> Floats:
        """Add the most accurate classifier when each rate costs its multiplier. Return its
        rates."""
        context, parity = self._context, self._parity
        gains = 2 * context.labels - 1 - context.size * parity.by_row(multipliers / parity.sizes)
        wanted = (gains > 0).astype(np.intp)
        if wanted.min() == wanted.max():
            return np.asarray(self._rates[wanted[0]])
        weights = np.abs(gains) / np.abs(gains).mean() if multipliers.any() else None
        self.members.append(context.fit(self._template, weights, wanted))
        decided = context.scores(self.members[-1]) > 0.5
        self._accuracy.append(float(np.mean(decided == context.labels)))
        self._rates.append(parity.means(decided))
        return self._rates[-1]

    def mix(self) -> tuple[Floats, Floats, float]:
        """Return the best fair mixture, the multipliers that hold it there, and its accuracy."""
        accuracy, rates = np.array(self._accuracy), np.array(self._rates).T
        whole = sparse.csr_array(np.ones((1, len(accuracy))))
        weights, multipliers = best_mix(accuracy, rates, self._parity.rate, self._max_gap, whole)
        return weights, multipliers, float(weights @ accuracy)


@settings
class FairReduction(Wrapper, Constrained):
    """The most accurate fair mixture of fits of `estimator` (Agarwal, Beygelzimer, Dudík, Langford
    and Wallach 2018). Decisions read no group, and are randomised where the fits disagree.

    Prices on the groups' rates follow exponentiated gradient, and each set of multipliers gives one
    weighted fit. A linear programme mixes the fits, so the constraint always holds on the training
    rows, and its own multipliers give a second fit in each round. `estimator` must take
    `sample_weight`.
    """

    max_iter: int = 30
    _state: Ensemble = field(init=False)

    def _check(self) -> None:
        check_number("max_iter", self.max_iter, 1)

    def _learn(self, context: MitigationContext) -> Ensemble:
        parity, max_gap = context.parity(self._notion), self.max_gap or 0.0
        pool = Candidates(context, self._template(context), parity, max_gap)
        rates, weights = pool.respond(np.zeros(parity.count)), np.array([0.0, 0.0, 1.0])
        if parity.count:
            weights = self._play(context, pool, parity, rates)
        used = np.flatnonzero(weights[2:] > 1e-9) + 2
        members = tuple(pool.members[place] for place in used)
        if weights[2:].sum() < 0.01:
            context.notes.append("The groups were evened out by ignoring the features.")
        return Ensemble(
            members=members,
            weights=weights[used],
            base=float(weights[1]),
            encoded=context.encoded,
            **context.done(),
        )

    def _play(
        self, context: MitigationContext, pool: Candidates, parity: Parity, rates: Floats
    ) -> Floats:
        slack, history = (self.max_gap or 0.0) / 2, []
        patience = 2 + parity.count // 2  # a mixture may need a fit for each rate before it gains
        exponents = np.zeros((2, parity.count))
        for turn in range(self.max_iter):
            ahead = rates - parity.pooled(rates)
            exponents += 6 * (np.array([ahead, -ahead]) - slack) / np.sqrt(turn + 1)
            up, down = softmax(np.append(exponents, 0.0))[:-1].reshape(2, -1)
            pull = 4 * (up - down) * parity.sizes / context.size * parity.count
            rates = pool.respond(pull - parity.mix * parity.summed(pull))
            pool.respond(pool.mix()[1])
            weights, multipliers, accuracy = pool.mix()
            history.append(accuracy)
            context.iterations = len(history)
            settled = len(history) > patience and accuracy < history[-1 - patience] + _TOLERANCE
            if settled or (not multipliers.any() and weights[2:].any()):
                return weights
        context.notes.append(not_converged(self.max_iter))
        return weights

    def _scores(self, batch: Batch) -> Floats:
        votes = (weight * scores for weight, scores in self._state.votes(batch))
        return np.clip(sum(votes, np.full(len(batch), self._state.base)), 0, 1)

    def _chances(self, batch: Batch, scores: Floats) -> Floats:
        votes = (weight * (own > 0.5) for weight, own in self._state.votes(batch))
        return np.asarray(np.clip(sum(votes, np.full(len(batch), self._state.base)), 0, 1).round(8))

    def _cutoffs(self, batch: Batch) -> tuple[float, float]:
        return 0.0, 1.0  # the votes can approve or reject any score
