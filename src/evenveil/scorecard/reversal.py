"""The smallest change to one column that would reverse a decision (Ustun, Spangher and Liu 2019).

The size of a change to a number or a date is the share of training rows that it passes. Any such
change is smaller than a move to another category. Columns that look protected are never offered.
"""

from collections.abc import Iterator

import numpy as np
import polars as pl

from evenveil._base import Floats, Ints
from evenveil.metrics.law import protected_columns
from evenveil.scorecard.card import Scorecard, cells_of
from evenveil.scorecard.model import Decisions, FairScorecard
from evenveil.thresholds.cutoffs import cutoffs_of

_CATEGORY = 2.0  # less the new category's share of the rows, so that a common one comes first
_MARGIN = 1e-9  # of points, so that rounding cannot leave a changed row on its old side


def smallest_changes(model: FairScorecard, decisions: Decisions) -> pl.Series:
    """Describe the change for each row; null if no one column can make the decision sure to
    turn."""
    card, rows = model.scorecard, len(decisions.points)
    never, always = cutoffs_of(model.approval, model.edges, decisions.group_ids, (-np.inf, np.inf))
    towards = np.where(decisions.approved, -1.0, 1.0)
    needed = towards * (np.where(decisions.approved, never, always) - decisions.points) + _MARGIN
    protected = {each["column"] for each in protected_columns(c.name for c in card.columns)}
    texts: list[str | None] = [None]
    least, chosen = np.full(rows, np.inf), np.zeros(rows, dtype=np.int64)
    for place, column in enumerate(card.columns):
        if column.name in protected:
            continue
        now = _points(card, place, list(decisions.bins), decisions.bins[place])
        for to, size, text in _moves(card, place, decisions.bins[place]):
            open_rows = np.flatnonzero(size < least)
            bins = [own[open_rows] for own in decisions.bins] if _paired(card, place) else []
            gain = _points(card, place, bins, np.full(len(open_rows), to)) - now[open_rows]
            better = open_rows[towards[open_rows] * gain >= needed[open_rows]]
            least[better], chosen[better] = size[better], len(texts)
            texts.append(f"{column.name}: {text}")
    return pl.Series(texts, dtype=pl.String).gather(chosen)


def _paired(card: Scorecard, place: int) -> bool:
    pairs = card.terms[len(card.columns) :]
    return any(axis.column == place for term in pairs for axis in term.axes)


def _points(card: Scorecard, place: int, bins: list[Ints], own: Ints) -> Floats:
    """Add up the terms that read the column at `place`, were its bins `own`."""
    bins = [
        own if other == place or not bins else bins[other] for other in range(len(card.columns))
    ]
    terms = (t for t in card.terms if any(axis.column == place for axis in t.axes))
    return np.asarray(sum(term.points[cells_of(term.axes, bins)] for term in terms))


def _moves(card: Scorecard, place: int, bins: Ints) -> Iterator[tuple[int, Floats, str]]:
    """List each bin worth moving to, the size of that move for each row, and its description."""
    column, shares = card.columns[place], card.terms[place].bin_shares
    axes = [axis for term in card.terms for axis in term.axes if axis.column == place]
    steps = np.diff([axis.levels[: column.intervals] for axis in axes]).any(axis=0)
    passed = np.cumsum(shares + 1e-9)
    measured, before = bins < column.intervals, passed[bins] - shares[bins] / 2
    for below in np.flatnonzero(steps).tolist():
        distance = np.where(measured, np.abs(passed[below] - before), np.inf)
        edge, dated = column.show(float(column.edges[below])), column.type == "date"
        up, down = (
            ("move to", "move to just before") if dated else ("raise to", "lower to just under")
        )
        yield below + 1, np.where(bins <= below, distance, np.inf), f"{up} {edge}"
        yield below, np.where(bins > below, distance, np.inf), f"{down} {edge}"
    if not column.intervals:
        for to, name in enumerate(column.categories):
            yield to, np.where(bins == to, np.inf, _CATEGORY - shares[to]), f"change to {name}"
