"""The private mitigations on neighbouring tables, and the size of their noise."""

import warnings

import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression

import evenveil as ev
from evenveil import mitigation
from evenveil.estimator.wrapped import fit_model
from evenveil.mitigation.preprocessing.chain import with_classifier
from evenveil.models import PrivateNaiveBayes
from evenveil.privacy.accountant.base import Accountant
from evenveil.privacy.noise import Noise
from evenveil.tables.schema import Column
from tests.people import FEATURES, applicants
from tests.privacy.oracle import allowed_mu, has_spread, weaken_noise
from tests.privacy.replay import replay

EPSILON = 6.0
USUAL = {"income": "90000", "age": "70", "job": "nurse", "sex": "male", "repaid": "no", "id": "new"}
ROWS = {
    "usual": USUAL,
    "odd": {
        **USUAL,
        "income": "1e308",
        "age": "1,5",
        "job": "abbot",
        "sex": "x",
        "repaid": "maybe",
    },
    "blank": dict.fromkeys(USUAL),
}
MAKERS = {
    "thresholds": ev.FairThresholds,
    "holdout": lambda **given: ev.FairThresholds(fairness="equalized_odds", holdout=0.3, **given),
    "reject": mitigation.RejectOption,
    "calibrator": mitigation.GroupCalibrator,
    "odds": mitigation.CalibratedOdds,
    "reweighing": mitigation.Reweighing,
    "repair": lambda **given: with_classifier(mitigation.ImpactRemover(**given)),
    "search": lambda **given: ev.PrivateSearch(
        ev.PrivateFairClassifier(pos_label="yes"), {"max_gap": [None, 0.5]}, **given
    ),
}


@pytest.fixture(scope="module")
def table():
    ids = pl.Series(np.random.default_rng(1).integers(1500, size=2500)).cast(pl.String)
    return applicants(2500).select(pl.all().cast(pl.String), id=ids)


def check(make, table, row, folder, k=None):
    def release(rows):
        model = make(epsilon=EPSILON, rows_per_person=k or 1)
        given = {"sensitive_features": rows["sex"], "person": rows["id"] if k else None}
        with warnings.catch_warnings(record=True, action="always") as told:
            fit_model(model, rows[FEATURES], rows["repaid"], **given)
        ev.save(model, folder / "model")
        assert ev.guarantee_of(model).epsilon == pytest.approx(EPSILON)
        return (folder / "model").read_bytes(), [str(warning.message) for warning in told]

    unit = pl.DataFrame([row] * (3 * k if k else 1), schema=table.schema)
    first, second, looks = replay(release, table, pl.concat([table, unit]))
    assert first == second, "the results differ"
    for look in looks:
        assert look.shift <= (k or 1) * look.sensitivity * (1 + 1e-9), look.spend
    return looks


@pytest.mark.parametrize("row", ROWS)
@pytest.mark.parametrize("name", MAKERS)
def test_one_row_changes_a_fit_only_through_the_mechanisms(table, tmp_path, name, row):
    looks = check(MAKERS[name], table, ROWS[row], tmp_path)
    assert any(look.shift for look in looks)


@pytest.mark.parametrize("name", ["thresholds", "reweighing", "repair", "search"])
def test_so_does_one_person(table, tmp_path, name):
    assert any(look.shift > 1.5 for look in check(MAKERS[name], table, USUAL, tmp_path, 2))


def test_so_does_a_row_among_several_classes(table, tmp_path):
    def make(epsilon, **given):
        inner = PrivateNaiveBayes(epsilon / 2)
        return ev.FairThresholds(inner, epsilon=epsilon / 2, **given)

    graded = table.with_columns(repaid=pl.col("job"))
    looks = check(make, graded, {**USUAL, "repaid": "clerk"}, tmp_path)
    assert looks[-1].shift == 1


@pytest.mark.parametrize("name", MAKERS)
def test_a_first_label_does_not_decide_whether_a_fit_succeeds(table, tmp_path, name):
    unlabelled = table[:1].with_columns(repaid=pl.lit(None, pl.String))
    check(MAKERS[name], unlabelled, USUAL, tmp_path)


def test_a_cell_of_a_list_has_no_say_in_the_plan(sample):
    rows = sample(1000)

    def release(X):
        groups = np.resize(rows.groups, len(X))
        remover = mitigation.ImpactRemover(epsilon=EPSILON).fit(X, sensitive_features=groups)
        return remover.guarantee_, remover.transform(X, sensitive_features=groups).dtype

    first, second, _ = replay(release, rows.X.tolist(), [*rows.X.tolist(), ["a", 1, 2, 3]])
    assert first == second


@pytest.mark.parametrize("weakened", [False, True])
@pytest.mark.parametrize(
    "name",
    [
        "FairThresholds",
        "RejectOption",
        "GroupCalibrator",
        "CalibratedOdds",
        "Reweighing",
        "ImpactRemover",
    ],
)
def test_the_noise_is_as_large_as_the_epsilon_needs(sample, monkeypatch, name, weakened):
    rows, drawn, shares, counted = sample(500), [], [], Accountant.histograms
    groups = Column("sensitive_features", "category", categories=tuple(map(str, range(250))))
    declared = [groups, Column("y", "category", categories=("0", "1"))]
    declared += [Column(f"x{place}", "number", -4, 4) for place in range(4)]
    settings = {"epsilon": 1.0, "schema": ev.Schema(tuple(declared), public=True)}
    if name != "ImpactRemover":
        settings["estimator"] = ev.PublicModel(LogisticRegression().fit(rows.X, rows.y))
    else:
        rows.X = rows.X[:, :1]

    def watched(budget, step, share, columns):
        noisy = counted(budget, step, share, columns)
        sigma = np.sqrt(len(columns) / share) / allowed_mu(1.0)
        for (codes, size), array in zip(columns, noisy.arrays, strict=True):
            drawn.extend((array - [np.sum(codes == code) for code in range(size)]) / sigma)
        shares.append(share)
        return noisy

    monkeypatch.setattr(Accountant, "histograms", watched)
    if weakened:
        weaken_noise(monkeypatch)
    while len(drawn) < 1500:
        shares.clear()
        assert rows.fit(getattr(mitigation, name)(**settings)).guarantee_.epsilon == 1
        assert sum(shares) <= 1 + 1e-12
    assert has_spread(np.array(drawn), 1.0) != weakened


@pytest.mark.parametrize("weakened", [False, True])
def test_the_search_chooses_at_the_temperature_that_its_epsilon_needs(table, monkeypatch, weakened):
    heats, choose = [], Noise.gumbel_max
    monkeypatch.setattr(
        Noise, "gumbel_max", lambda n, s, heat: heats.append(heat) or choose(n, s, heat)
    )
    if weakened:
        weaken_noise(monkeypatch)
    search = MAKERS["search"](epsilon=2.0, refit_share=0.0)
    search.fit(table[FEATURES], table["repaid"], sensitive_features=table["sex"])
    (step,) = (step for step in search.guarantee_.steps if "Choose among" in step.name)
    assert (1 / heats[-1] <= step.epsilon == pytest.approx(0.2)) != weakened
