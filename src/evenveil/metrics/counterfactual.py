"""Whether a model would decide otherwise, had a person's group been another. Not private."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from evenveil._base import InputError, Json
from evenveil.metrics.causal import CausalModel, Change, ordered_effects
from evenveil.metrics.figures import entries
from evenveil.metrics.individual import notation_of
from evenveil.metrics.rates import Tally
from evenveil.tables.frames import as_table, column_names
from evenveil.tables.groups import exact_attribute
from evenveil.tables.notation import Notation
from evenveil.tables.table import Table

MAX_GROUPS = 20
Column = str | int
Predict = Callable[[Any], Any]


def counterfactual_fairness(
    predict: Predict, X: Any, *, sensitive: Column, causes: Mapping[Column, Sequence[Column]]
) -> Json:
    """Measure how predictions change when the group changes, and with it all that it causes.

    This is the counterfactual fairness of Kusner and others (2017). `causes` maps each column to
    its direct causes, and `sensitive` is a column of `X`; the columns of an array go by position.
    `predict` is given copies of `X` and returns a decision or a score for each row. The result is
    only as true as the graph, and takes effects to be linear, or logistic for categories.

    Returns the share of rows whose prediction `changed` under some other group, the `mean_change`
    if predictions are numbers, and the same for each of the `switches` from one group to another.
    """
    table = as_table(X, "X")
    names = table.header.names

    def named(column: Column) -> str:
        by_place = column_names(X) is None and isinstance(column, int) and column < len(names)
        return table.header.find(names[int(column)] if by_place else str(column))

    graph = {
        named(effect): list(map(named, [parents] if isinstance(parents, Column) else parents))
        for effect, parents in causes.items()
    }

    def outputs(changes: Mapping[str, Change]) -> Any:
        return predict(changed(X, {names.index(name): new for name, new in changes.items()}))

    return switched(outputs, table, named(sensitive), graph, notation_of(table))


def attribute_flip(predict: Predict, X: Any, *, sensitive: Column) -> Json:
    """Test for disparate treatment: change the `sensitive` column of `X`, and nothing else.

    A model that passes can still be unfair through the columns that the group affects. The result
    is as for `counterfactual_fairness`. `predict` is the model, or its function.
    """
    return counterfactual_fairness(predict, X, sensitive=sensitive, causes={})


def switched(
    outputs: Callable[[Mapping[str, Change]], Any],
    table: Table,
    sensitive: str,
    causes: Mapping[str, Sequence[str]],
    notation: Notation,
) -> Json:
    """Move all rows to each group in turn. Those whose group is unknown are not counted."""
    attribute = exact_attribute(table[sensitive])
    if not 2 <= len(attribute.groups) <= MAX_GROUPS:
        raise InputError(f"To switch groups, {sensitive!r} needs from 2 to {MAX_GROUPS} of them.")
    effects = ordered_effects(causes, attribute.column, table.header)
    model = CausalModel(table, attribute.column, effects, notation)
    groups, actual = attribute.place(table[sensitive]), np.asarray(outputs({}))
    if actual.shape != (len(table),):
        raise InputError("predict must return one decision or score for each row.")
    numeric = actual.dtype.kind in "biuf"
    largest, switches = np.zeros(len(table)), []
    for target, to in enumerate(attribute.groups):
        other = np.asarray(outputs(model.had_all_been_like(int(np.argmax(groups == target)))))
        moved = other.astype(float) - actual if numeric else 1.0 * (other != actual)
        largest = np.maximum(largest, np.abs(moved) * (groups != target))
        switches += [
            {"from": name, "to": to, **_movement(moved[groups == source], numeric)}
            for source, name in enumerate(attribute.groups)
            if source != target
        ]
    return {
        "column": attribute.column,
        "effects": list(effects),
        **_movement(largest[groups < len(attribute.groups)], numeric),
        "switches": switches,
    }


def _movement(moved: Any, numeric: bool) -> Json:
    share = Tally.plain(np.array([np.count_nonzero(np.abs(moved) > 1e-9)]), len(moved))
    return {
        "count": len(moved),
        "changed": entries(share, "")[0],
        "mean_change": float(moved.mean()) if numeric else None,
    }


def changed(X: Any, changes: Mapping[int, Change]) -> Any:
    """Copy `X`, in its own kind of container, with new cells in the columns at these places."""
    if hasattr(X, "iloc"):
        copy = X.copy()
        for place, new in changes.items():
            taken = new.values if new.sources is None else X.iloc[new.sources, place].array
            copy.isetitem(place, taken)
        return copy
    if isinstance(X, pl.DataFrame | Mapping) or hasattr(X, "column_names"):
        frame = pl.DataFrame(X)
        frame = frame.with_columns(new.applied_to(frame[:, p]) for p, new in changes.items())
        if isinstance(X, Mapping):
            return frame.to_dict(as_series=False)
        return frame if isinstance(X, pl.DataFrame) else frame.to_arrow()
    array = np.array(X, dtype=None if np.asarray(X).dtype.kind in "biuf" else object)
    for place, new in changes.items():
        if new.sources is None and array.dtype.kind in "biu":
            array = array.astype(np.float64)
        array[:, place] = new.values if new.sources is None else array[new.sources, place]
    return array
