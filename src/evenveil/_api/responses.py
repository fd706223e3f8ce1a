"""`evenveil.audit_responses`."""

from collections.abc import Sequence
from typing import Any

from evenveil._base import InputError
from evenveil.mitigation.private.responses import listed_groups
from evenveil.privacy.config import PrivacyConfig
from evenveil.report.result import Report
from evenveil.tables.frames import as_column, check_aligned, spell_label
from evenveil.tables.schema import Schema
from evenveil.tables.table import Table
from evenveil.tasks.audit import AuditConfig
from evenveil.tasks.audit.responses import audit_answers


def audit_responses(
    y_true: Any,
    y_pred: Any,
    *,
    sensitive_features: Any,
    epsilon: float,
    categories: Sequence[Any] | None = None,
    pos_label: Any = None,
    fairness: str | None = None,
    max_gap: float | None = None,
) -> Report:
    """Audit decisions when each person gave their group by randomised response.

    `sensitive_features` is one column of answers, given at `epsilon` over `categories`, as by
    `evenveil.privacy.randomized_response`. By default the categories are those that occur. Taken at
    face value, such answers make every gap look smaller; here they are corrected for, and the
    intervals cover the randomisation. The other arguments are those of `audit`.

    Privacy argument. The true groups are never seen, so this is post-processing. Labels and
    decisions are counted exactly, and are not protected.
    """
    check_aligned(y_true=y_true, y_pred=y_pred, sensitive_features=sensitive_features)
    if y_pred is None or sensitive_features is None:
        raise InputError("An audit needs y_pred and sensitive_features.")
    given = {"sensitive_features": sensitive_features, "y_pred": y_pred, "y_true": y_true}
    table = Table.of([as_column(data, what) for what, data in given.items() if data is not None])
    if not len(table):
        raise InputError("There are no rows to audit.")
    answers, decisions, *labels = table.header.names
    target, positive = labels[0] if labels else None, spell_label(pos_label)
    config = AuditConfig(
        (answers,), target, positive, decisions, max_gap=max_gap, fairness=fairness
    )
    groups = listed_groups(answers, categories, Schema())
    return Report(
        audit_answers(
            table, config, groups, PrivacyConfig(epsilon, 0, protected_columns=(answers,))
        )
    )
