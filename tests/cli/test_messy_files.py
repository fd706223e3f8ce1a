"""A file as people save it gives the result of the clean one."""

import gzip

import polars as pl
import pytest

from evenveil.tables.io.writing import write_table

AUDIT = ["--target", "repaid", "--positive", "yes", "--sensitive", "sex", "--json"]


def continental(table):
    thousands = (pl.col("income") // 1000).cast(pl.String)
    rest = (pl.col("income") % 1000).cast(pl.String).str.zfill(3)
    return table.with_columns(
        income=thousands + "." + rest + ",00 €", score=pl.col("score").cast(pl.String)
    ).with_columns(pl.col("score").str.replace(".", ",", literal=True))


def sloppy(table):
    now_and_then = pl.int_range(pl.len()) % 5 == 0
    return table.with_columns(
        pl.when(now_and_then)
        .then(" " + pl.col(name).str.to_uppercase() + ". ")
        .otherwise(name)
        .alias(name)
        for name in ("job", "sex", "repaid", "decision")
    )


TEXTS = {
    "semicolons.csv": lambda t: continental(t).write_csv(separator=";"),
    "tabs.tsv": lambda t: t.write_csv(separator="\t"),
    "windows.csv": lambda t: "\ufeff" + t.write_csv(line_terminator="\r\n", quote_style="always"),
    "titled.csv": lambda t: "Loans by sex, 2024\n\n" + t.write_csv().replace("\n", "\n\n", 9),
    "sloppy.csv": lambda t: sloppy(t).write_csv(),
    "reordered.csv": lambda t: t.select(reversed(t.columns)).rename(str.title).write_csv(),
    "repeated.csv": lambda t: t.with_columns(copy="sex").write_csv().replace("copy", "sex", 1),
    "packed.csv.gz": lambda t: t.write_csv(),
}


@pytest.fixture(params=[*TEXTS, "typed.parquet", "book.xlsx"])
def messy(request, folder, loans):
    name = request.param
    if name in TEXTS:
        content = TEXTS[name](loans).encode()
        (folder / name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
    else:
        write_table(loans, folder / name)
    return name


@pytest.mark.parametrize(
    "decided",
    [
        ["--prediction", "decision"],
        ["--score", "score", "--threshold", 0.5],
        ["--model", "loans.evenveil"],
    ],
    ids=lambda flags: flags[0],
)
def test_audit(cli, messy, decided):
    def figures(name):
        result = cli("audit", name, *AUDIT, *decided).json
        (attribute,) = result["attributes"]
        return result["overall"], attribute["groups"], attribute["gaps"]

    assert figures(messy) == figures("loans.csv")


def test_predict(cli, messy, folder):
    for name, out in [("loans.csv", "clean.out.csv"), (messy, "messy.out.csv")]:
        assert cli("predict", "loans.evenveil", name, "--out", out).status == 0
    assert (folder / "messy.out.csv").read_text() == (folder / "clean.out.csv").read_text()


def test_an_amount_that_reads_in_two_ways_is_refused(cli, folder):
    (folder / "t.csv").write_text("income;age;job;sex\n12.345 €;30;nurse;male\n", encoding="utf-8")
    result = cli("predict", "loans.evenveil", "t.csv", "--out", "o.csv")
    assert result.status == 2
    assert "two ways" in result.err


def test_a_spreadsheet_error_is_a_blank_score(cli, folder):
    (folder / "t.csv").write_text("sex,score\nf,0.9\nf,#DIV/0!\nm\0,0.1\nm,0.8\n")
    result = cli("audit", "t.csv", "--sensitive", "sex", "--score", "score", "--threshold", 0.5)
    assert "1 rows have no decision" in result.out
    assert "50.0 points" in result.out


def test_a_column_may_be_called_like_a_pattern(cli, folder):
    (folder / "t.csv").write_text("*,^s.*$\nf,0.9\nf,0.7\nm,0.1\nm,0.8\n")
    result = cli("audit", "t.csv", "--sensitive", "*", "--score", "^s.*$", "--threshold", 0.5)
    assert "50.0 points" in result.out
