"""What MLflow runs. Exported models name this module, so it never moves."""

from contextlib import nullcontext
from typing import Any

import polars as pl

from evenveil._base import Json, warn
from evenveil.export.plan import labels_of
from evenveil.scorecard.deciding import decided
from evenveil.scorecard.state import ScorecardState
from evenveil.store.archive import open_archive
from evenveil.tables.frames import as_table
from evenveil.tables.notation import Notation
from evenveil.tables.unusual import allow_unusual, checked_notation

ALLOW_UNUSUAL = "allow_unusual"


class Decider:
    def __init__(self, state: ScorecardState) -> None:
        self._model, self._labels = state.model, pl.Series(labels_of(state))

    def predict(self, model_input: Any, params: Json | None = None) -> Any:
        """Return what `evenveil predict` writes, as a pandas frame with the index of the rows."""
        import pandas as pd

        model, table = self._model, as_table(model_input, "the input")
        with allow_unusual() if (params or {}).get(ALLOW_UNUSUAL) else nullcontext():
            fitted = model.layout.notation
            notation = checked_notation(table, model.features, Notation(), fitted, model.expected)
        groups = model.groups_in(table)
        found = decided(model, table, groups, notation, None, warn, labels=self._labels)
        # NaN, which pandas has for missing text, is no JSON.
        found = found.with_columns(pl.col("flags").fill_null(""))
        return pd.DataFrame(found.to_dict(as_series=False), getattr(model_input, "index", None))


def _load_pyfunc(path: str) -> Decider:
    return Decider(open_archive(path, ScorecardState.of))
