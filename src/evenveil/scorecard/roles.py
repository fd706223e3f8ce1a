"""Read: the part that each column of a table plays. This needs only its header."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from evenveil._base import InputError
from evenveil.estimator.labels import resolve_labels
from evenveil.privacy.discovery.domains import check_declared_groups
from evenveil.scorecard.model import FairnessConstraint
from evenveil.tables.labels import check_positive
from evenveil.tables.schema import Schema
from evenveil.tables.table import Header


@dataclass(frozen=True)
class ColumnSpec:
    """The columns as the user named them."""

    target: str
    positive: str
    sensitive: Sequence[str]
    drop: Sequence[str] = ()

    def special(self, person: str | None) -> list[str]:
        return [self.target, *self.sensitive, *([] if person is None else [person])]


@dataclass(frozen=True)
class ColumnRoles:
    """The part that each column plays. With no `positive`, it is worked out from the labels."""

    features: tuple[str, ...]
    target: str
    positive: str | None
    sensitive: tuple[str, ...]


def roles_in(
    header: Header, columns: ColumnSpec, person: str | None, schema: Schema
) -> ColumnRoles:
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
    return ColumnRoles(
        tuple(name for name in left if schema.column(name).type != "ignore"),
        header.find(columns.target),
        columns.positive,
        tuple(map(header.find, columns.sensitive)),
    )


def check_roles(roles: ColumnRoles, goal: FairnessConstraint, schema: Schema) -> None:
    """Refuse whatever can be known to be wrong before any row is read or any budget spent."""
    check_positive(roles.positive)
    check_declared_groups(roles.sensitive, schema)
    if not roles.features:
        raise InputError("No column is left to learn from.")
    if goal.fairness is not None and not roles.sensitive:
        raise InputError(
            "Enforcing fairness needs the groups: give --sensitive (in Python, "
            "sensitive_features=), or set fairness to none."
        )
    if roles.target in roles.sensitive or len(set(roles.sensitive)) < len(roles.sensitive):
        raise InputError("The target and each sensitive column must be different columns.")
    if declared := schema.column(roles.target).categories:
        label_names(declared, roles, goal, lambda _: None)


def label_names(
    values: Sequence[str], roles: ColumnRoles, goal: FairnessConstraint, note: Callable[[str], None]
) -> tuple[str, str]:
    """Return the negative and the positive label."""
    one_sided = goal.fairness == "equal_opportunity"  # the other notions treat both labels alike
    negative, positive = resolve_labels(values, roles.positive, roles.target, one_sided=one_sided)
    if positive not in values:
        note(f"Too few rows have the label {positive!r} to see them through the noise.")
    if negative not in values:
        note(f"Every label but {positive!r} counts as negative.")
    return negative, positive
