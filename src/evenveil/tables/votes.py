"""Settle a table's `Notation`: rows vote for it with their unambiguous cells."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

import numpy as np
import polars as pl

from evenveil._base import InputError, Ints, Mask
from evenveil.tables.compact import for_each_cell, is_text, text_in
from evenveil.tables.memo import FEW
from evenveil.tables.notation import (
    CURRENCY,
    DATE_ORDERS,
    DECIMAL_MARKS,
    EITHER,
    PLAIN_POINT,
    SIGNS,
    Notation,
)
from evenveil.tables.table import Table

SILENT, FIRST, SECOND, UNCLEAR = range(4)
"""A row's vote: nothing to say, the first or second of the options, or only ambiguous cells."""

T = TypeVar("T")
_MAJORITY = 2  # times as many votes as the other side
_TURNOUT = 0.1  # votes for each row that they would settle
_QUORUM = 20  # votes that show how a file is written, and not how one of its rows is
_SMALL, _LARGE = r"(0?[1-9]|1[0-2])", r"(1[3-9]|2[0-9]|3[01])"
_SAME = "|".join(f"0?{n}[-/]0?{n}" for n in range(1, 13))
_NUMBERS = "Numbers such as 1,234 or 1.234 can be read in two ways"
_DATES = "Dates such as 01/02/2024 can be read in two ways"
_SAY_DECIMAL = 'Give --decimal . or --decimal , (in a schema, decimal = "." or ",").'
_SAY_DATES = 'Give --dates day-first or month-first (in a schema, dates = "day-first").'
_UNSETTLED = "{}, and too little in the table says which. {}"
_CONTRARY = "{}, and other cells are not written as the model's training rows were. {}"


def _amount(body: str) -> str:
    code = f"(?i:{CURRENCY})?"
    return rf"^[\s(+\u2212-]*{code}[\s{SIGNS}(+\u2212-]*({body})[\s{SIGNS}%)]*{code}[\s)]*$"


def _date(parts: str) -> str:
    return rf"^\s*({parts})[-/][0-9]{{2,4}}\b"


def _decimal(mark: str, other: str) -> str:
    return _amount(
        f"[0-9]+{mark}([0-9]{{1,2}}|[0-9]{{4,}})|(0|[0-9]{{4,}}){mark}[0-9]{{3}}"
        f"|[0-9]{{1,3}}({other}[0-9]{{3}})+({mark}[0-9]+|{other}[0-9]{{3}})"
    )


_PATTERNS = (
    _decimal(r"\.", ","),
    _decimal(",", r"\."),
    _amount(r"[1-9][0-9]{0,2}\.[0-9]{3}"),
    _amount("[1-9][0-9]{0,2},[0-9]{3}"),
    _date(f"{_LARGE}[-/]{_SMALL}"),
    _date(f"{_SMALL}[-/]{_LARGE}"),
    _date(f"{_SMALL}[-/]{_SMALL}"),
    _date(_SAME),
)
"""Each sets one bit of a cell's marks, in the order of `Spellings`. The last clears the one before:
1/1/2024 is the same day in either order."""
_POINT, _EITHER_ORDER = 1, 1 << 6
_TELLING = r"[0-9][-/.,][0-9]"  # which every pattern implies
_BITS = (np.arange(2 * _EITHER_ORDER)[:, None] >> np.arange(len(_PATTERNS) - 1)) & 1
_AMBIGUOUS = 1 << 2 | 1 << 3 | _EITHER_ORDER
_is_telling = re.compile(_TELLING).search
_SHORT = 40  # letters, in which Python's patterns cannot take long


class UnclearCellError(InputError):
    """The cell in this `row` and `column` can be read in two ways."""

    def __init__(self, message: str, row: int = 0, column: str = "") -> None:
        super().__init__(message)
        self.row, self.column = row, column


@dataclass(frozen=True)
class Spellings(Generic[T]):
    """The rows that hold each telling or ambiguous spelling, as marks or as counts of them."""

    point: T
    comma: T
    lone_point: T
    lone_comma: T
    day_first: T
    month_first: T
    either_order: T
    among_commas: T
    among_semicolons: T

    @staticmethod
    def of(table: Table, names: Sequence[str]) -> "Spellings[Mask]":
        """A row's marks depend on that row and the file's separator alone."""
        marks = _row_marks(table, names)
        return Spellings(
            *((marks & (1 << bit)) > 0 for bit in range(len(_PATTERNS) - 1)),
            *(np.full(len(table), table.separator == separator) for separator in ",;"),
        )


