"""The text of a CSV or TSV file: where its header is, and its rows."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import polars as pl

from evenveil._base.errors import InputError

SEPARATORS = (",", ";", "\t", "|", " ")
OVERFLOW = "overflow"
MAX_ROW_BYTES = 64 << 20


@dataclass(frozen=True)
class Line:
    """One reading of a line near the top of a file; `end` counts the lines up to its last."""

    fields: list[str]
    separator: str
    end: int


def readings(lines: Sequence[str], separators: Sequence[str] = SEPARATORS) -> Iterator[Line]:
    """Split the top `lines` of a file with each separator in turn."""
    for separator in separators:
        for start in range(len(lines)):
            reader = csv.reader(
                (line + "\n" for line in lines[start : start + 5]),
                delimiter=separator,
                skipinitialspace=separator != " ",
            )
            try:
                fields = next(reader)
            except csv.Error:  # a field too long to be a name
                continue
            yield Line([field.strip() for field in fields], separator, start + reader.line_num)


def tidy_quotes(text: bytes, separator: str) -> bytes:
    """Drop quotes that do not enclose a whole field, so that a stray one stays in its own row."""
    if b'"' not in text:
        return text
    edge = re.escape(separator.encode()) + rb"\n"
    quoted = rb'"(?:[^"]++|"")*+"'
    sound = re.compile(rb'(?:[^"]*+(?<![^%s])%s(?![^%s]))*+[^"]*+' % (edge, quoted, edge))
    padded = re.compile(rb"(%s) *+(?![^%s])" % (quoted, edge))
    parts, place = [], 0
    while (stop := sound.match(text, place).end()) < len(text):  # type: ignore[union-attr]
        before = text[place:stop].rstrip(b" ")
        starts_field = before[-1:] in (separator.encode(), b"\n") or place == len(before) == 0
        if starts_field and (field := padded.match(text, stop)):
            parts += [before, field[1]]
            place = field.end()
        else:
            parts.append(text[place:stop])
            place = stop + 1
    return b"".join([*parts, text[place:]]) if parts else text


def check_whole(tail: bytes, separator: str, width: int, origin: str) -> None:
    """Refuse text that, going by the `tail` at its end, stops in the middle of a row."""
    before, _, last = tidy_quotes(tail, separator).rpartition(b"\n")
    ends_a_longer_row = last.count(b'"') % 2 == 1
    short = last.count(separator.encode()) < width - 1
    if before and last.strip() and short and not ends_a_longer_row:
        raise InputError(
            f"{origin} seems to be cut off: its last line is too short and has no line break. "
            "If the file is whole, end it with one."
        )


def whole_rows(blocks: Iterable[bytes], separator: str, origin: str) -> Iterator[bytes]:
    """Cut text again, so that no part ends inside a row or a quoted field."""
    edge = re.escape(separator.encode()) + rb"\n"
    opened = rb'(?<![^%s ])"(?:[^"]++|"")*+' % edge
    rows = re.compile(rb'(?:(?:[^"\n]++|%s"(?= *+[%s])|(?!%s\Z)")*+\n)*+' % (opened, edge, opened))
    left = b""
    for block in blocks:
        text = left + block
        found = rows.match(text) if b'"' in text else None
        # A quote that stays open for a whole block is a stray one.
        end = (found.end() if found else 0) or text.rfind(b"\n") + 1
        left = text[end:]
        if len(left) > MAX_ROW_BYTES:
            raise InputError(f"{origin} has a row over the limit of {MAX_ROW_BYTES >> 20} MiB.")
        yield text[:end]
    yield left


def read_rows(body: bytes, separator: str, width: int) -> pl.DataFrame:
    """Read `width` text columns, and in OVERFLOW whatever a row holds just beyond them."""
    names = [*map(str, range(width)), OVERFLOW]
    return pl.read_csv(
        tidy_quotes(body, separator),
        has_header=False,
        separator=separator,
        schema=dict.fromkeys(names, pl.String),
        encoding="utf8-lossy",
        truncate_ragged_lines=True,
        missing_columns="insert",
        extra_columns="ignore",
        raise_if_empty=False,
    )
