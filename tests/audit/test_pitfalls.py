"""Twenty faults that users of other fairness tools ran into."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import evenveil as ev
from evenveil import mitigation
from tests.people import FEATURES, applicants

AB = ["a", "a", "b", "b"]


def first(y, decided, groups, **options):
    return ev.audit(y, decided, sensitive_features=groups, **options).to_dict()["attributes"][0]


def parity(*arguments, **options):
    return first(*arguments, **options)["gaps"]["demographic_parity"]["value"]


def private(**settings):
    return ev.PrivateFairClassifier(5.0, noise=ev.InsecureSeed(0), **settings)


@pytest.fixture(scope="module")
def people():
    return applicants(2000)


@pytest.fixture(scope="module")
def model(people):
    return private().fit(people[FEATURES], people["repaid"], sensitive_features=people["sex"])


def test_01_zero_over_zero_is_undefined_and_no_pass():
    found = first([1, 0, 0, 0], [1, 0, 0, 0], AB, max_gap=1)
    rate, gap = found["groups"][1]["rates"]["true_positive_rate"], found["gaps"]["equalized_odds"]
    assert (rate["value"], gap["value"], gap["verdict"]) == (None, None, "inconclusive")
    assert "positive label" in rate["reason"]
    assert "'b'" in gap["reason"]


def test_02_nobody_selected():
    groups = {"sex": AB, "race": ["u", "v"] * 2}
    found = ev.audit([1, 0, 1, 0], [0] * 4, sensitive_features=groups).to_dict()["attributes"]
    assert [len(attribute["groups"]) for attribute in found] == [2, 2, 4]
    assert [a["gaps"]["demographic_parity"]["value"] for a in found] == [0, 0, 0]
    assert [a["ratios"]["demographic_parity"]["value"] for a in found] == [None] * 3


@pytest.mark.parametrize(
    "groups",
    [
        ["a", "a", "b", np.nan],
        np.array([0, 0, 1, np.nan]),
        pd.Series(["a", "a", "b", None], dtype="category"),
        pd.Series(["a", "a", "b", pd.NA], dtype="string"),
        pl.Series(["a", "a", "b", None]),
        pa.array(["a", "a", "b", None]),
    ],
)
def test_03_a_missing_group_is_counted_as_unknown(groups):
    found = first(None, [1, 0, 1, 0], groups)
    assert ([group["count"] for group in found["groups"]], found["unknown"]) == ([2, 1], 1)


def test_04_differing_indexes_are_refused():
    with pytest.raises(ev.InputError, match="indexes"):
        first(None, pd.Series([1, 1, 0, 0]), pd.Series(list("abab"), index=[0, 2, 1, 3]))


@pytest.mark.parametrize(
    ("decided", "option"),
    [
        (["yes", "yes", "no", "no"], {"pos_label": "yes"}),
        ([0.9, 0.8, 0.1, 0.2], {"threshold": 0.5}),
    ],
)
def test_05_words_need_a_positive_label_and_scores_a_threshold(decided, option):
    with pytest.raises(ev.InputError, match=next(iter(option))):
        first(None, decided, AB)
    assert parity(None, decided, AB, **option) == 1


@pytest.mark.parametrize("labels", [(1, 2), (0, 2), (-1, 1), (False, True)])
def test_06_only_plain_codings_have_a_default_and_callers_get_their_own_labels(people, labels):
    decided = [labels[1], labels[1], labels[1], labels[0]]
    if labels[1] == 2:
        with pytest.raises(ev.InputError, match="pos_label"):
            first(decided, decided, AB)
    found = first(decided, decided, AB, pos_label=2 if labels[1] == 2 else None)
    assert [group["tp"] for group in found["groups"]] == [2, 1]
    y, groups = (
        np.where(people["repaid"] == "yes", *labels[::-1]),
        {"sensitive_features": people["sex"]},
    )
    predicted = private().fit(people[FEATURES], y, **groups).predict(people[FEATURES], **groups)
    assert (set(predicted), predicted.dtype.kind) == (set(labels), y.dtype.kind)


def test_07_a_positive_label_beside_weights():
    assert parity([1, 0, 1, 0], [1, 0, 1, 0], AB, pos_label=1, sample_weight=[3, 1, 1, 1]) == 0.25


def test_08_weights_count_as_repeats_or_are_refused(people):
    weighted = first([1, 0], [1, 0], ["a", "a"], sample_weight=[3, 1])["groups"][0]
    repeated = first([1, 1, 1, 0], [1, 1, 1, 0], ["a"] * 4)["groups"][0]
    assert weighted["rates"]["selection_rate"]["value"] == 0.75
    assert all(weighted[cell] == repeated[cell] for cell in ("count", "tp", "fp", "fn", "tn"))
    with pytest.raises(ev.InputError, match="max_weight"):
        private().fit(people[FEATURES], people["repaid"], sample_weight=np.ones(len(people)))


def test_09_an_empty_intersection_is_listed():
    groups = {"sex": ["F", "F", "M"], "race": ["u", "v", "u"]}
    empty = ev.audit(None, [1, 0, 1], sensitive_features=groups).to_dict()["attributes"][2][
        "groups"
    ][3]
    assert (empty["group"], empty["count"]) == (["M", "v"], 0)
    assert empty["rates"]["selection_rate"]["value"] is None


def test_10_an_unseen_group_gets_the_pooled_rule_and_a_warning(people, model):
    with pytest.warns(ev.EvenveilWarning, match="pooled rule"):
        decided = model.predict(people[FEATURES], sensitive_features=["other"] * len(people))
    assert 0.2 < np.mean(decided == "yes") < 0.6


def test_11_a_group_of_one():
    alone = first(None, [1, 0, 1], ["a", "a", "b"])["groups"][1]
    assert alone["small"]
    assert alone["rates"]["selection_rate"] == pytest.approx(
        {"value": 1, "low": 0.207, "high": 1}, abs=1e-3
    )


def test_12_two_columns_are_as_one_joined_column(people):
    X, y = people["income", "age"], people["repaid"]
    results = []
    for groups in (people["sex", "job"], people["sex"] + " " + people["job"]):
        fitted = mitigation.Reweighing(LogisticRegression()).fit(X, y, sensitive_features=groups)
        found = ev.audit(y, fitted.predict(X), sensitive_features=groups, pos_label="yes").to_dict()
        results.append((fitted.predict_proba(X).round(9).tolist(), found["attributes"][-1]["gaps"]))
    assert results[0] == results[1]


def test_13_several_classes_are_each_judged_against_the_rest():
    assert parity([0, 1, 2, 3], [2, 2, 0, 0], AB) == 1


def test_14_weights_reach_a_pipeline_and_a_search_stays_reachable(people):
    X, y, sex = people["income", "age"].to_numpy(), people["repaid"].to_numpy(), people["sex"]
    pipeline = make_pipeline(StandardScaler(), LogisticRegression())
    fair = mitigation.Reweighing(pipeline).fit(X, y, sensitive_features=sex)
    gaps = [
        parity(y, m.predict(X), sex, pos_label="yes") for m in (fair, clone(pipeline).fit(X, y))
    ]
    assert gaps[0] < gaps[1]
    search = GridSearchCV(pipeline, {"logisticregression__C": [1e-9, 1]}, cv=2)
    fitted = mitigation.FairThresholds(search).fit(X, y, sensitive_features=sex)
    assert fitted.estimator_.best_params_ == {"logisticregression__C": 1}


def test_15_refit_clone_and_pickle(people, model):
    X, y, groups = people[FEATURES], people["repaid"], {"sensitive_features": people["sex"]}
    twice = (
        clone(model)
        .fit(X[:500], y[:500], sensitive_features=people["sex"][:500])
        .fit(X, y, **groups)
    )
    for other in (twice, pickle.loads(pickle.dumps(model))):
        assert np.array_equal(other.predict(X, **groups), model.predict(X, **groups))


def test_16_a_randomised_decision_is_the_same_in_any_order(people):
    model = private().set_params(lottery=True)
    model.fit(people[FEATURES], people["repaid"], sensitive_features=people["sex"])
    forth, back = (
        model.decide(rows[FEATURES], sensitive_features=rows["sex"])
        for rows in (people, people[::-1])
    )
    assert forth["probability"].is_between(0, 1, closed="none").any()
    assert forth.equals(back[::-1])


def test_17_polars_gives_what_pandas_does():
    groups = {"sex": AB, "race": ["u", "v", "u", "v"]}
    results = [
        ev.audit([1, 0, 1, 0], [1, 1, 0, 0], sensitive_features=frame(groups)).to_dict()
        for frame in (pl.DataFrame, pd.DataFrame)
    ]
    assert results[0] == results[1]
    assert [a["columns"] for a in results[0]["attributes"]] == [["sex"], ["race"], ["sex", "race"]]


def test_18_a_threshold_cuts_scores_not_ranks_and_each_has_a_result():
    y, scores = [1, 1, 0, 0], [0.9, 0.6, 0.8, 0.1]
    result = ev.audit(y, scores, sensitive_features=["a"] * 4, threshold=[0.8, 0.5]).to_dict()
    groups = {cut["threshold"]: cut["attributes"][0]["groups"][0] for cut in result["thresholds"]}
    cells = {cut: [group[c] for c in ("tp", "fp", "fn", "tn")] for cut, group in groups.items()}
    assert cells == {0.8: [1, 1, 1, 1], 0.5: [2, 1, 0, 1]}
    assert result["attributes"][0]["groups"][0]["tp"] == 1


def test_19_a_repair_applies_to_one_new_row(people):
    X, y, sex = people["income", "age"], people["repaid"], people["sex"]
    repair = mitigation.ImpactRemover().fit(X, y, sensitive_features=sex)
    among_all = np.asarray(repair.transform(X, sensitive_features=sex))
    assert np.array_equal(repair.transform(X[:1], sensitive_features=sex[:1]), among_all[:1])
    assert not np.array_equal(among_all, X)


@pytest.mark.parametrize(("selected", "flagged"), [(6, False), (5, True)])
def test_20_exactly_four_fifths_is_not_flagged(selected, flagged):
    decided = [*(np.arange(10) < selected), *(np.arange(20) < 15)]
    screen = first(None, decided, ["a"] * 10 + ["b"] * 20)["four_fifths"]
    assert (screen["flagged"], screen["ratio"] == 0.8) == (flagged, not flagged)
