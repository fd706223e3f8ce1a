import datetime
import gzip

import polars as pl
import pytest
import xlsxwriter

from evenveil import InputError, Schema
from evenveil.tables.cells import BLANK, DATE, NUMBER, clean
from evenveil.tables.io import source
from evenveil.tables.io.files import open_table
from evenveil.tables.io.writing import write_table
from evenveil.tables.notation import Notation
from evenveil.tables.schema import Column
from evenveil.tables.table import Receipt

CLEAN = "age,sex,y\n30,f,no\n41,m,yes\n"
ROWS = [("30", "f", "no"), ("41", "m", "yes")]
HEADERLESS = Schema(tuple(map(Column, ["age", "sex", "y"])), header=False)
SAVED_AS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",", " "),
    "padded": CLEAN.replace(",", " , "),
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "no last break": CLEAN.strip(),
    "title": "Loans by sex\n\n" + CLEAN,
    "padded title": "Loans,,\n,,\n" + CLEAN,
    "separator hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "empty rows": CLEAN.replace("\n", "\n\n,,\n"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "index column": ",age,sex,y\n0,30,f,no\n1,41,m,yes\n",
    "quoted": '"age", "sex", "y"\n30, "f", "no"\n41, "m", "yes"\n',
    "totals": CLEAN + "Total,,1\n,,\n",
    "from R": '"age" "sex" "y"\n"1" 30 "f" "no"\n"2" 41 "m" "yes"\n',
    "aligned": " age  sex    y\n  30    f   no\n  41    m  yes\n",
    "fenced": f"```csv\n{CLEAN}```",
    "markdown": "| age | sex | y |\n|---|:---|---|\n| 30 | f | no |\n| 41 | m | yes |\n",
    "joined files": "age,sex,y\n30,f,no\nage,sex,y\n41,m,yes\n",
}


@pytest.fixture
def rows(tmp_path):
    def read(content, needed=("sex", "y"), schema=None, strict=True, name="t.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        table = open_table(path, needed, schema, private=not strict).read(Receipt())
        return table.frame.select(pl.all().str.strip_chars()).rows()

    return read


@pytest.mark.parametrize("needed", [(), ("SEX", " y")])
@pytest.mark.parametrize("way", SAVED_AS)
def test_text_as_people_save_it(rows, way, needed):
    assert rows(SAVED_AS[way], needed) == ROWS


@pytest.mark.parametrize("suffix", ["csv", "TSV", "csv.gz", "tsv.gz", "parquet", "xlsx"])
def test_every_format_gives_back_what_was_written(tmp_path, suffix):
    frame = pl.DataFrame({"note": ['a "b",\tc\nd', "Zoë"], "id": ["007", None]})
    write_table(frame, tmp_path / f"t.{suffix}")
    assert open_table(tmp_path / f"t.{suffix}", ["id"]).read().frame.equals(frame)


def test_a_workbook_with_a_cover_sheet_a_title_and_mixed_cells(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx", {"default_date_format": "dd/mm/yy"}) as book:
        book.add_worksheet().write(0, 0, "About this file")
        book.add_worksheet()
        sheet = book.add_worksheet()
        sheet.write(1, 1, "Loans")
        sheet.write_row(3, 1, ["x", "y"])
        sheet.write_column(4, 1, [0.125, "odd", datetime.date(1970, 1, 3), True])
        sheet.write_formula(8, 1, "=1/0", None, "#DIV/0!")
        sheet.write_formula(9, 1, "=NA()", None, "#N/A")
        sheet.write_column(4, 2, ["no"] * 6)
    cells = clean(open_table(tmp_path / "t.xlsx", ["x", "y"]).read()["x"], Notation())
    assert cells.codes.tolist() == [NUMBER, 0, DATE, NUMBER, BLANK, BLANK]
    assert cells.values[[0, 2, 3]].tolist() == [0.125, 2, 1]


@pytest.mark.parametrize("top", ["", "|a comment\n", "age,sex,y\n"])
def test_a_schema_names_the_columns_of_a_headerless_file(rows, top):
    assert rows(top + "30,f,no\n41,m,yes\n", schema=HEADERLESS) == ROWS


def test_a_later_row_cannot_become_the_header_of_a_headerless_file(rows):
    found = rows("30,f,no\ny,sex,1\n41,m,yes\n", schema=HEADERLESS)
    assert found == [ROWS[0], ("y", "sex", "1"), ROWS[1]]


def test_a_row_with_too_many_cells_is_an_error_or_else_blank(rows):
    with pytest.raises(InputError, match=r"Row 3 .* more cells"):
        rows(CLEAN + "1,200,f,no\n")
    assert rows(CLEAN + "1,200,f,no\n", strict=False) == [*ROWS, (None, None, None)]


def test_repeated_names_are_numbered_and_dropped_together(tmp_path):
    (tmp_path / "t.csv").write_text("a,b,a,b,c\n1,2,1,3,4\n")
    table = open_table(tmp_path / "t.csv", ["a"]).read()
    assert table.header.without(["A"]) == ["b", "b (2)", "c"]
    table.check_copies_agree(["a", "b (2)"])
    with pytest.raises(InputError, match="two columns called 'b'"):
        table.check_copies_agree(["b"])


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("t.csv", b"", "empty"),
        ("t.csv", b"age,sex,y\n,,\n", "empty"),
        ("t.csv", b"age,sexe,y\n30,f,no\n", "Did you mean 'sexe'"),
        ("t.csv", b"30,f,no\n41,m,yes\n", "no header"),
        ("t.csv", CLEAN.encode("utf-16"), "--encoding"),
        ("t.csv", "âge,sex,y\n1,f,no\n".encode("cp1252"), "--encoding"),
        ("t.arff", b"@relation loans\n", "no .arff format"),
        ("t.xyz", bytes(range(256)), "no .xyz format"),
        ("t.dta", b"<stata_dta>", "damaged|needs pyreadstat"),
        ("t.zip", b"PK", "damaged"),
        ("t.feather", b"ARROW1", "damaged"),
        ("t.jsonl", b'{"sex": 1, "y": 1}\n[1]\n', "Line 2"),
        ("t.csv", b"sex,y" + b",x" * 2000 + b"\n1\n", "limit is 2,000"),
        ("t.csv.gz", gzip.compress(CLEAN.encode() * 100_000)[:-9], "cut off"),
        ("t.csv.gz", CLEAN.encode(), "not the format"),
        ("t.parquet", b"PAR1" + bytes(40), "damaged"),
        ("t.xlsx", b"", "damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_before_its_rows_are_read(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=cause):
        open_table(tmp_path / name, ["sex", "y"])


def test_a_file_that_unpacks_past_the_limit_is_refused(rows, monkeypatch):
    monkeypatch.setattr(source, "MAX_BYTES", 1 << 21)
    with pytest.raises(InputError, match="unpacks to more"):
        rows(gzip.compress(CLEAN.encode() * 200_000), name="t.csv.gz")


@pytest.mark.parametrize(
    ("name", "shape"),
    [("bank.csv", (4521, 17)), ("law_school.csv", (20_798, 12)), ("german.csv", (1000, 22))],
)
def test_real_tables_have_their_published_shape(data, name, shape):
    assert open_table(data / name).read().frame.shape == shape
