"""Open a CSV, TSV, gzip, Parquet or Excel file: first its header, later its rows.

The two steps are apart so that a wrong column name is refused before any budget is charged.
"""

import gzip
import zipfile
import zlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import fastexcel
import polars as pl

from evenveil._base.atomic import PathLike
from evenveil._base.errors import InputError
from evenveil.tables.delimited import OVERFLOW, Line, check_whole, read_rows, readings, whole_rows
from evenveil.tables.frames import plain_column
from evenveil.tables.headers import TOP_LINES, best_header, no_rows, schema_header
from evenveil.tables.schema import Schema
from evenveil.tables.table import Header, Table

MAX_BYTES = 4 << 30
BATCH_ROWS = 1 << 20
BATCH_BYTES = 16 << 20
_TOP_BYTES = 1 << 20


@dataclass(frozen=True)
class TableFile:
    """A file whose header is known and whose rows are not yet read.

    `width` counts the fields of a text file's header line, unnamed ones too.
    """

    header: Header
    _load: Callable[[Sequence[str], bool], Iterable[pl.DataFrame]]
    separator: str = ""
    width: int = 0

    def read(self, *, strict: bool) -> Table:
        """Read the rows.

        A row with more cells than the header is an error if `strict`. Otherwise it is read as
        all blank, because one odd row must not decide whether a private run succeeds.
        """
        (table,) = self._tables(self.header.names, strict, False)
        return table

    def batches(self, columns: Sequence[str], *, strict: bool) -> Iterator[Table]:
        """Read these `columns` as `read` would, holding only some rows at a time."""
        return self._tables(self.header.with_repeats(columns), strict, True)

    def _tables(self, names: Sequence[str], strict: bool, streamed: bool) -> Iterator[Table]:
        start = 0
        with _reading(self.header.origin):
            for frame in self._load(names, streamed):
                if self.separator:
                    frame = self._without_overflow(frame, strict, start)
                yield Table(self.header, frame[list(names)], self.separator, start)
                start += frame.height

    def _without_overflow(self, frame: pl.DataFrame, strict: bool, start: int) -> pl.DataFrame:
        overflow = frame.to_series(-1).str.strip_chars().fill_null("") != ""
        frame = frame[:, :-1]
        if overflow.any():
            if strict:
                raise InputError(
                    f"Row {start + overflow.arg_true()[0] + 1:,} of {self.header.origin} has more "
                    f"cells than the header. Put quotes around any cell that holds "
                    f"{self.separator!r}."
                )
            frame = frame.select(pl.when(~overflow).then(pl.all()))
        frame.columns = self.header.names
        return frame


def open_table(
    path: PathLike,
    needed: Sequence[str] = (),
    schema: Schema | None = None,
    *,
    streamed: bool = False,
    private: bool = False,
) -> TableFile:
    """Find the header of the file at `path` and check that it has the `needed` columns.

    Text that will be `streamed` may be of any length. A `private` run that may need no column must
    say so, or the rows could settle which line is the header.
    """
    path = Path(path)
    suffix, private = path.suffix.lower(), private and not needed
    known = schema.names if private and schema else needed
    with _reading(str(path)):
        if suffix in (".parquet", ".pq"):
            opened = _open_parquet(path)
        elif suffix in (".xlsx", ".xlsm", ".xls", ".ods"):
            opened = _open_workbook(path, known, private)
        else:
            opened = _open_text(path, known, schema, streamed, private)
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


def _too_large(path: Path) -> InputError:
    return InputError(f"{path} unpacks to more than the limit of {MAX_BYTES >> 30} GiB.")


def _open_parquet(path: Path) -> TableFile:
    with path.open("rb") as file:
        top = pl.read_parquet(file, n_rows=1)
    if top.is_empty():
        raise no_rows(path)
    names = [name for name in top.columns if not name.startswith("__index_level_")]

    header = Header(names, str(path))
    stored = dict(zip(header.names, names, strict=True))

    def load(wanted: Sequence[str], streamed: bool) -> Iterator[pl.DataFrame]:
        # A resolved path cannot be mistaken for the address of a server.
        scan = pl.scan_parquet(path.resolve(), glob=False, hive_partitioning=False)
        rows = scan.select(pl.len()).collect().item()
        step = BATCH_ROWS if streamed else rows
        scan = scan.select(pl.nth(top.columns.index(stored[name])) for name in wanted)
        for start in range(0, rows, step):
            columns = map(plain_column, scan.slice(start, step).collect())
            yield pl.DataFrame(dict(zip(wanted, columns, strict=True)))

    return TableFile(header, load)


