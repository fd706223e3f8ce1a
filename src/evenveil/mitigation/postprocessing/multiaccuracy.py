"""Multiaccuracy Boost."""

from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
from scipy.special import expit
from sklearn.base import clone
from sklearn.tree import DecisionTreeRegressor

from evenveil._base import Floats, InputError, Ints, Mask, check_number, settings
from evenveil.mitigation.core.batch import Batch
from evenveil.mitigation.core.context import MitigationContext
from evenveil.mitigation.core.minimise import not_converged
from evenveil.mitigation.core.state import Wrapped
from evenveil.mitigation.postprocessing.scored import PostProcessor, log_odds

_PARTS = 3


@dataclass(frozen=True)
class Boosted(Wrapped):
    """Each auditor's output, times its step, is added to the log-odds in its part of the rows."""

    auditors: tuple[Any, ...]
    steps: Floats
    parts: Ints

    def is_valid(self) -> bool:
        shaped = self.steps.shape == self.parts.shape == (len(self.auditors),)
        usable = all(hasattr(auditor, "predict") for auditor in self.auditors)
        return shaped and usable and self.features is not None


@settings
class MultiaccuracyBoost(PostProcessor):
    """Correct a model's scores in every subgroup where a simple auditor finds them too high or
    too low (Kim, Ghorbani and Zou 2019). It needs no groups.

    In each round, `auditor` is fitted to the residuals of half the rows: on all of them, on those
    that the model rejects, and on those that it approves. The fit that best follows the other
    half's residuals moves the log-odds. This ends when none does so by more than `tolerance` and
    by more than chance. `auditor` is a regressor of the encoded features, by default a small tree.
    """

    auditor: Any = None
    tolerance: float = 1e-4
    max_iter: int = 50
    _state: Boosted = field(init=False)
    _groups: ClassVar[str] = "unused"

    def _check(self) -> None:
        super()._check()
        if self.auditor is not None and not hasattr(self.auditor, "fit"):
            raise InputError(f"auditor must be a scikit-learn regressor, not {self.auditor!r}.")
        check_number("tolerance", self.tolerance, 0.0, 1.0)
        check_number("max_iter", self.max_iter, 1, 2_000)

    def _learn(self, context: MitigationContext) -> Boosted:
        scored = self._score(context)
        matrix, odds = context.matrix[scored.rows], log_odds(scored.scores)
        auditor = self.auditor
        if auditor is None:
            auditor = DecisionTreeRegressor(max_depth=4, min_samples_leaf=40, random_state=0)
        rounds = []
        for _ in range(self.max_iter):
            chances, first = expit(odds), context.rng.random(len(odds)) < 0.5
            residuals, findings = scored.labels - chances, []
            for part in range(_PARTS):
                inside = _part(scored.scores, part)
                if (taught := inside & first).sum() < 20:
                    continue
                fitted = clone(auditor).fit(matrix[taught], residuals[taught])
                found = np.ravel(fitted.predict(matrix)) * inside
                agreement = (found * residuals)[~first]
                chance = 2.5 * float(np.linalg.norm(agreement))
                if agreement.sum() > max(chance, self.tolerance * len(agreement)):
                    findings.append((agreement.sum() / chance, part, fitted, found))
            if not findings:
                break
            _, part, fitted, found = max(findings, key=lambda finding: finding[0])
            curvature = (np.square(found) * chances * (1 - chances))[~first].sum() + 1e-12
            step = min((found * residuals)[~first].sum() / curvature, 2 / np.abs(found).max())
            odds = odds + step * found
            rounds.append((fitted, step, part))
            context.iterations = len(rounds)
        else:
            context.notes.append(not_converged(self.max_iter))
        return Boosted(
            auditors=tuple(entry[0] for entry in rounds),
            steps=np.array([entry[1] for entry in rounds], dtype=np.float64),
            parts=np.array([entry[2] for entry in rounds], dtype=np.intp),
            **context.wrapping(scored.model),
        )

    def _scores(self, batch: Batch) -> Floats:
        state, odds = self._state, log_odds(batch.scores)
        for auditor, step, part in zip(state.auditors, state.steps, state.parts, strict=True):
            odds += step * np.ravel(auditor.predict(batch.matrix)) * _part(batch.scores, part)
        return np.asarray(expit(odds))


def _part(scores: Floats, part: int) -> Mask:
    return np.ones(len(scores), dtype=bool) if part == 0 else np.equal(scores > 0.5, part == 2)
