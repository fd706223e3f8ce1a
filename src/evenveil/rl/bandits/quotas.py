"""Bandits that give every arm a least share of the rounds."""

from typing import Any

import numpy as np
from scipy.special import softmax

from evenveil._base import Floats, InputError, check_choice, check_number
from evenveil.rl.bandits.base import UNIT_RANGE, Bandit, CountingBandit
from evenveil.rl.bandits.private import PrivateLinUCB, PrivateUCB
from evenveil.rl.bandits.smooth import DuellingBandit
from evenveil.rl.bandits.ucb import UCB
from evenveil.rl.policy import draw, numbers, shares_of, zeros


class QuotaBandit(Bandit):
    """Let any learner choose, except where an arm's quota falls due (Patil, Ghalme, Nair and
    Narahari 2021). The learner sees every reward, and its guarantee carries over.

    After t calls of `select`, arm i has been chosen at least ⌊quotas[i]·t⌋ - `tolerance` times. The
    arm whose next pull is due first goes first, which meets any quotas that add up to at most 1.

    Parameters
    ----------
    quotas
        A share for each arm, or a mapping from the arms' names to their shares.
    learner
        An object with `select`, `update` and `probabilities` over the same arms. By default `UCB`.
    schedule
        "deficit" counts the learner's own choices towards the quotas. "slots" reserves rounds for
        the quotas whatever the learner does, and "random" reserves each round by chance, so that
        they hold only on average (Claure, Chen, Modi, Jung and Nikolaidis 2020). The default is
        "deficit", but "slots" for `PrivateLinUCB`, whose choices must not steer later rounds.
    """

    _KEPT = ("pulls", "rounds")

    def __init__(
        self,
        quotas: Any,
        learner: Any = None,
        *,
        tolerance: int = 0,
        schedule: str | None = None,
        reward_range: Any = UNIT_RANGE,
        random_state: int | None = None,
    ) -> None:
        arms, self._shares = shares_of("quotas", quotas)
        super().__init__(arms.names, reward_range, random_state)
        check_choice("schedule", schedule, (None, "deficit", "slots", "random"))
        self.quotas = dict(zip(self.arms, self._shares.tolist(), strict=True))
        self.tolerance = int(check_number("tolerance", tolerance, 0))
        if learner is None:
            learner = UCB(self.arms, reward_range=reward_range, random_state=random_state)
        if isinstance(learner, DuellingBandit) or getattr(learner, "n_plays", 1) != 1:
            raise InputError("The learner must choose one arm a round.")
        if not hasattr(learner, "select") or list(getattr(learner, "arms", self.arms)) != self.arms:
            raise InputError("The learner must be a bandit with the quotas' arms, in their order.")
        joint = _joint(learner)
        if joint and schedule == "deficit":
            raise InputError(
                "A user's arm depends on their private context, so counting it would show in "
                'later rounds. Use schedule="slots" or "random".'
            )
        self.learner, self.schedule = learner, schedule or ("slots" if joint else "deficit")
        self.pulls, self.rounds = np.zeros(len(self.arms)), 0
        if joint or isinstance(learner, PrivateUCB | QuotaBandit):
            self.guarantee_ = learner.guarantee_

    def probabilities(self, context: Any = None) -> Floats:
        if self.schedule == "random":
            free = max(1 - self._shares.sum(), 0.0)
            return np.asarray(self._shares + free * np.asarray(self.learner.probabilities(context)))
        if (due := self._due()) is None:
            return np.asarray(self.learner.probabilities(context))
        return np.asarray(np.arange(len(self.arms)) == due, dtype=np.float64)

    def select(self, context: Any = None) -> Any:
        if self.schedule == "random":
            return self.arms[draw(self.probabilities(context), self._random)]
        due = self._due()
        place = self._arms.find(self.learner.select(context)) if due is None else due
        self.pulls[place] += due is not None or self.schedule == "deficit"
        self.rounds += 1
        return self.arms[place]

    def update(self, arm: Any, reward: float, *context: Any, **more: Any) -> None:
        """Pass a reward, and whatever else the learner takes, on to it."""
        if not isinstance(self.learner, Bandit):
            self._read(arm, reward)
        self.learner.update(arm, reward, *context, **more)

    def _due(self) -> int | None:
        covered = self.pulls + self.tolerance
        (behind,) = np.nonzero(covered < self._shares * (self.rounds + 1))
        if not len(behind):
            return None
        return int(behind[((covered[behind] + 1) / self._shares[behind]).argmin()])


def _joint(learner: Any) -> bool:
    """Say whether the learner's choices hold private data of the user who gets them."""
    return isinstance(learner, PrivateLinUCB) or (
        isinstance(learner, QuotaBandit) and _joint(learner.learner)
    )


