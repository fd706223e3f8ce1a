import tomllib
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evenveil import InputError, Schema
from evenveil.tables.draft import draft_schema
from evenveil.tables.notation import Notation
from evenveil.tables.schema import DAYS, MAX_BYTES, Column

SAMPLE = Path(__file__).parents[1] / "samples" / "schema-1.toml"


def test_the_sample_of_format_2_has_reason_codes():
    schema = Schema.load(SAMPLE.with_name("schema-2.toml"))
    assert [column.reason for column in schema.columns] == ["R01", None]
    assert (schema.to_dict()["format"], Schema.load(SAMPLE).to_dict()["format"]) == (2, 1)


def test_the_sample_of_format_1_still_loads():
    columns = (
        Column("age", "whole", 18, 100, ("refused",)),
        Column("income", "number", 0, 250_000.5),
        Column("joined", "date", 10_957, 22_279),
        Column("sex", "category", categories=("female", "male")),
        Column("phone", "ignore"),
        Column("repaid"),
    )
    assert Schema.load(SAMPLE) == Schema(columns, True, False, ";", Notation(",", "day-first"))


@st.composite
def columns(draw):
    name = draw(st.text(min_size=1, max_size=8).filter(str.strip))
    kind = draw(st.sampled_from([None, "ignore", "category", "number", "whole", "date"]))
    if kind == "category":
        names = st.sampled_from(["a", 'B "b"', "é\n", "7", "\\", "true"])
        return Column(name, kind, categories=tuple(draw(st.lists(names, unique=True))))
    if kind in (None, "ignore"):
        return Column(name, kind)
    bound = st.floats(-1e30, 1e30) if kind == "number" else st.integers(*DAYS).map(float)
    return Column(name, kind, *sorted([draw(bound), draw(bound)]))


@given(st.lists(columns(), min_size=1, max_size=4, unique_by=lambda c: c.name), st.booleans())
def test_a_schema_survives_being_written(described, public):
    schema = Schema(tuple(described), public, False, "\t", Notation(",", "day-first"))
    assert Schema.from_dict(tomllib.loads(schema.to_toml())) == schema


COLUMN = '[[columns]]\nname = "a"\n'


def test_a_type_follows_from_what_is_declared():
    entries = ["low = 2000-01-01\nhigh = 2001-01-01", "low = 0\nhigh = 1", "categories = [1]"]
    found = [Schema.from_dict(tomllib.loads(COLUMN + entry)).column("A").type for entry in entries]
    assert found == ["date", "number", "category"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("public = tru", "line 1"),
        ('public = "false"', "right kind"),
        ("pubic = true", "Did you mean 'public'"),
        ("format = 3", "Upgrade"),
        ("header = false", "list every column"),
        ('decimal = ";"', "decimal must be"),
        ('separator = "::"', "separator must be"),
        ("columns = [1]", "must be a table"),
        (COLUMN * 2, "name of its own"),
        (COLUMN + 'type = "text"', "use one of"),
        (COLUMN + "low = 1", "both low and high"),
        (COLUMN + "low = 2\nhigh = 1", "no greater"),
        (COLUMN + "low = nan\nhigh = inf", "finite"),
        (COLUMN + 'type = "date"\nlow = 0\nhigh = 20240131', "dates as its bounds"),
        (COLUMN + 'categories = ["Yes", "yes "]', "listed twice"),
        (COLUMN + 'categories = [["a", "b"]]', "plain list"),
        (COLUMN + f"categories = {list(range(501))}", "limit of 500"),
        ("a = " + "[" * 5000, "Cannot use"),
        ("#" * (MAX_BYTES + 1), "limit"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_bad_schema_gets_a_message_that_names_the_cause(tmp_path, text, cause):
    (tmp_path / "s.toml").write_text(text + "\n")
    with pytest.raises(InputError, match=cause):
        Schema.load(tmp_path / "s.toml")


def test_a_draft_is_not_public_and_leaves_out_what_is_rare(tmp_path):
    rows = [f"{20 + n % 47},{'ab'[n % 2]},user{n}" for n in range(200)]
    (tmp_path / "t.csv").write_text("\n".join(["age,job,login", *rows, "987654,astronaut,x\n"]))
    draft = draft_schema(tmp_path / "t.csv", None, [], print)
    assert not draft.public
    assert draft.columns == (
        Column("age", "whole", 20, 70),
        Column("job", "category", categories=("a", "b")),
        Column("login", "ignore"),
    )


def test_a_draft_copes_with_dates_at_the_ends_of_the_calendar(tmp_path):
    (tmp_path / "t.csv").write_text("id,until\na,0001-01-01\nb,9999-12-31\n")
    draft = draft_schema(tmp_path / "t.csv", None, [], print)
    assert "low = 0001-01-01\nhigh = 9999-12-31" in draft.to_toml()