def _open_workbook(path: Path, needed: Sequence[str], private: bool) -> TableFile:
    content = path.read_bytes()
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                raise _too_large(path)
    book = fastexcel.read_excel(content)

    def sheet(place: int, rows: int | None = None) -> pl.DataFrame:
        return book.load_sheet(place, header_row=None, n_rows=rows, dtypes="string").to_polars()

    tops = [sheet(place, TOP_LINES) for place in range(len(book.sheet_names))]
    lines = [
        Line([(cell or "").strip() for cell in row], str(place), number + 1)
        for place, top in enumerate(tops)
        for number, row in enumerate(top.iter_rows())
    ]
    line = best_header(lines, needed, path, private)
    place = int(line.separator)
    if not any(any(row) for row in tops[place][line.end :].iter_rows()):
        raise no_rows(path)
    header = Header([name for name in line.fields if name], str(path))

    def load(wanted: Sequence[str], streamed: bool) -> Iterator[pl.DataFrame]:
        frame = _records(sheet(place)[line.end :], line.fields)
        frame.columns = header.names
        yield frame

    return TableFile(header, load)


def _blocks(path: Path, size: int = _TOP_BYTES, limited: bool = True) -> Iterator[bytes]:
    """Yield about `size` bytes at a time, up to the end of a line where there is one."""
    total = 0
    with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
        while block := file.read(size) + file.readline(_TOP_BYTES):
            total += len(block)
            if limited and total > MAX_BYTES:
                raise _too_large(path)
            yield block


def _text(blocks: Iterable[bytes]) -> bytes:
    unmarked = b"".join(blocks).removeprefix(b"\xef\xbb\xbf").rstrip(b"\x1a")
    return unmarked.replace(b"\r\n", b"\n").replace(b"\r", b"\n")


def _open_text(
    path: Path, needed: Sequence[str], schema: Schema | None, endless: bool, private: bool
) -> TableFile:
    if path.exists() and not path.is_file():
        raise InputError(f"Cannot read {path}: it is not an ordinary file.")
    top = _text(islice(_blocks(path), 1)).decode(errors="replace").split("\n")
    if "\0" in top[0]:
        raise InputError(f"{path} is not UTF-8 text. Save it as CSV UTF-8, Parquet or xlsx.")
    lines = list(readings(top[:TOP_LINES]))
    if schema is None or schema.header:
        line = best_header(lines, needed, path, private)
    else:
        line = schema_header(schema, lines, needed, path)
    headerless = line.end == 0
    if not any(text.strip(f' "{line.separator}') for text in top[line.end :]):
        raise no_rows(path)
    width = max(place for place, name in enumerate(line.fields) if name) + 1
    # Passing over the bytes parses no row, and finds a cut-off file before it costs any budget.
    tail = deque(_blocks(path, limited=not endless), maxlen=2)
    check_whole(_text(tail), line.separator, width, str(path))

    def texts(streamed: bool) -> Iterator[bytes]:
        blocks = _blocks(path, BATCH_BYTES, limited=not streamed)
        yield _text(islice(blocks, 1 if streamed else None)).split(b"\n", line.end)[-1]
        yield from (_text([block]) for block in blocks)

    def load(wanted: Sequence[str], streamed: bool) -> Iterator[pl.DataFrame]:
        parts = texts(streamed)
        for text in (
            filter(None, whole_rows(parts, line.separator, str(path))) if streamed else parts
        ):
            frame = read_rows(text, line.separator, width)
            if headerless and width > 1:  # a title or a comment: a line with no separator
                frame = frame.filter(pl.any_horizontal(pl.exclude("0").is_not_null()))
            yield _records(frame, [*line.fields[:width], OVERFLOW])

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
