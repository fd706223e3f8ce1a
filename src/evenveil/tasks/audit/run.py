"""From rows and a question to the whole result."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from evenveil._base.atomic import PathLike
from evenveil._base.errors import InputError
from evenveil._base.types import Json
from evenveil.metrics.custom import add_metrics
from evenveil.metrics.law import DISCLAIMER, protected_columns
from evenveil.metrics.summary import on_synthetic_rows
from evenveil.privacy.config import Terms
from evenveil.privacy.distributed.central_noise import TRUSTED
from evenveil.privacy.sidecar import any_synthetic
from evenveil.tables.io.batches import Batches, Files, InMemory
from evenveil.tables.io.files import open_table
from evenveil.tables.io.workers import connected, spread_over
from evenveil.tables.schema import Schema
from evenveil.tables.table import Header, Table
from evenveil.tasks.audit import features, people
from evenveil.tasks.audit.coding import code
from evenveil.tasks.audit.config import Question
from evenveil.tasks.audit.counters import Exact, Look, Private
from evenveil.tasks.audit.findings import findings, groups_in

FORMAT = 1


def audit_files(
    paths: Sequence[PathLike],
    question: Question,
    schema: Schema,
    terms: Terms | None,
    *,
    diagnose_but: Sequence[str] | None = None,
    training: PathLike | None = None,
    scheduler: str | None = None,
) -> Json:
    """Audit one table that is kept in these files or folders.

    With `diagnose_but`, every column that has no other role and is not listed there is diagnosed.
    """
    person = [terms.person] if terms and terms.person else []
    model = question.decider
    layout = schema.or_layout(model.layout) if model else schema
    roles = [*question.grouped, question.target, question.column, question.ids, question.weight]
    taken = [*filter(None, [*roles, question.person]), *person, *(diagnose_but or ())]

    def others(header: Header) -> list[str]:
        left = [] if diagnose_but is None else header.without(taken)
        return [name for name in left if schema.column(name).type != "ignore"]

    files = Files.open(paths, question.columns + person, layout, private=bool(terms), more=others)
    extras = replace(question.extras, features=tuple(others(files.header)))
    if training is not None:
        rows = open_table(training, question.sensitive, layout).read()
        extras = replace(extras, training=rows)
    question = replace(question, extras=extras)
    if scheduler is None:
        result = audit_batches(files, question, schema, terms)
    else:
        with connected(scheduler, files.paths) as client:
            result = audit_batches(files.on(spread_over(client)), question, schema, terms)
        if result["guarantee"]:
            result["guarantee"]["trusted"] = TRUSTED
    return unless_synthetic(result, files.paths)


def unless_synthetic(result: Json, paths: Iterable[PathLike]) -> Json:
    """Keep the verdicts on the rows in these files only if they are real."""
    return on_synthetic_rows(result) if any_synthetic(paths) else result


def audit_table(table: Table, question: Question, schema: Schema, terms: Terms | None) -> Json:
    """Audit a table that is in memory."""
    return audit_batches(InMemory(table), question, schema, terms)


def audit_batches(source: Batches, question: Question, schema: Schema, terms: Terms | None) -> Json:
    question = question.within(source.header)
    extras = question.extras
    if extras.training is not None and not features.shift_columns(question, extras.training):
        raise InputError("The training rows share no column with those to audit.")
    look: Look
    if terms is None:
        look = Exact(source, question, schema)
    else:
        look = Private(source, question, schema, terms)
    return audit_through(look, question, source.header)


def audit_through(look: Look, question: Question, header: Header) -> Json:
    extras = question.extras
    coded = code(look, question)
    crossed = features.cross_features(look, question, coded)
    found = findings(look, question, coded)

    more: Json = {
        "diagnosis": features.diagnose(question, found, crossed),
        "law": {
            "disclaimer": DISCLAIMER,
            "protected_columns": protected_columns(header.names),
        },
    }
    searchable = found.result["task"] == "binary" and question.weight is None
    if searchable and (crossed or len(question.sensitive) > 1):
        more["subgroups"] = features.worst_subgroups(question, found.counts, crossed)
    if question.weight is not None and extras.columns:
        look.notes.append("Weights apply to the groups' figures. Elsewhere each row counts once.")
    if look.rows.rounded:
        look.notes.append(
            "Close scores were merged to save memory. Counts, rates and means are exact; figures "
            "that rank the scores are approximate."
        )
    if isinstance(look, Exact) and extras:
        more |= people.compare_people(look, question, coded)
        if extras.training is not None:
            more["diagnosis"]["shift"] = features.shifts(look, question, extras.training)
        if extras.local_law_144:
            more["law"]["local_law_144"] = people.new_york_tables(look, coded, found)
        for entry, view in zip(found.result["attributes"], found.views, strict=True):
            if extras.metrics:
                add_metrics(entry, groups_in(view, coded), extras.metrics, look.people)
    return {
        "format": FORMAT,
        "kind": "audit",
        **look.guarantee(),
        "target": question.target,
        "positive": coded.positive,
        "weight": question.weight,
        **found.result,
        **more,
        "notes": look.notes,
    }
