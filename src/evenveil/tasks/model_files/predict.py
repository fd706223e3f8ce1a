"""Decide the rows of a file."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from evenveil._base import Database, InputError, PathLike
from evenveil.scorecard.model import FairScorecard
from evenveil.scorecard.outcomes.models import OutcomeModel
from evenveil.scorecard.reasons import decision_table
from evenveil.scorecard.state import Model
from evenveil.scorecard.trained import TrainedModel
from evenveil.tables.io.databases import is_ordered
from evenveil.tables.io.files import open_table
from evenveil.tables.io.records import filled
from evenveil.tables.schema import Schema
from evenveil.tables.unusual import checked_notation

if TYPE_CHECKING:
    from evenveil.tasks.model_files.adapter import EstimatorAdapter


def predict_file(
    model: "Model | EstimatorAdapter",
    path: PathLike,
    schema: Schema,
    ids: str | None,
    explain: bool,
    warn: Callable[[str], None],
) -> pl.DataFrame:
    """Return one row for each row of the file, in order, led by its id if there is one.

    With no ids, only its place says whose a decision is. So a blank row gets a blank line.
    """
    if explain and not isinstance(model, TrainedModel):
        raise InputError("--explain needs a scorecard, which train makes if given no --method.")
    needed = model.needs + ([] if ids is None else [ids])
    whole = open_table(path, needed, schema.or_layout(model.layout), blanks=ids is None).read()
    if ids is None and isinstance(path, Database) and not is_ordered(path):
        warn("A query gives its rows in any order. To know whose each decision is, give --id.")
    held = filled(whole.frame).to_numpy()
    table = whole if held.all() else whole.rows(held)
    table.check_copies_agree(needed)
    fitted = model.layout.notation
    notation = checked_notation(table, model.features, schema.notation, fitted, model.expected)
    keyed_by = None if ids is None else table[ids]
    if isinstance(model, FairScorecard):
        decisions = model.decide(table, model.groups_in(table), notation, keyed_by, warn)
        result = decision_table(model, decisions, pl.Series(model.labels), explain)
    elif isinstance(model, OutcomeModel):
        result = model.table(model.read(table, model.groups_in(table), notation, warn), explain)
    else:
        result = model.decide(table, notation, keyed_by, warn)
        result = result.with_columns(model.flags(table, notation))
    if isinstance(model, TrainedModel):
        result = result.with_columns(model.flags(table, model.groups_in(table), notation))
    if flagged := result["flags"].count():
        warn(f"{flagged:,} of {len(table):,} rows hold an unusual value. See the column flags.")
    if keyed_by is None and not held.all():
        blank = result.clear(1).with_columns(flags=pl.lit("the row is blank"))
        result = pl.concat([result, blank])[np.where(held, np.cumsum(held) - 1, len(table))]
    if keyed_by is None:
        return result
    if keyed_by.name in result.columns:
        raise InputError(f"The id column cannot be called {keyed_by.name!r}, as a result is.")
    return result.insert_column(0, keyed_by)
