"""Numbers and dates as people write them.

Nearly every spelling is read from the cell alone. Three are ambiguous: `1,234`, `1.234` and
`01/02/2024`. A `Notation` settles those, and rows vote for it with their unambiguous cells.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from evenveil._base.errors import InputError
from evenveil._base.types import Floats, Ints, Mask
from evenveil.tables.table import Table

DECIMAL_MARKS = (".", ",")
DATE_ORDERS = ("day-first", "month-first")

SILENT, FIRST, SECOND, UNCLEAR = range(4)
"""A row's vote: nothing to say, the first or second of the options, or only ambiguous cells."""

LOOKS_GROUPED = r"^[-+]?[1-9][0-9]{0,2}\.[0-9]{3}$"
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_MONTH = f"(?P<m>{'|'.join(_MONTHS)})[a-z]*\\.?"
_DAY = r"(?P<d>[0-9]{1,2})(?:st|nd|rd|th)?"
_YEAR = r"(?P<y>[0-9]{4}|[0-9]{2})"
_TIME = (
    r"(?:[t ,]+(?P<h>[0-9]{1,2}):(?P<n>[0-9]{2})(?::(?P<s>[0-9]{2})(?:[.,][0-9]+)?)?"
    r" ?(?P<half>am|pm)? ?(?:z|utc|(?P<zh>[-+][0-9]{2}):?(?P<zn>[0-9]{2})?)?)?$"
)
_SMALL, _LARGE = r"(0?[1-9]|1[0-2])", r"(1[3-9]|2[0-9]|3[01])"


@dataclass(frozen=True)
class Notation:
    """The decimal mark and the order of day and month. None means not known."""

    decimal: str | None = None
    dates: str | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, *DECIMAL_MARKS):
            raise InputError(f'decimal must be "." or ",", not {self.decimal!r}.')
        if self.dates not in (None, *DATE_ORDERS):
            raise InputError(f'dates must be "day-first" or "month-first", not {self.dates!r}.')

    def otherwise(self, other: "Notation") -> "Notation":
        return Notation(self.decimal or other.decimal, self.dates or other.dates)


def parse_numbers(text: pl.Series, notation: Notation) -> pl.Series:
    """Read lower-case, trimmed `text` as numbers; null where a cell is none."""
    cell = (
        pl.col("text")
        .str.replace_all(r"[$€£¥₹%]", "")
        .str.strip_chars()
        .str.replace("\u2212", "-")
        .str.replace(r"^\(([0-9][0-9.,]*)\)$", "-$1")
    )
    spaced = cell.str.contains(r"^[-+]?[0-9]{1,3}([ '\u2019][0-9]{3})+([.,][0-9]+)?$")
    cell = pl.when(spaced).then(cell.str.replace_all(r"[ '\u2019]", "")).otherwise(cell)
    bare = pl.col("bare")
    by_commas = bare.str.contains(r"^[-+]?[1-9][0-9]{0,2}(,[0-9]{2,3})*,[0-9]{3}(\.[0-9]*)?$")
    by_points = bare.str.contains(r"^[-+]?[1-9][0-9]{0,2}(\.[0-9]{3})+(,[0-9]*)?$")
    if notation.decimal == ",":
        by_commas &= ~bare.str.contains(r"^[^,.]*,[0-9]{3}$")
    else:
        by_points &= ~bare.str.contains(LOOKS_GROUPED)
    plain = (
        pl.when(by_commas)
        .then(bare.str.replace_all(",", ""))
        .when(by_points)
        .then(bare.str.replace_all(".", "", literal=True).str.replace(",", "."))
        .otherwise(bare.str.replace(",", "."))
    )
    frame = pl.DataFrame({"text": text}).select(bare=cell)
    return frame.select(plain.cast(pl.Float64, strict=False).fill_nan(None)).to_series()


def parse_dates(text: pl.Series, notation: Notation) -> pl.Series:
    """Read lower-case, trimmed `text` as days since 1970; null where a cell is no date."""
    day, month = r"(?P<d>[0-9]{1,2})", r"(?P<m>[0-9]{1,2})"
    slashed = [f"{month}[-/]{day}[-/]{_YEAR}", f"{day}[-/]{month}[-/]{_YEAR}"]
    layouts = [
        f"(?P<y>[0-9]{{4}})[-/.]{month}[-/.]{day}",
        rf"{day}\. ?{month}\. ?{_YEAR}",
        *(slashed[::-1] if notation.dates == "day-first" else slashed),
        rf"{_DAY}\.?[-/ ]?{_MONTH}[-/, ]*{_YEAR}",
        f"{_MONTH} {_DAY},? {_YEAR}",
    ]
    days = pl.repeat(None, len(text), dtype=pl.Float64, eager=True)
    if not text.str.contains(r"[0-9][^0-9]+[0-9]").any():  # true of every layout
        return days
    for layout in layouts:
        pattern = f"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?{layout}{_TIME}"
        if text.str.contains(pattern).any():
            days = days.fill_null(_days(text.str.extract_groups(pattern).struct.unnest()))
    return days


