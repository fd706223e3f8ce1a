"""What the private learners share: their settings, `fit`, and how scores become predictions."""

from dataclasses import field, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_expit, softmax
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, check_random_state

from evenveil._base import Floats, Ints, settings
from evenveil.estimator.base import GROUPS_AND_PERSON, Estimator, PrivacySettings
from evenveil.estimator.inputs import FitInputs, read_fit_inputs
from evenveil.estimator.labels import resolve_labels
from evenveil.models.context import LearnerContext, LearnerState
from evenveil.privacy.accountant.base import Accountant
from evenveil.privacy.accountant.pure import open_accountant
from evenveil.privacy.config import PrivacyConfig
from evenveil.privacy.discovery.encoding import Encoding
from evenveil.store.interface import Inputs, label_array
from evenveil.tables.frames import spell_label
from evenveil.tables.schema import Schema, as_schema
from evenveil.tables.table import Table


@settings
class Learner(PrivacySettings, Estimator):
    """A subclass checks its settings in `_check`, and learns its `_state` in `_learn`."""

    epsilon: float = field(default=1.0, kw_only=False)
    _state: LearnerState = field(init=False)
    _supervised: ClassVar[bool] = True
    __metadata_request__fit = GROUPS_AND_PERSON

    def fit(
        self, X: Any, y: Any = None, *, sensitive_features: Any = None, person: Any = None
    ) -> Self:
        """Learn from a raw table, at a cost of (`epsilon`, `delta`).

        `sensitive_features` are never used as features. `person` is a column of ids that makes the
        person the unit of privacy. Either may be the name of a column of `X`.
        """
        checked = self._checked(X, y, sensitive_features, person)
        return self._adopt(self._learn(self._context(*checked), y))

    def _checked(
        self, X: Any, y: Any, sensitive_features: Any, person: Any
    ) -> tuple[FitInputs, Schema, PrivacyConfig]:
        """Refuse what is wrong with the arguments or the settings, before anything is spent."""
        self._check()
        schema, positive = as_schema(self.schema), getattr(self, "pos_label", None)
        data = read_fit_inputs(
            X,
            y,
            sensitive_features,
            person,
            schema,
            supervised=self._supervised,
            pos_label=positive,
        )
        privacy = self._privacy(data.person)
        self._check_columns(data.inputs, schema)
        return data, schema, privacy

    def _check_columns(self, inputs: Inputs, schema: Schema) -> None:
        """Refuse settings that do not go with these columns."""

    def _context(self, data: FitInputs, schema: Schema, privacy: PrivacyConfig) -> LearnerContext:
        return LearnerContext(data.inputs, data.table, schema, self._budget(privacy, schema))

    def _budget(self, privacy: PrivacyConfig, schema: Schema) -> Accountant:
        return open_accountant(privacy, "fit", schema)

    def _learn(self, context: LearnerContext, y: Any) -> LearnerState:
        raise NotImplementedError

    def _read(self, X: Any) -> tuple[Encoding, Table]:
        """Return new rows to predict, and the encoding that reads them."""
        table, encoding = self._table(X), self._state.encoding
        notation = self._notation_of(table, encoding.notation, encoding.expected)
        return replace(encoding, notation=notation), table

    def _vectors(self, X: Any) -> Floats:
        encoding, table = self._read(X)
        return encoding.vectors(table)

    def _bins(self, X: Any) -> Ints:
        return bins_of(*self._read(X))


@settings
class PrivateClassifier(ClassifierMixin, Learner):  # type: ignore[misc]
    """A subclass gives `_scores`: for each class, or for the second of two."""

    pos_label: Any = None

    def _scores(self, X: Any) -> Floats:
        raise NotImplementedError

    def _chances(self, scores: Floats) -> Floats:
        """Read the scores as the log-odds of each class against the rest."""
        return np.asarray(softmax(log_expit(both_sides(scores)), axis=1))

    def predict(self, X: Any) -> NDArray[Any]:
        """Return the likeliest label for each row."""
        scores = both_sides(self._scores(X))
        return np.asarray(self.classes_[scores.argmax(axis=1)])

    def predict_proba(self, X: Any) -> Floats:
        """Estimate each label's probability, in the order of `classes_`."""
        return self._chances(self._scores(X))

    def _check_columns(self, inputs: Inputs, schema: Schema) -> None:
        target = str(inputs.target)
        if declared := schema.column(target).categories:
            resolve_labels(
                declared, spell_label(self.pos_label), target, most_classes=len(declared) + 1
            )

    def _adopt(self, state: Any) -> Self:
        self.classes_ = label_array(state.labels, state.label_type)
        return super()._adopt(state)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = not (
            isinstance(self.epsilon, float) and self.epsilon > 1e3
        )
        return tags


@settings
class PrivateRegressor(RegressorMixin, Learner):  # type: ignore[misc]
    """Targets are clamped to a range that is declared or discovered."""


def both_sides(scores: Floats) -> Floats:
    """Give the first of two classes a score too."""
    return np.hstack([-scores, scores]) if scores.shape[1] == 1 else scores


def against_rest(labels: Ints, classes: int) -> Floats:
    """Return a 0/1 column for each class, or for the second of two."""
    wanted = np.arange(classes) if classes > 2 else np.ones(1)
    return np.asarray(labels[:, None] == wanted, dtype=np.float64)


def bins_of(encoding: Encoding, table: Table) -> Ints:
    """Return the bin of each field and row."""
    return np.array(encoding.place(table), dtype=np.int32).reshape(len(encoding.fields), len(table))


def public_generator(random_state: Any) -> np.random.Generator:
    """Return the source of what may be published: random features and random splits."""
    return np.random.default_rng(check_random_state(random_state).randint(2**31))
