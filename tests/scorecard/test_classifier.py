"""The main job, from Python."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from fairlearn.metrics import (
    demographic_parity_difference,
    equal_opportunity_difference,
    equalized_odds_difference,
)
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

import evenveil as ev
from tests.people import FEATURES, applicants

GAPS = {
    "demographic_parity": demographic_parity_difference,
    "equal_opportunity": equal_opportunity_difference,
    "equalized_odds": equalized_odds_difference,
}


def fit(X, y, groups, epsilon=1.0, seed=0, **settings):
    model = ev.PrivateFairClassifier(epsilon, delta=1e-5, noise=ev.InsecureSeed(seed), **settings)
    return model.fit(X, y, sensitive_features=groups)


def on_adult(adult, measure, sensitive="sex", **settings):
    """Return the test accuracy and Fairlearn's measure of the gap, over three fits."""
    train, test = adult
    truth, results = (test["income"] == ">50K").to_numpy(), []
    for seed in range(3):
        X, y = train.drop("income"), train["income"]
        model = fit(X, y, sensitive, seed=seed, pos_label=">50K", **settings)
        decided = model.predict(test) == ">50K"
        gap = GAPS[measure](truth, decided, sensitive_features=test[sensitive].to_list())
        results.append((np.mean(decided == truth), gap))
    return np.mean(results, axis=0)


@pytest.fixture(scope="module")
def people():
    return applicants(12_000)


@pytest.fixture(scope="module")
def model(people):
    return fit(people[FEATURES], people["repaid"], people["sex"])


@pytest.mark.parametrize(
    ("settings", "least_accuracy", "gaps"),
    [
        ({"fairness": None}, 0.863, (0.15, 1)),
        ({}, 0.842, (0, 0.012)),
        ({"group_blind": True}, 0.830, (0, 0.02)),
        ({"epsilon": 0.1, "fairness": None}, 0.840, (0.1, 1)),
        ({"epsilon": 0.1}, 0.818, (0, 0.03)),
        ({"max_gap": 0.1}, 0.855, (0.06, 0.1)),
    ],
)
def test_parity_on_held_out_adult(adult, settings, least_accuracy, gaps):
    accuracy, gap = on_adult(adult, "demographic_parity", **settings)
    assert accuracy >= least_accuracy
    assert gaps[0] <= gap <= gaps[1]


@pytest.mark.parametrize(
    ("notion", "lottery", "most"),
    [
        ("equal_opportunity", False, 0.04),
        ("equalized_odds", True, 0.04),
        ("equalized_odds", False, 0.055),
    ],
)
def test_error_rates_on_held_out_adult(adult, notion, lottery, most):
    accuracy, gap = on_adult(adult, notion, fairness=notion, lottery=lottery)
    assert accuracy >= 0.85
    assert gap <= most < on_adult(adult, notion, fairness=None)[1]


def test_five_races_come_closer(adult):
    train, test = adult
    adult = train, test.filter(pl.len().over("race") > 400)  # in the others, chance rules the gap
    accuracy, gap = on_adult(adult, "demographic_parity", "race")
    assert accuracy >= 0.85
    assert gap < 0.4 * on_adult(adult, "demographic_parity", "race", fairness=None)[1]


def test_a_thousand_rows_give_a_sane_model_and_no_verdict(data):
    frame = pl.read_csv(data / "german.csv")
    train, test = frame[:750], frame[750:]
    models = [fit(train.drop("credit"), train["credit"], "sex", seed=seed) for seed in range(5)]
    assert any(len(set(model.predict(train))) == 2 for model in models)
    assert {ev.inspect(model).verdict for model in models} == {"inconclusive"}
    majority = (test["credit"] == "good").mean()
    assert np.mean([model.score(test, test["credit"]) for model in models]) > majority - 0.03


def test_scores_approach_the_true_law(people):
    model = fit(people[FEATURES], people["repaid"], None, epsilon=10, fairness=None)
    new = applicants(5_000, seed=1)

    def true_terms(frame):
        jobs = [frame["job"] == job for job in ("driver", "nurse")]
        return np.column_stack([np.log(frame["income"]), frame["age"] / 30, *jobs])

    twin = LogisticRegression(C=1e6).fit(true_terms(people), people["repaid"])
    ours = log_loss(new["repaid"], model.predict_proba(new))
    assert ours < log_loss(new["repaid"], twin.predict_proba(true_terms(new))) + 0.015


