"""Labels, decisions, groups and scores as people write them."""

import numpy as np
import polars as pl
import pytest

import evenveil as ev
from evenveil.models import PrivateLogisticRegression

RATES = {"W": 0.7, "NA": 0.2}
RNG = np.random.default_rng(0)
GROUP = np.repeat(list(RATES), 4_000)
HIRED = np.concatenate([np.arange(4_000) < 4_000 * rate for rate in RATES.values()])
SEX = np.where(GROUP == "W", "m", "f")
privately = pytest.mark.parametrize("privacy", [{}, {"epsilon": 5, "noise": ev.InsecureSeed(0)}])
WAYS = {
    "ticked": (np.where(HIRED, "x", ""), "x"),
    "mixed": (
        np.where(HIRED, RNG.choice(["yes", "Y", "TRUE"], 8_000), RNG.choice(["no", "N"], 8_000)),
        "yes",
    ),
}


def parity(report):
    return report.to_dict()["attributes"][0]["gaps"]["demographic_parity"]["value"]


@privately
@pytest.mark.parametrize("way", WAYS)
def test_decisions_and_labels(way, privacy):
    cells, positive = WAYS[way]
    report = ev.audit(cells, cells, sensitive_features=SEX, pos_label=positive, **privacy)
    assert parity(report) == pytest.approx(0.5, abs=0.01)
    assert report.to_dict()["overall"]["accuracy"]["value"] == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("method", [[], ["--method", "reweighing"], ["--method", "private-svm"]])
@pytest.mark.parametrize("way", WAYS)
def test_training_reads_them_alike(cli, way, method):
    cells, positive = WAYS[way]
    x = HIRED * 4 + np.random.default_rng(1).normal(size=8_000)
    pl.DataFrame({"x": x, "g": np.arange(8_000) % 2, "y": cells}).write_csv("t.csv")
    privacy = ["--no-privacy"] if "reweighing" in method else ["--epsilon", 5]
    roles = ["--target", "y", "--positive", positive, "--sensitive", "g"]
    assert cli("train", "t.csv", *roles, *method, *privacy, "--out", "m").status == 0
    audited = cli("audit", "t.csv", *roles, "--model", "m", "--json").json
    assert audited["overall"]["selection_rate"]["value"] == pytest.approx(0.45, abs=0.05)
    assert audited["overall"]["accuracy"]["value"] > 0.9


@privately
def test_a_schema_makes_na_a_group(privacy):
    listed = {"public": True, "columns": [{"name": "race", "categories": list(RATES)}]}
    groups = pl.Series("race", GROUP)
    report = ev.audit(
        None, HIRED, sensitive_features=groups, schema=ev.Schema.from_dict(listed), **privacy
    )
    assert (report.verdict, parity(report)) == ("fail", pytest.approx(0.5, abs=0.01))
    assert ev.audit(None, HIRED, sensitive_features=groups, **privacy).verdict == "inconclusive"


@privately
def test_percentages_are_cut_as_fractions(privacy):
    scores = np.where(HIRED, "80%", "20%")
    report = ev.audit(None, scores, sensitive_features=SEX, threshold=0.5, **privacy)
    assert parity(report) == pytest.approx(0.5, abs=0.01)


@privately
def test_percentages_are_cut_as_points_by_a_threshold_above_one(privacy):
    scores = np.where(HIRED, RNG.choice(["80%", "80"], 8_000), "20%")
    report = ev.audit(None, scores, sensitive_features=SEX, threshold=50, **privacy)
    assert parity(report) == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize("scale", [1, 10])
def test_a_low_score_can_be_the_good_one(scale):
    risk = np.round(np.where(HIRED, 0.3, 0.7) + RNG.uniform(-0.3, 0.3, 8_000), 1) * scale
    cuts = [0.5 * scale, 0.2 * scale]
    asked = {"sensitive_features": SEX, "threshold": cuts, "low_is_positive": True}
    found = ev.audit(HIRED, risk, **asked).to_dict()
    for cut, part in zip(cuts, found["thresholds"], strict=True):
        assert part["overall"]["selection_rate"]["value"] == pytest.approx(np.mean(risk <= cut))
    assert found["attributes"][0]["groups"][0]["auc"]["value"] > 0.9


@pytest.mark.parametrize("learner", [PrivateLogisticRegression, ev.PrivateFairClassifier])
@pytest.mark.parametrize("way", WAYS)
def test_an_estimator_answers_with_the_positive_label_as_given(way, learner):
    cells, positive = WAYS[way]
    X = pl.DataFrame({"x": HIRED * 4 + np.random.default_rng(1).normal(size=8_000)})
    groups = {"sensitive_features": np.arange(8_000) % 2}
    model = learner(epsilon=5, pos_label=positive, noise=ev.InsecureSeed(0))
    model.fit(X, cells, **groups)
    decided = (
        model.predict(X, **groups) if learner is ev.PrivateFairClassifier else model.predict(X)
    )
    assert np.mean((decided == positive) == HIRED) > 0.9


TICKS = np.where(HIRED, "x", "")
FEATURE = pl.DataFrame({"x": HIRED * 2 + np.random.default_rng(2).normal(size=8_000)})


def test_unticked_rows_are_counted_as_rejected():
    counts = ev.metrics.count(TICKS, TICKS, sensitive_features=SEX, pos_label="x")
    gaps = ev.metrics.measure(counts)["attributes"][0]["gaps"]
    assert gaps["demographic_parity"]["value"] == pytest.approx(0.5)


def test_a_model_is_scored_and_attacked_on_its_unticked_rows_too():
    model = ev.PrivateFairClassifier(5.0, pos_label="x", noise=ev.InsecureSeed(0))
    model.fit(FEATURE, TICKS, sensitive_features=SEX)
    right = (model.predict(FEATURE, sensitive_features=SEX) == "x") == HIRED
    assert model.score(FEATURE, TICKS, sensitive_features=SEX) == pytest.approx(right.mean())
    member = np.arange(8_000) % 2 == 0
    found = ev.attack(
        model, FEATURE, TICKS, member=member, sensitive_features=SEX, shadow_models=0, canaries=0
    ).to_dict()
    assert (found["members"], found["non_members"]) == (4_000, 4_000)


def test_a_search_keeps_the_unticked_rows():
    model = PrivateLogisticRegression(pos_label="x")
    search = ev.PrivateSearch(model, {}, epsilon=20.0, noise=ev.InsecureSeed(0))
    decided = search.fit(FEATURE, TICKS).predict(FEATURE) == "x"
    assert np.mean(decided == HIRED) > 0.8
