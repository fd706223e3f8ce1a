"""`evenveil.audit`."""

from typing import Any

from evenveil._base.atomic import PathLike
from evenveil._base.defaults import DEFAULT_DELTA
from evenveil._base.errors import InputError
from evenveil.privacy.ledger import Ledger
from evenveil.privacy.noise import InsecureSeed
from evenveil.privacy.terms import optional_terms
from evenveil.report.result import Report
from evenveil.tables.frames import as_column, as_columns, check_aligned, spell_label
from evenveil.tables.schema import Schema, as_schema
from evenveil.tables.table import Table
from evenveil.tasks.audit import Question, audit_table


def audit(
    y_true: Any,
    y_pred: Any,
    *,
    sensitive_features: Any,
    pos_label: Any = None,
    threshold: float | None = None,
    fairness: str | None = None,
    max_gap: float | None = None,
    epsilon: float | None = None,
    delta: float = DEFAULT_DELTA,
    person: Any = None,
    rows_per_person: int = 1,
    schema: Schema | PathLike | None = None,
    ledger: Ledger | PathLike | None = None,
    noise: InsecureSeed | None = None,
) -> Report:
    """Measure how fair any model's decisions are, and how sure that is.

    Parameters
    ----------
    y_true
        The true labels, or None to audit selection rates alone.
    y_pred
        The decisions, or scores if `threshold` is given. A score at or above it is positive.
    sensitive_features
        One column or several. Several are reported alone and intersected.
    pos_label
        The positive label. Needed unless the labels are 0/1, -1/1 or boolean.
    fairness, max_gap
        The notion that the overall verdict is about (by default all), and the largest gap that
        passes (by default 0.05).
    epsilon, delta, person, rows_per_person, schema, ledger, noise
        With `epsilon` the report is differentially private; the rest are as for
        `PrivateFairClassifier`. Every figure is then read from one histogram, in which a row
        counts once, with discrete Gaussian noise.
    """
    given = {"y_true": y_true, "y_pred": y_pred, "person": person}
    check_aligned(**given, sensitive_features=sensitive_features)
    if y_pred is None or sensitive_features is None:
        raise InputError("An audit needs y_pred and sensitive_features.")
    groups = as_columns(sensitive_features, "sensitive_features").frame.get_columns()
    others = {what: as_column(data, what) for what, data in given.items() if data is not None}
    table = Table.of([*groups, *others.values()])
    if not len(table):
        raise InputError("There are no rows to audit.")
    names = dict(zip(others, table.header.names[len(groups) :], strict=True))
    question = Question(
        tuple(table.header.names[: len(groups)]),
        names.get("y_true"),
        spell_label(pos_label),
        names["y_pred"],
        threshold,
        max_gap=max_gap,
        fairness=fairness,
    )
    terms = optional_terms(epsilon, delta, names.get("person"), rows_per_person, ledger, noise)
    return Report(audit_table(lambda: table, question, as_schema(schema), terms))
