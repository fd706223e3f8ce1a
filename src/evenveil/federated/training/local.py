"""A site's own training, for the methods that average models.

Privacy argument. For a row or a person, the site reads its rows only through `histograms` and
`clipped_sum`, adding all of the noise: its steps are DP-SGD (Abadi et al. 2016) with every row in
the batch. Its size, its reweighing, its teacher, its distance from the overall fairness and its
update are post-processing of those, so what it seals needs no more noise. The teacher is paid for
like the student, because one row can change every target of a teacher that is not private.

For a site, the steps are exact, and the whole update is clipped and gets its part of the noise.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from evenveil._base import Floats, Ints
from evenveil.federated.agreement import FAIRFED, Agreement
from evenveil.federated.training import queries as q
from evenveil.federated.training.rows import SiteRows
from evenveil.metrics.counts import known_groups
from evenveil.metrics.gaps import NOTIONS
from evenveil.metrics.rates import ACCURACY, Rate
from evenveil.privacy.accountant.gaussian import clipped
from evenveil.privacy.distributed.shared_noise import SiteAccountant, whole_numbers
from evenveil.scorecard.learning.descent import descend, logistic
from evenveil.scorecard.learning.lagrangian import loss_for

_CLIP = 1.0
_FEWEST = 10.0


@dataclass(frozen=True)
class LocalState:
    """What the site has worked out for itself, all from noisy values.

    `sizes` are by group and label, and `decided` by group, label and decision, with noise `doubt`.
    """

    sizes: Floats | None = None
    teacher: q.Weights | None = None
    decided: Floats | None = None
    doubt: float = 0.0
    distances: tuple[float, ...] = ()


class LocalTraining:
    def __init__(
        self,
        agreement: Agreement,
        place: int,
        budget: SiteAccountant,
        rows: SiteRows,
        memory: LocalState,
    ) -> None:
        self._agreement, self._place, self._budget, self._rows = agreement, place, budget, rows
        self.memory = memory

    def answer(self, asked: Any, share: float, honest: int) -> Ints:
        budget, rows = self._budget, self._rows
        match asked:
            case q.Prepare():
                noisy = budget.histograms("Count the groups", share, [rows.groups()])
                sizes = noisy.arrays[0].reshape(-1, 2)
                self.memory = replace(self.memory, sizes=sizes, doubt=noisy.sigma)
                return whole_numbers(np.array([self._size]))
            case q.Teach(base, curvature):
                groups = (rows.setting.attributes, rows.group_ids, rows.labels)
                loss = loss_for(budget, self._agreement.goal, *groups)
                start = np.full(rows.count, base)
                values = descend(budget, share, rows.design, loss, start, self._size, curvature)
                self.memory = replace(self.memory, teacher=q.Weights(base, values))
                return whole_numbers(np.zeros(0))
            case q.Evaluate(weights):
                codes = rows.outcomes((rows.scores(weights) >= 0).astype(np.intp), 2)
                noisy = budget.histograms("Count the decisions", share, [codes])
                self.memory = replace(self.memory, decided=noisy.arrays[0], doubt=noisy.sigma)
                return whole_numbers(noisy.arrays[0])
            case q.Compare(number, overall):
                distances = (*self.memory.distances[:number], self._distance(overall))
                self.memory = replace(self.memory, distances=distances)
                return whole_numbers(np.array(distances[-1:]))
        if self._agreement.rows_per_site is not None:
            change = self._train(asked, None)
            return budget.part_of_update(share, honest, change, self._agreement.clip)
        weight = max(self._size - asked.pressure * (sum(self.memory.distances) - asked.usual), 0.0)
        if self._place in asked.skipping:
            return whole_numbers(np.zeros(rows.design.width + 1))
        return whole_numbers(weight * np.append(self._train(asked, share), 1.0))

    @property
    def _size(self) -> float:
        assert self.memory.sizes is not None
        return max(float(self.memory.sizes.sum()), _FEWEST)

    def _train(self, asked: q.Update, share: float | None) -> Floats:
        """Return how far the local steps move the weights. With no `share` they are exact."""
        rows, steps, teacher = self._rows, self._agreement.local_steps, self.memory.teacher
        start, change = rows.scores(asked.weights), np.zeros(rows.design.width)
        targets = rows.labels if teacher is None else logistic(rows.scores(teacher))
        emphasis = self._reweighing() if self._agreement.method == FAIRFED else np.ones(rows.count)
        for _ in range(steps):
            gradients = emphasis * (logistic(start + rows.design.scores(change)) - targets)
            if share is None:
                gradient = clipped(rows.design, gradients, _CLIP) / max(rows.count, 1)
            else:
                clip = _CLIP if self._agreement.epsilon else 100.0
                total = self._budget.clipped_sum(
                    "Train", share / steps, rows.design, gradients, clip
                )
                gradient = total / self._size
            change = change - asked.rate * gradient
        return change

    def _reweighing(self) -> Floats:
        """Weigh the rows so that label and group are independent (Kamiran and Calders 2012)."""
        assert self.memory.sizes is not None
        if len(self.memory.sizes) != self._rows.n_groups:  # or only some rows would fail below
            raise ValueError("the groups have changed since they were counted")
        sizes = np.maximum(self.memory.sizes, 1.0)
        expected = np.outer(sizes.sum(axis=1), sizes.sum(axis=0)) / sizes.sum()
        weights = np.clip((expected + self.memory.doubt) / (sizes + self.memory.doubt), 0.2, 5.0)
        return np.asarray(weights.ravel()[self._rows.groups()[0]])

    def _distance(self, overall: Floats) -> float:
        """Return how far this site's signed gaps lie from the overall ones (Ezzeldin 2021).

        A site that cannot see two groups has no gap, and compares its accuracy instead.
        """
        assert self.memory.decided is not None
        own, everyone = (t.reshape(-1, 2, 2) for t in (self.memory.decided, overall))
        known = known_groups([attribute.n_groups for attribute in self._rows.setting.attributes])
        gaps = []
        for rate in NOTIONS[str(self._agreement.goal.fairness)]:
            here, sizes = rates_of(own[known], rate)
            seen = sizes > 6 * self.memory.doubt + 1
            if seen.sum() > 1:
                gaps.append(float(np.ptp((here - rates_of(everyone[known], rate)[0])[seen])))
        right = [rates_of(t.sum(axis=0)[None], ACCURACY)[0][0] for t in (own, everyone)]
        return max(gaps, default=float(abs(right[0] - right[1])))


def rates_of(decided: Floats, rate: Rate) -> tuple[Floats, Floats]:
    """Return each group's `rate` and its denominator, from counts by group, label and decision."""
    hits, among = np.einsum("kld,sld->ks", rate.masks[:, :2], decided)
    return np.clip(hits / np.maximum(among, 1.0), 0.0, 1.0), among
