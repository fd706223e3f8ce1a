"""Encodings, workbooks and the other formats, as users really have them."""

import datetime
import io
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter

from evenveil import InputError, Schema
from evenveil.tables.cells import clean
from evenveil.tables.io.files import open_table
from evenveil.tables.notation import Notation
from evenveil.tables.schema import Reading
from evenveil.tables.table import Receipt

AUDIT = ["--sensitive", "group", "--prediction", "hired", "--json"]


def hires(*groups):
    rows = [(name, int(i < size * rate)) for name, size, rate in groups for i in range(size)]
    return pd.DataFrame(rows, columns=["group", "hired"])


def gap(result):
    return result.json["attributes"][0]["gaps"]["demographic_parity"]["value"]


@pytest.mark.parametrize("privacy", [[], ["--epsilon", 3]])
@pytest.mark.parametrize(
    ("encoding", "names"), [("cp1251", "МЖ"), ("gbk", ["汉族", "回族"]), ("utf-16", "МЖ")]
)
def test_text_in_another_encoding_is_refused_until_it_is_named(cli, encoding, names, privacy):
    table = hires((names[0], 3000, 0.7), (names[1], 3000, 0.3))
    table.to_csv("t.csv", index=False, encoding=encoding)
    refused = cli("audit", "t.csv", *AUDIT, *privacy)
    assert (refused.status, "--encoding" in refused.err) == (2, True)
    read = cli("audit", "t.csv", *AUDIT, *privacy, "--encoding", encoding)
    assert gap(read) == pytest.approx(0.4, abs=0.03)
    assert {g["group"][0] for g in read.json["attributes"][0]["groups"]} == set(names)


def test_a_private_run_keeps_a_few_undecodable_values_apart(tmp_path):
    (tmp_path / "t.csv").write_bytes("sex,y\nМ,1\nЖ,1\n".encode("cp1251"))
    table = open_table(tmp_path / "t.csv", ["sex"], private=True).read(Receipt())
    assert table["sex"].n_unique() == 2


def test_names_that_differ_only_in_unicode_form_are_one(cli):
    table = hires(("Ma\u0304ori", 50, 0.2), ("M\u0101ori", 50, 0.6), ("other", 100, 0.4))
    table.rename(columns={"group": "Ge\u0301nero"}).to_csv("t.csv", index=False)
    assert gap(cli("audit", "t.csv", "--sensitive", "G\u00e9nero", *AUDIT[2:])) == 0


@pytest.mark.parametrize("hidden", [False, True])
def test_two_sheets_with_the_same_columns_need_a_choice(cli, hidden):
    with pd.ExcelWriter("t.xlsx", engine="xlsxwriter") as book:
        hires(("f", 40, 0.5), ("m", 40, 0.5)).to_excel(book, sheet_name="2023", index=False)
        hires(("f", 40, 0.1), ("m", 40, 0.9)).to_excel(book, sheet_name="2024", index=False)
        if hidden:
            book.sheets["2024"].activate()
            book.sheets["2023"].hide()
    assert "--sheet" in cli("audit", "t.xlsx", *AUDIT).err
    assert gap(cli("audit", "t.xlsx", *AUDIT, "--sheet", "2024")) == pytest.approx(0.8)
    assert "no sheet '2025'" in cli("audit", "t.xlsx", *AUDIT, "--sheet", "2025").err


