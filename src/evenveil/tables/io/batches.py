"""Rows that come a batch at a time, from memory, from files or from a cluster's workers."""

import contextlib
import functools
import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol, TypeVar

import polars as pl

from evenveil._base import InputError, PathLike, Source, source_of
from evenveil.tables.frames import spell
from evenveil.tables.io.files import SUFFIXES, open_part
from evenveil.tables.io.headers import NoRowsError, no_rows
from evenveil.tables.io.source import Asked
from evenveil.tables.schema import Schema
from evenveil.tables.table import Header, Receipt, Table

MAX_FILES = 100_000
T = TypeVar("T")
Paths = PathLike | Sequence[PathLike]
Spread = Callable[[Callable[[Any], Any], Sequence[Any]], Iterable[Any]]
"""Like `map`, but it may run elsewhere."""


class Batches(Protocol):
    @property
    def header(self) -> Header: ...

    def paid(self, receipt: Receipt | None) -> "Batches":
        """Allow private rows to be read."""

    def total(self, measure: Callable[[Table], T], add: Callable[[T, T], T]) -> T:
        """Measure each batch, and add up the results."""

    def whole(self) -> Table:
        """Hold all the rows in memory."""


@dataclass(frozen=True)
class InMemory:
    table: Table

    @property
    def header(self) -> Header:
        return self.table.header

    def paid(self, receipt: Receipt | None) -> "InMemory":
        return self

    def total(self, measure: Callable[[Table], T], add: Callable[[T, T], T]) -> T:
        return measure(self.table)

    def whole(self) -> Table:
        return self.table


@dataclass(frozen=True)
class Files:
    """The `columns` of one table that is kept in several files.

    The first file's names stand for all. Private rows are read only with a `receipt`.
    """

    paths: tuple[Source, ...]
    header: Header
    asked: Asked
    columns: tuple[str, ...]
    receipt: Receipt | None = None
    spread: Spread = map

    @classmethod
    def open(
        cls,
        paths: Paths,
        needed: Sequence[str],
        schema: Schema,
        *,
        private: bool,
        more: Callable[[Header], Sequence[str]] = lambda _: (),
    ) -> "Files":
        """Check every file's header and read no row. `more` picks further columns to read.

        A file with a header counts whether it has rows or not, so that no row picks the columns.
        """
        asked, listed = Asked(tuple(needed), schema, private, streamed=True), table_paths(paths)
        headers, empty = {}, True
        for path in listed:
            with contextlib.suppress(NoRowsError):  # tools that write partitions leave empty ones
                opened = open_part(path, asked).opened
                headers[path], empty = opened.header, empty and opened.empty
        if empty:
            raise no_rows(listed[0])
        first = next(iter(headers.values()))
        columns = tuple(dict.fromkeys(map(first.find, [*needed, *more(first)])))
        for header, name in itertools.product(headers.values(), columns):
            header.find(name)
        return cls(tuple(headers), first, asked, columns)

    def paid(self, receipt: Receipt | None) -> "Files":
        return replace(self, receipt=receipt)

    def on(self, spread: Spread) -> "Files":
        """Have `spread` read the files, wherever its working folder is."""
        return replace(
            self, paths=tuple(Path(path).resolve() for path in self.paths), spread=spread
        )

    def total(self, measure: Callable[[Table], T], add: Callable[[T, T], T]) -> T:
        plain = replace(self, paths=(), spread=map)
        job = functools.partial(_file_total, plain, measure, add, len(self.paths) > 1)
        result: T = functools.reduce(add, self.spread(job, self.paths))
        return result

    def read(self, receipt: Receipt | None = None) -> Table:
        """Read all the rows, as from one file."""
        return self.paid(receipt).whole()

    def whole(self) -> Table:
        tables = [table for path in self.paths for table in self.batches(path)]
        if len(self.paths) > 1:
            for table in () if self.asked.private else tables:
                table.check_copies_agree(self.columns)
            return stacked(tables, self.columns, self.header.origin)
        return replace(tables[0], frame=pl.concat(table.frame for table in tables))

    def batches(self, path: Source) -> Iterator[Table]:
        return open_part(path, self.asked).batches(self.columns, self.receipt)


def _file_total(
    files: Files,
    measure: Callable[[Table], T],
    add: Callable[[T, T], T],
    several: bool,
    path: Source,
) -> T:
    try:
        return functools.reduce(add, map(measure, files.batches(path)))
    except InputError as error:
        if several and str(path) not in str(error):
            raise InputError(f"In {path}: {error}") from None
        raise


def stacked(tables: Sequence[Table], names: Sequence[str], origin: str) -> Table:
    """Put tables end to end. A column that they store in different types becomes text."""
    columns = [joined([table[name].alias(name) for table in tables]) for name in names]
    separator, *others = {table.separator for table in tables}
    return replace(Table.of(columns, origin), separator="" if others else separator)


def joined(parts: Sequence[pl.Series]) -> pl.Series:
    if len({part.dtype for part in parts}) > 1:
        parts = [
            part if part.dtype == pl.String else pl.Series(part.name, map(spell, part), pl.String)
            for part in parts
        ]
    return pl.concat(parts)


def table_paths(paths: Paths) -> list[Source]:
    """List the files, and the tables in each folder. A file that came twice would count twice."""
    found: list[Source] = []
    for path in map(source_of, [paths] if isinstance(paths, str | os.PathLike) else paths):
        inside = [*sorted(_tables_in(path))] if isinstance(path, Path) and path.is_dir() else [path]
        if not inside:
            raise InputError(f"The folder {path} holds no table, such as a CSV or Parquet file.")
        found += inside
    if not 0 < len(found) <= MAX_FILES:
        raise InputError(f"Give from 1 to {MAX_FILES:,} data files, not {len(found):,}.")
    seen: set[object] = set()
    for path in found:
        identity: object = os.path.realpath(path)
        if Path(path).exists() and (status := Path(path).stat()).st_ino:
            identity = (status.st_dev, status.st_ino)
        if identity in seen:
            raise InputError(f"{path} is given twice, so its rows would count twice.")
        seen.add(identity)
    return found


def _tables_in(folder: Path) -> Iterator[Path]:
    """Pass over hidden files and folders, such as the bookkeeping that Spark leaves."""
    for path in folder.rglob("*"):
        hidden = any(part.startswith((".", "_", "~")) for part in path.relative_to(folder).parts)
        if path.suffix.lower() in SUFFIXES and path.is_file() and not hidden:
            yield path
