"""Learning from a model's own guesses."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.stats import rankdata

from evenveil._base import Floats, Ints, check_number, settings
from evenveil.mitigation.core.base import Wrapper
from evenveil.mitigation.core.batch import Batch
from evenveil.mitigation.core.state import MitigationState
from evenveil.semisupervised.rows import PartlyLabelled, SemiSupervised


@dataclass(frozen=True)
class Voters(MitigationState):
    models: tuple[Any, ...]
    encoded: bool

    def is_valid(self) -> bool:
        usable = all(hasattr(model, "predict") for model in self.models)
        return bool(self.models) and usable and (self.features is not None or not self.encoded)


@settings
class FairSelfTraining(SemiSupervised, Wrapper):
    """Guess the missing labels, draw samples in which all groups have the same positive rate, and
    let a model of each sample vote (after Zhang, Zhu, Li, Han, Zhou and Yu 2020). Not private.

    The guesses are levelled too: in each group, the same share of the unlabelled rows, those that
    score highest, is taken as positive. Decisions read no group.

    Parameters
    ----------
    estimator
        Any classifier. By default, logistic regression on the raw table.
    n_estimators
        How many samples vote.
    """

    n_estimators: int = 9
    _state: Voters = field(init=False)

    def _check(self) -> None:
        check_number("n_estimators", self.n_estimators, 1, 1_000)

    def _learn(self, context: Any) -> Voters:
        template, labels = self._template(context), context.labels.copy()
        scores = context.scores(context.fit(template, rows=np.flatnonzero(context.labelled)))
        share = float((scores > 0.5).mean()) or context.base_rate
        for group in np.unique(context.groups):
            rows = np.flatnonzero((context.groups == group) & ~context.labelled)
            labels[rows] = rankdata(-scores[rows], "ordinal") <= share * len(rows)
        models = (
            context.fit(template, labels=labels, rows=_balanced(context, labels))
            for _ in range(self.n_estimators)
        )
        return Voters(models=tuple(models), encoded=context.encoded, **context.done())

    def _scores(self, batch: Batch) -> Floats:
        return np.asarray(
            np.mean([batch.ask(m, self._state.encoded) for m in self._state.models], axis=0)
        )


def _balanced(context: PartlyLabelled, labels: Ints) -> Ints:
    drawn = []
    for group in np.unique(context.groups):
        for label in (0, 1):
            rows = np.flatnonzero((context.groups == group) & (labels == label))
            wanted = np.count_nonzero(context.groups == group) * np.mean(labels == label)
            drawn.append(context.rng.choice(rows, int(np.ceil(wanted)) if len(rows) else 0))
    return np.concatenate(drawn)
