"""`evenveil.monitor`."""

import os
from typing import Any

import polars as pl

from evenveil._api.models import load
from evenveil._base import DEFAULT_DELTA, InputError, PathLike
from evenveil.estimator.inputs import column_of, groups_for, sized
from evenveil.privacy.config import optional_privacy
from evenveil.privacy.ledger import Ledger
from evenveil.privacy.noise import InsecureSeed
from evenveil.report.result import Report
from evenveil.scorecard.estimator import ScorecardEstimator
from evenveil.tables.frames import check_aligned
from evenveil.tables.io.batches import InMemory
from evenveil.tables.schema import Schema, as_schema
from evenveil.tables.table import Table
from evenveil.tasks.monitor.rows import MonitorConfig
from evenveil.tasks.monitor.run import NO_SCORECARD, monitor_batches


def monitor(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    by: Any = None,
    every: str | None = None,
    sensitive_features: Any = None,
    sample_weight: Any = None,
    ids: Any = None,
    epsilon: float | None = None,
    delta: float = DEFAULT_DELTA,
    person: Any = None,
    rows_per_person: int = 1,
    schema: Schema | PathLike | None = None,
    ledger: Ledger | PathLike | None = None,
    noise: InsecureSeed | None = None,
) -> Report:
    """Report, for each period, which columns have drifted and how fair the decisions are.

    The rows are compared with the noisy histograms that the model holds, so no training row is
    needed. Each of the arguments that is a column may also be the name of one in `X`.

    Parameters
    ----------
    model
        A fitted `PrivateFairClassifier` or `PrivateFairRegressor`, or the path of one.
    X, y
        The new rows and, if any are known, their true labels. A label may be blank.
    by
        Each row's period. Without it, all rows are one period.
    every
        Cut the dates in `by` into periods: "day", "week", "month", "quarter" or "year".
    sample_weight
        Each row's weight, if the model was trained with weights.
    ids
        What keys the draws of a model with a lottery.
    epsilon
        Make the report private at this budget, which pays for all periods together. Without it
        the figures are exact.
    """
    model = load(model) if isinstance(model, str | os.PathLike) else model
    if not isinstance(model, ScorecardEstimator):
        raise InputError(NO_SCORECARD)
    table, state = model._table(X), model._state
    roles = {"by": by, "y": y, "person": person, "ids": ids}
    check_aligned(X=sized(X), sensitive_features=sensitive_features, weight=sample_weight, **roles)
    added: dict[str, pl.Series] = {}
    if sensitive_features is not None:
        groups = groups_for(sensitive_features, table, state.model.sensitive)
        added |= zip(state.model.sensitive, groups or (), strict=False)
    if sample_weight is not None:
        if state.model.shaping.weight is None:
            raise InputError("The model was trained without weights, so it takes none here.")
        added[state.model.shaping.weight] = column_of(sample_weight, table, "sample_weight")

    def name_of(role: str) -> str | None:
        if roles[role] is None or isinstance(roles[role], str):
            return None if roles[role] is None else table.header.find(roles[role])
        added[f"({role})"] = column_of(roles[role], table, role)
        return f"({role})"

    named = name_of("y"), name_of("person"), rows_per_person, name_of("ids")
    config = MonitorConfig(name_of("by"), every, *named)
    kept = table.header.without(filter(table.header.copies, added))
    columns = [*(table[name] for name in kept), *(c.alias(name) for name, c in added.items())]
    privacy = optional_privacy(epsilon, delta, *config.unit(epsilon is not None), ledger, noise)
    source = InMemory(Table.of(columns, "X"))
    return Report(monitor_batches(state, source, config, as_schema(schema), privacy))
