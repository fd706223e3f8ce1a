"""Open a CSV, TSV, gzip, Parquet or Excel file: first its header, later its rows.

The two steps are apart so that a wrong column name is refused before any budget is charged. The
header is the first line that holds the column names the caller asks for. Those are public, so no
row has a say in how the others are read.
"""

import gzip
import io
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, cast

import fastexcel
import polars as pl

from evenveil._base.atomic import PathLike
from evenveil._base.errors import InputError
from evenveil.tables.delimited import OVERFLOW, Line, read_rows, readings
from evenveil.tables.frames import plain_column
from evenveil.tables.schema import Schema
from evenveil.tables.table import Header, Table, fold_name

MAX_BYTES = 4 << 30
_TOP_LINES, _TOP_BYTES = 50, 1 << 20


@dataclass(frozen=True)
class TableFile:
    """A file whose header is known and whose rows are not yet read.

    `width` counts the fields of a text file's header line, unnamed ones too.
    """

    header: Header
    _load: Callable[[], pl.DataFrame]
    separator: str = ""
    width: int = 0

    def read(self, *, strict: bool) -> Table:
        """Read the rows.

        A row with more cells than the header is an error if `strict`. Otherwise it is read as
        all blank, because one odd row must not decide whether a private run succeeds.
        """
        with _reading(self.header.origin):
            frame = self._load()
        if frame.width > len(self.header.names):
            overflow = frame.to_series(-1).str.strip_chars().fill_null("") != ""
            if strict and overflow.any():
                raise InputError(
                    f"Row {overflow.arg_true()[0] + 1:,} of {self.header.origin} has more cells "
                    f"than the header. Put quotes around any cell that holds {self.separator!r}."
                )
            frame = frame[:, :-1]
            if overflow.any():
                frame = frame.select(pl.when(~overflow).then(pl.all()))
        frame.columns = self.header.names
        return Table(self.header, frame, self.separator)


def open_table(
    path: PathLike, needed: Sequence[str] = (), schema: Schema | None = None
) -> TableFile:
    """Find the header of the file at `path` and check that it has the `needed` columns."""
    path = Path(path)
    suffix = path.suffix.lower()
    with _reading(str(path)):
        if suffix in (".parquet", ".pq"):
            opened = _open_parquet(path)
        elif suffix in (".xlsx", ".xlsm", ".xls", ".ods"):
            opened = _open_workbook(path, needed)
        else:
            opened = _open_text(path, needed, schema)
    for name in needed:
        opened.header.find(name)
    return opened


@contextmanager
def _reading(origin: str) -> Iterator[None]:
    """Turn a library's failure into a message that repeats nothing from the rows."""
    try:
        yield
    except FileNotFoundError:
        raise InputError(f"There is no file {origin}.") from None
    except (PermissionError, IsADirectoryError) as error:
        raise InputError(f"Cannot read {origin}: {error.strerror}.") from None
    except (
        EOFError,
        OSError,
        zlib.error,
        zipfile.BadZipFile,
        fastexcel.FastExcelError,
        pl.exceptions.PolarsError,
        pl.exceptions.PanicException,
    ):
        raise InputError(
            f"Cannot read {origin}: it is cut off, damaged or not the format its name says."
        ) from None


def _no_rows(path: Path) -> InputError:
    return InputError(f"{path} is empty: it has no rows.")


def _too_large(path: Path) -> InputError:
    return InputError(f"{path} unpacks to more than the limit of {MAX_BYTES >> 30} GiB.")


def _open_parquet(path: Path) -> TableFile:
    with path.open("rb") as file:
        top = pl.read_parquet(file, n_rows=1)
    if top.is_empty():
        raise _no_rows(path)
    names = [name for name in top.columns if not name.startswith("__index_level_")]

    def load() -> pl.DataFrame:
        with path.open("rb") as file:
            return pl.DataFrame([plain_column(c) for c in pl.read_parquet(file, columns=names)])

    return TableFile(Header(names, str(path)), load)


def _open_workbook(path: Path, needed: Sequence[str]) -> TableFile:
    content = path.read_bytes()
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                raise _too_large(path)
    book = fastexcel.read_excel(content)

    def sheet(place: int, rows: int | None = None) -> pl.DataFrame:
        return book.load_sheet(place, header_row=None, n_rows=rows, dtypes="string").to_polars()

    tops = [sheet(place, _TOP_LINES) for place in range(len(book.sheet_names))]
    lines = [
        Line([(cell or "").strip() for cell in row], str(place), number + 1)
        for place, top in enumerate(tops)
        for number, row in enumerate(top.iter_rows())
    ]
    line = _best_header(lines, needed, path)
    place = int(line.separator)
    if not any(any(row) for row in tops[place][line.end :].iter_rows()):
        raise _no_rows(path)
    return TableFile(
        Header([name for name in line.fields if name], str(path)),
        lambda: _records(sheet(place)[line.end :], line.fields),
    )


