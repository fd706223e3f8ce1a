"""Open one sheet of a workbook. Its numbers and dates keep their type."""

import io
import itertools
import re
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import polars as pl
from python_calamine import CalamineWorkbook

from evenveil._base import InputError, listing, near_match
from evenveil.tables.frames import spell, spell_label
from evenveil.tables.io.delimited import Line
from evenveil.tables.io.headers import TOP_LINES, best_header, matches
from evenveil.tables.io.records import filled, records, without_foot
from evenveil.tables.io.source import Asked, FileSource, Opened
from evenveil.tables.table import Header, fold_name

SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
MAX_CELLS = 50_000_000


def open_workbook(source: FileSource, asked: Asked) -> Opened:
    content = source.in_memory()
    _check_extent(source, content)
    content.seek(0)
    book = CalamineWorkbook.from_filelike(content)
    names = _sheets(book.sheet_names, asked.schema.reading.sheet, source)
    sheets = {name: book.get_sheet_by_name(name, load_merged_cells=False) for name in names}
    tops = {name: list(itertools.islice(_rows(sheet), TOP_LINES)) for name, sheet in sheets.items()}
    lines = [  # the sheet's name stands in for the separator
        Line([(spell_label(cell) or "").strip() for cell in row], f"sheet {name}", number + 1)
        for name, top in tops.items()
        for number, row in enumerate(top)
    ]
    best = best_header(lines, asked, source.path)
    wanted = asked.needed or list(filter(None, best.fields))
    found = {best.separator: best}
    for line in lines:
        if matches(line, wanted) == len(wanted):
            found.setdefault(line.separator, line)
    headed = {name: found[f"sheet {name}"] for name in names if f"sheet {name}" in found}
    with_rows = [
        name for name, line in headed.items() if (sheets[name].end or (0, 0))[0] >= line.end
    ]
    rivals = list(headed) if asked.private else with_rows or list(headed)[:1]
    if len(rivals) > 1:
        raise InputError(
            f"The sheets {listing(rivals)} of {source.path} all have these columns. Name one with "
            "--sheet (in a schema, sheet)."
        )
    line = headed[rivals[0]]
    named = [place for place, name in enumerate(line.fields) if name]
    header = Header([line.fields[place] for place in named], str(source.path))

    def load(wanted: Sequence[str], streamed: bool) -> Iterable[pl.DataFrame]:
        rows = list(_rows(sheets[rivals[0]]))[line.end :]
        if [] in rows and not asked.private:
            number = line.end + rows.index([]) + 1
            raise InputError(f"Row {number:,} of {source.path} holds a time that is out of range.")
        columns = (_text([row[place] if row else "" for row in rows]) for place in named)
        frame = pl.DataFrame(dict(zip(header.names, columns, strict=True)))
        frame = frame if asked.blanks else frame.filter(filled(frame))
        frames = [records(frame, [line.fields[place] for place in named])]
        return frames if asked.private else without_foot(frames)

    return Opened(header, load, rivals[0] not in with_rows)


def _rows(sheet: Any) -> Iterator[list[Any]]:
    """Yield each row from the sheet's first, and an empty list for one that cannot be read."""
    rows = sheet.iter_rows() if sheet.height else None
    while rows is not None:
        try:
            yield next(rows)
        except StopIteration:
            return
        except (OverflowError, ValueError):
            yield []


def _text(cells: Sequence[Any]) -> pl.Series:
    return pl.Series([None if cell == "" else spell(cell) for cell in cells], dtype=pl.String)


def _sheets(names: Sequence[str], wanted: str | None, source: FileSource) -> list[str]:
    if wanted is None:
        return list(names)
    found = [name for name in names if fold_name(name) == fold_name(wanted)]
    if not found:
        hint = near_match(wanted, names) or f" Its sheets are {listing(names)}."
        raise InputError(f"There is no sheet {wanted!r} in {source.path}.{hint}")
    return [wanted] if wanted in found else found[:1]


def _check_extent(source: FileSource, content: io.BytesIO) -> None:
    """A sheet is held as one rectangle, so a single far cell could take all the memory."""
    if not zipfile.is_zipfile(content):
        return
    with zipfile.ZipFile(content) as archive:
        source.check_size(sum(member.file_size for member in archive.infolist()))
        for name in (name for name in archive.namelist() if "worksheets/" in name):
            sheet = archive.read(name)
            columns = set(re.findall(rb"""r=["']([A-Z]{2,7})[0-9]""", sheet))
            rows = set(re.findall(rb"""r=["'][A-Z]+([0-9]{4,10})""", sheet))
            width, height = max(map(_number, columns), default=26), max(map(int, rows), default=999)
            if width * height > MAX_CELLS:
                raise InputError(
                    f"A sheet of {source.path} reaches row {height:,} and column {width:,}; the "
                    f"limit is {MAX_CELLS:,} cells. Delete any stray cell far from the table."
                )


def _number(letters: bytes) -> int:
    return sum(26**power * (code - ord("A") + 1) for power, code in enumerate(reversed(letters)))
