"""How the server learns a scorecard's weights from the sites' sums. Post-processing."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from evenveil._base.types import Floats, Progress
from evenveil.federated.agreement import FAIRFED, FEDAVG, SCORECARD, STUDENT, TEAM, Agreement
from evenveil.federated.protocol.server import Server
from evenveil.federated.training import queries as q
from evenveil.federated.training.local import rates_of
from evenveil.metrics.counts import known_slots
from evenveil.metrics.gaps import NOTIONS
from evenveil.metrics.rates import ACCURACY
from evenveil.privacy.accountant.base import Noisy
from evenveil.privacy.distributed.shared_noise import PooledBudget
from evenveil.scorecard.learning.descent import MOMENTUM, STEP, Loss, stride
from evenveil.scorecard.learning.design import Design
from evenveil.scorecard.learning.lagrangian import PricedLoss

_WATCHING = 0.2  # the part of a round's budget that pays for its fairness statistics


@dataclass(frozen=True)
class Course:
    """What the server knows when learning starts. `design` and `loss` hold no rows.

    Learning must leave the share `reserved`.
    """

    server: Server
    budget: PooledBudget
    agreement: Agreement
    setting: q.Setting
    design: Design
    loss: Loss
    base: float
    rows: float
    curvature: float
    reserved: float
    progress: Progress
    path: list[float] = field(default_factory=list)
    """For each round, the time for which gradient flow would have to run to get as far."""

    def share(self, number: int) -> float:
        """Return what the round with this `number` may spend, after any that had to be repeated."""
        rounds, left = self.agreement.learning_rounds, self.budget.left
        self.progress(STEP, number / rounds)
        return max(left - self.reserved, left / 10) / (rounds - number)

    def stride(self, noisier: float = 1.0) -> tuple[float, float]:
        share = self.share(0) * self.agreement.learning_rounds
        signal = self.rows / self.budget.sigma(share) / noisier
        return stride(signal, self.rows, self.design.terms, self.curvature)

    @property
    def shape(self) -> list[int]:
        return [attribute.slots for attribute in self.setting.attributes]


def descend_together(course: Course) -> Floats:
    """Take one step of Nesterov's descent a round, on the sum of all rows' clipped gradients.

    A few rounds must go as far as a hundred steps do on one machine. So the rate grows while the
    gradients agree, and shrinks where they swing.
    """
    server, budget, loss, width = course.server, course.budget, course.loss, course.design.width
    rounds, priced = course.agreement.learning_rounds, isinstance(loss, PricedLoss)
    distance, safe = course.stride()
    highest = min(2 * distance / rounds, safe * (1 if priced else 8))
    rate = min(1.6 * safe, highest)
    weights, velocity, last, total = np.zeros((4, width))
    speed = 0.0
    averaged = max(rounds // 3 if priced else rounds // 8, 1)
    for number in range(rounds):
        ahead = q.Weights(course.base, weights + MOMENTUM * velocity)
        query, size = q.Gradient(ahead), width
        if isinstance(loss, PricedLoss):
            query, size = q.Gradient(ahead, loss.tariff, loss.scale), width + 2 * len(loss.tariff)
        summed = server.total(STEP, budget.SHARED_SUMS, course.share(number), query, size)
        if isinstance(loss, PricedLoss):
            doubt = budget.deviation(summed.share * loss.steering)
            loss.adapt(Noisy([summed.values[width:]], doubt))
        gradient = summed.values[:width] / course.rows
        if gradient @ last < -0.5 * np.linalg.norm(gradient) * np.linalg.norm(last):
            rate *= 0.7
        elif number:
            rate = min(1.2 * rate, highest)
        last, velocity = gradient, MOMENTUM * velocity - rate * gradient
        weights = weights + velocity
        speed = MOMENTUM * speed + rate  # the velocity under a constant gradient
        course.path.append(speed * min((rounds - number) / averaged, 1.0))
        total += weights * (number >= rounds - averaged)
    return np.asarray(total / averaged)


class Averaging:
    """FedAvg (McMahan et al. 2017): the sites train, and their changes are averaged by size.

    With a site as the unit, the changes are clipped and count alike (Geyer et al. 2017).
    """

    def __init__(self, course: Course) -> None:
        self.course, self.server, self.budget = course, course.server, course.budget
        self.weights, self.size = np.zeros(course.design.width), course.rows
        self.whole_sites = course.agreement.rows_per_site is not None

    def learn(self) -> Floats:
        course, agreed = self.course, self.course.agreement
        if not self.whole_sites:
            self.prepare()
        # Each site adds all of the noise, and clips less.
        distance, safe = course.stride(1 if self.whole_sites else 2 * math.sqrt(self.budget.honest))
        steps = agreed.learning_rounds * agreed.local_steps
        rate = min(safe, distance / (1 - MOMENTUM) / steps)  # as far as momentum would go
        for number in range(agreed.learning_rounds):
            self.round(number, course.share(number), rate)
            course.path.append(rate * agreed.local_steps)
        return self.weights

    def prepare(self) -> None:
        name, how = "Count each site's groups", self.budget.LOCAL_COUNTS
        summed = self.server.total(name, how, 0.04 * self.budget.left, q.Prepare(), 1)
        self.size = float(summed.values[0])

    def round(self, number: int, share: float, rate: float) -> None:
        self.weights = self.weights + self.change(share, q.Update(self.current, rate))

    @property
    def current(self) -> q.Weights:
        return q.Weights(self.course.base, self.weights)

    def change(self, share: float, query: q.Update) -> Floats:
        name, budget, width = "Train at each site", self.budget, len(self.weights)
        if self.whole_sites:
            summed = self.server.total(name, budget.SHARED_SUMS, share, query, width).values
            return summed / len(self.server.present)
        summed = self.server.total(name, budget.LOCAL_SUMS, share, query, width + 1).values
        return np.asarray(summed[:-1] / max(summed[-1], 1.0))


class FairFed(Averaging):
    """Each site reweighs its rows, and loses weight in the average by as much as its gap strays
    further from the overall one than is usual (Ezzeldin et al. 2021)."""

    usual = 0.0

    def round(self, number: int, share: float, rate: float) -> None:
        name, how, server = "Measure fairness at each site", self.budget.LOCAL_COUNTS, self.server
        if number:  # before the first round, everyone gets the same decision
            cells, asked = 4 * math.prod(self.course.shape), q.Evaluate(self.current)
            overall = server.total(name, how, share * _WATCHING, asked, cells).values
            distances = server.total(name, how, 0.0, q.Compare(number - 1, overall), 1).values
            self.usual += float(distances[0]) / len(server.present)
        query = q.Update(self.current, rate, self.course.agreement.beta * self.size, self.usual)
        self.weights = self.weights + self.change(share * (1 - _WATCHING), query)


class FairStudent(Averaging):
    """Each site trains a fair teacher, and only its students are averaged (Padala et al. 2021)."""

    def prepare(self) -> None:
        super().prepare()
        course, budget = self.course, self.budget
        share = 0.6 * course.share(0) * course.agreement.learning_rounds
        query = q.Teach(course.base, course.curvature)
        self.server.total("Train a fair teacher at each site", budget.LOCAL_SUMS, share, query, 0)


class TeamGame(Averaging):
    """Each site has a chance of joining a round, and all are rewarded alike: by the accuracy less
    `beta` times the gap. The chances follow REINFORCE (Williams 1992); after Zhang et al. (2020).

    The draws are public. The best model seen is kept.
    """

    def __init__(self, course: Course) -> None:
        super().__init__(course)
        self._odds = np.ones(len(course.agreement.sites))
        self._random = np.random.default_rng(0)
        self._seen: list[tuple[float, Floats]] = []

    def learn(self) -> Floats:
        super().learn()
        return max(self._seen[len(self._seen) // 2 :], key=lambda seen: seen[0])[1]

    def round(self, number: int, share: float, rate: float) -> None:
        chances = 1 / (1 + np.exp(-self._odds))
        joining = self._random.random(len(chances)) < chances
        skipping = tuple(np.flatnonzero(~joining).tolist())
        query = q.Update(self.current, rate, skipping=skipping)
        self.weights = self.weights + self.change(share * (1 - _WATCHING), query)
        self._seen.append((self._reward(share * _WATCHING), self.weights))
        if number > 1:
            rewards = np.array([reward for reward, _ in self._seen[-6:]])
            advantage = (rewards[-1] - rewards[:-1].mean()) / (rewards.std() + 1e-3)
            self._odds = np.clip(self._odds + advantage * (joining - chances), -3.0, 3.0)

    def _reward(self, share: float) -> float:
        course, agreed = self.course, self.course.agreement
        intercept, *tables = course.design.tables(self.weights)
        points = q.Points(course.base + float(intercept[0]), tuple(tables))
        query, cells = q.CountScores(points, np.zeros(1), True), 4 * math.prod(course.shape)
        summed = self.server.total(
            "Reward the team", self.budget.SHARED_COUNTS, share, query, cells
        )
        decided, gaps = summed.values.reshape(-1, 2, 2), [0.0]
        for rate in NOTIONS[str(agreed.goal.fairness)]:
            rates, sizes = rates_of(decided[known_slots(course.shape)], rate)
            seen = rates[sizes > 6 * self.budget.deviation(summed.share) + 1]
            gaps += [float(np.ptp(seen))] if len(seen) else []
        accuracy = float(rates_of(decided.sum(axis=0)[None], ACCURACY)[0][0])
        return accuracy - agreed.beta * max(max(gaps) - (agreed.max_gap or 0.0), 0.0) / 4


LEARNERS: dict[str, Callable[[Course], Floats]] = {
    SCORECARD: descend_together,
    FEDAVG: lambda course: Averaging(course).learn(),
    FAIRFED: lambda course: FairFed(course).learn(),
    STUDENT: lambda course: FairStudent(course).learn(),
    TEAM: lambda course: TeamGame(course).learn(),
}
