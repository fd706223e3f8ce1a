"""A neural network that is trained to be fair."""

from dataclasses import dataclass, field

import numpy as np
from scipy.special import expit

from evenveil._base import Floats, check_choice, check_number, settings
from evenveil.deep.networks import Adam, Layers, Network, Trained, finite, tensor
from evenveil.mitigation.core.base import Constrained
from evenveil.mitigation.core.batch import Batch
from evenveil.mitigation.core.context import MitigationContext
from evenveil.mitigation.core.state import MitigationState

_REVIEWS = 80


@dataclass(frozen=True)
class Networked(MitigationState):
    layers: Layers

    def is_valid(self) -> bool:
        return self.layers.ends == (self.width, 1)


@settings
class FairNetwork(Trained, Constrained):
    """A dense network on the raw table, trained for `steps` batches. Decisions read no group.

    Parameters
    ----------
    method
        "adversary": the network learns to keep an adversary from telling the group from its score
        (Zhang, Lemoine and Mitchell 2018). "batches": each group and label's share of a batch
        follows the gap (after Roh, Lee, Whang and Suh 2020). "reweighting": an adversary weighs up
        the kinds of row that have a high loss (Lahoti and others 2020); it needs no groups, serves
        the worst-off rather than closing a gap, and ignores `fairness` and `max_gap`.
    fairness, max_gap
        The notion, and the largest gap to accept. The best network seen on the training rows, in
        the second half of training, is kept. With no notion, the first two methods train plainly.
    strength
        Scales the adversary's weight, or the speed at which the shares move.
    hidden
        The width of each hidden layer.
    """

    method: str = "adversary"
    strength: float = 1.0
    _state: Networked = field(init=False)

    @property
    def _notion(self) -> str | None:
        return None if self.method == "reweighting" else super()._notion

    def _check(self) -> None:
        super()._check()
        check_choice("method", self.method, ["adversary", "batches", "reweighting"])
        check_number("strength", self.strength, 0.0, 1e3)

    def _learn(self, context: MitigationContext) -> Networked:
        from evenveil.deep.strategies import STRATEGIES, Plain

        parity, matrix = context.parity(self._notion), tensor(context.matrix)
        kind = STRATEGIES[self.method] if parity.count or self.method == "reweighting" else Plain
        strategy = kind(context, parity, self.strength, self.learning_rate, self.steps)
        network = Network([matrix.shape[1], *self.hidden, 1], context.rng)
        # Small tables are seen many times over, and need more decay.
        decay = min(3_000 / context.size, 0.1 / self.learning_rate)
        optimiser = Adam([network], self.learning_rate, self.steps, decay)
        best, layers, decided = -np.inf, None, np.empty(0, dtype=bool)
        for step, uniform in enumerate(self._batches(context.size, context.rng), 1):
            rows = strategy.batch(uniform)
            features = matrix[rows]
            optimiser.step(strategy.gradients(rows, features, network(features)[:, 0], optimiser))
            if parity.count and (self.steps - step) % (self.steps // _REVIEWS + 1) == 0:
                margins = network(matrix).detach().numpy()[:, 0]
                strategy.review(margins, self.max_gap or 0.0)
                merit = parity.merit(margins > 0, self.max_gap)
                if 2 * step > self.steps and merit > best:
                    best, layers, decided = merit, network.kept(), margins > 0
        layers = finite(layers or network.kept())
        parity.check(decided, self.max_gap)
        return Networked(layers=layers, **context.done())

    def _scores(self, batch: Batch) -> Floats:
        return np.asarray(expit(self._state.layers(batch.matrix)[:, 0]))
