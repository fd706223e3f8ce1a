"""What a cell becomes depends on that cell and public values alone. Privacy rests on this."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from evenveil.tables.cells import BLANK, clean, identities, keys, spellings
from evenveil.tables.context import in_context
from evenveil.tables.frames import as_column
from evenveil.tables.io.files import open_table
from evenveil.tables.notation import DATE_ORDERS, DECIMAL_MARKS, Notation
from evenveil.tables.table import Receipt, Table
from evenveil.tables.votes import votes

PIECES = ["0", "1", "12", "13", "234", "2020", *".,-/ :$%(e", "jan", "inf", "nan", "?", "É"]
TEXT = st.one_of(
    st.none(),
    st.text(max_size=5),
    st.lists(st.sampled_from(PIECES), max_size=6).map("".join),
    st.sampled_from(["1.234", "1,234", "1.234.567", "1,5", "1/2/2020", "13/1/2020", "1jan,2020"]),
)
NOTATIONS = st.builds(
    Notation, st.sampled_from([None, *DECIMAL_MARKS]), st.sampled_from([None, *DATE_ORDERS])
)
MOMENTS = {"min_value": datetime.datetime(1700, 1, 1), "max_value": datetime.datetime(2200, 1, 1)}
TYPED = {
    "integers": st.integers(-(2**53), 2**53),
    "floats": st.floats() | st.sampled_from([1.234, 1e-7, 1e-5, 1e22, -0.0]),
    "booleans": st.booleans(),
    "dates": st.datetimes(**MOMENTS).map(datetime.datetime.date),
    "moments": st.datetimes(**MOMENTS),
    "zoned": st.datetimes(**MOMENTS, timezones=st.just(datetime.UTC)),
    "spans": st.integers(-(10**6), 10**6).map(lambda seconds: datetime.timedelta(seconds=seconds)),
    "decimals": st.decimals(-1000, 1000, places=3),
    "text": TEXT,
}


def readings(column, notation):
    """Everything that is ever read from each cell."""
    cells = clean(column, notation)
    cleaned = [
        cells.words[code] if code >= 0 else None if code == BLANK else (code, value)
        for code, value in zip(cells.codes.tolist(), cells.values.tolist(), strict=True)
    ]
    named = [
        [None if code == BLANK else found.names[code] for code in found.codes.tolist()]
        for found in (keys(column), identities(column), spellings(column))
    ]
    ballots = [ballot.tolist() for ballot in votes(Table.of([column]), [column.name])]
    return list(zip(cleaned, *named, *ballots, strict=True))


@given(st.lists(TEXT, min_size=2, max_size=5), NOTATIONS)
@example(["1jan,2020", "2020-01-01"], Notation())
@example(["1.234.567", "a,b"], Notation())
def test_a_cell_reads_the_same_alone_as_in_any_column(cells, notation):
    together = readings(as_column(cells, "x"), notation)
    assert together == [readings(as_column([cell], "x"), notation)[0] for cell in cells]


@pytest.mark.parametrize("kind", TYPED)
@given(st.data(), NOTATIONS)
def test_a_cell_reads_the_same_in_any_container(kind, data, notation):
    """One odd cell is enough to change how a library stores a whole column."""
    cells = data.draw(st.lists(TYPED[kind], min_size=1, max_size=4))
    containers = [
        pd.Series(cells),
        pd.Series([*cells, None]),
        pd.Series([*cells, "odd"]),
        pd.Series(cells).convert_dtypes() if kind != "floats" else pd.array(cells, "Float64"),
        pl.Series([*cells, None]),
        pa.array([*cells, None]),
        np.array(cells, dtype=object if kind == "text" else None),
    ]
    expected = readings(as_column(cells, "x"), notation)
    columns = []
    for container in containers:
        column = as_column(container, "x")[: len(cells)]
        if not any(column.equals(seen, check_dtypes=True) for seen in columns):
            columns.append(column)
            assert readings(column, notation) == expected, container


def rows_of(path, content, **options):
    path.write_bytes(content)
    return open_table(path, ["sex", "y"], private=True, **options).read(Receipt()).frame.rows()


LINES = st.lists(
    st.sampled_from([b",", b";", b"\t", b'"', b" ", b"1", b"sex", b"y", b"\xff", b"\0"]), max_size=9
).map(b"".join)


@pytest.mark.parametrize("separator", [b",", b";"])
@given(line=LINES, place=st.integers(0, 3))
@example(line=b"1,sex,y,1", place=1)
@example(line=b'"1', place=0)
def test_one_odd_line_changes_no_other_row(tmp_path_factory, separator, line, place):
    path = tmp_path_factory.getbasetemp() / "odd.csv"
    header, *rows = [
        text.replace(b",", separator) + b"\n"
        for text in (b"a,sex,y", b'7,"f",no', b'"8",m,yes', b"9,f,no")
    ]
    before = rows_of(path, header + b"".join(rows))
    after = rows_of(path, header + b"".join([*rows[:place], line + b"\n", *rows[place:]]))
    assert len(before) == 3
    assert before in (after, after[:place] + after[place + 1 :])


def test_a_date_does_not_change_how_a_percentage_is_read():
    extent = (1e7, 2e7, 3e7)
    alone, beside = (
        in_context(clean(pl.Series(cells), Notation()), False, extent).values[0]
        for cells in (["45%"], ["45%", "2024-01-31"])
    )
    assert alone == beside == 45
