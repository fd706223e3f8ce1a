import datetime

import numpy as np
import polars as pl
import pytest

from evenveil.tables.bins import Bins
from evenveil.tables.cells import BLANK, DATE, NUMBER, clean, identities, keys_of
from evenveil.tables.groups import Attribute, exact_values, in_order
from evenveil.tables.notation import Notation


def read(text, **notation):
    cells = clean(pl.Series([text], dtype=pl.String), Notation(**notation))
    code = int(cells.codes[0])
    return cells.words[code] if code >= 0 else None if code == BLANK else (code, cells.values[0])


def day(*parts):
    return (datetime.datetime(*parts) - datetime.datetime(1970, 1, 1)).total_seconds() / 86_400


NUMBERS = {
    " 42 ": 42,
    "+1e3": 1000,
    "1,5": 1.5,
    "1,234.50": 1234.5,
    "1.234,50": 1234.5,
    "1.234.567": 1234567,
    "1 234,5": 1234.5,
    "1\u00a0234": 1234,
    "1'234": 1234,
    "12,34,567": 1234567,
    "$1,200.00": 1200,
    "-€5": -5,
    "(300)": -300,
    "\u22127": -7,
    "15%": 0.15,
    "１２": 12,
    "TRUE": 1,
    "False": 0,
}
DATES = [
    "2024-03-15",
    "2024/3/15",
    "15.03.2024",
    "15/03/2024",
    "3/15/24",
    "15-Mar-24",
    "15mar,2024",
    "March 15th, 2024",
    "Fri, 15 March 2024",
    "2024-03-15T00:00:00Z",
    "2024-03-15 02:00+02:00",
    "3/15/2024 12:00 AM",
]


@pytest.mark.parametrize(("text", "value"), NUMBERS.items())
def test_numbers(text, value):
    assert read(text) == (NUMBER, value)


@pytest.mark.parametrize("text", DATES)
def test_dates(text):
    assert read(text) == (DATE, day(2024, 3, 15))


@pytest.mark.parametrize("text", [None, "", "  ", "?", " ?", "NA", "n/a", "#N/A", "NaN", "NULL"])
def test_blanks(text):
    assert read(text) is None


@pytest.mark.parametrize(
    ("text", "word"),
    [
        (" >50K. ", ">50k"),
        ("New  YORK", "new york"),
        ("None", "none"),
        ("2023-02-30", "2023-02-30"),
    ],
)
def test_words(text, word):
    assert read(text) == word


def test_the_notation_settles_only_ambiguous_cells():
    assert [read(t, decimal=".")[1] for t in ("1,234", "1.234", "1,5")] == [1234, 1.234, 1.5]
    assert [read(t, decimal=",")[1] for t in ("1,234", "1.234", "1.5")] == [1.234, 1234, 1.5]
    assert read("01/02/2024", dates="day-first") == (DATE, day(2024, 2, 1))
    assert read("01/02/2024", dates="month-first") == (DATE, day(2024, 1, 2))
    assert read("02/13/2024", dates="day-first") == (DATE, day(2024, 2, 13))


def test_equal_labels_share_a_key():
    assert set(keys_of(["1", "1.0", " +1", "01", "1,0", "True"])) == {"1"}
    assert len(set(keys_of(["9007199254740992", "9007199254740993"]))) == 2


def test_ids_ignore_case_and_spaces_but_keep_leading_zeros():
    codes = identities(pl.Series(["A7", " a7", "7", "7.0", "07", ""])).codes.tolist()
    assert codes[0] == codes[1] != codes[2] == codes[3] != codes[4]
    assert codes[5] == BLANK


def test_groups_merge_spellings_and_keep_a_slot_for_the_unknown():
    column = pl.Series(["Male", "male ", "Male", "FEMALE", "?", "other"])
    assert exact_values(column) == {"Male": 3, "FEMALE": 1, "other": 1}
    assert Attribute("sex", ("female", "male")).place(column).tolist() == [1, 1, 1, 0, 2, 2]
    assert in_order(["b", "10", "A", "9"]) == ("9", "10", "A", "b")


def test_bins_place_extremes_words_and_blanks():
    bins = Bins("age", "whole", np.array([18.0, 65.0]), ("refused",))
    cells = clean(pl.Series(["-inf", "18", "64", "1e300", "Refused", "odd", ""]), Notation())
    assert [bins.labels()[place] for place in bins.place(cells)] == [
        *("under 18", "18 to 64", "18 to 64", "65 or more"),
        *("refused", "(other)", "(blank)"),
    ]


def test_a_category_may_look_like_a_number_or_a_date():
    bins = Bins("plan", "category", np.empty(0), ("--5", "7", "10%", "2024-01-31"))
    cells = clean(pl.Series(["--5", "7.0", "10%", "31.01.2024", "8"]), Notation())
    assert bins.place(cells).tolist() == [0, 1, 2, 3, bins.other]
