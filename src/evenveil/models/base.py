"""What the private learners share: their settings, `fit`, and how scores become predictions."""

from dataclasses import field, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_expit, softmax
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, check_random_state

from evenveil._base.atomic import PathLike
from evenveil._base.defaults import DEFAULT_DELTA
from evenveil._base.errors import InputError
from evenveil._base.settings import settings
from evenveil._base.types import Floats, Ints
from evenveil.estimator.base import Estimator, Sample, notation_for, read_sample
from evenveil.models.context import Learned, Lesson, label_names
from evenveil.privacy.accountant.base import Spending
from evenveil.privacy.accountant.pure import open_budget
from evenveil.privacy.config import Terms
from evenveil.privacy.discovery.encoding import Encoding
from evenveil.privacy.ledger import Ledger
from evenveil.privacy.noise import InsecureSeed
from evenveil.store.interface import label_array
from evenveil.tables.frames import spell_label
from evenveil.tables.labels import check_positive, ticked
from evenveil.tables.schema import Schema, as_schema
from evenveil.tables.table import Table


@settings
class Learner(Estimator):
    """A subclass checks its settings in `_check`, and learns its `_state` in `_learn`."""

    epsilon: float = field(default=1.0, kw_only=False)
    delta: float = DEFAULT_DELTA
    schema: Schema | PathLike | None = None
    ledger: Ledger | PathLike | None = None
    rows_per_person: int = 1
    noise: InsecureSeed | None = None
    _state: Learned = field(init=False)
    _supervised: ClassVar[bool] = True

    def fit(
        self, X: Any, y: Any = None, *, sensitive_features: Any = None, person: Any = None
    ) -> Self:
        """Learn from a raw table, at a cost of (`epsilon`, `delta`).

        `sensitive_features` are never used as features. `person` is a column of ids that makes the
        person the unit of privacy. Either may be the name of a column of `X`.
        """
        schema = as_schema(self.schema)
        sample = read_sample(X, y, sensitive_features, person, schema, self._supervised)
        if not sample.inputs.features:
            raise InputError("No column is left to learn from.")
        terms = Terms(
            self.epsilon, self.delta, sample.person, self.rows_per_person, self.ledger, self.noise
        )
        self._check(sample, schema)
        return self._adopt(self._learn(self._lesson(self._labelled(sample), schema, terms), y))

    def _check(self, sample: Sample, schema: Schema) -> None:
        """Refuse what is wrong with the settings, before anything is spent. Read no row."""

    def _labelled(self, sample: Sample) -> Sample:
        """Return the sample with its labels as they are to be learned, each by its own cell."""
        return sample

    def _lesson(self, sample: Sample, schema: Schema, terms: Terms) -> Lesson:
        return Lesson(sample, schema, self._budget(terms, schema))

    def _budget(self, terms: Terms, schema: Schema) -> Spending:
        return open_budget(terms, "fit", schema)

    def _learn(self, lesson: Lesson, y: Any) -> Learned:
        raise NotImplementedError

    def _read(self, X: Any) -> tuple[Encoding, Table]:
        """Return new rows to predict, and the encoding that reads them."""
        table, state = self._table(X), self._state
        fitted, expected = state.encoding.notation, state.encoding.expected
        notation = notation_for(table, state.inputs.features, fitted, self.schema, expected)
        return replace(state.encoding, notation=notation), table

    def _vectors(self, X: Any) -> Floats:
        encoding, table = self._read(X)
        return encoding.vectors(table)

    def _bins(self, X: Any) -> Ints:
        return bins_of(*self._read(X))


@settings
class Classifier(ClassifierMixin, Learner):  # type: ignore[misc]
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

    def _labelled(self, sample: Sample) -> Sample:
        table = ticked(sample.table, str(sample.inputs.target), spell_label(self.pos_label))
        return replace(sample, table=table)

    def _check(self, sample: Sample, schema: Schema) -> None:
        target, positive = str(sample.inputs.target), spell_label(self.pos_label)
        check_positive(positive)
        if declared := schema.column(target).categories:
            label_names(declared, positive, target)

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
class Regressor(RegressorMixin, Learner):  # type: ignore[misc]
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