def test_a_far_cell_is_refused_before_it_takes_the_memory(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column(0, 0, ["y", 1])
        sheet.write(1_048_575, 16_383, "x")
    with pytest.raises(InputError, match="stray cell"):
        open_table(tmp_path / "t.xlsx", ["y"])


TYPED = pd.DataFrame(
    {
        "rate": np.array([1.125, 0.7, np.nan], dtype=np.float32),
        "day": [datetime.date(2024, 2, 1), datetime.date(1955, 7, 10), datetime.date(1970, 1, 1)],
        "town": ["Köln", "Bern", "Köln"],
    }
)


def write_stats(name):
    def write(path):
        pyreadstat = pytest.importorskip("pyreadstat")
        getattr(pyreadstat, name)(TYPED.assign(rate=[1.125, 0.7, np.nan]), str(path))

    return write


def write_zip(path):
    content = io.BytesIO()
    pl.from_pandas(TYPED).write_parquet(content)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("export/t.parquet", content.getvalue())
        archive.writestr("__MACOSX/._t.parquet", "")


WRITERS = {
    "t.dta": lambda path: TYPED.astype({"day": "datetime64[ns]"}).to_stata(
        path, write_index=False, convert_dates={"day": "td"}, version=118
    ),
    "t.sav": write_stats("write_sav"),
    "t.xpt": write_stats("write_xport"),
    "t.feather": TYPED.to_feather,
    "t.jsonl": pl.from_pandas(TYPED).write_ndjson,
    "t.jsonl.gz": lambda path: pl.from_pandas(TYPED).write_ndjson(path, compression="gzip"),
    "t.xlsx": lambda path: TYPED.assign(rate=[1.125, 0.7, None]).to_excel(path, index=False),
    "t.zip": write_zip,
}


@pytest.mark.parametrize("private", [False, True])
@pytest.mark.parametrize("name", WRITERS)
def test_typed_cells_are_never_read_again_as_text(tmp_path, name, private):
    WRITERS[name](tmp_path / name)
    table = open_table(tmp_path / name, ["rate"], private=private).read(Receipt())
    contrary = Notation(",", "day-first")
    np.testing.assert_array_equal(clean(table["rate"], contrary).values, [1.125, 0.7, np.nan])
    assert clean(table["day"], contrary).values.tolist() == [19_754, -5_289, 0]
    assert table["town"].to_list() == list(TYPED["town"])


def test_coded_values_are_read_as_their_labels(tmp_path):
    pyreadstat = pytest.importorskip("pyreadstat")
    labels = {"sex": {1: "female", 2: "male"}}
    codes = pd.DataFrame({"sex": [1.0, 2.0, 9.0]})
    pyreadstat.write_sav(codes, str(tmp_path / "t.sav"), variable_value_labels=labels)
    assert open_table(tmp_path / "t.sav").read()["sex"].to_list() == ["female", "male", "9"]


def test_a_zip_of_several_tables_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "t.zip", "w") as archive:
        archive.writestr("a.csv", "y\n1\n")
        archive.writestr("b.csv", "y\n0\n")
    with pytest.raises(InputError, match=r"'a\.csv', 'b\.csv'"):
        open_table(tmp_path / "t.zip")


def test_one_record_names_no_column_of_a_private_run(tmp_path):
    (tmp_path / "t.jsonl").write_text('{"secret": 1, "y": 0}\n' + '{"y": 1, "a": 2}\n' * 9)
    table = open_table(tmp_path / "t.jsonl", ["y"], private=True).read(Receipt())
    assert (table.header.names, len(table)) == (["a", "y"], 10)


@pytest.mark.parametrize("tail", ["41,", '41,"m'])
def test_a_short_last_line_stops_only_an_exact_run(tmp_path, tail):
    (tmp_path / "t.csv").write_text(f"age,sex,y\n30,f,no\n{tail}")
    with pytest.raises(InputError, match="cut off"):
        open_table(tmp_path / "t.csv", ["y"]).read()
    assert len(open_table(tmp_path / "t.csv", ["y"], private=True).read(Receipt())) == 2


@pytest.mark.parametrize("between", [0, 50])
def test_an_open_quote_swallows_no_row(tmp_path, between):
    path = tmp_path / "t.csv"
    path.write_text('sex,y,note\nf,1,"see file\n' + "m,0,ok\n" * between + 'f,0,6 ft 2"\n')
    with pytest.raises(InputError, match=r"Row 1 .* opens a quote"):
        open_table(path, ["y"]).read()
    assert open_table(path, ["y"], private=True).read(Receipt())["y"].count() == between + 2
    assert len(open_table(path, ["y"], Schema(reading=Reading(multiline=True))).read()) == 1


