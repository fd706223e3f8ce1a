"""Which line of a file names its columns.

It is the first line that holds the names the caller asks for. Those are public, so no row has a
say in how the others are read.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl

from evenveil._base import InputError, PathLike
from evenveil.tables.io.delimited import Line
from evenveil.tables.io.source import Asked
from evenveil.tables.table import MAX_COLUMNS, Header, fold_name

TOP_LINES = 50


class NoRowsError(InputError):
    """A file is empty, which one among many may be."""


def no_rows(path: PathLike) -> InputError:
    return NoRowsError(f"{path} is empty: it has no rows.")


def best_header(lines: Sequence[Line], asked: Asked, path: Path) -> Line:
    """Return the line that names the needed columns, or else the one most like a header."""
    lines = [line for line in lines if any(line.fields)]
    if not lines:
        raise no_rows(path)
    needed = asked.needed or (asked.schema.names if asked.private else ())
    if needed:  # spaces come last, because a title's words would otherwise pass for names
        best = max(
            lines, key=lambda x: (matches(x, needed), asked.private or x.separator != " ", -x.end)
        )
        if matches(best, needed):
            return best
    if asked.schema.reading.header_first:
        return _first_line(lines)
    if asked.private:
        raise _unconfirmed(needed, path)
    widths = Counter(map(_shape, lines))
    shape = max(widths, key=lambda s: (s[1] > 1, widths[s] * (0.5 if s[0] == " " else 1), s[1]))
    alike = [line for line in lines if _shape(line) == shape]
    filled = [sum(map(bool, line.fields)) for line in alike]
    best = next(line for line, n in zip(alike, filled, strict=True) if n > max(filled) / 2)
    for line in lines:  # R writes no name above its row names
        if (_shape(line), line.end) == ((" ", shape[1] - 1), best.end - 1) and shape[0] == " ":
            return line
    if needed and holds_numbers(best.fields):
        raise InputError(
            f"There is no column {needed[0]!r} in {path}, which seems to have no header. "
            "Name its columns in a schema: `evenveil schema` drafts one."
        )
    return best


def _shape(line: Line) -> tuple[str, int]:
    return line.separator, sum(map(bool, line.fields)) if line.separator == " " else len(
        line.fields
    )


def _first_line(lines: Sequence[Line]) -> Line:
    """Names are published as they are, so no row may win a vote, or cast one."""
    firsts = {line.separator: line for line in reversed(lines) if line.separator != " "}
    return max(reversed(firsts.values()), key=lambda line: sum(map(bool, line.fields)))


def _unconfirmed(needed: Sequence[str], path: Path) -> InputError:
    """Any line may be a row, so none is quoted."""
    if not needed:
        return InputError(
            f"A private run publishes the column names, and the first line of {path} may be a row. "
            "If it is the header, give --header. Or name a column with a flag or in a --schema."
        )
    return InputError(
        f"There is no column {needed[0]!r} in {path}. Check the name and the file's --encoding. If "
        "it has no header, name its columns in a schema: `evenveil schema` drafts one."
    )


def schema_header(lines: Sequence[Line], asked: Asked, path: Path) -> Line:
    """Return the schema's names as line 0, unless the file has a header above its first row."""
    if not any(any(line.fields) for line in lines):
        raise no_rows(path)
    schema = asked.schema
    width, needed = len(schema.columns), asked.needed or schema.names
    rows = [x.end for x in lines if x.separator == schema.separator and len(x.fields) == width]
    above = lines if not rows else [line for line in lines if line.end <= min(rows)]
    if any(matches(line, needed) == len(needed) for line in above):
        return best_header(above, replace(asked, needed=needed), path)
    if not rows:
        raise InputError(
            f"The schema names {width} columns separated by {schema.separator!r}, "
            f"but the rows of {path} do not have that shape."
        )
    return Line(schema.names, schema.separator, 0)


def holds_numbers(fields: Sequence[str]) -> bool:
    return pl.Series(fields, dtype=pl.String).cast(pl.Float64, strict=False).is_finite().any()


def matches(line: Line, needed: Sequence[str]) -> int:
    names = {fold_name(name) for name in Header(line.fields[:MAX_COLUMNS]).names + line.fields}
    return sum(fold_name(name) in names for name in needed)
