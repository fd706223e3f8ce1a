"""Whether similar people are treated alike. Nothing here is private."""

import math
import numbers
from collections.abc import Callable
from typing import Any

import numpy as np

from evenveil._base import Floats, InputError, Ints, Json, refuse
from evenveil.tables.cells import BLANK, DATE, NUMBER, clean, keys
from evenveil.tables.frames import as_column, as_columns, check_aligned
from evenveil.tables.groups import check_groups
from evenveil.tables.notation import Notation
from evenveil.tables.numbers import only_numbers
from evenveil.tables.table import Table
from evenveil.tables.votes import exact_notation

Distance = str | Callable[[Floats, Floats], float]
_MOST_ROWS, _MOST_ROWS_FOR_A_FUNCTION, _MOST_QUERIES = 5_000, 1_000, 10_000
_MOST_CELLS = 250_000_000
_SHOWN = 5


def points_of(table: Table, notation: Notation, standardise: bool) -> Floats:
    """Place each row in space. Two different categories lie 1 apart; a blank number is the mean."""
    parts, width = [], 0
    for column in table.frame:
        cells = clean(column, notation)
        measured = np.isin(cells.codes, (NUMBER, DATE)) & np.isfinite(cells.values)
        if 2 * measured.sum() > np.count_nonzero(cells.codes != BLANK):
            values = np.where(measured, cells.values, cells.values[measured].mean())
            scale = values.std() if standardise and np.ptp(values) else 1.0
            parts.append(values[:, None] / scale)
        else:
            check_groups(column)
            codes = keys(column).codes
            if (width := width + codes.max() + 2) * len(codes) > _MOST_CELLS:
                raise InputError(f"Rows times categories is over the limit of {_MOST_CELLS:,}.")
            parts.append((codes[:, None] == np.unique(codes)) / math.sqrt(2))
    return np.hstack(parts)


def notation_of(table: Table) -> Notation:
    if not len(table):
        raise InputError("There are no rows.")
    return exact_notation(table, table.header.names, Notation(), refuse, Notation())


def outputs_of(data: Any, what: str) -> Floats:
    column = as_column(data, what).alias(what)
    notation = notation_of(Table.of([column]))
    return only_numbers(column, notation, "score or 0/1 decision", blanks=False)


def _inputs(X: Any, outputs: Any, what: str) -> tuple[Floats, Floats]:
    check_aligned(X=X, **{what: outputs})
    table = as_columns(X, "X")
    return points_of(table, notation_of(table), standardise=False), outputs_of(outputs, what)


def _sample(rows: int, most: int) -> Ints:
    if rows < 2:
        raise InputError("Comparing people needs at least two rows.")
    return np.sort(np.random.default_rng(0).choice(rows, min(rows, most), replace=False))


def check_constant(constant: float) -> None:
    if not (isinstance(constant, numbers.Real) and 0 <= constant < math.inf):
        raise InputError(f"The Lipschitz constant must be 0 or more and finite, not {constant!r}.")


def lipschitz_violations(
    X: Any, scores: Any, *, distance: Distance = "euclidean", constant: float = 1.0
) -> Json:
    """Find the pairs whose scores differ by more than `constant` times their distance.

    This is the individual fairness of Dwork and others (2012), where a score is the chance of a
    positive decision. `distance` is the name of a SciPy metric or a function of two rows. Numbers
    in `X` are used as they are, and a column of categories becomes one coordinate for each.

    Returns the `share` of pairs that violate, the share of `people` in such a pair, the
    `smallest_constant` that would hold (None if none would), and the `worst` pairs by position.
    Of over 5,000 rows, or 1,000 with a function, that many are sampled.
    """
    check_constant(constant)
    return violations(*_inputs(X, scores, "scores"), distance, constant)


def violations(points: Floats, scores: Floats, distance: Distance, constant: float) -> Json:
    from scipy.spatial.distance import pdist

    rows = _sample(len(points), _MOST_ROWS_FOR_A_FUNCTION if callable(distance) else _MOST_ROWS)
    try:
        apart = pdist(points[rows], distance)
    except ValueError as error:
        raise InputError(f"Cannot use the distance: {error}") from None
    if not np.all(apart >= 0):
        raise InputError("The distance must be a number, and not negative, for every pair of rows.")
    differ = pdist(scores[rows, None], "cityblock")
    excess = differ - constant * apart
    violating = np.flatnonzero(excess > 1e-12)
    starts = np.append(0, np.cumsum(np.arange(len(rows) - 1, 0, -1)))
    first = np.searchsorted(starts, violating, side="right") - 1
    second = violating - starts[first] + first + 1
    involved = np.zeros(len(rows), dtype=bool)
    involved[first] = involved[second] = True
    ranks = np.arange(min(_SHOWN, len(violating)))
    top = np.argpartition(-excess[violating], ranks)[ranks]
    unequal = differ > 1e-12
    with np.errstate(divide="ignore"):
        steepest = float((differ[unequal] / apart[unequal]).max(initial=0))
    return {
        "constant": float(constant),
        "rows": len(rows),
        "sampled": len(rows) < len(points),
        "pairs": len(apart),
        "violations": len(violating),
        "share": len(violating) / len(apart),
        "people": float(involved.mean()),
        "smallest_constant": steepest if math.isfinite(steepest) else None,
        "worst": [
            {
                "rows": [int(rows[first[place]]), int(rows[second[place]])],
                "distance": float(apart[violating[place]]),
                "difference": float(differ[violating[place]]),
            }
            for place in top
        ],
    }


def consistency(X: Any, y_pred: Any, *, n_neighbors: int = 5) -> float:
    """Return 1 less the mean difference between a row's prediction and its neighbours' mean.

    This is the measure of Zemel and others (2013). As in AIF360, a row is one of its own
    neighbours. `X` is read as for `lipschitz_violations`. Over 10,000 rows, that many are sampled
    and compared with their neighbours among all.
    """
    return agreement(*_inputs(X, y_pred, "y_pred"), n_neighbors)


def agreement(points: Floats, outputs: Floats, neighbours: int) -> float:
    from scipy.spatial import KDTree

    if not (isinstance(neighbours, numbers.Integral) and 2 <= neighbours <= len(points)):
        raise InputError(f"Comparing {neighbours} neighbours needs from 2 to as many as the rows.")
    rows = _sample(len(points), _MOST_QUERIES)
    nearest = KDTree(points).query(points[rows], neighbours)[1]
    return float(1 - np.abs(outputs[rows] - outputs[nearest].mean(axis=1)).mean())
