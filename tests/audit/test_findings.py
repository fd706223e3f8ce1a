"""The audit finds what was planted, and nothing where nothing was."""

import numpy as np
import polars as pl
import pytest

import evenveil as ev
from evenveil.metrics.law import protected_columns


def crowd(seed, rows=6000):
    rng = np.random.default_rng(seed)
    X = {"job": rng.choice(["clerk", "driver", "nurse"], rows), "age": rng.integers(18, 68, rows)}
    X |= {"town": rng.choice(list("abcde"), rows), "income": rng.lognormal(10, 1, rows)}
    return (
        rng,
        pl.DataFrame(X),
        pl.Series("sex", rng.choice(["f", "m"], rows)),
        rng.random(rows) < 0.5,
    )


def privacy(epsilon):
    return {"epsilon": epsilon, "noise": ev.InsecureSeed(0)} if epsilon else {}


@pytest.mark.parametrize("epsilon", [None, 4])
def test_the_search_finds_a_planted_subgroup(epsilon):
    rng, X, sex, y = crowd(0)
    victims = ((sex == "f") & (X["job"] == "driver")).to_numpy()
    decided = y ^ (rng.random(len(y)) < np.where(victims, 0.5, 0.1))
    found = ev.audit(y, decided, sensitive_features=sex, X=X, **privacy(epsilon)).to_dict()
    worst = found["subgroups"]["worst"]["error_rate"][0]
    assert (worst["columns"], worst["group"], worst["significant"]) == (
        ["sex", "job"],
        ["f", "driver"],
        True,
    )
    assert worst["gap"]["low"] < 0.4 < worst["gap"]["high"]


def test_chance_alone_is_rarely_flagged():
    alarms = []
    for seed in range(25):
        rng, X, sex, y = crowd(seed, 2000)
        found = ev.audit(y, rng.random(len(y)) < 0.3, sensitive_features=sex, X=X).to_dict()
        assert found["subgroups"]["comparisons"] > 500
        assert not any(proxy["flagged"] for proxy in found["diagnosis"]["proxies"])
        alarms.append(
            any(w["significant"] for ws in found["subgroups"]["worst"].values() for w in ws)
        )
    assert sum(alarms) <= 2


@pytest.mark.parametrize("epsilon", [None, 4])
def test_diagnosis_finds_the_proxy_the_blanks_and_the_missing_group(epsilon):
    rng, X, sex, y = crowd(1)
    female = (sex == "f").to_numpy()
    X = X.with_columns(
        height=pl.Series(rng.normal(178 - 13 * female, 7)),
        income=X["income"].set(pl.Series(rng.random(len(y)) < 0.05 + 0.3 * female), None),
    )
    shares = {"F": 0.6, "m": 0.4}
    result = ev.audit(y, y, sensitive_features=sex, X=X, expected_shares=shares, **privacy(epsilon))
    found = result.to_dict()["diagnosis"]
    assert [p["column"] for p in found["proxies"] if p["flagged"]] == ["height", "income"]
    (blanks,) = (column for column in found["missingness"] if column["flagged"])
    assert (blanks["column"], blanks["gap"]["low"] < 0.3 < blanks["gap"]["high"]) == (
        "income",
        True,
    )
    assert [group["finding"] for group in found["representation"][0]["groups"]] == ["under", "over"]


def test_shift_names_the_column_that_moved():
    _, X, sex, y = crowd(2)
    before = crowd(3)[1].with_columns(pl.col("age") + 10)
    found = ev.audit(y, y, sensitive_features=sex, X=X, X_train=before).to_dict()["diagnosis"]
    (moved,) = (column for column in found["shift"] if column["flagged"])
    assert (moved["column"], moved["distance"]) == ("age", pytest.approx(0.2, abs=0.03))


@pytest.mark.parametrize("epsilon", [None, 8])
def test_a_gap_that_a_control_explains_passes_conditional_parity(epsilon):
    rng = np.random.default_rng(0)
    female = rng.random(40_000) < 0.5
    hard = rng.random(40_000) < np.where(female, 0.8, 0.2)
    admitted = rng.random(40_000) < np.where(hard, 0.2, 0.7)
    options = {"control_features": hard, "fairness": "conditional_parity", **privacy(epsilon)}
    report = ev.audit(None, admitted, sensitive_features=female, **options)
    parity = report.to_dict()["attributes"][0]["gaps"]["demographic_parity"]
    assert (report.verdict, parity["verdict"]) == ("pass", "fail")


