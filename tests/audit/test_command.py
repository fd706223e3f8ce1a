"""`evenveil audit` and `evenveil plan`, and the audit's page in a browser."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest

import evenveil as ev
from evenveil import metrics

SCORES = ["--score", "score", "--threshold", 0.5]
EVERYTHING = (
    "--threshold 0.7 --sensitive age --bands age=40,60 --control job --reference sex=male "
    "--expected-share sex=female:51% --training rows.csv --drop id --local-law-144 "
    "--similar income --location age --location income --region job"
)


def test_the_flags_give_what_python_does(audit, scored):
    found = audit(*SCORES, *EVERYTHING.split(), "--json").json
    expected = ev.audit(
        scored["repaid"],
        scored["score"],
        sensitive_features=scored["sex", "age"],
        pos_label="yes",
        threshold=[0.5, 0.7],
        bands={"age": [40, 60]},
        control_features=scored["job"],
        reference={"sex": "male"},
        expected_shares={"sex": {"female": 0.51}},
        X=scored.drop("id"),
        X_train=scored,
        local_law_144=True,
    ).to_dict()
    for key in ("attributes", "thresholds", "diagnosis", "subgroups"):
        assert found[key] == expected[key]
    assert found["law"]["local_law_144"] == expected["law"]["local_law_144"]
    places = {
        "locations": scored["age", "income"],
        "regions": scored["job"],
        "y_true": scored["repaid"],
    }
    assert found["spatial"] == metrics.spatial_fairness(scored["score"], pos_label="yes", **places)
    income = (scored["income"] / scored["income"].std(ddof=0)).to_frame()
    share = metrics.lipschitz_violations(income, scored["score"])["share"]
    assert found["individual"]["lipschitz"]["share"] == pytest.approx(share, abs=1e-6)


@pytest.mark.parametrize("blind", [True, False])
def test_a_models_decisions_are_flipped_and_followed_through_a_graph(audit, scored, blind):
    fairness = None if blind else "demographic_parity"
    model = ev.PrivateFairClassifier(8, fairness=fairness, noise=ev.InsecureSeed(0))
    ev.save(
        model.fit(scored["income", "age"], scored["repaid"], sensitive_features=scored["sex"]), "m"
    )
    found = audit("--model", "m", "--flip", "--cause", "income=sex", "--json").json
    flip, followed = (
        abs(found[key][0]["switches"][0]["mean_change"]) for key in ("flip", "counterfactual")
    )
    assert (flip == 0 and followed > 0.2) if blind else (flip > 0.2 and followed < 0.05)
    assert "Attribute flip" in audit("--model", "m", "--flip").out


@pytest.mark.parametrize("privacy", [[], ["--epsilon", 2]])
@pytest.mark.parametrize(
    ("flags", "phrase"),
    [
        ("--target job --prediction job", "Each class"),
        ("--prediction job --diagnose", "Proxies"),
        ("--score score --threshold 0.5 --threshold 0.6", "Each threshold"),
        (
            "--target repaid --positive yes --score age --threshold 40 "
            "--fairness equalized-odds-sum",
            "summed",
        ),
        (
            "--prediction decision --positive yes --sensitive id "
            "--bands id=0,1000,5000 --control job",
            "strata",
        ),
    ],
)
def test_each_kind_of_result_is_shown(audit, cli, flags, phrase, privacy):
    result = cli(
        "audit", "rows.csv", "--sensitive", "sex", *flags.split(), *privacy, "--report", "r.html"
    )
    assert phrase in result.out
    assert phrase in Path("r.html").read_text()


@pytest.mark.parametrize("labels", [["--target", "age"], []])
def test_amounts_are_shown(audit, cli, labels):
    flags = ["--sensitive", "sex", "--prediction", "income", "--regression", "--weight", "weight"]
    result = cli("audit", "rows.csv", *flags, *labels, "--report", "r.html", "--check")
    assert result.status == 1
    assert ("Mean absolute error" in Path("r.html").read_text()) == bool(labels)


def test_an_inconclusive_gap_says_how_many_rows_would_settle_it():
    report = ev.audit(None, [1, 1, 0, 0, 1, 0, 0, 0], sensitive_features=list("aaaabbbb"))
    rows = report.to_dict()["attributes"][0]["gaps"]["demographic_parity"]["rows_needed"]
    assert f"about {rows} rows" in repr(report)
    more = ev.audit(
        None,
        [1, 1, 0, 0, 1, 0, 0, 0] * (rows // 8),
        sensitive_features=list("aaaabbbb") * (rows // 8),
    )
    assert (report.verdict, more.verdict) == ("inconclusive", "fail")


def test_the_page_draws_the_curves_and_keeps_text_as_text(audit, scored, browser):
    odd = "<img src=x>"
    scored.with_columns(pl.col("sex", "job").replace({"male": odd, "nurse": odd})).write_csv(
        "rows.csv"
    )
    flags = EVERYTHING.replace("sex=male", "sex=female").split()
    assert audit(*SCORES, *flags, "--report", "r.html").status == 0
    browser.get(Path("r.html").resolve().as_uri())
    assert not browser.find_elements("css selector", "img, script")
    assert len(browser.find_elements("css selector", ".reliability polyline")) == 2 + 3 + 6
    text = browser.find_element("tag name", "main").text
    assert all(part in text for part in (odd, "not legal advice", "Deployment", "Impact ratio"))
    assert browser.execute_script("return document.body.scrollWidth <= window.innerWidth")


def test_a_plan_foretells_how_often_real_audits_show_the_gap(cli):
    flags = "--group-size 2500 --group-size 1500 --epsilon 0.5 --gap 0.1"
    plan = cli("plan", *flags.split(), "--json").json
    rng, group = np.random.default_rng(0), np.arange(4000) >= 2500
    verdicts = [
        ev.audit(
            rng.random(4000) < 0.5,
            rng.random(4000) < 0.5 - 0.1 * group,
            sensitive_features=group,
            fairness="demographic_parity",
            epsilon=0.5,
            noise=ev.InsecureSeed(seed),
        ).verdict
        for seed in range(100)
    ]
    chance = plan["private"]["shows_gap"]["chance"]
    assert verdicts.count("fail") / 100 == pytest.approx(chance, abs=0.12)
    assert chance < 0.8 < plan["exact"]["shows_gap"]["chance"]
    assert (plan["can_show"], plan["epsilon_needed"] > 0.5) == (False, True)
    assert plan["private"]["shows_gap"]["rows_needed"] > 4000


def test_a_plan_warns_of_a_group_too_small_to_name(cli):
    result = cli("plan", "--group-size", 9000, "--group-size", 20, "--epsilon", 1)
    assert "group of 20 is too small to be named" in result.out
    assert result.out.startswith("No:")


@pytest.mark.parametrize(
    "flags",
    [
        "",
        "--group-size 0",
        "--group-size 9 --gap 0.01",
        "--group-size 9 --epsilon 0",
        "--group-size 9 --rate nan",
    ],
)
def test_a_plan_refuses_nonsense(cli, flags):
    result = cli("plan", "--group-size", 100, *flags.split())
    assert (result.status, result.err[:6]) == (2, "error:")
