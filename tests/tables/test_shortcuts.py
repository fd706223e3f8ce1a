"""Few rows, many rows and compact columns take different roads, which must end alike.

Otherwise the number of rows, or what was read before, would change how a cell is read.
"""

import gc
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from evenveil.tables import compact
from evenveil.tables.bins import intervals_of
from evenveil.tables.cells import clean, keys, spellings
from evenveil.tables.condition import conditions
from evenveil.tables.groups import UNNAMED, Attribute
from evenveil.tables.memo import FEW, Memo, once_each
from evenveil.tables.notation import EITHER, Notation
from evenveil.tables.repeats import common_rows
from evenveil.tables.table import FIRST_MARK, Table
from evenveil.tables.votes import Spellings

PIECES = ["0", "1", "12", "13", "234", "2020", "e0", "usd", "jan", "Inf", "É", *".,-/ $%(\n\x1c"]
TEXT = st.one_of(
    st.none(),
    st.text(max_size=4),
    st.lists(st.sampled_from(PIECES), max_size=6).map("".join),
    st.from_regex(r"-?[0-9]{1,17}([.,][0-9]{1,21}(e0)?)?", fullmatch=True),
    st.from_regex(r"[0-3][0-9]{3}-[01][0-9]-[0-3][0-9]", fullmatch=True),
    st.from_regex(r"[01]?[0-9][-/][01]?[0-9][-/](20)?[0-9]{2}", fullmatch=True),
)
NOTATIONS = st.builds(
    Notation,
    st.sampled_from([None, ".", ",", EITHER]),
    st.sampled_from([None, "day-first"]),
    st.sampled_from([1, 2]),
)
GROUPS = Attribute("x", ("1", "Jan", UNNAMED), pooled=True)


def readings(column, notation):
    """All that is read from each cell, and the words that the column holds."""
    table, cells = Table.of([column]), clean(column, notation)
    short = np.zeros(len(column), bool) if cells.abridged is None else cells.abridged
    named = [keys(column), spellings(column)]
    parts = [cells.codes, cells.values, short, *(each.codes for each in named)]
    parts += [*vars(Spellings.of(table, ["x"])).values(), conditions(table), GROUPS.place(column)]
    words = [cells.words.to_list(), *(each.names.to_list() for each in named)]
    return [list(map(repr, part.tolist())) for part in parts], words


@given(st.lists(TEXT, min_size=1, max_size=30), NOTATIONS)
@example(["1.234", "-0", "007", "1.5", "2021-02-29", "2020-02-29", "nan", "NA"], Notation(","))
@example(["1/1/2020", "1/2/20", "45%", "USD 1,5", f"a{chr(FIRST_MARK)}", "1,234"], Notation())
def test_text_is_read_alike_on_every_road(cells, notation):
    few = pl.Series("x", cells, dtype=pl.String)
    many = pl.concat([few] * (FEW + 1), rechunk=True)
    parts, words = readings(many, notation)
    packed = compact.compacted([Table.of([many[:5]]), Table.of([many[5:]])])["x"]
    assert compact.is_compact(packed)
    assert readings(packed, notation) == (parts, words)
    expected = [part[: len(cells)] for part in parts], words
    for column in (few, few, packed[: len(cells)]):  # the second time, from memory
        assert readings(column, notation) == expected
    for place, cell in enumerate(cells):  # no other cell sends it to the rules
        alone = clean(few[place : place + 1], notation)
        assert repr(alone.values.item()) == parts[1][place], cell
        assert min(alone.codes.item(), 0) == min(int(parts[0][place]), 0), cell


@given(st.lists(TEXT, min_size=1, max_size=30), NOTATIONS, st.sampled_from([0, FEW]))
@example(["1.234", "0.123", "1234.567", "-0", "0.5", "0", None, "1e3", "45%"], Notation(","), FEW)
def test_a_split_column_is_cleaned_and_votes_as_its_text(cells, notation, more):
    numbers = [f"{n}.25" for n in range(1 + more)]
    plain = Table.of([pl.Series("x", [*numbers, *cells], dtype=pl.String)])
    first = np.arange(len(plain)) < len(numbers)
    split = compact.compacted([plain.rows(first), plain.rows(~first)], ["x"])
    assert compact.is_split(split["x"])

    def read(table):
        table = replace(table, separator=",").rows(np.arange(1, len(table)))
        found = clean(table["x"], notation)
        parts = [found.codes, found.values, found.words, conditions(table)]
        parts += [*vars(Spellings.of(table, ["x"])).values(), np.array(found.abridged)]
        return [repr(np.array(part).tolist()) for part in parts]

    assert read(split) == read(plain)


def test_a_compact_column_forgets_the_rows_that_were_dropped():
    table = compact.compacted([Table.of([pl.Series("x", ["rare", *["common"] * 2 * FEW])])])
    column = table.rows(np.arange(len(table)) > 0)["x"]
    assert clean(column, Notation()).words.to_list() == keys(column).names.to_list() == ["common"]


def test_a_column_whose_cells_all_differ_stays_plain(monkeypatch):
    monkeypatch.setattr(compact, "_ANYHOW", 150)
    frame = pl.select(id=pl.int_range(400).cast(pl.String), city=pl.lit("Oslo"), n=pl.lit(1))
    table = compact.compacted(Table.of(part.get_columns()) for part in frame.iter_slices(100))
    assert [compact.is_compact(column) for column in table.frame] == [False, True, False]
    assert table.frame.rows() == frame.rows()


@pytest.mark.parametrize("count", [0, 1, 2, 7, 8, 300])
def test_intervals_are_those_of_numpy(count):
    values = np.append(np.random.default_rng(count).normal(size=70_000), [np.inf, -np.inf, -0.0])
    edges = np.sort(values[:count])
    assert np.array_equal(intervals_of(edges, values), edges.searchsorted(values, side="right"))


@pytest.mark.parametrize("rare", [[], ["seldom", None, ""]])
def test_common_rows_and_the_rest_are_all_the_rows(rare):
    rng, rows = np.random.default_rng(0), 60_000
    frame = pl.DataFrame(
        {
            "group": [*rare, *rng.choice(["a", "b", "B"], rows - len(rare))],
            "label": pl.Series(rng.integers(3, size=rows)).replace(2, None),
            "decision": rng.choice([0.0, 1.0, np.nan], rows),
            "flag": rng.random(rows) < 0.5,
        }
    )
    common, others = common_rows(frame, "rows")
    rest = others.group_by(pl.all()).agg(rows=pl.len().cast(pl.Int64))
    expected = frame.group_by(pl.all()).agg(rows=pl.len().cast(pl.Int64))
    assert pl.concat([common, rest]).sort(pl.all()).equals(expected.sort(pl.all()))
    assert others.height <= len(rare)


def test_memory_is_bounded_and_ends_with_its_owner():
    memo = Memo(3)
    for cell in ["a", "b", "c", "d", "long" * 100]:
        memo.keep([cell], [1])
    assert [memo.get(cell) for cell in ["a", "d", "long" * 100]] == [None, 1, None]
    mark = once_each(lambda notation: notation.decimal)
    for decimal in [".", ","] * 3:  # a new object may take a dead one's address
        assert mark(replace(Notation(), decimal=decimal)) == decimal
        gc.collect(0)