def _open_text(path: Path, needed: Sequence[str], schema: Schema | None) -> TableFile:
    def content(most: int) -> bytes:
        opener = gzip.open if path.suffix.lower() == ".gz" else open
        with cast(BinaryIO, opener(path, "rb")) as file:
            text = io.BytesIO()
            while text.tell() < most and (block := file.read(min(most, 1 << 24))):
                text.write(block)
        if text.tell() > MAX_BYTES:
            raise _too_large(path)
        unmarked = text.getvalue().removeprefix(b"\xef\xbb\xbf").rstrip(b"\x1a")
        return unmarked.replace(b"\r\n", b"\n").replace(b"\r", b"\n")

    if path.exists() and not path.is_file():
        raise InputError(f"Cannot read {path}: it is not an ordinary file.")
    top = content(_TOP_BYTES).decode(errors="replace").split("\n")
    if "\0" in top[0]:
        raise InputError(f"{path} is not UTF-8 text. Save it as CSV UTF-8, Parquet or xlsx.")
    lines = list(readings(top[:_TOP_LINES]))
    line = _best_header(lines, needed, path)
    headerless = schema is not None and not schema.header
    if schema is not None and headerless and not _names_all(line, needed or schema.names):
        line = _schema_header(schema, lines, path)
    else:
        headerless = False
        if needed and not _matches(line, needed) and _holds_numbers(line):
            raise InputError(
                f"There is no column {needed[0]!r} in {path}, which seems to have no header. "
                "Name its columns in a schema: `evenveil schema` drafts one."
            )
    if not any(text.strip(f' "{line.separator}') for text in top[line.end :]):
        raise _no_rows(path)

    def load() -> pl.DataFrame:
        body = content(MAX_BYTES + 1).split(b"\n", line.end)[-1]
        width = max(place for place, name in enumerate(line.fields) if name) + 1
        frame = read_rows(body, line.separator, width, str(path))
        if headerless and width > 1:  # a title or a comment: a line with no separator
            frame = frame.filter(pl.any_horizontal(pl.exclude("0").is_not_null()))
        return _records(frame, [*line.fields[:width], OVERFLOW])

    header = Header([name for name in line.fields if name], str(path))
    return TableFile(header, load, line.separator, len(line.fields))


def _records(frame: pl.DataFrame, names: Sequence[str]) -> pl.DataFrame:
    """Drop unnamed columns, empty rows and repeats of the header."""
    named = {column: name for column, name in zip(frame.columns, names, strict=False) if name}
    filled = pl.any_horizontal(pl.col(column).str.contains(r"\S") for column in named)
    repeat = pl.all_horizontal(
        pl.col(column).str.strip_chars().eq_missing(name)
        for column, name in list(named.items())[:3]
        if column != OVERFLOW
    )
    return frame.select(*named).filter(filled & ~repeat)


def _matches(line: Line, needed: Sequence[str]) -> int:
    names = {fold_name(name) for name in Header(line.fields[:1000]).names + line.fields}
    return sum(fold_name(name) in names for name in needed)


def _names_all(line: Line, needed: Sequence[str]) -> bool:
    return _matches(line, needed) == len(needed)


def _holds_numbers(line: Line) -> bool:
    return pl.Series(line.fields).cast(pl.Float64, strict=False).is_finite().any()


def _best_header(lines: Sequence[Line], needed: Sequence[str], path: Path) -> Line:
    """Return the line that names the needed columns, or else the one most like a header."""
    lines = [line for line in lines if any(line.fields)]
    if not lines:
        raise _no_rows(path)
    if needed:
        best = max(lines, key=lambda line: (_matches(line, needed), line.separator != " "))
        if _matches(best, needed):
            return best
    widths = Counter((line.separator, len(line.fields)) for line in lines)
    shape = max(widths, key=lambda s: (s[1] > 1, widths[s] * (0.5 if s[0] == " " else 1), s[1]))
    alike = [line for line in lines if (line.separator, len(line.fields)) == shape]
    filled = [sum(map(bool, line.fields)) for line in alike]
    return next(line for line, n in zip(alike, filled, strict=True) if n > max(filled) / 2)


def _schema_header(schema: Schema, lines: Sequence[Line], path: Path) -> Line:
    width = len(schema.columns)
    if not any(line.separator == schema.separator and len(line.fields) == width for line in lines):
        raise InputError(
            f"The schema names {width} columns separated by {schema.separator!r}, "
            f"but the rows of {path} do not have that shape."
        )
    return Line(schema.names, schema.separator, 0)
