"""The table that a study runs on, and the few things that every study does with one."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from evenveil._base import Floats, InputError, Ints, Json, Mask, Result, refuse
from evenveil.attacks import attribute_inference, membership_inference
from evenveil.estimator.pinning import pinned
from evenveil.estimator.wrapped import ask, fit_model, risks_of
from evenveil.metrics import count, measure
from evenveil.mitigation.core.features import exact_features
from evenveil.scorecard.roles import ColumnRoles
from evenveil.tables.draft import _describe
from evenveil.tables.groups import check_intersections, exact_attribute, exact_values
from evenveil.tables.labels import positive_among, positives
from evenveil.tables.notation import Notation
from evenveil.tables.schema import Column, Schema
from evenveil.tables.table import Table
from evenveil.tables.votes import exact_notation
from evenveil.tasks.compare.summary import TEST_SHARE

Figures = dict[str, float | None]
"""Shares by name, but for `SECONDS`. None is undefined."""
ACCURACY, PARITY, OPPORTUNITY = "Accuracy", "Parity gap", "Opportunity gap"
MAX_ROWS = 50_000
FEWEST_IN_GROUP, FEWEST_WITH_LABEL = 100, 50


@dataclass(frozen=True)
class People:
    """Raw features `X`, the same as a standardised `matrix`, labels of 0 and 1, and one group each.

    The `schema` is read from the rows. As in the papers, no ε pays for it.
    """

    X: pl.DataFrame
    matrix: Floats
    y: pl.Series
    groups: pl.Series
    schema: Schema

    @classmethod
    def of(
        cls, table: Table, roles: ColumnRoles, schema: Schema, note: Callable[[str], None]
    ) -> "People":
        positive = positive_among(exact_values(table[roles.target]), roles.positive, roles.target)
        y = pl.Series(roles.target, positives(table[roles.target], positive, -1)).cast(pl.Int64)
        groups = _intersected([table[name] for name in roles.sensitive])
        kept = _usable(y, groups, note)
        table, y, groups = table.rows(kept), y[kept], groups[kept]
        notation = exact_notation(table, roles.features, schema.notation, refuse, Notation())
        columns = [_declared(table[name], schema, notation) for name in roles.features]
        if not (names := [column.name for column in columns if column.type != "ignore"]):
            raise InputError("No column is left to learn from.")
        columns = [column for column in columns if column.name in names]
        columns += [
            Column(y.name, "category", categories=("0", "1")),
            Column(groups.name, "category", categories=tuple(groups.unique().sort())),
        ]
        matrix = exact_features(table, names, notation)[1]
        X = pl.DataFrame([table[name] for name in names])
        return cls(X, matrix, y, groups, Schema(tuple(columns), public=True, notation=notation))

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, rows: Ints | Mask) -> "People":
        at = np.flatnonzero(rows) if rows.dtype == bool else rows
        return People(self.X[at], self.matrix[at], self.y[at], self.groups[at], self.schema)

    @property
    def labels(self) -> Ints:
        return self.y.to_numpy()

    @property
    def names(self) -> tuple[str, ...]:
        """The groups of the whole table."""
        return self.schema.columns[-1].categories

    @property
    def frame(self) -> pl.DataFrame:
        return self.X.with_columns(self.y, self.groups)

    def members(self, group: str) -> Mask:
        return (self.groups == group).to_numpy()

    def ranked(self, values: Floats | Ints | Mask) -> list[str]:
        """Order the groups by their mean of `values`, lowest first."""
        return sorted(self.groups.unique().sort(), key=lambda g: values[self.members(g)].mean())

    def split(self, rng: np.random.Generator, most: int) -> tuple["People", "People"]:
        drawn = rng.permutation(len(self))[:most]
        tested = round(TEST_SHARE * len(drawn))
        return self[drawn[tested:]], self[drawn[:tested]]

    def fit(self, model: Any) -> Any:
        """Fit one of evenveil's classifiers on these rows."""
        if "schema" in model.get_params():
            model.set_params(schema=self.schema)
        return fit_model(self.reading(model), self.X, self.y, sensitive_features=self.groups)

    def reading(self, model: Any) -> Any:
        """Return a copy of `model` that knows how these rows are written."""
        return pinned(model, self.schema.notation)

    def decisions(self, model: Any) -> Ints:
        return np.asarray(ask(self.reading(model), "predict", self.X, self.groups), dtype=np.int64)

    def scores(self, model: Any) -> Floats:
        return np.asarray(risks_of(self.reading(model), self.X, self.groups))[:, 1]

    def judge(self, decisions: Ints, gap: str = PARITY) -> Figures:
        """Return the accuracy of these decisions, and their largest `gap` between groups."""
        return audited(measure(count(self.y, decisions, sensitive_features=self.groups)), gap)

    def group_attack(self, outputs: Floats | Ints) -> float | None:
        """Return the balanced accuracy of guessing each row's group from a model's output."""
        found = attribute_inference(outputs, sensitive_features=self.groups)
        return found[0]["accuracy"]["value"]  # type: ignore[no-any-return]

    def answering(self, answers: Any) -> "People":
        """Return the same rows, with these in place of their groups."""
        return replace(self, groups=pl.Series(self.groups.name, answers))


