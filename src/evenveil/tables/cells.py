"""The fixed rules that clean a cell.

What a cell becomes depends on that cell and the `Notation` alone, never on another row or on the
column's storage type. The privacy of everything above rests on this.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from evenveil._base import Floats, Ints, Mask
from evenveil.tables.notation import (
    EDITION,
    LOOKS_GROUPED,
    Notation,
    as_days,
    parse_dates,
    parse_numbers,
)

BLANK, NUMBER, DATE = -1, -2, -3
_SPREADSHEET_ERRORS = ["#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"]
BLANK_WORDS = ["", "?", "na", "n/a", "<na>", "nan", "nat", "null", *_SPREADSHEET_ERRORS]
_FEW = 16
_FULL_YEAR = r"^[^:]*[0-9]{4}"
_TRUTHS = {"true": "1", "false": "0"}


@dataclass(frozen=True)
class Cells:
    """A cleaned column.

    `codes` holds BLANK, NUMBER, DATE or a position in `words`; `values` holds the numbers, and
    the dates as days since 1970. Where any cell is a percentage or has a year of two digits,
    `abridged` marks those: a model may know better what they stand for.
    """

    codes: Ints
    values: Floats
    words: pl.Series
    abridged: Mask | None = None
    edition: int = EDITION


@dataclass(frozen=True)
class Keys:
    """A column read as names: `codes` holds a position in the sorted `names`, or BLANK."""

    codes: Ints
    names: pl.Series

    def positions(self, wanted: Sequence[str]) -> Ints:
        """Return each cell's position among the keys `wanted`, or their number if it has none."""
        return np.append(lookup(self.names, wanted), [len(wanted)])[self.codes]


def lookup(names: pl.Series, wanted: Sequence[str]) -> Ints:
    """Return the position of each of `names` in `wanted`, or `len(wanted)` if it is absent."""
    places = {name: place for place, name in reversed(list(enumerate(wanted)))}
    return names.replace_strict(places, default=len(wanted), return_dtype=pl.Int32).to_numpy()


def encode(text: pl.Series) -> Keys:
    """Number the distinct values of `text`; nulls become BLANK."""
    names = text.drop_nulls().unique().sort()
    codes = text.cast(pl.Enum(names)).to_physical().cast(pl.Int32).fill_null(BLANK)
    return Keys(codes.to_numpy(), names)


def _regroup(raw: Keys, renamed: pl.Series) -> Keys:
    merged = encode(renamed)
    return Keys(np.append(merged.codes, [BLANK]).astype(np.int32)[raw.codes], merged.names)


def plain_words(text: pl.Series) -> pl.Series:
    """Drop Unicode form, letter case, stray spaces and a closing full stop."""
    plain = (
        pl.col("text")
        .str.normalize("NFKC")
        .str.to_lowercase()
        .str.replace_all(r"[\x00\u200b\ufeff]", "")
        .str.replace_all(r"\s+", " ")
        .str.strip_chars_start()
        .str.strip_chars_end(". ")
    )
    return pl.DataFrame({"text": text}).select(plain).to_series()


def _fold(text: pl.Series) -> pl.Series:
    """Return `plain_words`, with null for blanks."""
    kept = pl.when(~pl.col("text").is_in(BLANK_WORDS)).then(pl.col("text").replace(_TRUTHS))
    return plain_words(text).to_frame().select(kept).to_series()


def _canonical(text: pl.Series) -> pl.Series:
    """Fold `text` and give equal numbers one spelling. Whole numbers keep every digit."""
    return _spell_few(tuple(text)).clone() if len(text) <= _FEW else _spell_alike(text)


@functools.lru_cache(maxsize=64)
def _spell_few(text: tuple[str | None, ...]) -> pl.Series:
    """Labels and groups are read again and again, and each reading takes a millisecond."""
    return _spell_alike(pl.Series(text, dtype=pl.String))


def _spell_alike(text: pl.Series) -> pl.Series:
    folded = _fold(text)
    number = folded.str.replace(r"^([-+]?[0-9]+),([0-9]{1,2})$", "$1.$2")
    whole = number.str.extract(r"^([-+]?[0-9]+)(?:\.0*)?$").cast(pl.Int128, strict=False)
    fraction = number.str.extract(r"^([-+]?[0-9]*\.[0-9]+)(?:e0)?$").cast(pl.Float64)
    return whole.cast(pl.String).fill_null(fraction.cast(pl.String)).fill_null(folded)


