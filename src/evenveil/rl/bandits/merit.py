"""Bandits that never favour a worse arm (Joseph, Kearns, Morgenstern and Roth 2016)."""

from typing import Any

import numpy as np

from evenveil._base import Floats, check_number
from evenveil.rl.bandits.base import UNIT_RANGE, CountingBandit
from evenveil.rl.bandits.ridge import LinearBandit
from evenveil.rl.policy import hoeffding, numbers


def chained(means: Floats, widths: Floats) -> Floats:
    """Share the probability among the arms that overlapping intervals link to the highest."""
    order = np.argsort(-means - widths)
    floors = np.minimum.accumulate((means - widths)[order])
    breaks = np.flatnonzero((means + widths)[order][1:] < floors[:-1])
    linked, chances = order[: breaks[0] + 1] if len(breaks) else order, np.zeros(len(means))
    chances[linked] = 1 / len(linked)
    return chances


class MeritocraticBandit(CountingBandit):
    """FairBandits: an arm is likelier than another only once it is surely better. Not private.

    That holds in every round at once, except with probability `risk`, if each arm's rewards are
    independent draws from one law, and how late they come does not depend on their value.
    """

    def __init__(
        self,
        arms: Any,
        *,
        risk: float = 0.05,
        reward_range: Any = UNIT_RANGE,
        random_state: int | None = None,
    ) -> None:
        super().__init__(arms, reward_range, random_state)
        self.risk = check_number("risk", risk, 1e-12, 0.5)

    def probabilities(self, context: Any = None) -> Floats:
        return chained(self.sums / np.maximum(self.counts, 1), hoeffding(self.counts, self.risk))


class MeritocraticLinearBandit(LinearBandit):
    """The same promise for each context, if each arm's mean reward is linear in it. Not private.

    The intervals are those of Abbasi-Yadkori, Pál and Szepesvári (2011). The promise fails in at
    most the share `risk` of runs.

    Parameters
    ----------
    max_weight
        A bound on the Euclidean length of each arm's true weights, for rewards scaled to [0, 1].
    accuracy
        Given this, each arm's learner knows what it knows: it abstains unless it is this accurate,
        and any abstention makes the round uniform. By default the intervals are chained as they
        are, which is as fair and learns sooner.
    """

    def __init__(
        self,
        arms: Any,
        n_features: int,
        *,
        risk: float = 0.05,
        max_weight: float = 1.0,
        accuracy: float | None = None,
        reward_range: Any = UNIT_RANGE,
        random_state: int | None = None,
    ) -> None:
        super().__init__(arms, reward_range, random_state)
        self._start(n_features, len(self.arms))
        self.risk = check_number("risk", risk, 1e-12, 0.5)
        self.max_weight = check_number("max_weight", max_weight, 0.0, 1e12)
        self.accuracy = None if accuracy is None else check_number("accuracy", accuracy, 1e-9, 1.0)

    def probabilities(self, context: Any = None) -> Floats:
        row = numbers("The context", context, self.n_features)
        radii = np.sqrt(self.volumes + 2 * np.log(len(self.arms) / self.risk)) / 2 + self.max_weight
        widths = radii * self._widths(row)
        if self.accuracy is not None:
            if widths.max() > self.accuracy:
                return self._even()
            widths[:] = self.accuracy
        return chained(self.weights @ row, widths)

    def _learn(self, arm: int, reward: float, context: Any) -> None:
        self._regress(arm, numbers("The context", context, self.n_features), reward)
