"""Classes, amounts, weights and bands, against large fresh samples."""

import numpy as np
import polars as pl
import pytest
from scipy.stats import ks_2samp
from sklearn.linear_model import LogisticRegression

import evenveil as ev
from evenveil.privacy.accountant.gaussian import clipped
from evenveil.scorecard.card import Axis
from evenveil.scorecard.learning.basis import Block
from evenveil.scorecard.learning.descent import _Outer
from evenveil.scorecard.learning.design import Design, StackedDesign
from evenveil.tables.schema import Column

COLUMNS = ["skill", "years"]


def staff(rows, seed):
    rng = np.random.default_rng(seed)
    male = rng.random(rows) < 0.6
    skill, years = rng.normal(0.8 * male, 1 + 0.3 * male), rng.uniform(0, 30, rows)
    points = np.column_stack([0 * skill, 1.5 * skill, (years - 15) / 6]) + rng.gumbel(
        size=(rows, 3)
    )
    return pl.DataFrame(
        {
            "skill": skill,
            "years": years,
            "sex": np.where(male, "male", "female"),
            "grade": np.array(["low", "mid", "top"])[points.argmax(axis=1)],
            "pay": 30_000 + 4_000 * skill + 400 * years + rng.normal(0, 3_000, rows),
        }
    )


TRAIN, NEW = staff(40_000, 0), staff(100_000, 1)
MALE = (NEW["sex"] == "male").to_numpy()


def fit(kind, target, seed=0, **asked):
    model = kind(1.0, noise=ev.InsecureSeed(seed), **asked)
    return model.fit(TRAIN[COLUMNS], TRAIN[target], sensitive_features=TRAIN["sex"])


def class_gap(decided):
    return max(
        abs(np.mean(decided[MALE] == k) - np.mean(decided[~MALE] == k)) for k in set(decided)
    )


def judged(model):
    found = ev.inspect(model).to_dict()
    return found["verdict"], found["attributes"][0]["gaps"][found["judged"][0]]


def test_classes_are_learned_as_well_as_without_privacy():
    peer = LogisticRegression().fit(TRAIN[COLUMNS], TRAIN["grade"])
    model = fit(ev.PrivateFairClassifier, "grade", fairness=None)
    assert model.score(NEW, NEW["grade"]) > peer.score(NEW[COLUMNS], NEW["grade"]) - 0.01
    verdict, gap = judged(model)
    assert verdict == "fail"
    assert gap["low"] <= class_gap(model.predict(NEW)) <= gap["high"]


@pytest.mark.parametrize(("blind", "most"), [(False, 0.025), (True, 0.06)])
def test_every_class_is_given_equally_often(blind, most):
    model = fit(ev.PrivateFairClassifier, "grade", group_blind=blind)
    decided = model.predict(NEW[COLUMNS] if blind else NEW)
    assert class_gap(decided) <= min(most, judged(model)[1]["high"])
    assert np.array_equal(model.classes_[model.predict_proba(NEW).argmax(axis=1)], decided)
    assert np.mean(decided == NEW["grade"].to_numpy()) > 0.5


def test_a_gradient_over_all_classes_is_clipped_as_one():
    rng = np.random.default_rng(0)
    block = Block((Axis(0, np.arange(5, dtype=np.int32)),), np.ones(5) / 5, rng.normal(size=(5, 4)))
    bins, gradients = rng.integers(5, size=30), rng.normal(0, 5, (30, 3))

    def total(rows):
        design = StackedDesign(Design([block], 0.2, [bins[:rows]], rows), 3)
        return clipped(_Outer(design, gradients[:rows]), np.ones(rows), 0.8)

    moves = [np.linalg.norm(total(rows + 1) - total(rows)) for rows in range(1, 29)]
    assert max(moves) == pytest.approx(0.8)


def test_amounts_are_spread_alike_in_every_group():
    model = fit(ev.PrivateFairRegressor, "pay", monotone={"years": "up"})
    amounts, (verdict, gap) = model.predict(NEW), judged(model)
    assert ks_2samp(amounts[MALE], amounts[~MALE]).statistic <= min(0.03, gap["high"])
    assert verdict != "fail"
    assert model.score(NEW, NEW["pay"]) == pytest.approx(
        ev.inspect(model).to_dict()["overall"]["r2"], abs=0.05
    )
    assert model.score(NEW, NEW["pay"]) > 0.7
    longer = model.predict(NEW.with_columns(pl.col("years") + 1))
    assert np.all(longer >= amounts)


@pytest.mark.parametrize("blind", [False, True])
def test_amounts_can_have_equal_means(blind):
    model = fit(ev.PrivateFairRegressor, "pay", fairness="equal_means", group_blind=blind)
    amounts = model.predict(NEW)
    apart = abs(amounts[MALE].mean() - amounts[~MALE].mean()) / NEW["pay"].std()
    assert apart <= min(0.06, judged(model)[1]["high"])


def test_amounts_with_no_constraint_fail():
    model = fit(ev.PrivateFairRegressor, "pay", fairness=None)
    amounts, (verdict, gap) = model.predict(NEW), judged(model)
    assert verdict == "fail"
    assert gap["low"] <= ks_2samp(amounts[MALE], amounts[~MALE]).statistic <= gap["high"]


