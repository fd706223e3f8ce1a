"""Which of the rows of a text file or a sheet are records."""

from collections.abc import Iterable, Iterator, Sequence

import polars as pl

TOTAL = r"(?i)^\W*((grand|sub)\W?)?(totals?|sum|summe|gesamt|overall)\W*$"
_FENCE = r"^\s*```\w*\s*$"
_RULE = r"^\s*:?-{3,}:?\s*$"


def filled(frame: pl.DataFrame) -> pl.Series:
    """Mark the rows that hold anything."""
    found = pl.repeat(False, frame.height, eager=True)
    for column in frame:
        found |= (
            column.str.contains(r"\S").fill_null(False)
            if column.dtype == pl.String
            else column.is_not_null()
        )
        if found.all():
            break
    return found


def records(frame: pl.DataFrame, names: Sequence[str]) -> pl.DataFrame:
    """Drop repeats of the header, and the lines that frame a table pasted from Markdown."""
    first = [(pl.col(column), name) for column, name in zip(frame.columns, names[:3], strict=False)]
    repeat = pl.all_horizontal(cell.str.strip_chars().eq_missing(name) for cell, name in first)
    rule = pl.all_horizontal(cell.str.contains(_RULE) for cell, _ in first) & (len(names) > 1)
    return frame.filter(~(repeat | rule | pl.first().str.contains(_FENCE)).fill_null(False))


def without_foot(frames: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Drop the blank rows at the very end, and a row of totals above them. Not private."""
    held = None
    for frame in frames:
        if held is not None and (filled(frame.head(1)).any() or filled(frame).any()):
            yield held
            held = None
        held = frame if held is None else pl.concat([held, frame])
    if held is not None:
        held = _trimmed(held)
        yield _trimmed(held[:-1]) if held.height > 1 and _ends_in_total(held) else held


def _trimmed(frame: pl.DataFrame) -> pl.DataFrame:
    if filled(frame.tail(1)).all():
        return frame
    rows = filled(frame).arg_true()
    return frame[: rows[-1] + 1 if len(rows) else 0]


def _ends_in_total(frame: pl.DataFrame) -> bool:
    """A value that other rows hold too, as a total loss is, is a category."""
    column = next(column for column in frame if (column[-1] or "").strip())
    return bool(column.tail(1).str.contains(TOTAL).item()) and column.str.contains(TOTAL).sum() == 1
