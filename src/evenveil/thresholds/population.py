"""Whom a private model was fitted on, in words and as the scope of its counts."""

from collections.abc import Iterator, Sequence

from evenveil.metrics.scope import Scope
from evenveil.privacy.discovery.census import Census
from evenveil.tables.groups import Attribute


def scope_of(rows_per_person: int, by_person: bool, census: Census) -> Scope:
    return Scope.of(rows_per_person, census.left_out, "label or no id" if by_person else "label")


def group_notes(attributes: Sequence[Attribute]) -> Iterator[str]:
    """Tell of the rows whose group does not get a rule of its own."""
    for attribute in attributes:
        column = repr(attribute.column)
        if len(attribute.named) < 2:
            yield (
                f"Fewer than two groups of {column} are large enough to be named, so fairness "
                "between them was not enforced. List the groups in a public schema."
            )
        elif attribute.pooled:
            yield (
                f"{attribute.unnamed} have values of {column} that could not be named, and are "
                "treated as one group. List the groups in a public schema."
            )
        if attribute.blank is not None and attribute.blank.shown:
            yield f"{attribute.blank} have a blank {column}. They get the pooled rule."
