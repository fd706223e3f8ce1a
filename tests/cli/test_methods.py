"""`train --method` and `compare`."""

import contextlib
import json
import shlex

import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression

import evenveil as ev
from evenveil.tables.table import Table
from evenveil.tasks.compare import run
from evenveil.tasks.compare.summary import interval, recommend

ROLES = ["--target", "repaid", "--positive", "yes", "--sensitive", "sex"]
ROLES += ["--drop", "score", "--drop", "decision"]
TRAIN = ["train", "loans.csv", *ROLES, "--out", "m"]
COMPARE = ["compare", "loans.csv", *ROLES, "--method", "fair-thresholds", "--epsilon", 20]
COMPARE += ["--repeats", 2, "--max-gap", 0, "--jobs", 1]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--method massaging", "--no-privacy"),
        ("--method massaging --epsilon 1 --ledger book", "has no privacy guarantee"),
        ("--no-privacy", "always private"),
        ("--method reweighing --no-privacy --epsilon 1", "either"),
        ("--method reweighing --no-privacy --ledger book", "do not apply"),
        ("--method reweighing --epsilon 1 --ledger book --max-gap 0.1", "no tolerance"),
        ("--method reweighing --epsilon 1 --ledger book --fairness equalized-odds", "aims at"),
        ("--method fair-thresholds --epsilon 1 --ledger book --group-blind", "cannot be blind"),
        ("--method fair-thresholds --epsilon 1 --ledger book --set cost=7", "cost must be"),
        ("--method fair-thresholds --epsilon 1 --set epsilon=9", "no setting 'epsilon'"),
        ("--method fair-thresholds --epsilon 1 --set costs=0.2", "Did you mean 'cost'"),
        ("--method fair-thresholds --epsilon 1 --set cost", "NAME=VALUE"),
        ("--method multiaccuracy-boost --no-privacy --set auditor=tree", "auditor"),
        ('--method fair-polynomial --no-privacy --set locations=["job"]', "must hold numbers"),
        ("--method fair-regression --no-privacy", "from Python"),
    ],
)
def test_a_flag_that_cannot_be_honoured_is_refused_and_costs_nothing(cli, folder, flags, cause):
    ledger = ev.Ledger(folder / "book", epsilon=5)
    outcome = cli(*TRAIN, *flags.split())
    assert outcome.status == 2
    assert cause in outcome.err
    assert ledger.spent == (0, 0)
    assert not (folder / "m").exists()


def test_a_private_method_is_charged_once_and_shows_its_test_rows_apart(cli, folder):
    ledger = ev.Ledger(folder / "book", epsilon=20)
    flags = [
        "--method",
        "fair-thresholds",
        "--epsilon",
        8,
        "--ledger",
        "book",
        "--test",
        "loans.csv",
    ]
    result = cli(*TRAIN, *flags, "--set", "max_selected=0.2", "--report", "r.html", "--json").json
    assert (
        ledger.spent == (8, 1e-6) == (result["guarantee"]["epsilon"], result["guarantee"]["delta"])
    )
    assert result["test"]["overall"]["selection_rate"]["value"] == pytest.approx(0.2, abs=0.04)
    assert "test rows" not in (folder / "r.html").read_text()
    assert "ε = 8" in cli("inspect", "m").out


def test_no_privacy_is_said_and_the_command_decides_as_python_does(cli, folder, loans):
    outcome = cli(*TRAIN, "--method", "exponentiated-gradient", "--no-privacy", "--max-gap", 0.05)
    assert outcome.out.startswith("Not private.")
    loans.drop("sex", "repaid").write_csv("new.csv", separator=";")
    assert cli("predict", "m", "new.csv", "--out", "d.csv").status == 0
    assert pl.read_csv("d.csv")["decision"].to_list() == ev.load("m").predict(loans).tolist()
    assert "scorecard" in cli("predict", "m", "new.csv", "--out", "d.csv", "--explain").err


def test_a_decimal_comma_gives_the_same_model(cli, folder, loans):
    table, results = loans.with_columns(pl.col("income") / 1000), []
    for comma in (False, True):
        table.write_csv("loans.csv", separator=";", decimal_comma=comma)
        assert cli(*TRAIN, "--method", "correlation-remover", "--no-privacy").status == 0
        assert cli("predict", "m", "loans.csv", "--out", "d.csv").status == 0
        results.append(pl.read_csv("d.csv")["score"].to_list())
    assert results[0] == pytest.approx(results[1])


@pytest.mark.parametrize("method", ["adafair", "laplacian-smoothing", "fair-representations"])
def test_no_cell_stops_a_private_audit_of_a_trained_model(cli, folder, method):
    quick = ["--set", "n_estimators=3"] * (method == "adafair")
    assert cli(*TRAIN, "--method", method, "--no-privacy", *quick).status == 0
    audit = ["audit", "odd.csv", *ROLES[:6], "--model", "m", "--epsilon", 1]
    (folder / "odd.csv").write_text("income,age,job,sex,repaid,id\n9e89,-inf,7,x,no,\nlots,,,,,\n")
    assert cli(*audit).status == cli(*audit, "--person", "id").status == 0


