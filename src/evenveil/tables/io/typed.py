"""Open the formats that name their columns and type their cells."""

import itertools
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl

from evenveil._base import InputError, Json, require
from evenveil.tables.frames import as_column, plain_column, spell
from evenveil.tables.io.headers import no_rows
from evenveil.tables.io.source import MARKING, Asked, FileSource, Opened
from evenveil.tables.schema import Reading
from evenveil.tables.table import Header, fold_name

BATCH_ROWS = 1 << 20
PARQUET, FEATHER = (".parquet", ".pq"), (".feather", ".arrow", ".ipc")
JSON_LINES = (".jsonl", ".ndjson")
STATISTICAL = {
    ".dta": "read_dta",
    ".sav": "read_sav",
    ".zsav": "read_sav",
    ".sas7bdat": "read_sas7bdat",
    ".xpt": "read_xport",
}
_DAY, _FROM_1960, _FROM_1582 = 86_400, -3_653 * 86_400, -141_428 * 86_400  # seconds
_SAS_CLOCKS = (
    ("DATETIME|DATEAMPM|[EB]8601DT|IS8601DT", _FROM_1960, 1),
    ("DATE|DDMMYY|MMDDYY|YYMMDD|WEEKDATE|WORDDATE|MONYY|[EB]8601DA|IS8601DA", _FROM_1960, _DAY),
)
_CLOCKS: dict[str, Sequence[tuple[str, int, float]]] = {
    "read_dta": (("%-?t[cC]", _FROM_1960, 1e-3), ("%-?t?d", _FROM_1960, _DAY)),
    "read_sav": (("[AEJS]?DATE|YMDHMS", _FROM_1582, 1),),
    "read_sas7bdat": _SAS_CLOCKS,
    "read_xport": _SAS_CLOCKS,
}
"""By reader: the display formats of dates, the moment that they count from, and their unit."""
_TOP_RECORDS, _BLOCK_LETTERS = 101, 4 << 20


def open_columnar(source: FileSource, asked: Asked) -> Opened:
    source.path.open("rb").close()
    # A resolved path cannot be mistaken for the address of a server.
    file = source.in_memory().getvalue() if source.packed else source.path.resolve()
    scanner = pl.scan_parquet if source.suffix in PARQUET else pl.scan_ipc
    scan = scanner(file, glob=False, hive_partitioning=False)
    columns, rows = scan.collect_schema().names(), scan.select(pl.len()).collect().item()
    places = [p for p, name in enumerate(columns) if not name.startswith("__index_level_")]
    if not places:
        raise no_rows(source.path)
    header = Header([columns[place] for place in places], str(source.path))
    stored = dict(zip(header.names, places, strict=True))

    def load(wanted: Sequence[str], streamed: bool) -> Iterator[pl.DataFrame]:
        step = BATCH_ROWS if streamed else max(rows, 1)
        chosen = scan.select(pl.nth(stored[name]) for name in wanted)
        for start in range(0, max(rows, 1), step):
            cells = map(plain_column, chosen.slice(start, step).collect())
            yield pl.DataFrame(dict(zip(wanted, cells, strict=True)))

    return Opened(header, load, not rows)


