"""Open a table's file: first its header, later its rows.

The two steps are apart so that a wrong column name is refused before any budget is charged, and so
that a private run can read no row until it has been.
"""

import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import polars as pl
from python_calamine import CalamineError

from evenveil._base import Database, InputError, PathLike, Source, source_of
from evenveil.tables.io import text, typed, workbooks
from evenveil.tables.io.databases import open_database
from evenveil.tables.io.headers import no_rows
from evenveil.tables.io.source import PACKERS, ZIP, Asked, FileSource, Opened
from evenveil.tables.schema import Schema
from evenveil.tables.table import Header, Receipt, Table

_OPENERS: dict[str, Callable[[FileSource, Asked], Opened]] = {
    **dict.fromkeys((".csv", ".tsv"), text.open_text),
    **dict.fromkeys(typed.PARQUET + typed.FEATHER, typed.open_columnar),
    **dict.fromkeys(typed.JSON_LINES, typed.open_json_lines),
    **dict.fromkeys(typed.STATISTICAL, typed.open_statistical),
    **dict.fromkeys(workbooks.SUFFIXES, workbooks.open_workbook),
}
SUFFIXES = (*_OPENERS, *PACKERS, ZIP)
"""The endings of the files in a folder that are tables."""
_SQLITE = (".db", ".sqlite", ".sqlite3")
_OTHER_FORMATS = (
    *(".json", ".xml", ".html", ".htm", ".pdf", ".doc", ".docx", ".xlsb", ".numbers", ".arff"),
    *(".rds", ".rdata", ".rda", ".pkl", ".pickle", ".npy", ".npz", ".mat", ".h5", ".hdf5", ".por"),
    *(".orc", ".avro", ".duckdb", ".mdb", ".accdb", ".dbf", ".tar", ".tgz"),
    *(".7z", ".rar", ".zst"),
)


@dataclass(frozen=True)
class TableFile:
    """A file whose header is known and whose rows are not yet read.

    A row that does not fit the header is an error. If the file is `private` it is read as all
    blank instead, because one odd row must not decide whether the run succeeds.
    """

    opened: Opened
    private: bool

    @property
    def header(self) -> Header:
        return self.opened.header

    def read(self, receipt: Receipt | None = None) -> Table:
        """Read the rows. Those of a private file need the `receipt` of a budget."""
        first, *others = self._tables(self.header.names, receipt, False)
        return replace(first, frame=pl.concat(table.frame for table in [first, *others]))

    def batches(self, columns: Sequence[str], receipt: Receipt | None) -> Iterator[Table]:
        """Read these `columns` as `read` would, holding only some rows at a time."""
        return self._tables(self.header.with_repeats(columns), receipt, True)

    def _tables(
        self, names: Sequence[str], receipt: Receipt | None, streamed: bool
    ) -> Iterator[Table]:
        if self.private and not isinstance(receipt, Receipt):
            raise RuntimeError("Private rows can be read only once a budget has been paid.")
        start = 0
        with _reading(self.header.origin):
            for frame in self.opened.load(names, streamed):
                yield Table(self.header, frame[list(names)], self.opened.separator, start)
                start += frame.height
        if not (start or self.private or self.opened.empty):
            raise no_rows(self.header.origin)


def open_table(
    path: PathLike,
    needed: Sequence[str] = (),
    schema: Schema | None = None,
    *,
    private: bool = False,
    blanks: bool = False,
) -> TableFile:
    """Find the header of a file that has rows, and check that it has the `needed` columns."""
    file = open_part(source_of(path), Asked(needed, schema or Schema(), private, blanks=blanks))
    if file.opened.empty:
        raise no_rows(path)
    return file


def open_part(path: Source, asked: Asked) -> TableFile:
    """Do as `open_table` for one file of several, which may have a header and no rows."""
    with _reading(str(path)):
        opened = _open(path, asked)
    for name in asked.needed:
        opened.header.find(name)
    return TableFile(opened, asked.private)


def _open(path: Source, asked: Asked) -> Opened:
    if isinstance(path, Database):
        return open_database(path, asked.private)
    source = FileSource.of(path)
    if source.suffix in _SQLITE:
        return open_database(Database(str(path), None, None), asked.private)  # it asks for a query
    if source.suffix in _OTHER_FORMATS and asked.schema.header:
        raise text.unknown_format(source)
    return _OPENERS.get(source.suffix, text.open_text)(source, asked)


@contextmanager
def _reading(origin: str) -> Iterator[None]:
    """Turn a library's failure into a message that repeats nothing from the rows."""
    try:
        yield
    except FileNotFoundError:
        raise InputError(f"There is no file {origin}.") from None
    except (
        EOFError,
        OSError,
        NotImplementedError,
        zlib.error,
        lzma.LZMAError,
        zipfile.BadZipFile,
        CalamineError,
        pl.exceptions.PolarsError,
        pl.exceptions.PanicException,
    ) as error:
        why = "it is cut off, damaged or not the format its name says"
        named = isinstance(error, OSError) and error.filename and error.strerror
        raise InputError(f"Cannot read {origin}: {named or why}.") from None