def test_a_pair_of_columns_is_found_when_neither_helps_alone():
    rng = np.random.default_rng(0)
    X = pl.DataFrame(rng.normal(size=(30_000, 6)), schema=list("abcdef"))
    y = (X["b"] * X["e"] > 0).to_numpy() ^ (rng.random(len(X)) < 0.05)
    model = fit(X[:25_000], y[:25_000], None, fairness=None)
    assert ev.inspect(model).to_dict()["scorecard"]["terms"][0]["columns"] == ["b", "e"]
    assert model.score(X[25_000:], y[25_000:]) > 0.8


def test_the_report_estimates_the_rates_that_the_rule_gives(people, model):
    chance = model.decide(people)["probability"]
    for group in ev.inspect(model).to_dict()["attributes"][0]["groups"]:
        rate = group["rates"]["selection_rate"]
        assert rate["low"] < chance.filter(people["sex"] == group["group"][0]).mean() < rate["high"]


def test_intersections_are_levelled_as_one_joined_column_is():
    frame, new = (
        applicants(30_000, seed).with_columns(senior=pl.col("age") > 50) for seed in (0, 1)
    )
    joined = pl.concat_str("sex", "senior")
    for groups in (["sex", "senior"], [joined]):
        model = fit(frame[FEATURES], frame["repaid"], frame.select(groups))
        chance = model.decide(new[FEATURES], sensitive_features=new.select(groups))["probability"]
        rates = new.with_columns(chance).group_by(joined).agg(pl.mean("probability"))
        assert np.ptp(rates["probability"].to_numpy()) < 0.04


def test_a_blind_model_reads_no_group(people):
    model = fit(people[FEATURES], people["repaid"], people["sex"], group_blind=True)
    alone = model.predict(people[FEATURES])
    swapped = model.predict(people[FEATURES], sensitive_features=people["sex"].reverse())
    assert (alone == swapped).all()
    assert ev.inspect(model).to_dict()["group_blind"]


@pytest.fixture(scope="module")
def drawing(people):
    return fit(people[FEATURES], people["repaid"], people["sex"], lottery=True)


def test_a_decision_does_not_depend_on_order_or_batch(people, drawing):
    model = drawing
    whole = model.decide(people)
    drawn = whole["probability"].is_between(0, 1, closed="none")
    assert whole.filter(drawn)["decision"].n_unique() == 2
    assert model.decide(people.reverse()).reverse().equals(whole)
    alone = pl.concat([model.decide(row) for row in people.filter(drawn)[:15].iter_slices(1)])
    assert alone["decision"].equals(whole.filter(drawn)["decision"][:15])


def test_draws_keyed_by_id_approve_the_stated_share(people, drawing):
    model = drawing
    row = people.filter(model.decide(people)["probability"].is_between(0, 1, closed="none"))[:1]
    twins = model.decide(pl.concat([row] * 4_000), ids=np.arange(4_000))
    assert (twins["decision"] == "yes").mean() == pytest.approx(twins["probability"][0], abs=0.03)


@pytest.mark.parametrize("group", ["other", None])
def test_an_unknown_group_gets_the_pooled_rule_and_a_warning(people, model, group):
    with pytest.warns(ev.EvenveilWarning, match="pooled rule"):
        decided = model.predict(people[FEATURES], sensitive_features=[group] * len(people))
    usual = np.mean(model.predict(people) == "yes")
    assert np.mean(decided == "yes") == pytest.approx(usual, abs=0.03)


@pytest.mark.parametrize("labels", [(1, 2), (0, 2), (-1, 1), (False, True), ("No", "Yes")])
def test_decisions_come_back_in_the_callers_labels(people, labels):
    y = np.where(people["repaid"] == "yes", labels[1], labels[0])
    decided = fit(people[FEATURES], y, people["sex"]).predict(people)
    assert set(decided) == set(labels)
    assert np.mean(decided == y) > 0.7


@pytest.mark.parametrize(
    ("labels", "fairness"), [((1, 2), "equal_opportunity"), ((0, 1, 2, 3), "equalized_odds")]
)
def test_a_positive_label_is_never_guessed_where_it_matters(people, labels, fairness):
    with pytest.raises(ev.InputError, match=r"pos_label|positive"):
        fit(people[FEATURES], np.resize(labels, len(people)), people["sex"], fairness=fairness)