def _days(parts: pl.DataFrame) -> pl.Series:
    def number(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.Int32, strict=False)

    year = number("y")
    in_full = pl.col("y").str.len_bytes() > 2
    century = pl.when(in_full).then(0).when(year >= 69).then(1900).otherwise(2000)
    month = pl.col("m").replace({name: str(i + 1) for i, name in enumerate(_MONTHS)})
    date = pl.format("{}-{}-{}", year + century, month, "d").str.to_date("%Y-%m-%d", strict=False)
    hour = (
        pl.when(pl.col("half").is_null())
        .then(number("h"))
        .otherwise(number("h") % 12 + 12 * (pl.col("half") == "pm"))
    )
    east = pl.when(pl.col("zh").str.starts_with("-")).then(-1).otherwise(1)
    zone = number("zh").fill_null(0) * 60 + east * number("zn").fill_null(0)
    seconds = ((hour * 60 + number("n") - zone) * 60 + number("s").fill_null(0)).fill_null(0)
    moments = parts.select(date.cast(pl.Int64) * 86_400 + seconds).to_series()
    return pl.Series(as_days(moments), nan_to_null=True)


def as_days(seconds: pl.Series) -> Floats:
    """Divide in numpy: in polars the last bit of a quotient depends on the column's length."""
    return np.asarray(seconds.cast(pl.Float64).to_numpy() / 86_400, dtype=np.float64)


def votes(table: Table, names: Sequence[str]) -> tuple[Ints, Ints]:
    """Return each row's vote on the decimal mark and on the date order.

    A row's vote depends on that row and the file's separator alone.
    """
    columns = [table[name] for name in names if table[name].dtype == pl.String]
    # Only a shortcut: every pattern that is sought among `marked` must imply this one.
    marked = [column for column in columns if column.str.contains(r",|[-/.][0-9]+[-/.]").any()]

    def seen(pattern: str, among: list[pl.Series]) -> Mask:
        found = np.zeros(len(table), dtype=bool)
        for column in among:
            found |= column.str.contains(pattern).fill_null(False).to_numpy()
        return found

    def amount(body: str) -> str:
        return rf"^[\s$€£¥₹(+\u2212-]*({body})[\s$€£¥₹%)]*$"

    def date(first: str, second: str) -> str:
        return rf"^\s*{first}[-/]{second}[-/][0-9]{{2,4}}\b"

    def decimal(mark: str, other: str) -> str:
        return amount(
            f"[0-9]+{mark}([0-9]{{1,2}}|[0-9]{{4,}})|(0|[0-9]{{4,}}){mark}[0-9]{{3}}"
            f"|[0-9]{{1,3}}({other}[0-9]{{3}})+({mark}[0-9]+|{other}[0-9]{{3}})"
        )

    point, comma = seen(decimal(r"\.", ","), columns), seen(decimal(",", r"\."), marked)
    unclear = seen(amount("[1-9][0-9]{0,2},[0-9]{3}"), marked)
    if table.separator == ";":  # files use semicolons because the comma is their decimal mark
        comma |= unclear & ~point
        unclear = seen(amount(r"[1-9][0-9]{0,2}\.[0-9]{3}"), columns)
    elif table.separator == ",":
        point |= unclear & ~comma
    return _ballot(point, comma, unclear), _ballot(
        seen(date(_LARGE, _SMALL), marked),
        seen(date(_SMALL, _LARGE), marked),
        seen(date(_SMALL, _SMALL), marked),
    )


def _ballot(first: Mask, second: Mask, unclear: Mask) -> Ints:
    return np.select([first & ~second, second & ~first, unclear], [FIRST, SECOND, UNCLEAR], SILENT)


def settle(
    tallies: Sequence[Ints], margin: float, known: Notation, doubt: Callable[[str], None]
) -> Notation:
    """Fill in what `known` leaves open from the two tallies of votes, where one side leads by
    more than `margin`. `doubt` is told about ambiguous cells that nothing settles."""

    def winner(tally: Ints, options: tuple[str, str]) -> str | None:
        lead = float(tally[FIRST] - tally[SECOND])
        return None if abs(lead) <= margin else options[lead < 0]

    voted = Notation(winner(tallies[0], DECIMAL_MARKS), winner(tallies[1], DATE_ORDERS))
    notation = known.otherwise(voted)
    if notation.decimal is None and tallies[0][UNCLEAR] > margin:
        doubt(
            "Numbers such as 1,234 or 1.234 can be read in two ways, and nothing in the table "
            "says which. "
            'State decimal = "." or "," in a schema.'
        )
    if notation.dates is None and tallies[1][UNCLEAR] > margin:
        doubt(
            "Dates such as 01/02/2024 can be read in two ways, and nothing in the table says "
            'which. State dates = "day-first" or '
            '"month-first" in a schema.'
        )
    return notation


def exact_notation(
    table: Table,
    names: Sequence[str],
    known: Notation,
    doubt: Callable[[str], None],
    fallback: Notation,
) -> Notation:
    """Settle the notation from exact votes, then from `fallback`. Not private."""
    return elected(count_votes(names, table), known, doubt, fallback)


def count_votes(names: Sequence[str], table: Table) -> Ints:
    return np.array([np.bincount(ballots, minlength=4) for ballots in votes(table, names)])


def elected(
    counted: Ints, known: Notation, doubt: Callable[[str], None], fallback: Notation
) -> Notation:
    tallies = list(counted)
    voted = settle(tallies, 0, known, lambda _: None)
    return settle(tallies, 0, voted.otherwise(fallback), doubt)
