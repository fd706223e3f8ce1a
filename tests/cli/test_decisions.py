"""The operating point, the outcomes and the search for alternatives, from the command line."""

import json
import shlex

import polars as pl
import pytest

import evenveil as ev
from evenveil.cli.app import main
from tests.people import applicants

TRAIN = "train a.csv --sensitive sex --epsilon 1 --out m"
REPAID = f"{TRAIN} --target repaid --positive yes"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    applicants(8_000).with_columns(weight=pl.col("age") / 40).write_csv("a.csv")
    applicants(2_000, 1).with_columns(weight=1).write_csv("b.csv")

    def run(line, status=0):
        capsys.readouterr()
        found = main(shlex.split(line))
        said = capsys.readouterr()
        assert found == status, said.err
        return said.err if status else json.loads(said.out) if "--json" in line else said.out

    return run


def test_adjust_writes_a_model_with_the_new_rule(run):
    first = run(f"{REPAID} --select 0.1 --monotone income=up --json")
    second = run("adjust m --select 0.5 --min-ratio 0.8 --out n --report n.html --json")
    assert second["guarantee"] == first["guarantee"]
    run("predict n b.csv --explain --out d.csv")
    assert (pl.read_csv("d.csv")["decision"] == "yes").mean() == pytest.approx(0.5, abs=0.12)
    loaded = ev.load("n")
    assert (loaded.select, loaded.min_ratio, loaded.monotone) == (0.5, 0.8, {"income": "up"})
    assert run("audit b.csv --model n --sensitive sex --target repaid --json")["min_ratio"] == 0.8


@pytest.mark.parametrize(
    ("flags", "task"),
    [("--target job --multiclass", "classes"), ("--target income --regression", "regression")],
)
def test_classes_and_amounts_go_through_every_command(run, flags, task):
    weighted = "--weight weight --max-weight 2"
    found = run(f"{TRAIN} {flags} {weighted} --test b.csv --report m.html --report-test --json")
    assert found["task"] == found["test"]["task"] == task
    assert "Scorecard" in run("inspect m")
    run("predict m b.csv --explain --out d.csv")
    written, wanted = pl.read_csv("d.csv"), ev.load("m").predict(pl.read_csv("b.csv"))
    assert written["decision"].to_list() == pytest.approx(wanted.tolist())
    audited = run(f"audit b.csv --model m --sensitive sex --target {flags.split()[1]} --json")
    assert audited["verdict"] == found["test"]["verdict"]
    assert "yes-or-no" in run("adjust m --select 0.1 --out n", 2)


def test_an_audit_uses_the_bands_of_the_model(run):
    line = REPAID.replace("sensitive sex", "sensitive age")
    found = run(f"{line} --bands age=30,60 --test b.csv --json")
    for result in (found, found["test"]):
        names = [group["group"][0] for group in result["attributes"][0]["groups"]]
        assert names == ["under 30", "30 to under 60", "60 or more"]


@pytest.mark.parametrize(
    "flags",
    [
        "--select 1.5",
        "--select 0",
        "--select nan",
        "--select 0.1 --cost 0.2",
        "--cost -1",
        "--min-ratio 2",
        "--min-ratio 0.8 --fairness equalized-odds",
        "--monotone income=sideways",
        "--monotone income=up --monotone income=down",
        "--monotone incme=up",
        "--monotone sex=up",
        "--monotone job=up --category job",
        "--since age=age",
        "--bands income=10",
        "--weight weight",
        "--weight weight --max-weight -1",
        "--multiclass",
        "--fairness equal-means",
        "--select 0.1 --method reweighing",
    ],
)
def test_bad_input_is_refused_before_the_ledger_is_charged(run, flags):
    ev.Ledger("ledger", 1.0, 1e-5)
    assert run(f"{REPAID} {flags} --ledger ledger", 2).startswith("error: ")
    run(f"{REPAID} --ledger ledger")


def test_the_search_finds_the_proxy_and_records_every_model(run):
    rows = applicants(8_000).with_columns(club=pl.col("sex") == "male", index=pl.int_range(8_000))
    favoured = pl.col("club") & (pl.col("index") % 8 == 0)
    rows = rows.with_columns(repaid=((pl.col("age") > 50) | favoured).cast(int))
    rows.select("age", "club", "sex", "repaid").write_csv("a.csv")
    line = "compare a.csv --target repaid --positive 1 --sensitive sex --alternatives --select 0.7"
    line += " --epsilon 20 --max-gap 0 --repeats 4 --jobs 1 --checkpoint c.json"
    found = run(f"{line} --report r.html --json")
    findings = {each["name"]: each["finding"] for each in found["alternatives"]}
    assert len(findings) == 4
    assert findings["without age"] != "less discriminatory"
    dropped = next(each for each in found["alternatives"] if each["drop"] == "club")
    assert dropped["gap_change"]["value"] < -0.2
    assert run(dropped["command"].removeprefix("evenveil ") + " --json")["select"] == 0.7
    assert found["data"]["fingerprint"] in run(line).replace("\n", "")
