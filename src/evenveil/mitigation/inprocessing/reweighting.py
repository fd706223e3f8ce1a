"""Fit a model again and again, with weights that follow its errors."""

from dataclasses import field
from typing import Any

import numpy as np
from scipy.special import expit
from sklearn.tree import DecisionTreeClassifier

from evenveil._base import Floats, check_number, settings
from evenveil.mitigation.core.base import Constrained, Wrapper
from evenveil.mitigation.core.batch import Batch
from evenveil.mitigation.core.context import MitigationContext
from evenveil.mitigation.core.parity import aim
from evenveil.mitigation.core.state import Wrapped
from evenveil.mitigation.inprocessing.ensemble import Ensemble

_STEEPEST = 8.0


@settings
class AdaptiveReweighing(Wrapper, Constrained):
    """Refit `estimator` with each row weighted by exp(β·error), where β belongs to its group
    (after Krasanakis, Spyromitros-Xioufis, Papadopoulos and Kompatsiaris 2018).

    The error is the score less the label. Instead of the paper's global search, each β rises while
    its group's rate is ahead and falls while it is behind. The best of `max_iter` fits is kept.
    Decisions read no group. `estimator` must take `sample_weight`.
    """

    max_iter: int = 25
    _state: Wrapped = field(init=False)

    def _check(self) -> None:
        check_number("max_iter", self.max_iter, 1)

    def _learn(self, context: MitigationContext) -> Wrapped:
        parity, template = context.parity(self._notion), self._template(context)
        model = best = context.fit(template)
        scores = context.scores(model)
        decided, errors = scores > 0.5, scores - context.labels
        tilts, steps, last = np.zeros((3, parity.count)) + np.array([[0.0], [0.4], [0.0]])
        for _ in range(self.max_iter if parity.gap(decided) > aim(self.max_gap) else 0):
            ahead = parity.ahead(scores > 0.5)
            allowed = parity.allowed(scores > 0.5, 0.95 * (self.max_gap or 0.0))
            way = np.sign(np.where(np.abs(ahead) > allowed, ahead, -tilts))
            steps *= np.where(way * last < 0, 0.5, 1.2)  # home in once a step overshoots
            tilts = np.clip(tilts + way * steps * (1 - parity.mix), -_STEEPEST, _STEEPEST)
            # Among rows of one label the error has one sign, so a tilt also moves their total.
            weights, last = np.exp(parity.by_row(tilts) * errors), way
            model = context.fit(template, weights / weights.mean())
            scores = context.scores(model)
            context.iterations += 1
            errors = (errors + scores - context.labels) / 2
            if parity.merit(scores > 0.5, self.max_gap) > parity.merit(decided, self.max_gap):
                best, decided = model, scores > 0.5
            if steps.max() < 0.01:
                break
        parity.check(decided, self.max_gap)
        return Wrapped(**context.wrapping(best))


@settings
class FairBoosting(Wrapper, Constrained):
    """AdaFair: boosting that weighs the mistakes of a group more while the ensemble so far treats
    that group worse (Iosifidis and Ntoutsi 2019). Decisions read no group.

    The first so many of `n_estimators` fits of `estimator` are kept, by default decision stumps.
    Their number minimises `balance` times the balanced error, plus the rest times the error, plus
    what the gap exceeds `max_gap` by.
    """

    fairness: str | None = "equalized_odds"
    n_estimators: int = 150
    balance: float = 0.0
    _state: Ensemble = field(init=False)

    def _check(self) -> None:
        check_number("n_estimators", self.n_estimators, 1, 2_000)
        check_number("balance", self.balance, 0.0, 1.0)

    def _default(self, context: MitigationContext) -> Any:
        return DecisionTreeClassifier(max_depth=1, random_state=0)

    def _learn(self, context: MitigationContext) -> Ensemble:
        parity, template, labels = (
            context.parity(self._notion),
            self._template(context),
            context.labels,
        )
        signs, shares = 2.0 * labels - 1, np.bincount(labels) / len(labels)
        weights, margins = np.ones(context.size), np.zeros(context.size)
        members, votes = list[Any](), list[float]()
        best, kept, decided = -np.inf, 0, margins > 0
        for _ in range(self.n_estimators):
            member = context.fit(template, weights)
            scores = context.scores(member)
            wrong = (scores > 0.5) != labels
            error = float(np.average(wrong, weights=weights))
            if error >= 0.5 and members:
                break
            members.append(member)
            votes.append(float(np.log((1 - error + 1e-9) / (error + 1e-9)).clip(1e-9)) / 2)
            margins += votes[-1] * np.where(scores > 0.5, 1, -1)
            missed = (margins > 0) != labels
            balanced = float(np.mean(missed / shares[labels])) / 2
            merit = parity.merit(margins > 0, self.max_gap)
            merit -= self.balance * (balanced - missed.mean())
            if merit > best:
                best, kept, decided = merit, len(members), margins > 0
            if error == 0:
                break
            # A missed positive counts more in a group that is behind, a negative in one ahead.
            worse = -signs * parity.by_row(parity.ahead(margins > 0) / (1 - parity.mix))
            extra = np.where(worse > (self.max_gap or 0.0), worse, 0.0)
            confidence = np.maximum(scores, 1 - scores)
            weights *= np.where(wrong, (1 + extra) * np.exp(2 * votes[-1] * confidence), 1.0)
            weights /= weights.mean()
        parity.check(decided, self.max_gap)
        return Ensemble(
            members=tuple(members[:kept]),
            weights=np.array(votes[:kept]),
            base=0.0,
            encoded=context.encoded,
            **context.done(),
        )

    def _scores(self, batch: Batch) -> Floats:
        votes = (np.where(own > 0.5, vote, -vote) for vote, own in self._state.votes(batch))
        return np.asarray(expit(2 * sum(votes, np.full(len(batch), self._state.base))))
