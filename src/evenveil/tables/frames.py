"""pandas, polars, Arrow, numpy and plain lists as tables, without importing any of them."""

import contextlib
import datetime
import decimal
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from evenveil._base import InputError
from evenveil.tables.records import columns_of_records, records_in
from evenveil.tables.table import Header, Table

_FEW_ROWS = 16
_CALENDAR = (-62_135_596_800, 253_402_300_799)


def column_names(data: Any) -> list[str] | None:
    """Return the names that `data` gives its columns, if it names them."""
    if isinstance(data, Mapping):
        return [str(name) for name in data]
    if records := records_in(data):
        return list(columns_of_records(records))
    names = getattr(data, "column_names", getattr(data, "columns", None))
    if names is None or not any(isinstance(name, str) for name in names):
        return None
    return [str(name) for name in names]


def as_table(data: Any, what: str, prefix: str = "x") -> Table:
    """Read a frame, a dict of columns, records or a two-dimensional array.

    `what` names it in errors.
    """
    if records := records_in(data):
        return text_table(columns_of_records(records), what)
    parts = _parts(data, what)
    if parts is None:
        raise InputError(
            f"{what} must be a table with rows and columns, not a 1D array. "
            "Reshape your data with array.reshape(-1, 1) if it has a single column."
        )
    return _table(parts, column_names(data), what, prefix)


def as_few_rows(data: Any, what: str) -> Table | None:
    """Read a few named rows of pandas cell by cell, which is quicker; None for anything else.

    The cells are read as `as_table`'s would be, but every column is stored as text.
    """
    if not (hasattr(type(data), "iloc") and data.ndim == 2 and 0 < len(data) <= _FEW_ROWS):
        return None
    names = data.columns.tolist()
    named = names and all(isinstance(name, str) for name in names) and len(set(names)) == len(names)
    if not (named and all(kind.kind in "biuOU" or kind == np.float64 for kind in data.dtypes)):
        return None
    return text_table(dict(zip(names, data.to_numpy(object).T.tolist(), strict=True)), what)


def text_table(columns: Mapping[str, Sequence[Any]], what: str) -> Table:
    """Spell every cell, so that none has a say in how another is stored. The columns are equally
    long."""
    header = Header(list(columns), what)
    spelled = pl.Series(
        [spell(cell) for cells in columns.values() for cell in cells], dtype=pl.String
    )
    rows = len(spelled) // len(columns) if columns else 0
    parts = [spelled.slice(at * rows, rows).alias(name) for at, name in enumerate(header.names)]
    return Table(header, pl.DataFrame(parts))


def as_columns(data: Any, what: str) -> Table:
    """Read one column or several."""
    if records_in(data):
        return as_table(data, what)
    parts = _parts(data, what)
    if parts is not None:
        return _table(parts, column_names(data), what, f"{what}_")
    name = getattr(data, "name", None)
    return _table([data], [name if isinstance(name, str) and name else what], what, "")


def as_column(data: Any, what: str) -> pl.Series:
    """Read exactly one column."""
    frame = as_columns(data, what).frame
    if frame.width != 1:
        raise InputError(f"{what} must be one column, not {frame.width}.")
    return frame.to_series()


def check_aligned(**inputs: Any) -> None:
    """Refuse inputs of different lengths, and pandas inputs whose indexes differ."""
    given = {name: data for name, data in inputs.items() if not isinstance(data, str | None)}
    if len(given) < 2:
        return
    lengths = {name: _length(data) for name, data in given.items()}
    if len(set(lengths.values())) > 1:
        raise InputError(f"{' and '.join(lengths)} must have the same number of rows.")
    indexes = {name: data.index for name, data in given.items() if hasattr(data, "iloc")}
    names = list(indexes)
    for name in names[1:]:
        if not indexes[name].equals(indexes[names[0]]):
            raise InputError(
                f"{names[0]} and {name} have different pandas indexes, so their rows may not "
                "match. Align them, or pass .to_numpy() to match them by position."
            )


