"""Types, ranges, categories, labels and groups, found with no schema."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize

import evenveil as ev
from evenveil import InputError
from evenveil.privacy.discovery import grid
from evenveil.privacy.discovery.columns import discover_columns
from evenveil.privacy.discovery.domains import (
    MAX_INTERSECTIONS,
    count_rows,
    discover_domains,
    discover_notation,
)
from evenveil.tables.cells import clean
from evenveil.tables.notation import Notation
from evenveil.tables.schema import Column
from evenveil.tables.table import Table
from tests.privacy.oracle import budget

ROWS = 20_000
SEED = ev.InsecureSeed(0)
NOTHING = ev.Schema(public=True)


def draw(law, *arguments):
    return getattr(np.random.default_rng(0), law)(*arguments, size=ROWS)


def sketch_of(values, declared=None):
    cells = clean(pl.Series(values), Notation())
    (histogram,) = discover_columns(budget(noise=SEED), [cells], [declared or Column("a")], ROWS)
    return histogram, cells


def table_of(**columns):
    return Table.of([pl.Series(name, values) for name, values in columns.items()])


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        (draw("integers", 18, 90), "whole"),
        (draw("integers", 1990, 2025), "whole"),
        (draw("normal", 0, 1), "number"),
        (draw("normal", -5e-4, 1e-4), "number"),
        (draw("lognormal", 20, 2), "number"),
        (draw("integers", 18, 90).astype(str), "whole"),
        (draw("integers", 15_000, 19_000).astype("M8[D]").astype(str), "date"),
    ],
)
def test_types_and_ranges_are_found(values, kind):
    histogram, cells = sketch_of(values)
    assert histogram.type == kind
    low, high = np.quantile(cells.values, [0.02, 0.98])
    assert histogram.bounds[0] <= low < high <= histogram.bounds[-1]
    rows = np.bincount(histogram.bins.place(cells), minlength=len(histogram.rows))
    assert rows.max() < ROWS / 3
    assert np.abs(histogram.rows - rows).sum() < 0.1 * ROWS


def test_common_categories_are_named_and_rare_ones_pooled():
    values = np.repeat(["Nurse", " nurse", "clerk", "pilot", "abbot"], [6000, 3000, 9997, 1000, 3])
    histogram, _ = sketch_of(values)
    assert (histogram.type, histogram.categories) == ("category", ("clerk", "nurse", "pilot"))


def test_a_few_words_do_not_turn_numbers_into_categories():
    values = draw("integers", 18, 90).astype(str)
    values[:3], values[3:2000] = ["old", "2020-01-01", "1e300"], "refused"
    histogram, _ = sketch_of(values)
    assert (histogram.type, histogram.categories) == ("whole", ("refused",))
    assert histogram.bounds[-1] < 1e6


@pytest.mark.parametrize("values", [[f"name{n}" for n in range(ROWS)], [""] * ROWS])
def test_a_column_that_no_rows_agree_on_is_left_out(values):
    assert sketch_of(values)[0] is None


def test_declared_categories_are_kept_whatever_the_rows_hold():
    declared = Column("a", "category", categories=("abbot", "clerk"))
    assert sketch_of(["nurse"] * ROWS, declared)[0].categories == ("abbot", "clerk")


def test_labels_and_groups_are_named_as_most_rows_spell_them():
    table = table_of(
        y=np.repeat(["Yes", "yes.", "No", "Perhaps"], [8000, 10, 11_989, 1]),
        sex=np.repeat(["Male", "MALE", "Female", "Other"], [9000, 1000, 9998, 2]),
    )
    labels, groups = discover_domains(budget(noise=SEED), table, ["y"], ["sex"], NOTHING, ROWS, 0.1)
    assert labels == [["No", "Yes"]]
    assert groups[0].groups == ("Female", "Male")


def test_too_many_intersections_are_pooled():
    rng = np.random.default_rng(0)
    table = table_of(a=rng.integers(30, size=ROWS), b=rng.integers(30, size=ROWS))
    _, groups = discover_domains(budget(10, noise=SEED), table, [], ["a", "b"], NOTHING, ROWS, 0.1)
    assert 0.9 * MAX_INTERSECTIONS <= groups[0].n_groups * groups[1].n_groups <= MAX_INTERSECTIONS


def test_many_rows_settle_the_notation_and_one_does_not():
    def discovered(clear):
        table = table_of(
            a=np.repeat(["1,5", "1,234"], [clear, ROWS - clear]),
            b=np.repeat(["13/02/2024", "01/02/2024"], [clear, ROWS - clear]),
        )
        return discover_notation(budget(noise=SEED), table, ["a", "b"], Notation(), ROWS)

    assert discovered(5000) == Notation(",", "day-first")
    with pytest.raises(InputError, match="--decimal"):
        discovered(1)


@pytest.mark.parametrize(("unusable", "said"), [(1, 0), (5000, 1)])
def test_only_many_unusable_rows_are_mentioned(unusable, said):
    notes = []
    rows = count_rows(
        budget(noise=SEED),
        table_of(a=np.zeros(ROWS)),
        np.arange(ROWS) >= unusable,
        notes.append,
        "why",
    )
    assert rows == pytest.approx(ROWS - unusable, abs=400)
    assert len(notes) == said


@given(st.lists(st.floats(-100, 100), min_size=1, max_size=8), st.floats(1, 300))
def test_plausible_counts_are_the_nearest_possible_ones(noisy, total):
    noisy = np.array(noisy)
    shift = optimize.brentq(lambda s: np.maximum(noisy - s, 0).sum() - total, -500, 500)
    assert grid.plausible(noisy, total) == pytest.approx(np.maximum(noisy - shift, 0), abs=1e-6)