@pytest.mark.parametrize("epsilon", [None, 2])
def test_scores_that_mean_less_for_one_group_fail_calibration(epsilon):
    rng, _, sex, _ = crowd(4, 20_000)
    score = rng.random(len(sex))
    y = rng.random(len(sex)) < np.where(sex == "f", 0.5, score)
    options = {"threshold": 0.5, "fairness": "calibration", **privacy(epsilon)}
    report = ev.audit(y, score, sensitive_features=sex, **options)
    assert report.verdict == "fail"
    for group, truth in zip(
        report.to_dict()["attributes"][0]["groups"], (1 / 2, 5 / 6), strict=True
    ):
        assert group["auc"]["low"] - 0.002 < truth < group["auc"]["high"] + 0.002


def test_a_private_audit_of_classes_is_near_the_exact_one():
    rng, X, sex, _ = crowd(5)
    decided = np.where((sex == "f").to_numpy() & (rng.random(len(sex)) < 0.3), "nurse", X["job"])
    exact, private = (
        ev.audit(X["job"], decided, sensitive_features=sex, **privacy(e)).to_dict()
        for e in (None, 3)
    )
    assert [part["label"] for part in private["classes"]] == ["clerk", "driver", "nurse"]
    truth, seen = (
        result["attributes"][0]["gaps"]["demographic_parity"] for result in (exact, private)
    )
    assert 0.1 < seen["low"] < truth["value"] < seen["high"] < 0.3


def test_the_tables_of_local_law_144():
    race = ["a"] * 60 + ["b"] * 39 + ["c"] + [None] * 2
    scores = [*[9] * 30, *[5] * 10, *[1] * 20, *[9] * 13, *[1] * 26, 1, 5, 5]
    result = ev.audit(None, scores, sensitive_features=race, threshold=5, local_law_144=True)
    (table,) = result.to_dict()["law"]["local_law_144"]
    a, b, c = table["categories"]
    assert (table["unknown"], a["count"], c["under_2_percent"], b["under_2_percent"]) == (
        2,
        60,
        True,
        False,
    )
    assert b["selection"] == pytest.approx({"count": 13, "rate": 1 / 3, "impact_ratio": 1 / 2})
    assert b["scoring"]["impact_ratio"] == pytest.approx(2 / 3)  # strictly above the median, 5
    assert "not legal advice" in result.to_html()


def test_protected_attributes_are_flagged_by_whole_words():
    names = ["applicantAge", "wage", "Marital_Status", "essex", "is_pregnant", "public assistance"]
    assert {found["column"]: found["areas"] for found in protected_columns(names)} == {
        "applicantAge": ["employment", "credit"],
        "Marital_Status": ["credit"],
        "is_pregnant": ["housing", "employment", "credit"],
        "public assistance": ["credit"],
    }


@pytest.mark.parametrize("epsilon", [None, 1e6])
def test_a_measurement_is_cut_into_bands(epsilon):
    ages, decided = [24.9, 25, 44, 45, None], [1, 1, 0, 0, 1]
    found = ev.audit(
        None, decided * 9, sensitive_features=ages * 9, bands=[45, 25], **privacy(epsilon)
    )
    (attribute,) = found.to_dict()["attributes"]
    sizes = {group["group"][0]: group["count"] for group in attribute["groups"]}
    assert (sizes, attribute["unknown"]) == (
        {"under 25": 9, "25 to under 45": 18, "45 or more": 9},
        9,
    )


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"sensitive_features": np.arange(3000)}, "limit of 1,000 groups.*bands"),
        (
            {"sensitive_features": np.arange(3000)[:, None] % [11, 12, 13]},
            "1,716 intersections; the limit is 1,000",
        ),
        ({"control_features": np.arange(3000) % 300}, "limit is 200"),
        ({"sample_weight": -np.ones(3000)}, "no weight"),
        ({"sample_weight": np.zeros(3000)}, "Every weight is 0"),
        ({"reference": "z"}, "not among the groups"),
        ({"reference": {"colour": "z"}}, "not 'colour'"),
        ({"expected_shares": {0: 60, 1: 40}}, "from 0 to 1"),
        ({"fairness": "auc"}, "needs scores"),
        ({"threshold": "high"}, "finite number"),
        ({"threshold": []}, "thresholds"),
        ({"regression": True, "threshold": 1}, "no threshold"),
        ({"metrics": "accuracy"}, "function"),
        ({"sensitive_features": "sex"}, "not their names"),
    ],
)
def test_what_cannot_be_audited_is_refused(options, cause):
    y = np.arange(3000) % 2
    with pytest.raises(ev.InputError, match=cause):
        ev.audit(y, y, **{"sensitive_features": y} | options)
