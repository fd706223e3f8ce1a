"""New rows, as a fitted mitigation reads them."""

import functools
from typing import Any

import numpy as np
import polars as pl
from sklearn.utils.validation import check_is_fitted

from evenveil._base import Floats, Ints, warn
from evenveil.estimator.base import Estimator
from evenveil.estimator.inputs import column_of, groups_for, indexable, take
from evenveil.estimator.wrapped import chances_of, steps_of
from evenveil.mitigation.core.state import MitigationState, Wrapped, indicators
from evenveil.scorecard.trained import group_ids_for
from evenveil.tables.cells import clean
from evenveil.tables.frames import check_aligned, column_names
from evenveil.tables.notation import Notation
from evenveil.tables.table import Table
from evenveil.tables.unusual import Expected, ExpectedGroup, flags_of
from evenveil.thresholds.lottery import keyed_draws


def expected_by(state: Any) -> list[Expected]:
    """Return what a fitted state, or else the model that it wraps, knows of its raw columns."""
    for part in ("features", "encoding", "model"):
        held = getattr(state, part, None)
        if hasattr(held, "expected"):
            return list(held.expected)  # type: ignore[union-attr]
    inner = steps_of(getattr(state, "model", None))
    found = expected_by(getattr(inner[0][1], "_state", None)) if inner else []
    own = state.inputs.features if hasattr(state, "inputs") else [column.name for column in found]
    return [column for column in found if column.name in own]


class Batch:
    """New rows. Each view of them is worked out only if it is asked for."""

    def __init__(self, owner: Estimator, X: Any, sensitive_features: Any, ids: Any) -> None:
        check_is_fitted(owner)
        self._owner, private = owner, getattr(owner, "epsilon", None) is not None
        self._state: MitigationState = owner._state
        self._X, self._sensitive, self._ids = indexable(X, private), sensitive_features, ids
        whole = getattr(self._X, "ndim", 2) != 2
        self._header = owner._table(self._X if whole else take(self._X, slice(1))).header
        check_aligned(X=self._X, sensitive_features=sensitive_features, ids=ids)

    def __len__(self) -> int:
        return len(self._X)

    @functools.cached_property
    def table(self) -> Table:
        return self._owner._table(self._X)

    @functools.cached_property
    def notation(self) -> Notation:
        features = self._state.features
        fitted = features.notation if features else Notation(edition=self._state.edition)
        if hasattr(self._owner, "transform"):
            return fitted
        return self._owner._notation_of(self.table, fitted, features.expected if features else ())

    @property
    def flags(self) -> pl.Series:
        pairs = zip(self._state.attributes, self.sensitive or (), strict=False)
        groups = [ExpectedGroup(*pair) for pair in pairs if "group_ids" in vars(self)]
        if expected := expected_by(self._state):
            return flags_of(self.table, expected, self.notation, groups)
        return flags_of(Table.of([pl.int_range(len(self), eager=True)]), (), Notation(), groups)

    @functools.cached_property
    def matrix(self) -> Floats:
        assert self._state.features is not None
        return self._state.features.standard(self.table, self.notation)

    @functools.cached_property
    def X(self) -> Any:
        """The features as they were given."""
        names = self._header.names
        places = [names.index(self._header.find(name)) for name in self._state.inputs.features]
        return self._X if places == list(range(len(names))) else take(self._X, places, 1)

    @functools.cached_property
    def sensitive(self) -> list[pl.Series] | None:
        names = self._state.inputs.sensitive
        within = self._sensitive is None or isinstance(self._sensitive, str)
        if not names or (self._sensitive is None and not column_names(self._X)):
            return None
        return groups_for(self._sensitive, self.table if within else Table.of([]), names)

    @functools.cached_property
    def group_ids(self) -> Ints:
        if not self._state.attributes:
            return np.zeros(len(self), dtype=np.intp)
        # What a private transformer passes on may reach a private fit, so it tells of no row.
        quiet = hasattr(self._owner, "transform") and getattr(self._owner, "epsilon", None)
        tell = (lambda _: None) if quiet else warn
        return group_ids_for(self._state.attributes, self.sensitive, len(self), tell)

    @property
    def indicators(self) -> Floats:
        return indicators(self._state.attributes, self.group_ids)

    @functools.cached_property
    def groups(self) -> pl.DataFrame | None:
        if self.sensitive is None:
            return None
        return pl.DataFrame(dict(zip(self._state.inputs.sensitive, self.sensitive, strict=True)))

    @functools.cached_property
    def scores(self) -> Floats:
        """The scores of the one wrapped model."""
        assert isinstance(self._state, Wrapped)
        return self.ask(self._state.model, self._state.encoded)

    def ask(self, model: Any, encoded: bool) -> Floats:
        """Score with a wrapped model, which was fitted on `matrix` if `encoded`."""
        rows = self.matrix if encoded else self.X
        return chances_of(model, rows, self._state.labels, self.groups)

    def draws(self, rows: Ints) -> Floats:
        """Return a number from 0 to 1 for each of `rows`, fixed by its id or its features."""
        if not len(rows):
            return np.empty(0)
        table = self.table.rows(rows)
        cells = [clean(table[name], self.notation) for name in self._state.inputs.features]
        ids = None if self._ids is None else column_of(self._ids, self.table, "ids").gather(rows)
        tell = (lambda _: None) if hasattr(self._owner, "transform") else warn
        return keyed_draws(self._state.lottery, cells, ids, np.arange(len(rows)), tell)
