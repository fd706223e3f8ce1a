"""Put both sides' rows in one order."""

import numpy as np

from evenveil._base import InputError
from evenveil.tables.cells import BLANK, identities
from evenveil.tables.table import Table


def matched(table: Table, match: str | None) -> tuple[Table, list[str] | None]:
    """Sort the rows by the ids in the column `match`, if there is one, and return those too."""
    if match is None:
        return table, None
    people = identities(table[match])
    if len(people.names) < len(table) or np.any(people.codes == BLANK):
        raise InputError(f"To match rows by {match!r}, each row needs an id of its own there.")
    return table.rows(np.argsort(people.codes)), people.names.to_list()
