"""Refuse a column that must be ordered, and is not, where possible before the budget is paid.

Privacy argument. This is the one look at the rows that comes before payment, and its only outcome
is a refusal. Discovery names only what some row holds, so a column with no number and no date is
certain to be refused by `check_discovered`. Refusing it sooner therefore leaves the chance of every
release as it was. Only whoever runs the job learns that the column has no number, and sees that
the ledger was not charged.
"""

from collections.abc import Callable, Sequence

import numpy as np

from evenveil._base import InputError
from evenveil.privacy.discovery.columns import ColumnHistogram, from_schema
from evenveil.tables.cells import DATE, NUMBER, clean
from evenveil.tables.notation import DATE_ORDERS, DECIMAL_MARKS, Notation
from evenveil.tables.schema import Schema
from evenveil.tables.table import Receipt, Table

_WORDS = "{!r} holds words, which have no order, so it cannot be monotone. Recode it as numbers."


def check_before_paying(
    names: Sequence[str], schema: Schema, read: Callable[[Receipt], Table]
) -> None:
    """Refuse any of these columns that holds no number or date, however the table is written."""
    unknown = [name for name in names if from_schema(schema.column(name), 1.0) is None]
    if not unknown:
        return
    table, votes = read(Receipt()), [Notation(m, o) for m in DECIMAL_MARKS for o in DATE_ORDERS]
    notations = [schema.notation, *map(schema.notation.otherwise, votes)]
    for name in unknown:
        readings = (clean(table[name], notation).codes for notation in notations)
        if not any(np.isin(codes, (NUMBER, DATE)).any() for codes in readings):
            raise InputError(_WORDS.format(name))


def check_discovered(names: Sequence[str], histograms: Sequence[ColumnHistogram]) -> None:
    """Refuse any of these columns in which no range of numbers or dates has been found."""
    kinds = {histogram.name: histogram.type for histogram in histograms}
    for name in names:
        if name not in kinds:
            raise InputError(
                f"Too few numbers in {name!r} agree on a range, so it cannot be monotone. Give its "
                "low and high in a public schema."
            )
        if kinds[name] == "category":
            raise InputError(_WORDS.format(name))