def spell(cell: Any) -> str | None:
    """Write a Python value as text that is cleaned just as the value itself would be."""
    if isinstance(cell, str):
        return str(cell) if cell.isascii() else cell.encode(errors="replace").decode()
    if cell is None:
        return None
    if type(cell) is int:
        return str(cell)
    if type(cell) is float:
        return _spell_float(cell)
    if isinstance(cell, bool | np.bool_):
        return "true" if cell else "false"
    if isinstance(cell, np.datetime64 | np.timedelta64):
        cell = cell.astype(f"{cell.dtype.kind}8[ms]").item()
    if isinstance(cell, datetime.timedelta):
        cell = int(cell.total_seconds())
    if isinstance(cell, decimal.Decimal):
        if cell.is_finite() and cell.adjusted() < 38 and cell == int(cell):
            return str(int(cell))  # it may be an id, with more digits than a float holds
        cell = math.nan if cell.is_nan() else float(cell)
    if isinstance(cell, np.float32 | np.float16):
        cell = float(str(cell))
    if isinstance(cell, float | np.floating):
        return _spell_float(float(cell))
    if isinstance(cell, bytes):
        return cell.decode(errors="replace")
    if isinstance(cell, datetime.datetime):
        return _spell_moment(cell)
    return None if cell is None else spell(str(cell))


def _spell_float(value: float) -> str:
    if value.is_integer() and abs(value) < 1e38:
        return str(int(value))
    text = repr(value)
    if not 1e-4 <= abs(value) < 1e38:  # Python and polars write exponents differently
        text = str(pl.Series([value]).cast(pl.String).item())
    # So that 1.234 is never read as 1234, and has no say in how text is read.
    return f"{text}e0" if "." in text and "e" not in text else text


def _spell_moment(moment: datetime.datetime) -> str:
    """Write a moment in UTC, to the second, and midnight as its date."""
    text = moment.isoformat()
    if text != "NaT" and moment.tzinfo and datetime.MINYEAR < moment.year < datetime.MAXYEAR:
        text = moment.astimezone(datetime.UTC).isoformat()
    return text[:19].removesuffix("T00:00:00")


def spell_label(label: Any) -> str | None:
    """Write a label that the caller names as a person would."""
    text = spell(label)
    return text.removesuffix("e0") if text and isinstance(label, float) else text


def holds_text(data: Any) -> bool:
    """Say whether the container itself, whatever its cells, is one for text."""
    kind = getattr(data, "dtype", getattr(data, "type", ""))
    return getattr(kind, "kind", "") == "U" or "str" in str(kind).lower()


def plain_column(column: pl.Series) -> pl.Series:
    """Store `column` as one of the types that cleaning knows."""
    kind = column.dtype
    if type(kind) in (pl.String, pl.Int64, pl.Float64):
        return column
    if isinstance(kind, pl.Decimal) and (kind.precision or 38) - kind.scale > 15:
        return spell_decimals(column.cast(pl.String))
    if kind.is_float() and kind != pl.Float64:  # 0.7 must not become 0.699999988
        return column.cast(pl.String).cast(pl.Float64)
    if kind.is_float() or kind.is_decimal():
        return column.cast(pl.Float64)
    if kind.is_integer() or kind in (pl.String, pl.Boolean):
        return column
    if kind in (pl.Date, pl.Datetime):
        return _plain_moments(column)
    if kind == pl.Duration:
        return column.dt.total_seconds()
    if kind in (pl.Categorical, pl.Enum, pl.Null, pl.Time):
        return column.cast(pl.String)
    return pl.Series(column.name, [spell(cell) for cell in column.to_list()], dtype=pl.String)


def spell_decimals(text: pl.Series) -> pl.Series:
    """Write decimal numbers as `spell` would. Floats would merge long ids."""
    return text.str.replace(r"\.0*$", "").str.replace(r"(\.[0-9]*[1-9])0*$", "${1}e0")


def _plain_moments(column: pl.Series) -> pl.Series:
    """Keep whole seconds in UTC. What lies outside the years 1 to 9999 becomes blank."""
    if isinstance(column.dtype, pl.Datetime):
        ticks = {"ms": 10**3, "us": 10**6, "ns": 10**9}[column.dtype.time_unit]
        seconds = column.to_physical() // ticks
    else:
        seconds = column.to_physical().cast(pl.Int64) * 86_400
    seconds = seconds.set(~seconds.is_between(*_CALENDAR).fill_null(False), None)
    return (seconds * 1_000).cast(pl.Datetime("ms"))