def test_misaligned_indexes_are_refused(people):
    frame = people.to_pandas()
    with pytest.raises(ev.InputError, match="index"):
        fit(frame[FEATURES], frame["repaid"], frame["sex"].sample(frac=1, random_state=0))


@pytest.mark.parametrize(
    "convert",
    [pl.DataFrame.to_pandas, pl.DataFrame.to_arrow, lambda f: f.to_pandas().to_numpy(object)],
)
def test_every_container_gives_the_same_model(people, model, convert):
    X, groups = convert(people[FEATURES]), pd.Series(people["sex"].to_list())
    other = fit(X, people["repaid"].to_list(), groups)
    proba = other.predict_proba(X, sensitive_features=groups)
    assert np.array_equal(proba, model.predict_proba(people))


def test_case_spaces_and_numbers_as_text_change_nothing(people, model):
    def untidy(name):
        odd = pl.int_range(pl.len()) % 5 == 0
        text = pl.col(name).cast(pl.String)
        return pl.when(odd).then(" " + text.str.to_uppercase()).otherwise(text).alias(name)

    messy = people.select(map(untidy, people.columns))
    other = fit(messy[FEATURES], messy["repaid"], messy["sex"])
    assert model.decide(messy).equals(model.decide(people))
    assert list(other.classes_) == ["no", "yes"]
    first, second = (ev.inspect(fitted).to_dict() for fitted in (model, other))
    assert [rule["group"] for rule in second["rules"]] == [["female"], ["male"], None]
    for found, clean in zip(second["columns"], first["columns"], strict=True):
        assert (found["type"], found["categories"]) == (clean["type"], clean["categories"])


def test_refit_clone_pickle_and_file_all_give_the_same_decisions(people, model, tmp_path):
    ev.save(model, tmp_path / "model.evenveil")
    refit = clone(model).fit(people[:500, :2], people["age"][:500] > 40, sensitive_features="age")
    refit.fit(people[FEATURES], people["repaid"], sensitive_features=people["sex"])
    for copy in (refit, pickle.loads(pickle.dumps(model)), ev.load(tmp_path / "model.evenveil")):
        assert copy.decide(people, explain=True).equals(model.decide(people, explain=True))


def test_reasons_push_towards_the_decision_and_add_up_to_the_score(people, model):
    base = ev.inspect(model).to_dict()["scorecard"]["base"]
    table = model.decide(people, explain=True)
    reasons = table.select(pl.col("^reason_.$").str.extract(r"\(([+-][\d.]+)\)$").cast(float))
    signed = reasons.to_numpy() * np.where(table["decision"] == "yes", 1, -1)[:, None]
    assert np.nanmin(signed) >= 0
    assert np.nanmax(np.diff(signed)) <= 0
    complete = ~np.isnan(signed).any(axis=1)  # all three columns point the same way
    points = np.log(table["score"] / (1 - table["score"])).to_numpy()
    assert points[complete] == pytest.approx(base + reasons.to_numpy()[complete].sum(1), abs=0.02)


@pytest.mark.parametrize("rows", [1, 2, 30])
def test_a_tiny_table_gives_a_model_and_no_verdict(people, rows):
    few = people[:rows]
    model = fit(few[FEATURES], few["repaid"], few["sex"], pos_label="yes")
    assert np.isfinite(model.predict_proba(people)).all()
    assert ev.inspect(model).verdict == "inconclusive"


def test_the_tables_of_a_fitted_model_are_enough_to_repeat_its_decisions():
    rng = np.random.default_rng(0)
    X = pl.DataFrame({"job": rng.choice(list("abcd"), 9_000), "sex": rng.choice(["f", "m"], 9_000)})
    y = (
        rng.random(9_000)
        < X["job"].replace_strict({"a": 0.1, "b": 0.3, "c": 0.7, "d": 0.9}).to_numpy()
    )
    model = ev.PrivateFairClassifier(noise=ev.InsecureSeed(0)).fit(X, y, sensitive_features="sex")
    points = dict(model.scorecard_["value", "points"].iter_rows())
    decided = model.decide(X[:50])
    for (job, sex), (score, chance) in zip(X[:50].rows(), decided[:, :2].rows(), strict=True):
        assert score == pytest.approx(1 / (1 + np.exp(-points[None] - points[job])))
        reached = model.thresholds_.filter(pl.col("group") == sex, pl.col("score") <= score)
        assert chance == (reached["probability"].max() or 0.0)
