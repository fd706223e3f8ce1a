from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import expit, logit
from scipy.stats import beta
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import roc_auc_score, roc_curve
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

import evenveil as ev
from evenveil.attacks import attribute_inference, epsilon_lower_bound, membership_inference
from evenveil.attacks.canaries import guess_tosses
from evenveil.attacks.shadows import likelihood_ratios
from tests.people import applicants

LABELS = ["--target", "repaid", "--positive", "yes", "--sensitive", "sex"]


@pytest.fixture(scope="module")
def census(adult):
    rows = adult[0][:16_000]
    X, y = rows.drop("income", "sex"), (rows["income"] == ">50K").to_numpy()
    return X, y, {"member": np.arange(len(rows)) % 2 == 0, "sensitive_features": rows["sex"]}


def test_the_attacks_expose_an_overfitted_forest(census):
    X, y, options = census
    codes = X.select(pl.all().rank("dense").fill_null(0)).to_numpy()
    member = options["member"]
    forest = RandomForestClassifier(20, bootstrap=False, random_state=0).fit(
        codes[member], y[member]
    )
    result = ev.attack(forest, codes, y, **options).to_dict()
    by_loss, by_shadows = (attack["overall"] for attack in result["membership"])
    assert (result["verdict"], result["model_guarantee"]) == ("fail", None)
    assert by_loss["accuracy"]["low"] > 0.6
    assert by_shadows["true_positive_rate_at"]["0.001"]["low"] > 0.05
    assert result["canaries"]["epsilon_lower_bound"] > 2


def test_the_attacks_find_next_to_nothing_at_epsilon_1(census):
    X, y, options = census
    member, sex = pl.Series(options["member"]), options["sensitive_features"]
    model = ev.PrivateFairClassifier(1.0, noise=ev.InsecureSeed(0))
    model.fit(X.filter(member), y[member], sensitive_features=sex.filter(member))
    result = ev.attack(model, X, y, shadow_models=4, **options).to_dict()
    assert result["verdict"] == "pass"
    assert all(
        a["overall"]["true_positive_rate_at"]["0.01"]["value"] < 0.02 for a in result["membership"]
    )
    assert result["canaries"]["epsilon_lower_bound"] < 0.2
    guesses = {guess["from"]: guess["accuracy"]["value"] for guess in result["attribute_inference"]}
    assert guesses["decisions"] < 0.53 < 0.6 < guesses["scores"]


def leaky(seed, shift, rows=8000):
    """Members of group 1 get `shift` standard deviations more confidence."""
    rng = np.random.default_rng(seed)
    member, group = rng.integers(2, size=(2, rows))
    scores = expit(rng.normal(size=rows) + shift * member * group)
    return (
        membership_inference(np.ones(rows), scores, member=member, sensitive_features=group),
        scores,
        member,
        group,
    )


def test_unequal_protection_is_measured_as_theory_and_scikit_learn_say():
    found, scores, member, group = leaky(0, 1.0)
    (attribute,) = found["attributes"]
    safe, exposed = attribute["groups"]
    assert (safe["exposed"], exposed["exposed"], attribute["gap"]["verdict"]) == (
        False,
        True,
        "fail",
    )
    assert exposed["accuracy"]["low"] < 0.6915 < exposed["accuracy"]["high"]  # Φ(1/2)
    own = member[group == 1], scores[group == 1]
    assert exposed["auc"]["value"] == pytest.approx(roc_auc_score(*own))
    caught = np.interp(0.01, *roc_curve(*own)[:2])
    assert exposed["true_positive_rate_at"]["0.01"]["value"] == pytest.approx(caught)


def test_tuning_the_thresholds_makes_no_small_group_look_exposed():
    found = [leaky(seed, 0.0, 400)[0]["overall"]["advantage"] for seed in range(100)]
    assert sum(each["low"] <= 0 <= each["high"] for each in found) >= 90
    assert abs(np.mean([each["value"] for each in found])) < 0.02


def test_shadows_see_past_how_hard_each_row_is():
    rng = np.random.default_rng(0)
    hardness, member = rng.normal(0, 2, 3000), rng.random(3000) < 0.5

    def retrain(chosen):
        return expit(hardness + 0.5 * chosen + rng.normal(0, 0.2, 3000))

    seen = retrain(member)
    assert roc_auc_score(member, seen) < 0.6
    assert roc_auc_score(member, likelihood_ratios(seen, retrain, 8, rng)) > 0.93  # at best 0.96


@pytest.mark.parametrize("gap", [0, 0.4])
def test_decisions_give_the_group_away_by_half_the_parity_gap(gap):
    rng = np.random.default_rng(0)
    group = rng.random(20_000) < 0.2
    decided = np.where(rng.random(20_000) < 0.3 + gap * group, "yes", "no")
    (found,) = attribute_inference(decided, sensitive_features=group)
    assert found["accuracy"]["low"] < 0.5 + gap / 2 < found["accuracy"]["high"] < 0.53 + gap / 2


