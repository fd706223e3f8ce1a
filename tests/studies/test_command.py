"""`evenveil study`, as a user runs it."""

import numpy as np
import polars as pl
import pytest

import evenveil as ev
from evenveil.studies.design import Trial
from evenveil.studies.run import FINDINGS, find
from tests.people import applicants

ROLES = ["--target", "repaid", "--positive", "yes", "--sensitive", "sex"]
MARKUP = "<img src=x onerror=document.title=1>"


@pytest.fixture
def people(cli):
    table = applicants(1200)
    table.write_csv("people.csv")
    return table


def test_the_list_names_every_study_and_so_does_the_catalogue(cli):
    names = [study["name"] for study in cli("study", "--json").json]
    listed = {m["name"] for m in cli("methods", "--json").json if m["area"] == "studies"}
    assert listed == {f"study-{name}" for name in names}
    assert all(name in cli("study").out for name in names)


@pytest.mark.parametrize("name", FINDINGS)
def test_one_seed_measures_all_that_the_claims_compare(name, people, cli, monkeypatch):
    study, measured = find(name)[1], []

    def once(trial):
        measured[:] = measured or [study.measure(trial)]
        return measured[0]

    quick = type(study)(**vars(study) | {"measure": once})
    monkeypatch.setattr("evenveil.studies.run.find", lambda _: (find(name)[0], quick))
    table = ["people.csv", *ROLES] if study.rows else []
    ran = cli("study", name, *table, "--seeds", 3, "--report", "study.html")
    if "pip install" in ran.err + ran.out:
        pytest.skip("it needs an extra")
    assert ran.status == 0, ran.err
    assert "Verdict" in ran.out
    for claim in study.claims:
        for arm in (claim.arm, claim.baseline):
            figure = measured[0][arm][claim.figure]
            assert figure is None or np.isfinite(figure)


@pytest.mark.parametrize("name", ["long-tail", "allocation", "exact-fairness"])
def test_a_finding_that_theory_backs_holds(name, cli):
    assert cli("study", name, "--seeds", 5, "--json").json["verdict"] == "held"


def test_a_finding_that_cannot_hold_is_reported_so(cli):
    """No feature tells of the group, so there is no attack for parity to blunt."""
    people = applicants(2000)
    people.with_columns(people["sex"].shuffle(0)).write_csv("people.csv")
    result = cli("study", "attribute-inference", "people.csv", *ROLES, "--seeds", 3, "--json").json
    assert result["verdict"] != "held"
    assert result["guarantee"] is None


def test_a_run_repeats_and_its_seeds_differ(cli):
    first, second = (cli("study", "Long_Tail", "--seeds", 3, "--json").json for _ in range(2))
    assert first == second
    assert len(set(first["arms"][2]["figures"]["Accuracy"]["values"])) == 3
    trial = Trial(0)
    assert trial.noise() != trial.noise()


def test_a_file_saved_another_way_gives_the_same_result(people, cli, tmp_path):
    text = people.with_columns(pl.col("repaid").str.to_uppercase()).write_csv(separator=";")
    (tmp_path / "saved.csv").write_text("Loans of 2020\n\n" + text + "\n\n")
    clean, saved = (
        cli("study", "minorities", name, *ROLES, "--seeds", 3, "--json").json
        for name in ("people.csv", "saved.csv")
    )
    assert saved["arms"] == clean["arms"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["minorites"], "minorities"),
        (["--seeds", 5], "Name the study"),
        (["minorities", "--seeds", 2], "--seeds"),
        (["long-tail", "people.csv"], "makes up its own data"),
        (["minorities", "people.csv"], "--target"),
        (["minorities", "absent.csv", *ROLES], "absent.csv"),
        (["minorities", "few.csv", *ROLES], "two groups"),
        (["minorities", "people.csv", *ROLES, "--report", "people.csv"], "people.csv"),
    ],
)
def test_bad_input_is_named(people, cli, arguments, cause):
    people[:120].write_csv("few.csv")
    refused = cli("study", *arguments)
    assert refused.status == 2
    assert cause in refused.err


def test_the_page_states_what_the_json_holds(people, cli, browser, tmp_path):
    people.with_columns(pl.col("sex").replace({"female": MARKUP})).write_csv("people.csv")
    asked = ["--seeds", 3, "--json", "--report", "study.html"]
    result = cli("study", "minorities", "people.csv", *ROLES, *asked).json
    browser.get((tmp_path / "study.html").as_uri())
    text = browser.find_element("css selector", "main").text
    assert browser.find_element("css selector", "#verdict .big").text.lower() == result["verdict"]
    assert all(f"{100 * c['difference']['value']:+z.2f}" in text for c in result["claims"])
    assert MARKUP in text
    assert not browser.find_elements("css selector", "img")


def test_python_runs_the_same_study(cli):
    found = ev.study("long-tail", seeds=3).to_dict()
    assert found == cli("study", "long-tail", "--seeds", 3, "--json").json
