"""Train on a file."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from evenveil._base.atomic import PathLike
from evenveil._base.errors import InputError
from evenveil._base.types import Json, Progress
from evenveil.mitigation.model import FairModel, Goal
from evenveil.mitigation.saved import Saved
from evenveil.mitigation.training import Roles, check_roles, train_model
from evenveil.privacy.budget import Budget
from evenveil.privacy.terms import Terms
from evenveil.store.interface import Inputs, label_type_of
from evenveil.tables.batches import Files, Paths, table_paths
from evenveil.tables.files import TableFile, open_table
from evenveil.tables.schema import Schema
from evenveil.tables.table import Header, Table
from evenveil.tasks.audit import Question, audit_table
from evenveil.tasks.spread import train_on_cluster

if TYPE_CHECKING:
    from evenveil.tasks.hosted import Hosted


@dataclass(frozen=True)
class Columns:
    """The columns as the user named them."""

    target: str
    positive: str
    sensitive: Sequence[str]
    drop: Sequence[str] = ()


def train_file(
    path: Paths,
    columns: Columns,
    goal: Goal,
    schema: Schema,
    terms: Terms,
    test: PathLike | None,
    progress: Progress,
    scheduler: str | None = None,
) -> tuple[Saved, Table | None]:
    """Return the model, and the rows of the `test` file.

    All that can be checked without the training rows is checked before the ledger is charged.
    """
    source, roles = open_training(path, columns, terms.person, schema, scheduler is not None)
    check_roles(roles, goal, schema)
    held_out = read_held_out(test, roles, schema)
    if scheduler is not None:
        assert isinstance(source, Files)
        model = train_on_cluster(scheduler, source, roles, goal, schema, terms, progress)
    else:
        budget = Budget(terms, "train", schema)
        progress("Read the table", 0.0)
        model = train_model(source.read(strict=False), roles, goal, schema, budget, 0, progress)
    settings = (terms.epsilon, terms.delta, terms.rows_per_person)
    inputs = Inputs(model.features, True, model.features, tuple(model.sensitive), model.target)
    return Saved(model, *settings, inputs, label_type_of(model.labels)), held_out


def open_training(
    path: Paths, columns: Columns, person: str | None, schema: Schema, in_parts: bool = False
) -> tuple[TableFile | Files, Roles]:
    """Read the header, and no row."""
    special = [columns.target, *columns.sensitive, *([] if person is None else [person])]
    paths, needed = table_paths(path), [*special, *columns.drop]
    source: TableFile | Files
    if in_parts or len(paths) > 1:
        source = Files.open(paths, needed, schema, strict=False, more=lambda header: header.names)
    else:
        source = open_table(paths[0], needed, schema)
    return source, _roles(source.header, columns, special, schema)


def read_held_out(path: PathLike | None, roles: Roles, schema: Schema) -> Table | None:
    needed = [roles.target, *roles.sensitive, *roles.features]
    return None if path is None else open_table(path, needed, schema).read(strict=True)


def audit_held_out(model: "FairModel | Hosted", table: Table) -> Json:
    """Audit the model on rows that it did not see. The figures are exact, so not private."""
    question = Question(tuple(model.sensitive), model.target, model=model)
    return audit_table(table, question, Schema(), None)


def _roles(header: Header, columns: Columns, special: Sequence[str], schema: Schema) -> Roles:
    for name in special:
        if header.repeats(name):
            raise InputError(f"{header.origin} has two columns called {name!r}. Rename one.")
    if len(set(map(header.find, special))) < len(special):
        raise InputError("--target, --person and each --sensitive must name different columns.")
    for name in schema.names:
        if schema.column(name).type == "ignore":
            header.find(name)  # a misspelt name would let the real column in as a feature
    left = header.without([*special, *columns.drop])
    return Roles(
        tuple(name for name in left if schema.column(name).type != "ignore"),
        header.find(columns.target),
        columns.positive,
        tuple(map(header.find, columns.sensitive)),
    )