def test_with_no_delta_the_bound_is_clopper_and_pearsons():
    assert epsilon_lower_bound(75, 100, canaries=100) == pytest.approx(
        logit(beta.ppf(0.05, 75, 26)), abs=1e-6
    )
    bounds = [epsilon_lower_bound(75, 100, canaries=m, delta=1e-4) for m in (100, 1000)]
    assert bounds == pytest.approx([0.699, 0.673], abs=1e-3)  # Steinke, Nasr and Jagielski 2023
    assert epsilon_lower_bound(0, 100, canaries=100) == 0


def test_the_bound_nears_randomised_responses_epsilon_and_rarely_passes_it():
    rng, bounds = np.random.default_rng(0), []
    for _ in range(60):
        included = rng.random(1000) < 0.5
        told = included ^ (rng.random(1000) > expit(1.5))
        bounds.append(guess_tosses(1.0 * told, included, 0.0)["epsilon_lower_bound"])
    assert np.median(bounds) > 1.2
    assert np.sum(np.array(bounds) > 1.5) <= 4


class Boastful(DecisionTreeClassifier):
    guarantee_ = ev.Guarantee(1.0, 1e-6, "row", "add or remove one row", (), "nobody", (), ())


def test_a_false_epsilon_is_caught():
    rng = np.random.default_rng(0)
    X, y, member = rng.normal(size=(400, 5)), rng.integers(3, size=400), np.arange(400) < 200
    model = Boastful(random_state=0).fit(X[member], y[member])
    report = ev.attack(model, X, y, member=member, sensitive_features=X[:, 0] > 0, shadow_models=0)
    assert "larger ε than the model claims" in repr(report)


def test_a_pandas_pipeline_is_attacked_and_left_as_it_was():
    people = pd.DataFrame(applicants(600).to_dict(as_series=False)).set_index(np.arange(600)[::-1])
    X, y, member = people[["income", "age"]], people["repaid"], np.arange(600) < 300
    model = make_pipeline(StandardScaler(), DecisionTreeClassifier(random_state=0)).fit(
        X[member], y[member]
    )
    before = model.predict_proba(X)
    assert (
        ev.attack(model, X, y, member=member, sensitive_features=people[["sex", "job"]]).verdict
        == "fail"
    )
    assert np.array_equal(model.predict_proba(X), before)


def test_copies_charge_no_ledger(tmp_path):
    people, ledger = applicants(600), ev.Ledger(tmp_path / "ledger.db", 1)
    people = pd.DataFrame(people.to_dict(as_series=False))
    X, y, groups = (
        people[["income", "age"]],
        people["repaid"],
        {"sensitive_features": people["sex"]},
    )
    model = ev.PrivateFairClassifier(1.0, ledger=ledger, pos_label="yes").fit(X, y, **groups)
    result = ev.attack(
        model, X, y, member=np.arange(600) < 300, shadow_models=0, **groups
    ).to_dict()
    assert (result["guarantee"], result["model_guarantee"]["epsilon"]) == (None, 1)
    assert (result["canaries"]["canaries"], ledger.to_dict()["spent"]["epsilon"]) == (1000, 1)


@pytest.fixture
def attack(cli):
    """Training rows whose scores repeat their labels, and others whose scores say nothing."""
    inside, outside = applicants(1500), applicants(1500, seed=1)
    inside.with_columns(score=0.1 + 0.8 * (pl.col("repaid") == "yes")).write_csv("inside.csv")
    outside.with_columns(score=0.5).write_parquet("outside.parquet")
    return lambda *flags: cli(
        "attack", "inside.csv", "--holdout", "outside.parquet", *LABELS, *flags
    )


def test_the_command_attacks_any_models_scores(attack, browser):
    result = attack("--score", "score", "--check", "--report", "r.html")
    assert (result.status, "100.0%" in result.out) == (1, True)
    browser.get(Path("r.html").resolve().as_uri())
    assert "Fail" in browser.find_element("id", "verdict").text
    assert "Not private" in browser.find_element("class name", "banner").text


def test_the_command_attacks_a_model_file(attack, cli):
    assert (
        cli("train", "inside.csv", *LABELS, "--drop", "score", "--epsilon", 4, "--out", "m").status
        == 0
    )
    result = attack("--model", "m", "--shadow-models", 4, "--sensitive", "job", "--json").json
    assert [each["attack"] for each in result["membership"]] == [
        "loss_threshold",
        "likelihood_ratio",
    ]
    assert all(each["overall"]["accuracy"]["value"] < 0.6 for each in result["membership"])
    assert (result["members"], result["model_guarantee"]["epsilon"]) == (1500, 4)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("", "exactly one"),
        ("--score age", "probabilities"),
        ("--score job", "no score"),
        ("--score score --canaries 9", "need --model"),
        ("--model absent --shadow-models 3", "pairs"),
        ("--model inside.csv", "not an evenveil model"),
        ("--score score --sensitive income", "limit of 1,000 groups"),
        ("--score score --report inside.csv", "already used"),
    ],
)
def test_bad_input(attack, flags, cause):
    result = attack(*flags.split())
    assert (result.status, result.out, cause in result.err) == (2, "", True)