def as_text(column: pl.Series) -> pl.Series:
    """Write each cell as text, a whole number without its `.0`."""
    if column.dtype.is_float():
        whole = column.cast(pl.Int128, strict=False).set(column != column.floor(), None)
        return whole.cast(pl.String).fill_null(column.cast(pl.String))
    if column.dtype == pl.Datetime:
        return column.dt.to_string("%Y-%m-%dT%H:%M:%S").str.strip_suffix("T00:00:00")
    return column.cast(pl.String)


def keys(column: pl.Series) -> Keys:
    """Read `column` as categories, labels or groups."""
    if column.dtype.is_numeric() or column.dtype == pl.Boolean:
        distinct = column.drop_nulls().unique()
        places = pl.int_range(len(distinct), dtype=pl.Int32, eager=True)
        codes = column.replace_strict(distinct, places, default=BLANK, return_dtype=pl.Int32)
        raw = Keys(codes.to_numpy(), as_text(distinct))
    else:
        raw = encode(as_text(column))
    return _regroup(raw, _canonical(raw.names))


def keys_of(values: Sequence[str]) -> list[str]:
    """Return the key of each value; a blank has the empty key."""
    return _canonical(pl.Series(values, dtype=pl.String)).fill_null("").to_list()


def spellings(column: pl.Series) -> Keys:
    """Read `column` as it is spelled, less the spaces around each cell."""
    raw = encode(as_text(column))
    trimmed = raw.names.str.strip_chars().str.replace(r"^(-?[0-9]+\.[0-9]+)e0$", "$1")
    return _regroup(raw, trimmed.set(_fold(raw.names).is_null(), None))


def identities(column: pl.Series) -> Keys:
    """Read `column` as ids: letter case, stray spaces and a final `.0` are ignored."""
    folded = _fold(as_text(column))
    return encode(folded.str.replace(r"^(-?[0-9]+)\.0+$|^(-?[0-9]+\.[0-9]+)e0$", "${1}${2}"))


def clean(column: pl.Series, notation: Notation) -> Cells:
    """Read every cell of `column` as a blank, a number, a date or a word."""
    return replace(_cleaned(column, notation), edition=notation.edition)


def _cleaned(column: pl.Series, notation: Notation) -> Cells:
    if column.dtype.is_temporal():
        return _only(DATE, as_days(column.dt.epoch("s")))
    if column.dtype != pl.String:
        return _only(NUMBER, column.cast(pl.Float64).to_numpy())

    # Most cells of a numeric column need none of the rules below.
    plain = column.cast(pl.Float64, strict=False)
    if notation.decimal == ",":
        plain = plain.set(column.str.contains(LOOKS_GROUPED).fill_null(False), None)
    easy = _only(NUMBER, plain.to_numpy(writable=True))
    hard = plain.is_null() & column.is_not_null()
    if not hard.any():
        return easy

    raw = encode(column.filter(hard))
    folded = _fold(raw.names)
    numbers, dates = parse_numbers(folded, notation), parse_dates(folded, notation)
    is_number, is_date = numbers.is_not_null(), dates.is_not_null()
    words = encode(folded.set(is_number | is_date, None))
    kinds = np.where(is_number.to_numpy(), NUMBER, np.where(is_date.to_numpy(), DATE, words.codes))
    rows = hard.to_numpy()
    easy.codes[rows] = kinds[raw.codes]
    easy.values[rows] = numbers.fill_null(dates).to_numpy()[raw.codes]
    short = (is_number & folded.str.contains("%")) | (is_date & ~folded.str.contains(_FULL_YEAR))
    abridged = None
    if short.any():
        abridged = np.zeros(len(column), dtype=bool)
        abridged[rows] = short.fill_null(False).to_numpy()[raw.codes]
    return Cells(easy.codes, easy.values, words.names, abridged)


def _only(kind: int, values: Floats) -> Cells:
    codes = np.where(np.isnan(values), np.int32(BLANK), np.int32(kind))
    return Cells(codes, values, pl.Series(dtype=pl.String))
