"""Open the formats that name their columns and type their cells."""

import itertools
import json
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl

from evenveil._base.errors import InputError
from evenveil._base.extras import require
from evenveil.tables.frames import as_column, plain_column, spell
from evenveil.tables.headers import no_rows
from evenveil.tables.schema import Reading
from evenveil.tables.source import Asked, Opened, Source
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
_TOP_RECORDS, _BLOCK_LETTERS = 101, 4 << 20


def open_columnar(source: Source, asked: Asked) -> Opened:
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


def open_statistical(source: Source, asked: Asked) -> Opened:
    """A coded value is read as its label, where the file gives it one."""
    require("pyreadstat", "stats")
    import pyreadstat

    content, reading = source.in_memory(), asked.schema.reading
    encoding = None if reading.encoding == Reading.encoding else reading.encoding

    def read(**options: Any) -> Any:
        content.seek(0)
        reader = getattr(pyreadstat, STATISTICAL[source.suffix])
        try:
            return reader(content, encoding=encoding, output_format="dict", **options)
        except UnicodeError:
            raise source.undecodable(reading.encoding) from None
        except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, OverflowError, ValueError):
            raise OSError from None

    facts = read(metadataonly=True)[1]
    header = Header(facts.column_names, str(source.path))
    stored = dict(zip(header.names, facts.column_names, strict=True))

    def column(name: str, cells: Sequence[Any]) -> pl.Series:
        if labels := facts.variable_value_labels.get(name):
            return pl.Series([spell(labels.get(cell, cell)) for cell in cells], dtype=pl.String)
        narrow = facts.readstat_variable_types[name] == "float"
        spelled = (np.float32(c) if narrow and isinstance(c, float) else c for c in cells)
        return as_column(list(spelled), name)

    def load(wanted: Sequence[str], streamed: bool) -> Iterator[pl.DataFrame]:
        cells = read(usecols=[stored[name] for name in wanted])[0]
        yield pl.DataFrame({name: column(stored[name], cells[stored[name]]) for name in wanted})

    return Opened(header, load, facts.number_rows == 0)


def open_json_lines(source: Source, asked: Asked) -> Opened:
    """Each record names its own columns, so a private run takes only the names that most of the
    first ones share, and those in the schema, in an order that no record decides."""
    source.check(limited=not asked.streamed)
    every = itertools.chain.from_iterable(_records(source, asked))
    if asked.private:
        top = list(itertools.islice(every, _TOP_RECORDS))
        seen = Counter(key for record in top for key in record)
        shared = [key for key, count in seen.items() if count > len(top) / 2]
        names = sorted({fold_name(name): name for name in shared + asked.schema.names}.values())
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


def _records(source: Source, asked: Asked) -> Iterator[list[dict[str, Any]]]:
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