class SleepingQuotaBandit(CountingBandit):
    """Long-run quotas where arms are not always available (Li, Liu and Ji 2019). Not private.

    The context lists the arms that are awake; by default all are. Each arm runs up a debt while it
    is below its quota, and those with the highest debt plus `patience` times their weighted upper
    bound are played. The quotas are met in the long run if any policy can meet them.

    Parameters
    ----------
    n_plays
        The most arms to play in a round. Above 1, `select` gives a list; update each by itself.
    patience
        More earns more reward, and lets an arm fall about that many pulls behind.
    weights
        What a unit of each arm's reward is worth.
    """

    _KEPT = (*CountingBandit._KEPT, "debts")

    def __init__(
        self,
        quotas: Any,
        *,
        n_plays: int = 1,
        patience: float = 100.0,
        weights: Any = None,
        reward_range: Any = UNIT_RANGE,
        random_state: int | None = None,
    ) -> None:
        self.n_plays = int(check_number("n_plays", n_plays, 1))
        arms, self._shares = shares_of("quotas", quotas, n_plays)
        super().__init__(arms.names, reward_range, random_state)
        self.quotas = dict(zip(self.arms, self._shares.tolist(), strict=True))
        self.patience = check_number("patience", patience, 0.0, 1e12)
        self.weights = numbers(
            "weights", np.ones(len(arms)) if weights is None else weights, len(arms)
        )
        self.debts = np.zeros(len(arms))

    def probabilities(self, context: Any = None) -> Floats:
        """Return 1 for each arm that `select` would play. They add up to at most `n_plays`."""
        awake = np.unique(
            [self._arms.find(arm) for arm in (self.arms if context is None else context)]
        )
        scores = self.debts + self.patience * self.weights * self._optimistic(0.75**0.5).clip(0, 1)
        played, places = np.zeros(len(self.arms)), awake.astype(np.intp)
        played[places[np.lexsort((self.counts[places], -scores[places]))[: self.n_plays]]] = 1
        return played

    def select(self, context: Any = None) -> Any:
        """Choose among the arms that are awake. With one play and none awake, this is None."""
        played = self.probabilities(context)
        self.debts = np.maximum(self.debts + self._shares - played, 0)
        chosen = [self.arms[place] for place in np.flatnonzero(played)]
        return chosen if self.n_plays > 1 else next(iter(chosen), None)


class ContextualQuotaBandit(Bandit):
    """Quotas over all contexts together, so that each arm gets its share where it does least harm
    (Chen, Cuellar, Luo, Modi, Nemlekar and Nikolaidis 2020). Not private.

    It follows the entropy-regularised leader among the policies that meet the quotas in
    expectation, and so needs no assumption on the rewards. `contexts` maps each possible context to
    how often it comes, or lists those shares.
    """

    _KEPT = ("losses", "lifts", "table", "rounds")

    def __init__(
        self,
        quotas: Any,
        contexts: Any,
        *,
        reward_range: Any = UNIT_RANGE,
        random_state: int | None = None,
    ) -> None:
        arms, self._shares = shares_of("quotas", quotas)
        super().__init__(arms.names, reward_range, random_state)
        self._contexts, self._often = shares_of("contexts", contexts)
        if self._often.sum() < 1 - 1e-9:
            raise InputError("The shares of the contexts must add up to 1.")
        self.quotas = dict(zip(self.arms, self._shares.tolist(), strict=True))
        self.contexts = dict(zip(self._contexts.names, self._often.tolist(), strict=True))
        self.losses, self.lifts = zeros(len(self._often), len(arms)), np.zeros(len(arms))
        self.rounds = 0
        self.table = self._solved()

    def probabilities(self, context: Any = None) -> Floats:
        return np.array(self.table[self._contexts.find(context)])

    def update(
        self, arm: Any, reward: float, context: Any = None, probability: float | None = None
    ) -> None:
        """Learn from a reward. If it is late, give the `probability` that its arm then had."""
        (place, scaled), row = self._read(arm, reward), self._contexts.find(context)
        chance = self.table[row, place] if probability is None else probability
        chance = check_number("probability", chance, 0.0, 1 + 1e-9)
        self.rounds += 1
        self.losses[row, place] += (1 - scaled) / (chance + self._rate() / 2)
        self.table = self._solved()

    def _rate(self) -> float:
        contexts, arms = self.losses.shape
        return float(np.sqrt(contexts * np.log(arms + 1) / arms / (self.rounds + 1)))

    def _solved(self) -> Floats:
        """Lift the arms that fall short, by iterative scaling, then mix in what is still owed."""
        logits = -self._rate() * self.losses
        for _ in range(20):
            table = softmax(logits + self.lifts, axis=1)
            rates = self._often @ table
            steps = np.maximum(np.log((self._shares + 1e-300) / (rates + 1e-300)), -self.lifts)
            self.lifts = self.lifts + steps
            if np.abs(steps).max() < 1e-3:
                break
        spare = np.maximum(rates - self._shares, 0)
        owed = np.maximum(self._shares - rates, 0)
        given = table * (spare / rates.clip(1e-300) * min(owed.sum() / max(spare.sum(), 1e-300), 1))
        return np.asarray(
            table - given + given.sum(axis=1, keepdims=True) * owed / max(owed.sum(), 1e-300)
        )
