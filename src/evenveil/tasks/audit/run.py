"""From rows and a question to the whole result."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NotRequired

from evenveil._base import InputError, Json, PathLike
from evenveil.metrics.custom import add_metrics
from evenveil.metrics.law import DISCLAIMER, protected_columns
from evenveil.metrics.results import Summary
from evenveil.metrics.summary import on_synthetic_rows
from evenveil.privacy.config import PrivacyConfig
from evenveil.privacy.distributed.central_noise import TRUSTED
from evenveil.privacy.guarantee import Stated
from evenveil.privacy.sidecar import any_synthetic
from evenveil.tables.io.batches import Batches, Files, InMemory
from evenveil.tables.io.files import open_table
from evenveil.tables.io.workers import connected, spread_over
from evenveil.tables.schema import Schema
from evenveil.tables.table import Header, Table
from evenveil.tasks.audit import features, people
from evenveil.tasks.audit.coding import code
from evenveil.tasks.audit.config import AuditConfig
from evenveil.tasks.audit.counters import ExactCounter, PrivateCounter, RowCounter
from evenveil.tasks.audit.findings import findings, groups_in

FORMAT = 1


class AuditResult(Summary, Stated, people.Comparisons):
    format: int
    kind: str
    target: str | None
    positive: str | None
    weight: str | None
    notes: list[str]
    diagnosis: Json
    law: Json
    subgroups: NotRequired[Json]
    encryption: NotRequired[Json]


def audit_files(
    paths: Sequence[PathLike],
    config: AuditConfig,
    schema: Schema,
    privacy: PrivacyConfig | None,
    *,
    diagnose_but: Sequence[str] | None = None,
    training: PathLike | None = None,
    scheduler: str | None = None,
) -> AuditResult:
    """Audit one table that is kept in these files or folders.

    With `diagnose_but`, every column that has no other role and is not listed there is diagnosed.
    """
    person = [privacy.person] if privacy and privacy.person else []
    model = config.reader
    layout = schema.or_layout(model.layout) if model else schema
    roles = [*config.grouped, config.target, config.written, config.ids, config.weight]
    taken = [*filter(None, [*roles, config.person]), *person, *(diagnose_but or ())]

    def others(header: Header) -> list[str]:
        left = [] if diagnose_but is None else header.without(taken)
        return [name for name in left if schema.column(name).type != "ignore"]

    files = Files.open(paths, config.columns + person, layout, private=bool(privacy), more=others)
    extras = replace(config.extras, features=tuple(others(files.header)))
    if training is not None:
        rows = open_table(training, config.sensitive, layout).read()
        extras = replace(extras, training=rows)
    config = replace(config, extras=extras)
    if scheduler is None:
        result = audit_batches(files, config, schema, privacy)
    else:
        with connected(scheduler, files.paths) as client:
            result = audit_batches(files.on(spread_over(client)), config, schema, privacy)
        if result["guarantee"]:
            result["guarantee"]["trusted"] = TRUSTED
    return unless_synthetic(result, files.paths)


def unless_synthetic(result: AuditResult, paths: Iterable[PathLike]) -> AuditResult:
    """Keep the verdicts on the rows in these files only if they are real."""
    return on_synthetic_rows(result) if any_synthetic(paths) else result


def audit_table(
    table: Table, config: AuditConfig, schema: Schema, privacy: PrivacyConfig | None
) -> AuditResult:
    """Audit a table that is in memory."""
    return audit_batches(InMemory(table), config, schema, privacy)


def audit_batches(
    source: Batches, config: AuditConfig, schema: Schema, privacy: PrivacyConfig | None
) -> AuditResult:
    config = config.within(source.header)
    extras = config.extras
    if extras.training is not None and not features.shift_columns(config, extras.training):
        raise InputError("The training rows share no column with those to audit.")
    counter: RowCounter
    if privacy is None:
        counter = ExactCounter(source, config, schema)
    else:
        counter = PrivateCounter(source, config, schema, privacy)
    return audit_through(counter, config, source.header)


def audit_through(counter: RowCounter, config: AuditConfig, header: Header) -> AuditResult:
    extras = config.extras
    coded = code(counter, config)
    crossed = features.cross_features(counter, config, coded)
    found = findings(counter, config, coded)

    result: AuditResult = {
        "format": FORMAT,
        "kind": "audit",
        **counter.guarantee(),
        "target": config.target,
        "positive": coded.positive,
        "weight": config.weight,
        **found.result,  # type: ignore[typeddict-item]  # the optional keys follow
        "diagnosis": features.diagnose(config, found, crossed),
        "law": {"disclaimer": DISCLAIMER, "protected_columns": protected_columns(header.names)},
        "notes": counter.notes,
    }
    searchable = found.result["task"] == "binary" and config.weight is None
    if searchable and (crossed or len(config.sensitive) > 1):
        result["subgroups"] = features.worst_subgroups(config, found.counts, crossed)
    if config.weight is not None and extras.columns and isinstance(counter, ExactCounter):
        counter.notes.append(
            "Weights apply to the groups' figures. Elsewhere each row counts once."
        )
    if counter.rows.rounded:
        counter.notes.append(
            "Close scores were merged to save memory. Counts, rates and means are exact; figures "
            "that rank the scores are approximate."
        )
    if isinstance(counter, ExactCounter) and extras:
        result = {**result, **people.compare_people(counter, config, coded)}
        if extras.training is not None:
            result["diagnosis"]["shift"] = features.shifts(counter, config, extras.training)
        if extras.local_law_144:
            result["law"]["local_law_144"] = people.new_york_tables(counter, coded, found)
        for entry, view in zip(found.result["attributes"], found.views, strict=True):
            if extras.metrics:
                add_metrics(entry, groups_in(view, coded), extras.metrics, counter.people)
    return result
