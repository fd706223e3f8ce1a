"""The top-level functions that work on files, as their commands do."""

from collections.abc import Sequence

from evenveil._base import DEFAULT_DELTA, PathLike
from evenveil.privacy.config import optional_privacy
from evenveil.privacy.ledger import Ledger
from evenveil.report.result import Report
from evenveil.scorecard.roles import ColumnSpec
from evenveil.tables.frames import spell_label
from evenveil.tables.schema import Schema, as_schema

_TIMEOUT = 120.0  # seconds of silence from another party


def _names(columns: str | Sequence[str]) -> tuple[str, ...]:
    return (columns,) if isinstance(columns, str) else tuple(columns)


def study(
    name: str,
    data: PathLike | None = None,
    *,
    target: str = "",
    pos_label: object = None,
    sensitive: str | Sequence[str] = (),
    schema: Schema | PathLike | None = None,
    seeds: int | None = None,
) -> Report:
    """Rerun a published finding, as `evenveil study` does. The figures are not private.

    Parameters
    ----------
    name
        The study, such as "long-tail".
    data, target, sensitive
        A file, and the names of its columns. By default, the bundled Adult census data.
    seeds
        How many times to run it. By default, the study's own number.
    """
    from evenveil.studies.run import run_study

    columns = ColumnSpec(target, spell_label(pos_label) or "", _names(sensitive))
    return Report(run_study(name, data, columns, as_schema(schema), seeds))


def secure_audit(
    data: PathLike,
    model: PathLike,
    *,
    sensitive: str | Sequence[str],
    target: str | None = None,
    pos_label: object = None,
    protocol: str = "mpc",
    max_gap: float | None = None,
    epsilon: float | None = None,
    delta: float = DEFAULT_DELTA,
    schema: Schema | PathLike | None = None,
    ledger: Ledger | PathLike | None = None,
) -> Report:
    """Try a secure audit with every party on this machine, as `evenveil secure-audit local` does.

    Parameters
    ----------
    data, sensitive, target
        The auditor's file, and the names of its columns.
    model
        The company's model file.
    protocol
        With "mpc", three parties decide and count on secret shares. With "counting", the company
        decides the rows itself, and counts in encrypted groups.
    """
    from evenveil.tasks.audit import AuditConfig
    from evenveil.tasks.secure_audit.auditor import Brief
    from evenveil.tasks.secure_audit.local import audit_locally

    config = AuditConfig(_names(sensitive), target, spell_label(pos_label), max_gap=max_gap)
    brief = Brief(
        [data], config, as_schema(schema), optional_privacy(epsilon, delta, None, 1, ledger)
    )
    return Report(audit_locally(brief, model, protocol, [], _TIMEOUT))
