"""The base of every estimator: its fitted state, its guarantee, and how it reads new rows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.metadata_routing import UNUSED
from sklearn.utils.validation import check_is_fitted

from evenveil._base import DEFAULT_DELTA, InputError, Ints, PathLike, settings
from evenveil.estimator.inputs import indexable, read_features
from evenveil.estimator.labels import accuracy
from evenveil.estimator.lineage import CountsClones
from evenveil.estimator.pinning import Pinnable
from evenveil.privacy.config import PrivacyConfig
from evenveil.privacy.guarantee import Guarantee, NoGuarantee
from evenveil.privacy.ledger import Ledger
from evenveil.privacy.noise import InsecureSeed
from evenveil.store.interface import label_array
from evenveil.store.stateful import Stateful
from evenveil.tables.frames import check_aligned, column_names
from evenveil.tables.notation import Notation
from evenveil.tables.schema import Schema, as_schema
from evenveil.tables.table import Table
from evenveil.tables.unusual import Expected, checked_notation

GROUPS: dict[str, Any] = {"sensitive_features": True}
GROUPS_AND_PERSON, NO_PERSON = GROUPS | {"person": True}, GROUPS | {"person": UNUSED}
"""What a method asks for under scikit-learn's metadata routing. Each class declares its own."""


class Estimator(CountsClones, Pinnable, Stateful, BaseEstimator):  # type: ignore[misc]
    """A scikit-learn estimator whose `_state` has the fields `inputs` and `guarantee`.

    `fit` calls `_check` and `read_fit_inputs`, and ends with `return self._adopt(state)`.
    """

    @property
    def _reads_groups(self) -> bool:
        """Whether it needs a new row's group to handle that row."""
        return False

    def _check(self) -> None:
        """Refuse settings that cannot be used, before any row is read."""

    def __sklearn_clone__(self) -> Self:
        copy = super().__sklearn_clone__()
        if self._notation is not None:
            copy._notation = self._notation
        return copy

    @property
    def guarantee_(self) -> Guarantee | NoGuarantee:
        """What covers the whole fitted object, wrapped models included."""
        check_is_fitted(self)
        guarantee: Guarantee | NoGuarantee = self._state.guarantee
        return guarantee

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_state")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        tags.non_deterministic = (
            getattr(self, "epsilon", None) is not None and getattr(self, "noise", None) is None
        )
        return tags

    def _adopt(self, state: Any) -> Self:
        if (total := self._with_siblings(state.guarantee)) is not state.guarantee:
            state = restated(state, total)
        self.n_features_in_ = len(state.inputs.names)
        self.__dict__.pop("feature_names_in_", None)
        if state.inputs.named:
            self.feature_names_in_ = np.array(state.inputs.names, dtype=object)
        return super()._adopt(state)

    def _table(self, X: Any) -> Table:
        """Read new rows. Columns are found by name if both tables have names, else by place."""
        check_is_fitted(self)
        names, table = self._state.inputs.names, read_features(X)
        if self._state.inputs.named and column_names(X):
            return table
        self._check_width(table.frame.width)
        return Table.of([c.alias(name) for c, name in zip(table.frame, names, strict=True)])

    def _notation_of(
        self, table: Table, fitted: Notation, expected: Sequence[Expected] = ()
    ) -> Notation:
        """Say how new rows are written. They can stop the run, so `transform` must use `fitted`."""
        if self._notation is not None:
            return self._notation.otherwise(fitted)
        known = as_schema(getattr(self, "schema", None)).notation
        return checked_notation(table, self._state.inputs.features, known, fitted, expected)

    def _check_width(self, width: int) -> None:
        if width != self.n_features_in_:
            raise InputError(
                f"X has {width} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )


@settings
class PrivacySettings:
    """The settings of an estimator that is always private."""

    epsilon: float = 1.0
    delta: float = DEFAULT_DELTA
    schema: Schema | PathLike | None = None
    ledger: Ledger | PathLike | None = None
    rows_per_person: int = 1
    noise: InsecureSeed | None = None

    def _privacy(self, person: str | None) -> PrivacyConfig:
        cap = self.rows_per_person
        return PrivacyConfig(self.epsilon, self.delta, person, cap, self.ledger, self.noise)


class DecidingClassifier(ClassifierMixin, Estimator):  # type: ignore[misc]
    """A classifier whose decisions may read the group, or be drawn. It also has `decide`.

    Its state has `labels`, of which the second of two is positive, and their `label_type`.
    """

    __metadata_request__predict = __metadata_request__predict_proba = GROUPS
    __metadata_request__score = GROUPS

    def _decided(self, X: Any, sensitive_features: Any, ids: Any) -> Ints:
        """Return the place of each row's decision among the labels."""
        raise NotImplementedError

    def predict(self, X: Any, *, sensitive_features: Any = None, ids: Any = None) -> NDArray[Any]:
        """Return the decision for each row, as one of the labels.

        A randomised decision is keyed by the row's features, or by `ids` if given.
        """
        decided = self._decided(X, sensitive_features, ids)
        return self._labels[decided]

    def score(
        self, X: Any, y: Any, sample_weight: Any = None, *, sensitive_features: Any = None
    ) -> float:
        """Return the exact accuracy of the decisions on the labelled rows. Not private."""
        decided = self._decided(X, sensitive_features, None)
        check_aligned(X=indexable(X), y=y, sample_weight=sample_weight)
        return accuracy(decided, y, self._state.labels, sample_weight)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.classifier_tags.poor_score = True
        return tags

    def _adopt(self, state: Any) -> Self:
        if len(state.labels) < 2:
            raise ValueError("a classifier has fewer than two labels")
        self._labels = label_array(state.labels, state.label_type)
        self.classes_ = np.sort(self._labels)
        return super()._adopt(state)


def restated(state: Any, guarantee: Guarantee | NoGuarantee) -> Any:
    """Return a fitted state with another guarantee, wherever that state keeps it."""
    if hasattr(state, "restated"):
        return state.restated(guarantee)
    return replace(state, guarantee=guarantee)
