import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

from evenveil import InputError
from evenveil.tables.cells import BLANK, DATE, clean, keys
from evenveil.tables.frames import as_column, as_table, check_aligned
from evenveil.tables.notation import Notation


@pytest.mark.parametrize("make", [dict, pd.DataFrame, pl.DataFrame, pa.table])
def test_frames_keep_their_names_and_values(make):
    table = as_table(make({"sex": ["f", None], "age": [30, 41]}), "X")
    assert table.header.names == ["sex", "age"]
    assert table["sex"].to_list() == ["f", None]
    assert clean(table["age"], Notation()).values.tolist() == [30, 41]


def test_unnamed_and_repeated_columns_get_names():
    assert as_table(np.zeros((1, 2)), "X").header.names == ["x0", "x1"]
    assert as_table(pd.DataFrame([[1, 2]], columns=["a", "a"]), "X").header.names == ["a", "a (2)"]


def test_a_date_beyond_the_calendar_is_blank_and_breaks_nothing():
    column = as_column(pl.Series([0, 2**62]).cast(pl.Datetime("ms")), "x")
    assert clean(column, Notation()).codes.tolist() == [DATE, BLANK]
    assert keys(column).names.to_list() == ["1970-01-01"]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ([1, 2], "1D"),
        (sparse.eye(2), "sparse"),
        (pl.LazyFrame({"a": [1]}), "collect"),
        ({"a": [1], "b": [1, 2]}, "same number of rows"),
        (np.zeros((1, 2001)), "limit"),
    ],
)
def test_what_is_no_table_is_refused(data, cause):
    with pytest.raises(InputError, match=cause):
        as_table(data, "X")


def test_inputs_that_may_not_match_row_for_row_are_refused():
    with pytest.raises(InputError, match="same number"):
        check_aligned(y=[1], groups=[1, 2])
    with pytest.raises(InputError, match="indexes"):
        check_aligned(y=pd.Series([1, 0]), groups=pd.Series(["a", "b"], index=[1, 0]))