def _row_marks(table: Table, names: Sequence[str]) -> Ints:
    marks = np.zeros(len(table), dtype=np.uint8)
    for column in (text_in(own) for name in names if is_text(own := table[name])):
        if len(column) > FEW:
            marks |= for_each_cell(column, _marks)
        elif any(cell and _is_telling(cell) for cell in column.to_list()):
            marks |= _marks_of_few(column.cast(pl.String))
    return marks


def _marks(text: pl.Series) -> Ints:
    marks = np.zeros(len(text), dtype=np.uint8)
    plain = text.str.contains(PLAIN_POINT).fill_null(False)  # the first pattern, and no other
    marks[plain.to_numpy()] = _POINT
    text = text.filter(~plain)
    telling = text.str.contains(_TELLING).fill_null(False)
    rows, text = np.flatnonzero(marks == 0)[telling.to_numpy()], text.filter(telling)
    for bit, pattern in enumerate(_PATTERNS if len(rows) else ()):
        marks[rows[text.str.contains(pattern).to_numpy()]] |= 1 << bit
    return _unless_same(marks)


def _marks_of_few(text: pl.Series) -> Ints:
    """On printable ASCII, Python reads the patterns as polars does."""
    cells = [cell if cell and _is_telling(cell) else "" for cell in text.to_list()]
    if not all(cell.isascii() and cell.isprintable() and len(cell) <= _SHORT for cell in cells):
        return _marks(text)
    bits = list(enumerate(_PATTERNS))
    marks = [sum(1 << bit for bit, pattern in bits if re.search(pattern, cell)) for cell in cells]
    return _unless_same(np.array(marks, dtype=np.uint8))


def _unless_same(marks: Ints) -> Ints:
    return np.asarray(marks & ~((marks >> 1) & _EITHER_ORDER) & (2 * _EITHER_ORDER - 1))


def votes(table: Table, names: Sequence[str]) -> tuple[Ints, Ints]:
    """Return each row's vote on the decimal mark and on the date order, for a noisy count."""
    found = Spellings.of(table, names)
    point, comma, unclear = found.point, found.comma, found.lone_comma
    if table.separator == ";":  # files use semicolons because the comma is their decimal mark
        comma, unclear = comma | (unclear & ~point), found.lone_point
    elif table.separator == ",":
        point = point | (unclear & ~comma)
    dates = _ballot(found.day_first, found.month_first, found.either_order)
    return _ballot(point, comma, unclear), dates


def _ballot(first: Mask, second: Mask, unclear: Mask) -> Ints:
    return np.select([first & ~second, second & ~first, unclear], [FIRST, SECOND, UNCLEAR], SILENT)


def settle(
    tallies: Sequence[Ints], margin: float, known: Notation, doubt: Callable[[str], None]
) -> Notation:
    """Fill in what `known` leaves open from the two tallies of `votes`, where one side leads by
    more than `margin`. `doubt` is told about ambiguous cells that nothing settles."""

    def winner(tally: Ints, options: tuple[str, str]) -> str | None:
        lead = float(tally[FIRST] - tally[SECOND])
        return None if abs(lead) <= margin else options[lead < 0]

    voted = Notation(winner(tallies[0], DECIMAL_MARKS), winner(tallies[1], DATE_ORDERS))
    notation = known.otherwise(voted)
    if notation.decimal is None and tallies[0][UNCLEAR] > margin:
        doubt(_UNSETTLED.format(_NUMBERS, _SAY_DECIMAL))
    if notation.dates is None and tallies[1][UNCLEAR] > margin:
        doubt(_UNSETTLED.format(_DATES, _SAY_DATES))
    return notation


def count_spellings(names: Sequence[str], table: Table) -> Ints:
    """Count the rows of each of the `Spellings`. Counts of batches add up. Not private."""
    marks = _row_marks(table, names)
    return _counted(np.bincount(marks, minlength=len(_BITS)) @ _BITS, len(table), table.separator)


def _counted(spelled: Ints, rows: int, separator: str) -> Ints:
    return np.array([*spelled.tolist(), *(rows * (separator == each) for each in ",;")])


def exact_notation(
    table: Table,
    names: Sequence[str],
    known: Notation,
    doubt: Callable[[str], None],
    fallback: Notation,
) -> Notation:
    """Settle the notation of a whole table from its rows, then from `fallback`. Not private."""
    return elected(count_spellings(names, table), known, doubt, fallback)