def audited(audit: Result, gap: str = PARITY) -> Figures:
    notion = {PARITY: "demographic_parity", OPPORTUNITY: "equal_opportunity"}[gap]
    return {
        ACCURACY: audit["overall"]["accuracy"]["value"],
        gap: audit["attributes"][0]["gaps"][notion]["value"],
    }


def member_attack(train: People, test: People, scores: Callable[[People], Floats]) -> Json:
    """Tell the training rows from the test rows by a model's `scores`, in each group and label."""
    y, groups = pl.concat([train.y, test.y]), pl.concat([train.groups, test.groups])
    return membership_inference(
        y,
        np.append(scores(train), scores(test)),
        member=np.arange(len(y)) < len(train),
        sensitive_features=(groups + "/" + y.cast(pl.String)).alias("subgroup"),
    )


def _intersected(columns: list[pl.Series]) -> pl.Series:
    """Name each row's group across all the columns. It has none if any of them is blank."""
    attributes = [exact_attribute(column) for column in columns]
    check_intersections(attributes)
    parts = [
        pl.Series([*attribute.groups, None], dtype=pl.String).gather(attribute.place(column))
        for attribute, column in zip(attributes, columns, strict=True)
    ]
    joined = pl.select(pl.concat_str(parts, separator=" & ")).to_series()
    return joined.alias(" & ".join(column.name for column in columns))


def _usable(y: pl.Series, groups: pl.Series, note: Callable[[str], None]) -> Ints:
    known = (y >= 0) & groups.is_not_null()
    if blank := len(y) - int(known.sum()):
        note(f"{blank:,} rows with no label or no group were left out.")
    kept = np.flatnonzero(known.to_numpy())
    if len(kept) > MAX_ROWS:
        note(f"The study uses a random {MAX_ROWS:,} of the {len(kept):,} rows.")
        kept = np.random.default_rng(0).permutation(kept)[:MAX_ROWS]
    large = [name for name, rows in exact_values(groups[kept]).items() if rows >= FEWEST_IN_GROUP]
    if len(large) < 2:
        raise InputError(
            f"A study needs two groups of {groups.name!r} with {FEWEST_IN_GROUP} labelled rows "
            "each."
        )
    inside = groups[kept].is_in(large).to_numpy()
    if small := np.count_nonzero(~inside):
        note(f"{small:,} rows in groups of fewer than {FEWEST_IN_GROUP} were left out.")
    if np.bincount(y[kept[inside]], minlength=2).min() < FEWEST_WITH_LABEL:
        raise InputError(
            f"A study needs {FEWEST_WITH_LABEL} rows whose {y.name!r} is positive, and as many "
            "whose is not."
        )
    return np.asarray(kept[inside])


def _declared(column: pl.Series, schema: Schema, notation: Notation) -> Column:
    given = schema.column(column.name)
    if given.categories or given.low is not None:
        return replace(given, name=column.name)
    if given.type == "category":
        return Column(column.name, "category", categories=tuple(exact_values(column))[:100])
    return _describe(column, notation)
