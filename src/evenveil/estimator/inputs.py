"""Read the arguments of `fit` and `predict`. No cell can make any of this fail."""

import functools
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from sklearn.exceptions import DataConversionWarning
from sklearn.utils import _safe_indexing

from evenveil._base import InputError
from evenveil.store.interface import Inputs
from evenveil.tables.frames import (
    as_column,
    as_columns,
    as_table,
    check_aligned,
    column_names,
    spell_label,
)
from evenveil.tables.labels import check_positive, with_unticked
from evenveil.tables.records import records_in
from evenveil.tables.schema import Schema
from evenveil.tables.table import Table


@dataclass(frozen=True)
class FitInputs:
    """All of `X`, which may be unread as yet, and the `roles`: the target, the groups, the
    weights and the person, in that order.

    `inputs` names the features, the target and the groups, `person` the column of ids, and `weight`
    that of the weights.
    """

    X: Any
    roles: Table
    inputs: Inputs
    person: str | None
    weight: str | None = None

    @functools.cached_property
    def table(self) -> Table:
        """The features as raw cells, and then the `roles`."""
        given = self.X if isinstance(self.X, Table) else read_features(self.X)
        return Table.of([*(given[name] for name in self.inputs.features), *self.roles.frame])


def read_fit_inputs(
    X: Any,
    y: Any,
    sensitive_features: Any,
    person: Any,
    schema: Schema,
    *,
    supervised: bool = True,
    pos_label: Any = None,
    passed_on: bool = False,
    weights: Any = None,
) -> FitInputs:
    """Give each column its role. `y` is read only if `supervised`.

    `sensitive_features` and `person` may name columns of `X`, which are then no features. Nor are
    those that the schema ignores or, unless `X` is `passed_on` to the user's own model, those that
    share a name with `y`, the groups or the person.
    """
    by_name = [name for name in (sensitive_features, person, weights) if isinstance(name, str)]
    only_header = not by_name and (isinstance(X, np.ndarray) or hasattr(X, "iloc")) and X.ndim == 2
    given = read_features(take(X, slice(1)) if only_header else X)
    if supervised:
        check_target(y)
    y, positive = sized(y) if supervised else None, spell_label(pos_label)
    check_aligned(
        X=sized(X),
        y=y,
        sensitive_features=sensitive_features,
        person=person,
        sample_weight=sized(weights),
    )
    check_positive(positive)
    if not len(given):
        raise InputError("X is empty: it has no rows.")
    targets = [with_unticked(as_column(y, "y"), positive)] if supervised else []
    groups = columns_of(sensitive_features, given, "sensitive_features")
    people = [] if person is None else [column_of(person, given, "person")]
    weighed = [] if weights is None else [column_of(sized(weights), given, "sample_weight")]
    roles, header = Table.of([*targets, *groups, *weighed, *people]), given.header
    shared = [c.name for c in (*targets, *groups, *weighed, *people) if header.copies(c.name)]
    left = header.without(by_name if passed_on else shared)
    features = tuple(name for name in left if schema.column(name).type != "ignore")
    if not features:
        raise InputError("No column is left to learn from.")
    names = roles.header.names
    inputs = Inputs(
        tuple(header.names),
        column_names(X) is not None,
        features,
        tuple(names[len(targets) :][: len(groups)]),
        names[0] if targets else None,
    )
    others = names[-1] if people else None, names[len(targets) + len(groups)] if weighed else None
    return FitInputs(X if only_header else given, roles, inputs, *others)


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
    if all(map(source.header.has, names)):
        return [source[name] for name in names]
    if groups and len(groups) != len(names):
        raise InputError(
            f"sensitive_features has {len(groups)} columns, but the model has {len(names)}."
        )
    return groups or None


def indexable(X: Any, private: bool = False) -> Any:
    """Return `X` as something whose rows and columns can be picked.

    If `private`, the cells of a list have no say in its type.
    """
    if isinstance(X, Mapping | pl.LazyFrame) or hasattr(X, "tocsr") or hasattr(X, "to_batches"):
        return read_features(X).frame
    if records_in(X):
        return read_features(X).frame
    if isinstance(X, list | tuple):
        rows = np.asarray(X, dtype=object if private else None)
        return rows if rows.dtype.kind in "biufc" else np.array(X, dtype=object)
    return sized(X)


def take(X: Any, chosen: Any, axis: int = 0) -> Any:
    return _safe_indexing(X, chosen, axis=axis)