def test_weights_decide_what_is_learned_and_what_is_fair():
    """Heavy rows have the opposite law, and outweigh the rest."""
    rng = np.random.default_rng(0)
    x, heavy, sex = rng.normal(size=60_000), rng.random(60_000) < 0.3, rng.integers(2, size=60_000)
    x, weights = x + heavy * sex, np.where(heavy, 10.0, 1.0)
    model = ev.PrivateFairClassifier(1.0, max_weight=10, noise=ev.InsecureSeed(0))
    model.fit({"x": x}, (x > 0) == heavy, sensitive_features=sex, sample_weight=weights)
    chosen = model.predict({"x": x}, sensitive_features=sex)
    assert chosen[x > 1.5].all()
    weighted = [np.average(chosen[sex == k], weights=weights[sex == k]) for k in (0, 1)]
    assert np.ptp(weighted) < 0.03


def test_a_private_audit_gives_the_weighted_rates():
    chosen, weights = NEW["skill"].to_numpy() > 0.5, np.where(NEW["skill"] > 0, 3.0, 0.5)
    asked = {"sample_weight": weights, "epsilon": 1.0, "noise": ev.InsecureSeed(0)}
    found = ev.audit(None, chosen, sensitive_features=NEW["sex"], max_weight=3, **asked).to_dict()
    for group, rows in zip(found["attributes"][0]["groups"], (~MALE, MALE), strict=True):
        rate = group["rates"]["selection_rate"]
        assert rate["low"] <= np.average(chosen[rows], weights=weights[rows]) <= rate["high"]
    with pytest.raises(ev.InputError, match="public bound"):
        ev.audit(None, chosen, sensitive_features=NEW["sex"], **asked)


@pytest.mark.filterwarnings("ignore:.*holds many numbers")
@pytest.mark.parametrize("bands", [None, {"years": [10, 20]}])
def test_a_sensitive_measurement_is_banded(bands, tmp_path):
    X, new = (
        rows.select("skill", tenure=pl.col("years") + pl.col("pay") % 10) for rows in (TRAIN, NEW)
    )
    model = ev.PrivateFairClassifier(1.0, bands=bands, select=0.3, noise=ev.InsecureSeed(0))
    ev.save(model.fit(X, TRAIN["pay"] > 38_000, sensitive_features=TRAIN["years"]), tmp_path / "m")
    loaded = ev.load(tmp_path / "m")
    chosen, edges = (
        loaded.predict(new, sensitive_features=NEW["years"]),
        loaded._state.model.shaping.bands[0].edges,
    )
    assert edges == (10, 20) if bands else len(edges) == 4
    band = np.searchsorted(edges, NEW["years"], side="right")
    assert np.ptp(np.bincount(band, chosen) / np.bincount(band)) < 0.04


def test_a_few_weights_over_the_bound_earn_no_pass():
    rng = np.random.default_rng(0)
    x, sex = rng.normal(size=40_000), rng.integers(2, size=40_000)
    weights = np.where((rng.random(40_000) < 0.08) & ((x > 0) == sex), 20.0, 1.0)
    asked = {"sensitive_features": sex, "sample_weight": weights}
    model = ev.PrivateFairClassifier(1.0, max_weight=1, noise=ev.InsecureSeed(0))
    audit = ev.audit(None, x > 0, max_weight=1, epsilon=1.0, noise=ev.InsecureSeed(0), **asked)
    for report in (audit, ev.inspect(model.fit({"x": x}, x > 0, **asked))):
        assert report.verdict == "inconclusive"
        assert "weigh more than the bound" in report.to_dict()["reasons"][0]
        assert "no more than 1." in " ".join(str(report).split())


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("high", [None, 2e6])
def test_the_gap_in_means_is_covered_however_loose_the_range(seed, high):
    schema = ev.Schema((Column("pay", "number", high and 0, high),), public=True)
    asked = {"fairness": "equal_means", "max_gap": 0.25, "schema": schema}
    model = fit(ev.PrivateFairRegressor, "pay", seed, **asked)
    amounts = model.predict(NEW)
    apart = abs(amounts[MALE].mean() - amounts[~MALE].mean()) / NEW["pay"].std()
    assert apart <= judged(model)[1]["high"]


@pytest.mark.filterwarnings("ignore:.*holds many numbers")
@pytest.mark.parametrize(("name", "verdict"), [("postcode", "inconclusive"), ("age", "pass")])
def test_bands_of_what_may_be_codes_earn_no_pass(name, verdict):
    """Even codes get every approval, which no band shows."""
    rng = np.random.default_rng(0)
    code = rng.integers(10_000, 14_000, 100_000)
    x = rng.normal(size=len(code)) + 4 * (code % 2)
    model = ev.PrivateFairClassifier(1.0).fit({"x": x}, x > 2, sensitive_features={name: code})
    report = ev.inspect(model)
    assert report.verdict == verdict
    assert ("If they are codes" in str(report.to_dict()["reasons"])) == (verdict != "pass")
