"""Compare each period's columns and scores with the model's histograms of its training rows."""

from dataclasses import dataclass
from typing import TypedDict

import numpy as np

from evenveil._base import Ints
from evenveil.metrics.drift import Drift
from evenveil.privacy import allocation
from evenveil.scorecard.histograms import TrainingHistograms, Watched
from evenveil.scorecard.state import ScorecardState
from evenveil.scorecard.trained import ReadRows
from evenveil.tables.cells import NUMBER
from evenveil.tables.headcount import Headcount
from evenveil.tasks.monitor.rows import MonitorConfig, MonitoredRows

_CLEAR = 4  # deviations of its noise, which a period's rows must exceed for it to be compared


class ColumnDrift(Drift):
    column: str


class Shifts(TypedDict):
    """The columns that have `drifted`, the most clearly first. A period that has too few rows to
    be compared has no `columns` and no `score`."""

    drifted: list[str]
    columns: list[ColumnDrift]
    score: Drift | None


@dataclass(frozen=True)
class _Placed:
    """The `column` is None for the score. `bins` holds each row's."""

    column: str | None
    watched: Watched
    bins: Ints


def find_shifts(
    state: ScorecardState,
    config: MonitorConfig,
    rows: MonitoredRows,
    read: ReadRows,
    score_bins: Ints,
    sizes: list[Headcount],
    chance: float,
) -> list[Shifts]:
    """If nothing has changed, any drift at all is found with at most this `chance`."""
    held = TrainingHistograms(state)
    placed = [*_columns(state, held, rows, read), _Placed(None, held.score(), score_bins)]
    by = config.by and rows.table.header.find(config.by)
    placed = [p for p in placed if not (p.column and by in rows.table.header.copies(p.column))]
    coded = [(p.watched.cells[p.bins], len(p.watched.reference.shares)) for p in placed]
    name = "Count each period's columns and scores"
    noisy = rows.counter.histograms(name, allocation.MONITOR_DRIFT, coded)
    each = chance / (len(sizes) * len(placed))

    def of_period(period: int, size: Headcount) -> Shifts:
        found: dict[str | None, Drift] = {}
        if size.rows > _CLEAR * size.sigma:
            for one, counts in zip(placed, noisy.arrays, strict=True):
                known = (noisy.sigma, size.rows, config.rows_per_person, each)
                drift = one.watched.reference.compare(counts[period], *known)
                first = found.setdefault(one.column, drift)  # a column's fractions come second
                if drift["drifted"] and not first["drifted"]:
                    found[one.column] = drift
        columns: list[ColumnDrift] = [{"column": n, **d} for n, d in found.items() if n is not None]
        worst = sorted(columns, key=lambda column: -column["ratio"])
        drifted = [column["column"] for column in worst if column["drifted"]]
        return {"drifted": drifted, "columns": columns, "score": found.get(None)}

    return [of_period(period, size) for period, size in enumerate(sizes)]


def _columns(
    state: ScorecardState, held: TrainingHistograms, rows: MonitoredRows, read: ReadRows
) -> list[_Placed]:
    model, placed = state.model, []
    for place, (column, bins) in enumerate(zip(model.cards[0].columns, read.bins, strict=True)):
        placed.append(_Placed(column.name, held.column(place), bins))
        if fractions := held.fractions(place):
            cells = read.cells[column.name]
            fraction = (cells.codes == NUMBER) & (np.floor(cells.values) != cells.values)
            placed.append(_Placed(column.name, fractions, 2 * bins.astype(np.intp) + fraction))
    for place, (known, groups) in enumerate(
        zip(model.counts.attributes, rows.groups, strict=False)
    ):
        placed.append(_Placed(known.column, held.groups(place), known.place(groups)))
    return placed