def open_statistical(source: FileSource, asked: Asked) -> Opened:
    """A coded value is read as its label, where the file gives it one."""
    require("pyreadstat", "stats")
    import pyreadstat

    content, reading = source.in_memory(), asked.schema.reading
    declared = None if reading.encoding == Reading.encoding else reading.encoding

    def read(encoding: str | None, **options: Any) -> Any:
        content.seek(0)
        reader = getattr(pyreadstat, STATISTICAL[source.suffix])
        plain = {"output_format": "dict", "disable_datetime_conversion": True}
        try:
            return reader(content, encoding=encoding, **plain, **options)
        except UnicodeError:
            raise source.undecodable(reading.encoding) from None
        except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, OverflowError, ValueError):
            raise OSError from None

    facts = read(declared, metadataonly=True)[1]
    header = Header(facts.column_names, str(source.path))
    codec = declared or facts.file_encoding or reading.encoding

    def column(name: str, cells: Sequence[Any]) -> pl.Series:
        if asked.private:  # they were read byte by byte, so that none could stop the run
            cells = [
                c.encode("latin-1").decode(codec, MARKING) if isinstance(c, str) else c
                for c in cells
            ]
        if labels := facts.variable_value_labels.get(name):
            return pl.Series([spell(labels.get(cell, cell)) for cell in cells], dtype=pl.String)
        written, kind = (
            facts.original_variable_types[name] or "",
            facts.readstat_variable_types[name],
        )
        for pattern, origin, unit in (
            _CLOCKS[STATISTICAL[source.suffix]] if kind != "string" else ()
        ):
            if re.match(pattern, written):
                seconds = pl.Series(np.array(cells, dtype=float) * unit + origin)
                return plain_column(
                    (seconds * 1_000).cast(pl.Int64, strict=False).cast(pl.Datetime("ms"))
                )
        return as_column(
            [np.float32(c) if kind == "float" and isinstance(c, float) else c for c in cells], name
        )

    def load(wanted: Sequence[str], streamed: bool) -> Iterator[pl.DataFrame]:
        every = read("latin1" if asked.private else declared)[0].values()
        found = dict(zip(header.names, zip(facts.column_names, every, strict=True), strict=True))
        yield pl.DataFrame({name: column(*found[name]) for name in wanted})

    return Opened(header, load, facts.number_rows == 0)


def open_json_lines(source: FileSource, asked: Asked) -> Opened:
    source.check(limited=not asked.streamed)
    every = itertools.chain.from_iterable(_records(source, asked))
    if asked.private:
        names = _confirmed_keys(source, asked, every)
    else:
        names = list(dict.fromkeys(itertools.chain.from_iterable(every)))
    if not names:
        raise no_rows(source.path)
    header = Header(names, str(source.path))
    alike = fold_name if asked.private else str
    stored = dict(zip(header.names, map(alike, names), strict=True))

    def load(wanted: Sequence[str], streamed: bool) -> Iterator[pl.DataFrame]:
        for block in _records(source, asked):
            keys = {key: alike(key) for key in set().union(*block)}
            rows = [{keys[key]: cell for key, cell in record.items()} for record in block]
            cells = {name: [spell(row.get(stored[name])) for row in rows] for name in wanted}
            yield pl.DataFrame(cells, schema=dict.fromkeys(wanted, pl.String))

    return Opened(header, load, False)


def _confirmed_keys(source: FileSource, asked: Asked, records: Iterable[Json]) -> list[str]:
    """Each record names its own columns, and no one of them may have a say.

    So beyond the names in flags and the schema, only keys that the first records all share, but
    for one, stand for a header. A file among several may be too short to show that.
    """
    declared = [*asked.schema.names, *asked.needed]
    top = Counter(map(frozenset, itertools.islice(records, _TOP_RECORDS * (not asked.streamed))))
    shared, count = top.most_common(1)[0] if top else (frozenset(), 0)
    if shared and count > 1 and top.total() - count <= 1:
        declared = [*asked.schema.names, *sorted(shared)]
    elif not (asked.streamed or asked.schema.names):
        raise InputError(
            f"The records of {source.path} are too few, are no JSON objects or differ in their "
            "keys. A private run then needs a --schema that lists every column."
        )
    return sorted({fold_name(name): name for name in declared}.values())


def _records(source: FileSource, asked: Asked) -> Iterator[list[dict[str, Any]]]:
    """Yield a block of records at a time. In a private run, a line that is none is a blank one."""
    done, left = 0, ""
    blocks = source.text(asked.schema.reading.encoding, not asked.private, _BLOCK_LETTERS)
    for block in itertools.chain(blocks, "\n"):
        *lines, left = (left + block).split("\n")
        found = {n: _record(line) for n, line in enumerate(lines, done + 1) if line.strip()}
        if not asked.private and None in found.values():
            number = next(n for n, record in found.items() if record is None)
            raise InputError(f"Line {number:,} of {source.path} is not a JSON object.")
        done += len(lines)
        yield [record or {} for record in found.values()]


def _record(line: str) -> dict[str, Any] | None:
    try:
        record = json.loads(line)
    except (ValueError, RecursionError):
        return None
    if not isinstance(record, dict):
        return None
    nested = (list, dict)
    return {str(spell(key)): None if isinstance(v, nested) else v for key, v in record.items()}
