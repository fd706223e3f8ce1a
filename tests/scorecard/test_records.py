"""A record is decided exactly as its row of a file is."""

import copy
import csv
import json
import pickle

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import evenveil as ev
from evenveil.tables.memo import FEW
from evenveil.tables.schema import Schema
from evenveil.tasks.model_files.predict import predict_file
from tests.records import AS_JSON, CELLS, CLEAN, KINDS, messy, model_of

assert len(AS_JSON) > FEW, "so that a file's rows take no shortcut"


def from_file(model, records, path):
    """Write the records as Python's own libraries do, above many others, and decide the file."""
    with path.open("w", encoding="utf-8", newline="") as file:
        if path.suffix == ".csv":
            writer = csv.DictWriter(file, CLEAN.columns)
            writer.writeheader()
            writer.writerows([*records, *AS_JSON])
        else:
            file.writelines(json.dumps(row, default=str) + "\n" for row in [*records, *AS_JSON])
    return predict_file(model._state.model, path, Schema(), None, True, print)[: len(records)]


def as_written(decided):
    return decided.cast({"decision": pl.String}).rows(named=True)


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=8)
@given(st.lists(messy(CELLS), min_size=3, max_size=9), st.sampled_from(["a.csv", "a.jsonl"]))
def test_records_are_read_as_a_file_is(tmp_path_factory, kind, records, name):
    model = model_of(kind)
    expected = as_written(from_file(model, records, tmp_path_factory.getbasetemp() / name))
    for _ in range(2):  # the second time, from memory
        alone = [model.decide(record, explain=True) for record in records]
        assert as_written(pl.concat(alone)) == expected
    assert as_written(model.decide(records, explain=True)) == expected


@pytest.mark.parametrize("kind", KINDS)
def test_one_row_of_any_container_is_decided_as_in_a_long_frame(kind):
    model = model_of(kind)
    expected = model.decide(CLEAN, explain=True)
    for row in range(8):
        one = CLEAN[row]
        frames = [one, one.to_pandas(), one.cast({pl.Date: pl.String}).to_pandas()]
        for given_as in [*frames, one.to_dicts()[0], frames[1].iloc[0].to_dict()]:
            assert model.decide(given_as, explain=True).equals(expected[row])
    assert model.predict(AS_JSON[:8]).tolist() == expected["decision"][:8].to_list()


def test_keys_match_in_any_case_and_order_and_a_lacking_one_is_blank():
    model, (first, second, third) = model_of("cut-offs"), AS_JSON[:3]
    shouted = {name.upper(): cell for name, cell in reversed(second.items())}
    lacking = {name: cell for name, cell in third.items() if name != "income"}
    decided = model.decide([first | {"note": "hello"}, shouted, lacking])
    assert decided.equals(model.decide([first, second, third | {"income": None}]))
    assert decided["flags"].to_list() == [None, None, "income: blank"]


@pytest.mark.parametrize("kind", KINDS)
def test_a_blank_record_gets_no_decision(kind, tmp_path):
    model, blank = model_of(kind), dict.fromkeys(CLEAN.columns, " ")
    decided = model.decide([blank, AS_JSON[0]], explain=True)
    assert as_written(decided) == as_written(
        from_file(model, [blank, AS_JSON[0]], tmp_path / "a.csv")
    )
    assert model.decide(blank).row(0) == (None, None, None, "the row is blank")


@pytest.mark.parametrize(
    ("record", "said"),
    [
        ({"rate": 1, "sex": "f", "age": 3}, "no column 'income'"),
        (AS_JSON[0] | {"city": ["Köln"]}, "'city' holds several"),
        (AS_JSON[0] | {"joined": "01/02/1990"}, "two ways"),
    ],
)
def test_a_bad_record_is_refused_by_name(record, said):
    with pytest.raises(ev.InputError, match=said):
        model_of("cut-offs").decide(record)


def test_deciding_leaves_no_trace_in_the_model(tmp_path):
    model = copy.deepcopy(model_of("cut-offs"))
    ev.save(model, tmp_path / "before")
    model.decide(AS_JSON[0] | {"city": "zanzibar"}, explain=True)
    ev.save(model, tmp_path / "after")
    assert (tmp_path / "before").read_bytes() == (tmp_path / "after").read_bytes()
    assert b"zanzibar" not in pickle.dumps(model)
