import polars as pl
import pytest

from evenveil import InputError
from evenveil._base.errors import refuse
from evenveil.tables.notation import Notation
from evenveil.tables.table import Header, Table
from evenveil.tables.votes import exact_notation


def settled(cells, separator="\t", known=Notation(), fallback=Notation()):
    table = Table(Header(["x"]), pl.DataFrame({"x": cells}), separator)
    return exact_notation(table, ["x"], known, refuse, fallback)


@pytest.mark.parametrize(
    ("cells", "separator", "expected"),
    [
        (["1,234", "2,5"], "\t", Notation(",")),
        (["1,234", "2.5"], "\t", Notation(".")),
        (["1.234", "1.234.567"], "\t", Notation(",")),
        (["1,234"], ",", Notation(".")),
        (["1,234"], ";", Notation(",")),
        (["01/02/2024", "13/02/2024"], ",", Notation(dates="day-first")),
        (["01/02/2024", "02/13/2024"], ",", Notation(dates="month-first")),
        (["12", "2024-01-02"], ",", Notation()),
    ],
)
def test_unambiguous_cells_settle_the_rest(cells, separator, expected):
    assert settled(cells, separator) == expected


@pytest.mark.parametrize(
    ("cells", "separator", "fix"),
    [(["1,234"], "\t", "decimal ="), (["1.234"], ";", "decimal ="), (["1/2/24"], ",", "dates =")],
)
def test_what_nothing_settles_is_refused_with_the_fix(cells, separator, fix):
    with pytest.raises(InputError, match=fix):
        settled(cells, separator)


def test_a_schema_outranks_the_rows_and_the_rows_outrank_the_fallback():
    assert settled(["2,5"], known=Notation(".")).decimal == "."
    assert settled(["2,5"], fallback=Notation(".")).decimal == ","
    assert settled(["1,234"], fallback=Notation(".")).decimal == "."