def test_many_cells_of_several_lines_stop_a_private_run_until_a_schema_allows_them(cli, tmp_path):
    table = hires(("f", 2000, 0.2), ("m", 2000, 0.6))
    table.insert(1, "address", "1 High Street,\nLeeds")
    table.to_csv("t.csv", index=False)
    (tmp_path / "s.toml").write_text("public = true\nmultiline = true\n")
    assert gap(cli("audit", "t.csv", *AUDIT)) == pytest.approx(0.4)
    private = ["audit", "t.csv", *AUDIT, "--epsilon", 5]
    assert "multiline = true" in cli(*private).err
    assert gap(cli(*private, "--schema", "s.toml")) == pytest.approx(0.4, abs=0.03)


def test_a_total_that_is_a_category_is_no_row_of_totals(tmp_path):
    (tmp_path / "t.csv").write_text("loss,y\nTotal,1\nPartial,0\nTotal,1\n")
    assert len(open_table(tmp_path / "t.csv", ["y"]).read()) == 3


def test_private_rows_cannot_be_read_without_a_receipt(tmp_path):
    (tmp_path / "t.csv").write_text("sex,y\nf,1\n")
    with pytest.raises(RuntimeError, match="paid"):
        open_table(tmp_path / "t.csv", ["y"], private=True).read()


def private_rows(path, needed):
    return open_table(path, needed, private=True).read(Receipt()).frame


def test_records_with_different_keys_need_a_schema_in_a_private_run(tmp_path):
    (tmp_path / "t.jsonl").write_text('{"y": 1}\n{"y": 0, "debt": 2}\n' * 9)
    with pytest.raises(InputError, match="--schema"):
        private_rows(tmp_path / "t.jsonl", ["y"])


def test_one_impossible_cell_does_not_stop_a_private_run(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column(2, 1, ["y", 1, 0, 1])
        sheet.write(4, 2, 1e10, book.add_format({"num_format": "[h]:mm:ss"}))
    assert private_rows(tmp_path / "t.xlsx", ["y"])["y"].to_list() == ["1", "1"]
    days = pd.DataFrame({"day": [0.0, 20_240_131], "name": ["Zoë", "Abcd"]})
    write = pytest.importorskip("pyreadstat").write_dta
    write(days, str(tmp_path / "t.dta"), variable_format={"day": "%td"})
    (tmp_path / "t.dta").write_bytes((tmp_path / "t.dta").read_bytes().replace(b"Abcd", b"A\xffcd"))
    first, second = private_rows(tmp_path / "t.dta", ["day"]).rows()
    assert (first, second[0]) == ((datetime.datetime(1960, 1, 1), "Zoë"), None)


@pytest.mark.parametrize(
    ("name", "text", "rows"),
    [
        ("t.txt", '"a"\t"y"\n"1"\t5\t\n"2"\t6\t1\n', [("5", None), ("6", "1")]),
        ("t.txt", 'a y\n"Doe,y,flu" 1\n', [("Doe,y,flu", "1")]),
        ("t.csv", "a,y,b\nPart,3,m\nTotal,3,f\n", [("Part", "3", "m"), ("Total", "3", "f")]),
        ("t.csv", "a,y\nLee,3\nSum,7\n", [("Lee", "3"), ("Sum", "7")]),
        ("t.csv", "a,b,c,y\na,b,c,1\n---,---,---,0\n", [(*"abc", "1"), (*["---"] * 3, "0")]),
    ],
)
def test_rows_that_only_look_like_something_else(tmp_path, name, text, rows):
    (tmp_path / name).write_text(text)
    assert private_rows(tmp_path / name, ["y"]).rows() == rows
    if "Doe" not in text:
        assert open_table(tmp_path / name, ["y"]).read().frame.rows() == rows