def test_a_model_that_needs_prepared_columns_is_refused(cli, folder, loans):
    model = ev.FairThresholds(LogisticRegression())
    ev.save(model.fit(loans[["age"]], loans["repaid"], sensitive_features=loans["sex"]), "m")
    assert "evenveil.load" in cli("predict", "m", "loans.csv", "--out", "d.csv").err
    assert "Not private" in cli("inspect", "m").out


def test_compare_finds_the_trade_off_and_its_advice_runs(cli, folder):
    result = cli(
        *COMPARE[:-6],
        "--repeats",
        4,
        "--max-gap",
        0,
        "--max-gap",
        0.5,
        "--jobs",
        1,
        "--accept-gap",
        0.1,
        "--json",
    ).json
    assert result["guarantee"] is None
    assert "exact" in result["not_private"]["reason"]
    points = {(p["method"], p["epsilon"], p["max_gap"]): p for p in result["points"]}
    assert len(points) == 5
    strict, loose = (points["fair-thresholds", None, gap] for gap in (None, 0.5))
    assert strict["gap"]["value"] < 0.08 < 0.25 < loose["gap"]["value"]
    assert strict["accuracy"]["value"] < loose["accuracy"]["value"]
    best = result["recommendation"]
    assert (best["epsilon"], best["max_gap"]) == (20, None)
    assert cli(*shlex.split(best["command"])[1:]).status == 0
    assert ev.load("model.evenveil").guarantee_.epsilon == 20


def test_compare_resumes_where_it_was_stopped(cli, folder, monkeypatch):
    started, trial = [], run._trial

    def stopped_once(key, *rest):
        started.append(key)
        if len(started) == 4:
            raise KeyboardInterrupt
        return trial(key, *rest)

    monkeypatch.setattr(run, "_trial", stopped_once)
    with contextlib.suppress(SystemExit):
        cli(*COMPARE, "--checkpoint", "done.json")
    assert len(json.loads((folder / "done.json").read_text())["trials"]) == 3
    result = cli(*COMPARE, "--checkpoint", "done.json", "--json").json
    assert (result["resumed"], len(started), len(set(started))) == (3, 7, 6)
    assert cli(*COMPARE, "--checkpoint", "done.json", "--json").json["points"] == result["points"]

    kept = (folder / "done.json").read_bytes()
    assert "other data" in cli(*COMPARE, "--drop", "age", "--checkpoint", "done.json").err
    assert "not a checkpoint" in cli(*COMPARE, "--checkpoint", "loans.evenveil").err
    assert (folder / "done.json").read_bytes() == kept


def test_parallel_fits_give_the_same_figures(cli, folder):
    flags = ["compare", "loans.csv", *ROLES, "--method", "massaging", "--repeats", 2, "--json"]
    one, two = (cli(*flags, "--jobs", jobs).json["points"] for jobs in (1, 2))
    assert [p["gap"] for p in one] == [p["gap"] for p in two]


def test_a_persons_rows_stay_on_one_side(loans):
    ages = loans["age"].to_numpy()
    tested = run.held_out(Table.of(loans.get_columns()), "age", 0)
    assert not set(ages[tested]) & set(ages[~tested])
    assert 0.2 < tested.mean() < 0.4


def test_the_interval_is_that_of_nadeau_and_bengio():
    reach = 4.303 * 0.01 * (1 / 3 + 3 / 7) ** 0.5  # t for 2 degrees of freedom, from a table
    expected = {"value": 0.8, "low": 0.8 - reach, "high": 0.8 + reach}
    assert interval([0.79, 0.8, 0.81]) == pytest.approx(expected, abs=1e-5)


def test_the_advice_is_never_unfair_useless_or_needlessly_open():
    def point(epsilon, accuracy, gap):
        figures = {"accuracy": {"value": accuracy, "low": accuracy - 0.01}, "gap": {"value": gap}}
        return {"method": "m", "epsilon": epsilon, **figures}

    useless, unfair, open_ = point(0.1, 0.705, 0.0), point(0.1, 0.9, 0.2), point(None, 0.9, 0.0)
    close, best = point(1, 0.847, 0.04), point(3, 0.85, 0.01)
    assert recommend([useless, unfair, open_, best, close, point(0.3, 0.8, 0)], 0.05, 0.7) is close
    assert recommend([useless, unfair, open_], 0.05, 0.7) is open_
    assert recommend([useless, unfair], 0.05, 0.7) is None


@pytest.mark.parametrize("command", [COMPARE, [*TRAIN, "--method", "reweighing", "--no-privacy"]])
def test_the_page_says_that_it_is_not_private(cli, folder, loans, browser, command):
    markup = "<img src=x>"
    loans.rename({"sex": markup}).write_csv("loans.csv")
    assert (
        cli(*(markup if word == "sex" else word for word in command), "--report", "r.html").status
        == 0
    )
    browser.set_window_size(500, 900)
    browser.get((folder / "r.html").as_uri())
    assert browser.find_element("css selector", ".banner").text.startswith("Not private")
    assert markup in browser.find_element("css selector", "main").text
    assert not browser.find_elements("css selector", "img, script")
    assert len(browser.find_elements("css selector", "#frontier g")) == 3 * (command is COMPARE)
    spill = "const e = document.documentElement; return e.scrollWidth - e.clientWidth"
    assert browser.execute_script(spill) <= 0
