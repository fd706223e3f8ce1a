"""Decide the rows of a file."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import polars as pl

from evenveil._base.atomic import PathLike
from evenveil._base.errors import InputError
from evenveil.mitigation.model import FairModel
from evenveil.mitigation.reasons import decision_table
from evenveil.tables.files import open_table
from evenveil.tables.schema import Schema
from evenveil.tables.votes import count_spellings, notation_to_decide

if TYPE_CHECKING:
    from evenveil.tasks.hosted import Hosted


def predict_file(
    model: "FairModel | Hosted",
    path: PathLike,
    schema: Schema,
    ids: str | None,
    explain: bool,
    warn: Callable[[str], None],
) -> pl.DataFrame:
    """Return one row for each row of the file, in order, led by its id if there is one."""
    if explain and not isinstance(model, FairModel):
        raise InputError("--explain needs a scorecard, which train makes if given no --method.")
    needed = model.needs + ([] if ids is None else [ids])
    table = open_table(path, needed, schema.or_layout(model.layout)).read(strict=True)
    table.check_copies_agree(needed)
    notation = notation_to_decide(
        count_spellings(model.features, table), schema.notation, model.layout.notation
    )
    keyed_by = None if ids is None else table[ids]
    if isinstance(model, FairModel):
        groups = [table[name] for name in model.sensitive] if model.goal.reads_groups else None
        decisions = model.decide(table, groups, notation, keyed_by, warn)
        result = decision_table(model, decisions, pl.Series(model.labels), explain)
    else:
        result = model.decide(table, notation, keyed_by, warn)
    if keyed_by is None:
        return result
    if keyed_by.name in result.columns:
        raise InputError(f"The id column cannot be called {keyed_by.name!r}, as a result is.")
    return result.insert_column(0, keyed_by)