def _length(data: Any) -> int:
    if isinstance(data, Mapping):
        return 1 if records_in(data) else len(next(iter(data.values()), ()))
    return len(data) if hasattr(data, "__len__") else len(np.atleast_1d(data))


def _array(data: Any) -> Any:
    # numpy would turn every cell of a list into text because one cell is.
    return np.array(data, dtype=object) if isinstance(data, list | tuple) else np.asarray(data)


def _parts(data: Any, what: str) -> list[Any] | None:
    """Split `data` into its columns; None if it is a single column."""
    if hasattr(data, "tocsr"):
        raise InputError(f"{what} is a sparse matrix. Pass a dense table.")
    if isinstance(data, pl.LazyFrame):
        raise InputError(f"{what} is a lazy frame. Call .collect() on it first.")
    if isinstance(data, Mapping):
        return list(data.values())
    if isinstance(data, pl.DataFrame):
        return data.get_columns()
    if hasattr(data, "column_names"):
        return list(data.columns)
    if hasattr(data, "iloc"):
        return [column for _, column in data.items()] if data.ndim == 2 else None
    if isinstance(data, pl.Series) or _is_arrow(data):
        return None
    array = _array(data)
    if array.ndim not in (1, 2):
        raise InputError(f"{what} must be a column or a table with one row for each record.")
    return list(array.T) if array.ndim == 2 else None


def _is_arrow(data: Any) -> bool:
    return hasattr(type(data), "to_pylist")


def _table(parts: list[Any], names: list[str] | None, what: str, prefix: str) -> Table:
    names = names or [f"{prefix}{place}" for place in range(len(parts))]
    columns = [_column(part).alias(name) for part, name in zip(parts, names, strict=True)]
    if len({len(column) for column in columns}) > 1:
        raise InputError(f"The columns of {what} must have the same number of rows.")
    return Table.of(columns, what)


def _column(data: Any) -> pl.Series:
    if isinstance(data, pl.Series):
        return plain_column(data)
    if _is_arrow(data):
        return plain_column(pl.Series(data))
    if hasattr(data, "factorize") and not isinstance(data.dtype, np.dtype):
        if getattr(data.dtype, "storage", "") == "pyarrow" and holds_text(data):
            return plain_column(pl.Series(getattr(data, "array", data).__arrow_array__()))
        if (
            getattr(data.dtype, "numpy_dtype", None) == np.float32
        ):  # its cells would come as wider floats
            return _column(data.to_numpy(data.dtype.numpy_dtype, na_value=np.nan))
        codes, distinct = data.factorize()  # a blank gets -1, which picks the final None
        return pl.Series([*map(spell, distinct), None], dtype=pl.String).gather(codes)
    array = _array(data)
    if array.dtype.kind == "c":
        raise InputError("Complex data not supported.")
    if array.dtype.kind in "Mm":
        return plain_column(pl.Series(array.astype(f"{array.dtype.kind}8[ms]")))
    if array.dtype.kind in "biuf":
        wide = array.dtype.kind == "f" and array.dtype.itemsize > 8
        native = np.float64 if wide else array.dtype.newbyteorder("=")
        return plain_column(pl.Series(np.ascontiguousarray(array, dtype=native)))
    return _text_column(array)


def _text_column(array: Any) -> pl.Series:
    """Spell every cell. The shortcuts give the same result for the usual columns of groups."""
    if array.dtype.kind == "U" and len(common := np.unique(array[:1_000])) <= 12:
        codes = np.zeros(len(array), dtype=np.uint8)
        for code, value in enumerate(common):
            codes += (array == value) * np.uint8(code + 1)
        if codes.all():
            return pl.Series([None, *map(spell, common)], dtype=pl.String).gather(codes)
    cells = array.tolist()
    if set(map(type, cells)) <= {str, type(None)}:
        with contextlib.suppress(UnicodeError, TypeError):  # half of a surrogate pair
            return pl.Series(cells, dtype=pl.String)
    return pl.Series([spell(cell) for cell in cells], dtype=pl.String)
