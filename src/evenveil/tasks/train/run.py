"""Train on a file."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from evenveil._base.atomic import PathLike
from evenveil._base.types import Json, Progress
from evenveil.privacy.accountant.gaussian import Budget
from evenveil.privacy.config import Terms
from evenveil.scorecard.model import FairModel, Goal
from evenveil.scorecard.roles import Columns, roles_in
from evenveil.scorecard.state import Saved
from evenveil.scorecard.training import Roles, check_roles, train_model
from evenveil.store.interface import Inputs, label_type_of
from evenveil.tables.io.batches import Files, Paths, table_paths
from evenveil.tables.io.files import TableFile, open_table
from evenveil.tables.schema import Schema
from evenveil.tables.table import Table
from evenveil.tasks.audit import Question, audit_table
from evenveil.tasks.audit.run import unless_synthetic
from evenveil.tasks.train.dask import train_on_cluster

if TYPE_CHECKING:
    from evenveil.tasks.model_files.adapter import Hosted


@dataclass(frozen=True)
class HeldOut:
    """The rows of a test file, and the column of its persons' ids if it has one."""

    path: PathLike
    table: Table
    person: str | None

    def audit(self, model: "FairModel | Hosted") -> Json:
        return unless_synthetic(audit_held_out(model, self.table, self.person), [self.path])


def train_file(
    path: Paths,
    columns: Columns,
    goal: Goal,
    schema: Schema,
    terms: Terms,
    test: PathLike | None,
    progress: Progress,
    scheduler: str | None = None,
) -> tuple[Saved, HeldOut | None]:
    """Return the model, and the rows of the `test` file.

    All that can be checked without the training rows is checked before the ledger is charged.
    """
    source, roles = open_training(path, columns, terms.person, schema, True, scheduler is not None)
    check_roles(roles, goal, schema)
    held_out = read_held_out(test, roles, schema, terms.person)
    if scheduler is not None:
        assert isinstance(source, Files)
        model = train_on_cluster(scheduler, source, roles, goal, schema, terms, progress)
    else:
        budget = Budget(terms, "train", schema)
        progress("Read the table", 0.0)
        model = train_model(source.read(budget.receipt), roles, goal, schema, budget, 0, progress)
    settings = (terms.epsilon, terms.delta, terms.rows_per_person)
    inputs = Inputs(model.features, True, model.features, tuple(model.sensitive), model.target)
    saved = Saved(model, *settings, inputs, label_type_of(model.labels))
    return saved.of_files(table_paths(path)), held_out


def open_training(
    path: Paths,
    columns: Columns,
    person: str | None,
    schema: Schema,
    private: bool = False,
    in_parts: bool = False,
) -> tuple[TableFile | Files, Roles]:
    """Read the header, and no row."""
    paths, needed = table_paths(path), [*columns.special(person), *columns.drop]
    source: TableFile | Files
    if in_parts or len(paths) > 1:
        source = Files.open(
            paths, needed, schema, private=private, more=lambda header: header.names
        )
    else:
        source = open_table(paths[0], needed, schema, private=private)
    return source, roles_in(source.header, columns, person, schema)


def read_held_out(
    path: PathLike | None, roles: Roles, schema: Schema, person: str | None
) -> HeldOut | None:
    if path is None:
        return None
    needed = [roles.target, *roles.sensitive, *roles.features]
    table = open_table(path, needed, schema).read()
    return HeldOut(path, table, person if person and table.header.copies(person) else None)


def audit_held_out(
    model: "FairModel | Hosted",
    table: Table,
    person: str | None = None,
    max_gap: float | None = None,
) -> Json:
    """Audit the model on rows that it did not see. The figures are exact, so not private."""
    sensitive = tuple(model.sensitive)
    question = Question(sensitive, model.target, model=model, max_gap=max_gap, person=person)
    return audit_table(table, question, Schema(), None)
