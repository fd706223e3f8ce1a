"""A pass must mean something, and the headline must say what."""

import re

import numpy as np
import polars as pl
import pytest

import evenveil as ev
from evenveil.metrics import count, measure
from tests.people import FEATURES, applicants

ROWS = 20_000
GROUPS = ["a"] * ROWS + ["b"] * ROWS


def selected(*rates):
    return np.concatenate([np.arange(ROWS) < round(rate * ROWS) for rate in rates])


@pytest.mark.parametrize("epsilon", [None, 1.0])
@pytest.mark.parametrize("rate", [0.0, 0.005, 0.99, 1.0])
def test_the_same_decision_for_nearly_everyone_is_inconclusive(rate, epsilon):
    privacy = {"epsilon": epsilon, "noise": ev.InsecureSeed(0)} if epsilon else {}
    for max_gap in (None, 0.1):
        report = ev.audit(
            None, selected(rate, rate), sensitive_features=GROUPS, max_gap=max_gap, **privacy
        )
        assert report.verdict == "inconclusive"
        assert re.search(r"INCONCLUSIVE\..*gets the\s+same\s+decision", repr(report), re.S)


def test_one_class_or_one_amount_for_everyone_is_inconclusive():
    y = np.resize(["x", "y", "z"], 2 * ROWS)
    assert ev.audit(y, y, sensitive_features=GROUPS).verdict == "pass"
    assert ev.audit(y, ["x"] * len(y), sensitive_features=GROUPS).verdict == "inconclusive"
    amounts = {"sensitive_features": GROUPS, "regression": True}
    assert ev.audit(None, np.resize([1.5, 2.5], len(y)), **amounts).verdict == "pass"
    assert ev.audit(None, np.full(len(y), 1.5), **amounts).verdict == "inconclusive"


def test_a_model_that_selects_nobody_is_inconclusive_in_its_headline():
    people, y = applicants(20_000), np.random.default_rng(1).random(20_000) < 0.08
    model = ev.PrivateFairClassifier(noise=ev.InsecureSeed(0))
    report = ev.inspect(model.fit(people[FEATURES], y, sensitive_features=people["sex"]))
    card = report.to_html().partition('id="verdict"')[2].partition("</div>")[0]
    assert report.verdict == "inconclusive"
    assert "gets the same decision" in card


@pytest.mark.parametrize(
    ("rates", "max_gap", "verdict"),
    [
        ((0.05, 0.01), None, "fail"),
        ((0.05, 0.01), 0.05, "pass"),
        ((0.05, 0.039), None, "inconclusive"),  # 0.78, and its interval reaches past 0.8
        ((0.05, 0.04), None, "pass"),  # exactly four fifths
        ((0.03, 0.03), None, "pass"),
        ((0.01, 0.01), 0.005, "pass"),  # so tight a tolerance means something at this rate
    ],
)
def test_parity_needs_four_fifths_unless_a_tolerance_is_set(rates, max_gap, verdict):
    decisions = selected(*rates)
    report = ev.audit(None, decisions, sensitive_features=GROUPS, max_gap=max_gap)
    assert report.verdict == verdict
    assert ("under four fifths" in " ".join(report.to_dict()["reasons"])) == (verdict != "pass")
    counted = count(None, decisions, sensitive_features=GROUPS)
    assert measure(counted, max_gap=max_gap)["verdict"] == verdict


def test_the_headline_names_the_notion_and_says_what_is_far_off():
    people = applicants(30_000)
    model = ev.PrivateFairClassifier(pos_label="yes", noise=ev.InsecureSeed(0))
    model.fit(people[FEATURES], people["repaid"], sensitive_features=people["sex"])
    report = ev.inspect(model)
    page, text = report.to_html(), " ".join(repr(report).split())
    card = page.partition('id="verdict"')[2].partition("</div>")[0]
    odds = report.to_dict()["attributes"][0]["gaps"]["equalized_odds"]
    assert (report.verdict, odds["verdict"]) == ("pass", "fail")
    assert "<h2>Demographic parity</h2>" in card
    for shown in (card, text):
        assert f"equalized odds by {100 * odds['value']:.1f} points" in shown
        assert "Cut-offs differ by group" in shown
    assert "Is it fair" not in page
    assert ">Fail<" not in page
    assert not re.search(r"\bfail\b", text)


def test_a_result_for_persons_says_so_in_its_first_line():
    people = applicants(4_000)
    model = ev.PrivateFairClassifier(pos_label="yes")
    ids = np.arange(len(people)) // 2
    model.fit(people[FEATURES], people["repaid"], sensitive_features=people["sex"], person=ids)
    report = ev.inspect(model)
    assert "describe persons, not rows" in " ".join(repr(report).split())[:200]
    assert "describe persons, not rows" in report.to_html()


def test_compare_holds_settings_to_the_same_rules(cli):
    rng, sex = np.random.default_rng(0), np.resize(["f", "m"], 40_000)
    x = rng.normal(0.6 * (sex == "m"))
    flags = ["--target", "y", "--positive", 1, "--sensitive", "sex", "--method", "reweighing"]
    flags += ["--repeats", 3, "--jobs", 1, "--json"]

    def baseline(y, *more):
        pl.DataFrame({"x": x, "sex": sex, "y": y.astype(int)}).write_csv("t.csv")
        return cli("compare", "t.csv", *flags, *more).json["points"][0]["gap"]

    nobody = baseline(rng.random(len(x)) < 0.1)
    assert (nobody["value"], nobody["verdict"]) == (0, "inconclusive")
    rare = baseline(x > 2.25)  # about 1.2% of women and 5% of men
    assert (rare["high"] < 0.05, rare["verdict"]) == (True, "fail")
    assert baseline(x > 2.25, "--accept-gap", 0.05)["verdict"] == "pass"