def elected(
    counted: Ints, known: Notation, doubt: Callable[[str], None], fallback: Notation
) -> Notation:
    rows = Spellings[int](*counted.tolist())
    decimal = _winner(rows.point, rows.comma, DECIMAL_MARKS, rows.lone_point + rows.lone_comma)
    if decimal is None and rows.lone_comma:
        decimal = _usual_mark(rows)
    dates = _winner(rows.day_first, rows.month_first, DATE_ORDERS, rows.either_order)
    notation = known.otherwise(Notation(decimal, dates)).otherwise(fallback)
    if notation.decimal is None and (
        rows.lone_comma or (rows.lone_point and rows.among_semicolons)
    ):
        doubt(_UNSETTLED.format(_NUMBERS, _SAY_DECIMAL))
    if notation.dates is None and rows.either_order:
        doubt(_UNSETTLED.format(_DATES, _SAY_DATES))
    return notation


def notation_to_decide(counted: Ints, known: Notation, fitted: Notation) -> Notation:
    """Say how to read rows for a model that was `fitted` on that notation.

    No row may change another's decision. So the batch never overrules the model or the file's
    separator: it can only stop the run, or settle in large numbers what would otherwise stop it.
    """
    rows = Spellings[int](*counted.tolist())
    decimal = known.decimal or _decimal_to_decide(rows, fitted.decimal)
    dates = known.dates or _dates_to_decide(rows, fitted.dates)
    return replace(known.otherwise(fitted), decimal=decimal, dates=dates)


def notation_of_each(
    table: Table, names: Sequence[str], known: Notation, fitted: Notation
) -> Notation:
    """Do as `notation_to_decide` would for each row alone, which can only refuse that row."""
    notation = notation_to_decide(_counted(_BITS[0], 1, table.separator), known, fitted)
    marks = _row_marks(table, names)
    for mark in np.unique(marks[marks & _AMBIGUOUS > 0]) if marks.any() else ():
        try:
            notation_to_decide(_counted(_BITS[mark], 1, table.separator), known, fitted)
        except InputError as error:
            row, dated = int(np.argmax(marks == mark)), str(error).startswith(_DATES)
            own, bits = table.rows(np.array([row])), _EITHER_ORDER if dated else ~_EITHER_ORDER
            name = next(n for n in names if int(_row_marks(own, [n])[0]) & _AMBIGUOUS & bits)
            raise UnclearCellError(str(error), row, name) from None
    return notation


def _decimal_to_decide(rows: Spellings[int], fitted: str | None) -> str | None:
    usual = _usual_mark(rows)
    mark = fitted or usual
    if usual is not None and (mark != usual or (fitted is None and usual == ",")):
        mark = EITHER
    if mark is None and rows.lone_comma:
        shown = _winner(rows.point, rows.comma, DECIMAL_MARKS, rows.lone_comma, _QUORUM)
        if shown is None:
            raise InputError(_UNSETTLED.format(_NUMBERS, _SAY_DECIMAL))
        mark = EITHER if shown == "," else shown
    for lone, grouping in ((rows.lone_comma, "."), (rows.lone_point, ",")):
        shown = _winner(rows.point, rows.comma, DECIMAL_MARKS, lone)
        if lone and shown is None and mark == EITHER and grouping == usual:
            raise InputError(_UNSETTLED.format(_NUMBERS, _SAY_DECIMAL))
        if lone and shown is not None and (shown == grouping) != (mark == grouping):
            raise InputError(_CONTRARY.format(_NUMBERS, _SAY_DECIMAL))
    return mark


def _dates_to_decide(rows: Spellings[int], fitted: str | None) -> str | None:
    if not rows.either_order:
        return fitted
    quorum = 1 if fitted else _QUORUM
    shown = _winner(rows.day_first, rows.month_first, DATE_ORDERS, rows.either_order, quorum)
    if fitted is None and shown is None:
        raise InputError(_UNSETTLED.format(_DATES, _SAY_DATES))
    if fitted is not None and shown not in (None, fitted):
        raise InputError(_CONTRARY.format(_DATES, _SAY_DATES))
    return fitted or shown


def _usual_mark(rows: Spellings[int]) -> str | None:
    """Files use semicolons because the comma is their decimal mark."""
    if bool(rows.among_commas) == bool(rows.among_semicolons):
        return None
    return "." if rows.among_commas else ","


def _winner(
    first: int, second: int, options: tuple[str, str], ambiguous: int, quorum: int = 1
) -> str | None:
    most, least = max(first, second), min(first, second)
    clear = most > _MAJORITY * least and most >= max(_TURNOUT * ambiguous, quorum)
    return options[int(second > first)] if clear else None
