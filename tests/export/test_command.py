"""`evenveil export`: its flags, its refusals, and SQL for databases that the tests do not run."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import polars as pl
import pytest

import evenveil as ev
from evenveil._base import extras
from tests.export import engines, models
from tests.export.models import check_same, columns, made_up
from tests.people import applicants

sqlglot = pytest.importorskip("sqlglot")
SAMPLES = Path(__file__).parents[1] / "samples"
OTHERS = [
    "mysql",
    "tsql",
    "fabric",
    "oracle",
    "bigquery",
    "snowflake",
    "redshift",
    "databricks",
    "spark",
    "trino",
    "athena",
    "hive",
]
LOTTERY = "models/private_fair_classifier-1"


@pytest.mark.parametrize(
    ("model", "flags", "message"),
    [
        *((LOTTERY, f"--to {to}", "lottery") for to in ("sql", "onnx", "table")),
        *(("trained-1", f"--to {to}", "Only a scorecard") for to in ("sql", "mlflow", "table")),
        ("classes-2", "--to table --pdo 20", "yes-or-no"),
        ("classes-2", "--to slq", "Did you mean 'sql'"),
        ("classes-2", "--to sql --dialect postgress", "Did you mean 'postgres'"),
        ("classes-2", "--to sql --dialect prql", "cannot be exported to prql"),
        ("classes-2", "--to sql --table a..b", "no table's name"),
        ("classes-2", "--to onnx --dialect sqlite", "--dialect goes with --to sql"),
        ("cutoffs-2", "--to table --pdo 0", "pdo must be"),
        ("cutoffs-2", "--to table --base-odds nan", "base_odds must be"),
        ("absent", "--to card", "no model file"),
    ],
)
def test_what_cannot_be_exported_is_refused_by_name(cli, tmp_path, model, flags, message):
    ran = cli("export", SAMPLES / f"{model}.evenveil", *flags.split(), "--out", "out")
    assert (ran.status, ran.err.count("\n")) == (2, 1)
    assert message in ran.err
    assert list(tmp_path.iterdir()) == []


def test_the_advice_for_a_lottery_leads_to_the_decisions_of_predict(cli, tmp_path):
    rows = applicants(200)
    rows.write_csv(tmp_path / "rows.csv")
    assert (
        cli("adjust", SAMPLES / f"{LOTTERY}.evenveil", "--no-lottery", "--out", "new").status == 0
    )
    assert cli("predict", "new", "rows.csv", "--out", "decided.csv").status == 0
    assert cli("export", "new", "--to", "SQL", "--out", "new.sql").status == 0
    found = engines.on_sqlite(tmp_path / "new.sql", rows)["decision"]
    assert found == pl.read_csv(tmp_path / "decided.csv")["decision"].to_list()
    assert "already used" in cli("export", "new", "--to", "sql", "--out", "new").err


@pytest.mark.parametrize("to", ["sql", "onnx", "mlflow"])
def test_a_missing_extra_is_named(cli, monkeypatch, to):
    monkeypatch.setattr(extras, "find_spec", lambda name: None)
    ran = cli("export", SAMPLES / "classes-2.evenveil", "--to", to, "--out", "out")
    assert ran.err.endswith(f'pip install ".[{to}]"\n')


def test_an_export_of_a_model_with_no_guarantee_says_so(cli):
    ran = cli(
        "export",
        SAMPLES / "models/private_fair_regressor-2.evenveil",
        "--to",
        "table",
        "--out",
        "out.csv",
    )
    assert "warning: The model is not private" in ran.err


@pytest.mark.parametrize("engine", ["sqlite", "onnx"])
def test_results_never_take_the_name_of_a_column(exported, engine):
    model = made_up("labels", columns({}, {"Score": [600], "_constant_0": [1]}), blind=True)
    rows = pl.DataFrame({"Score": [500, 700], "_constant_0": [0, 1]})
    with pytest.raises(ev.InputError, match=r"'Score'.*--prefix"):
        exported(model, engine)
    found = exported(model, engine, prefix="new_")(rows)
    check_same({name.removeprefix("new_"): column for name, column in found.items()}, model, rows)


def test_onnx_has_one_input_for_each_column_and_keeps_the_guarantee(tmp_path):
    ev.export_model(SAMPLES / "cutoffs-2.evenveil", tmp_path / "model.onnx", to="onnx")
    pytest.importorskip("onnx").checker.check_model(tmp_path / "model.onnx", full_check=True)
    session = engines.onnx_session(tmp_path / "model.onnx")
    kinds = {given.name: (given.type[7:-1], given.shape) for given in session.get_inputs()}
    assert kinds == {
        **dict.fromkeys(["income", "opened", "applied", "age"], ("double", ["N"])),
        **dict.fromkeys(["job", "sex"], ("string", ["N"])),
    }
    assert json.loads(session.get_modelmeta().custom_metadata_map["guarantee"])["epsilon"] == 3
    none = pl.DataFrame(schema=dict.fromkeys(kinds, pl.Float64))
    assert engines.on_onnx(tmp_path / "model.onnx", none) == {"score": [], "decision": []}


def test_onnx_refuses_words_among_dates(tmp_path):
    model = made_up("labels", columns({"born": ["never"]}, {"born": [0]}))
    with pytest.raises(ev.InputError, match="'born' holds both dates and words"):
        ev.export_model(model, tmp_path / "model.onnx", to="onnx")


@pytest.mark.parametrize("table", ['my "table"; DROP TABLE x', "main.loans", '"a.b"'])
def test_a_tables_name_stays_a_name_and_a_missing_column_is_an_error(tmp_path, table):
    ev.export_model(
        made_up("labels", columns({"city": ["a"]}, {}), blind=True),
        tmp_path / "q.sql",
        to="sql",
        table=table,
    )
    name, query = (
        {"main.loans": "loans", '"a.b"': "a.b"}.get(table, table),
        (tmp_path / "q.sql").read_text("utf-8"),
    )
    with closing(sqlite3.connect(":memory:")) as database:
        engines.fill_sqlite(database, pl.DataFrame({"city": ["a"]}), name)
        assert len(database.execute(query).fetchall()) == 1
        database.execute(f"ALTER TABLE {engines.quoted(name)} RENAME city TO town")
        with pytest.raises(sqlite3.OperationalError, match="no such column"):
            database.execute(query)


def test_another_dialect_gets_one_select_that_keeps_the_users_text(tmp_path):
    model = made_up(
        "labels", columns({models.ODD: ["o'n\\eill", "köln"]}, {"born": [0]}), blind=True
    )
    for dialect in OTHERS:
        with pytest.warns(ev.EvenveilWarning, match=f"No {dialect} database"):
            ev.export_model(model, tmp_path / "q.sql", to="sql", dialect=dialect)
        (query,) = sqlglot.parse((tmp_path / "q.sql").read_text("utf-8"), dialect)
        assert isinstance(query, sqlglot.exp.Select)
        assert {"o'n\\eill", "köln", models.ODD} <= {node.name for node in query.walk()}, dialect


def test_no_output_replaces_a_database_or_a_model(cli, tmp_path):
    rows = applicants(3_000)
    model = ev.PrivateFairClassifier(3.0, fairness=None).fit(rows.select("age"), rows["repaid"])
    for name in ("model", "other", "other"):
        ev.save(model, name)
    with closing(sqlite3.connect("bank.db")) as connection:
        connection.execute("CREATE TABLE loans (age)")
    for name in ("bank.db", "other"):
        before = (tmp_path / name).read_bytes()
        assert cli("export", "model", "--to", "sql", "--out", name).status == 2
        assert (tmp_path / name).read_bytes() == before


def test_a_target_that_would_hide_the_decision_is_refused():
    rows = applicants(3_000)
    model = ev.PrivateFairClassifier(3.0, fairness=None)
    model.fit(rows.select("age"), rows["repaid"].alias("Decision"))
    with pytest.raises(ev.InputError, match="--prefix"):
        ev.export_model(model, "never.sql", to="sql")
