"""From the columns that a user names to the part that each column of a table plays."""

from collections.abc import Sequence
from dataclasses import dataclass

from evenveil._base.errors import InputError
from evenveil.scorecard.training import Roles
from evenveil.tables.schema import Schema
from evenveil.tables.table import Header


@dataclass(frozen=True)
class Columns:
    """The columns as the user named them."""

    target: str
    positive: str
    sensitive: Sequence[str]
    drop: Sequence[str] = ()

    def special(self, person: str | None) -> list[str]:
        return [self.target, *self.sensitive, *([] if person is None else [person])]


def roles_in(header: Header, columns: Columns, person: str | None, schema: Schema) -> Roles:
    special = columns.special(person)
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
