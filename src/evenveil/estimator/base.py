"""What every estimator shares: reading its arguments, its fitted state and its guarantee."""

import inspect
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator
from sklearn.exceptions import DataConversionWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from evenveil._base.atomic import PathLike
from evenveil._base.errors import EvenveilWarning, InputError, refuse
from evenveil.estimator.lineage import CountsClones
from evenveil.privacy.guarantee import Guarantee, NoGuarantee
from evenveil.store.interface import Inputs
from evenveil.store.stateful import Stateful
from evenveil.tables.frames import as_column, as_columns, as_table, check_aligned, column_names
from evenveil.tables.notation import Notation
from evenveil.tables.schema import Schema, as_schema
from evenveil.tables.table import Table
from evenveil.tables.unusual import Expected, check_feed
from evenveil.tables.votes import count_spellings, exact_notation, notation_to_decide

_ROUTED = ("sensitive_features", "person")
_METHODS = ("fit", "transform", "predict", "predict_proba", "decision_function", "score")
_given_notation: ContextVar[Notation | None] = ContextVar("notation", default=None)


@dataclass(frozen=True)
class Sample:
    """The arguments of `fit` as one table of raw cells: features, target, groups and person.

    `inputs` names the first three in `table`, and `person` the last.
    """

    table: Table
    inputs: Inputs
    person: str | None


class Estimator(CountsClones, Stateful, BaseEstimator):  # type: ignore[misc]
    """A scikit-learn estimator whose `_state` has the fields `inputs` and `guarantee`.

    `fit` ends with `return self._adopt(state)`. Whichever methods take `sensitive_features` or
    `person` ask for them by default under metadata routing.
    """

    def __init_subclass__(cls, **options: Any) -> None:
        for name in _METHODS:
            if inspect.isfunction(method := getattr(cls, name, None)):
                taken = [key for key in _ROUTED if key in inspect.signature(method).parameters]
                setattr(cls, f"_Estimator__metadata_request__{name}", dict.fromkeys(taken, True))
        super().__init_subclass__(**options)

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

    def _check_width(self, width: int) -> None:
        if width != self.n_features_in_:
            raise InputError(
                f"X has {width} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )


def restated(state: Any, guarantee: Guarantee | NoGuarantee) -> Any:
    """Return a fitted state with another guarantee, wherever that state keeps it."""
    if hasattr(state, "restated"):
        return state.restated(guarantee)
    return replace(state, guarantee=guarantee)


def warn(message: str) -> None:
    warnings.warn(message, EvenveilWarning, stacklevel=3)


def sized(data: Any) -> Any:
    """Return what can only turn itself into an array as that array."""
    return np.asarray(data) if hasattr(data, "__array__") and not hasattr(data, "__len__") else data


def read_features(X: Any) -> Table:
    table = as_table(X, "X")
    if not table.frame.width:
        shape = getattr(X, "shape", (0, 0))
        raise InputError(f"X has 0 feature(s) (shape={shape}) while a minimum of 1 is required.")
    return table


def check_target(y: Any) -> None:
    if y is None:
        raise InputError("fit requires y to be passed, but the target y is None.")
    if getattr(y, "ndim", 1) == 2 and y.shape[1] == 1:
        message = "A column-vector y was passed when a 1d array was expected."
        warnings.warn(message, DataConversionWarning, stacklevel=3)


def read_sample(
    X: Any,
    y: Any,
    sensitive_features: Any,
    person: Any,
    schema: Schema,
    supervised: bool = True,
) -> Sample:
    """Read the arguments of `fit`. No cell can make this fail.

    `sensitive_features` and `person` may name columns of `X`. Columns of `X` that share a name
    with them or with `y`, or that the schema ignores, are not features. `y` is read only if
    `supervised`.
    """
    given = read_features(X)
    if supervised:
        check_target(y)
    y = sized(y) if supervised else None
    check_aligned(X=sized(X), y=y, sensitive_features=sensitive_features, person=person)
    if not len(given):
        raise InputError("X is empty: it has no rows.")
    targets = [as_column(y, "y")] if supervised else []
    groups = columns_of(sensitive_features, given, "sensitive_features")
    people = [] if person is None else [column_of(person, given, "person")]
    special = [*targets, *groups, *people]
    taken = [column.name for column in special if given.header.copies(column.name)]
    features = [n for n in given.header.without(taken) if schema.column(n).type != "ignore"]

    table = Table.of([*(given[name] for name in features), *special])
    names = table.header.names[len(features) :]
    inputs = Inputs(
        tuple(given.header.names),
        column_names(X) is not None,
        tuple(features),
        tuple(names[len(targets) :][: len(groups)]),
        names[0] if targets else None,
    )
    return Sample(table, inputs, names[-1] if people else None)


def columns_of(data: Any, table: Table, what: str) -> list[pl.Series]:
    """Read no column, one or several, or the one of `table` that `data` names."""
    if data is None:
        return []
    return [table[data]] if isinstance(data, str) else as_columns(data, what).frame.get_columns()


def column_of(data: Any, table: Table, what: str) -> pl.Series:
    return table[data] if isinstance(data, str) else as_column(data, what)


def groups_for(
    sensitive_features: Any, table: Table, names: Sequence[str]
) -> list[pl.Series] | None:
    """Return the sensitive columns of new rows in the order of `names`; None if there are none.

    They are matched by name if possible, else as given, and are sought in `table` if not given.
    """
    groups = columns_of(sensitive_features, table, "sensitive_features")
    source = Table.of(groups) if groups else table
    if all(source.header.copies(name) for name in names):
        return [source[name] for name in names]
    if groups and len(groups) != len(names):
        raise InputError(
            f"sensitive_features has {len(groups)} columns, but the model has {len(names)}."
        )
    return groups or None


def notation_for(
    table: Table,
    features: Sequence[str],
    fitted: Notation,
    schema: Schema | PathLike | None = None,
    expected: Sequence[Expected] = (),
) -> Notation:
    """Say how the numbers and dates of rows to predict are written, and check them against what
    is `expected`.

    The rows can stop the run. So within `reading_as`, where the results go on to a private step,
    they are not asked. `transform` must always use `fitted`.
    """
    given = _given_notation.get()
    if given is not None:
        return given.otherwise(fitted)
    table.check_copies_agree(features)
    known = as_schema(schema).notation
    notation = notation_to_decide(count_spellings(features, table), known, fitted)
    check_feed(table, expected, notation)
    return notation


def notation_to_fit(table: Table, features: Sequence[str], known: Notation) -> Notation:
    """Say how the rows of an exact fit are written, or stop if they do not show it."""
    given = _given_notation.get()
    if given is not None:
        return known.otherwise(given)
    return exact_notation(table, features, known, refuse, Notation())


@contextmanager
def reading_as(notation: Notation) -> Iterator[None]:
    """Have every estimator read its rows in this notation, or else in the one it was fitted on."""
    token = _given_notation.set(notation)
    try:
        yield
    finally:
        _given_notation.reset(token)
