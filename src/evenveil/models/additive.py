"""The private scorecard with no fairness rule, for several classes and for numbers."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from evenveil._base import Floats, settings, silent
from evenveil.models.base import Learner, PrivateClassifier, PrivateRegressor, against_rest
from evenveil.models.context import LearnerContext, LearnerState
from evenveil.privacy import allocation
from evenveil.privacy.accountant.gaussian import GaussianAccountant
from evenveil.privacy.config import PrivacyConfig
from evenveil.privacy.discovery.domains import discover_notation
from evenveil.scorecard.calibration import count_scores, fit_profile, score_bounds
from evenveil.scorecard.card import Scorecard
from evenveil.scorecard.learning.amounts import learn_amounts
from evenveil.scorecard.learning.binning import Binned, bin_rows, bounded_rate
from evenveil.scorecard.learning.descent import LogisticLoss
from evenveil.scorecard.learning.learner import learn_scorecard
from evenveil.scorecard.learning.leverage import left_out_points
from evenveil.tables.cells import clean
from evenveil.tables.schema import Schema


@dataclass(frozen=True)
class Cards(LearnerState):
    """A scorecard for each output, or for a number a few that add up."""

    cards: tuple[Scorecard, ...]

    def is_valid(self) -> bool:
        read = {column.name for card in self.cards for column in card.columns}
        enough = len(self.cards) == self.outputs or (bool(self.cards) and not self.labels)
        return enough and read <= set(self.inputs.features)


@settings
class _Additive(Learner):
    _state: Cards = field(init=False)

    def _budget(self, privacy: PrivacyConfig, schema: Schema) -> GaussianAccountant:
        return GaussianAccountant(privacy, "fit", schema)

    def _scores(self, X: Any) -> Floats:
        encoding, table = self._read(X)
        cells = {n: clean(table[n], encoding.notation) for n in self._state.inputs.features}
        return np.column_stack(
            [
                card.points(
                    [column.place(cells[column.name]) for column in card.columns], len(table)
                )
                for card in self._state.cards
            ]
        )


@settings
class PrivateScorecardClassifier(_Additive, PrivateClassifier):
    """A table of points for each column and a few pairs, for each class against the rest.

    Privacy argument. That of `PrivateFairClassifier`, less its rule. The columns are discovered
    once, and the classes share the rest of the budget equally.

    Parameters
    ----------
    epsilon, delta, schema, ledger, rows_per_person, noise, pos_label
        As for `PrivateLogisticRegression`, but the noise is Gaussian, so `delta` cannot be 0.
    """

    def _learn(self, context: LearnerContext, y: Any) -> Cards:
        labels = context.classes(y, self.pos_label)
        shares = context.class_shares(labels)
        targets = against_rest(labels, len(shares)).astype(np.intp)
        budget, data = _binned(context)
        share, cards = budget.left / targets.shape[1], []
        for target, usual in zip(targets.T, shares[-targets.shape[1] :], strict=True):
            own = replace(data, positive_share=bounded_rate(usual))
            loss = LogisticLoss(target)
            card, levers = learn_scorecard(
                budget, share * (1 - allocation.CLASS_CALIBRATION), own, loss, silent
            )
            points = left_out_points(card, levers, data.bins, target, budget.people(context.table))
            bounds, calibrating = score_bounds(card), share * allocation.CLASS_CALIBRATION
            fit = fit_profile(bounds, count_scores(budget, calibrating, points, target, bounds))
            cards.append(card.rescaled(fit.slope, fit.shift))
        return Cards(**context.done(), cards=tuple(cards))


@settings
class PrivateScorecardRegressor(_Additive, PrivateRegressor):
    """A table of points for each column and a few pairs, which add up to a number.

    Privacy argument. That of `PrivateScorecardClassifier`, with a squared loss. The target is
    clamped to a declared or discovered range, and each row's gradient is clipped. Clipping pulls
    the fit towards the median, so a noisy mean of the clamped errors moves it back. If the budget
    is ample, a second scorecard is fitted to those errors, scaled by their noisy mean square.

    Parameters
    ----------
    epsilon, delta, schema, ledger, rows_per_person, noise
        As for `PrivateScorecardClassifier`.
    """

    def predict(self, X: Any) -> Floats:
        """Return the fitted value of each row."""
        return np.asarray(self._scores(X).sum(axis=1))

    def _learn(self, context: LearnerContext, y: Any) -> Cards:
        values, target = context.numbers()
        budget, data = _binned(context)
        cards = [learn_amounts(budget, budget.left, data, values, target, silent)[0]]
        return Cards(**context.done(), cards=tuple(cards))


def _binned(context: LearnerContext) -> tuple[GaussianAccountant, Binned]:
    budget, table, names = context.budget, context.table, context.inputs.features
    assert isinstance(budget, GaussianAccountant)
    schema, rows, note = context.schema, context.rows, context.notes.append
    notation = discover_notation(budget, table, names, schema.notation, rows)
    context.encoding = replace(context.encoding, notation=notation)
    return budget, bin_rows(budget, table, names, schema, notation, rows, 0.5, note)
