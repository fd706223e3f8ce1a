"""The intervals hold the truth. benchmarks/verdicts.py has the full simulation."""

import numpy as np
import polars as pl
import pytest
from scipy.stats import binom, studentized_range
from sklearn.ensemble import HistGradientBoostingClassifier

import evenveil as ev
from evenveil.federated import simulate
from evenveil.metrics.figures import Estimates
from evenveil.metrics.gaps import largest_gap
from evenveil.privacy.config import PrivacyConfig
from evenveil.tables.schema import as_schema
from evenveil.tasks import cluster
from tests.people import applicants
from tests.verdicts.simulation import LEAST_COVERAGE, MOST_WRONG, Scenario, measure, skewed

QUICK = [
    (Scenario("audit", (3_000, 3_000), 1.0, gap=0.051), 100),
    (Scenario("audit", (15_000, 15_000, 500), 0.1, gap=0.3), 40),
    (Scenario("audit", skewed(20, 3_000, 100), None, gap=0.051), 40),
    (Scenario("audit", (1_000, 1_000), 3.0, repeats=10, gap=0.051), 100),
    (Scenario("audit", (1_000, 1_000), None, repeats=10, gap=0.051), 100),
    (Scenario("train", (2_000,) * 10, 1.0), 30),
    (Scenario("train", (2_000,) * 5, 10.0, "equalized_odds"), 30),
    (Scenario("train", (1_500,) * 20, None, "equal_opportunity"), 30),
    (Scenario("train", (2_000,) * 3, 10.0, repeats=4), 30),
]


@pytest.mark.parametrize(("scenario", "runs"), QUICK, ids=lambda x: str(x).replace("\t", " "))
def test_intervals_cover_and_passes_are_right(scenario, runs):
    """So few runs cannot measure the targets, but they can refute them."""
    found = measure(scenario, runs)
    assert 1 - found["gaps"] <= binom.ppf(0.99, runs, 1 - LEAST_COVERAGE) / runs
    assert found["rates"] >= 0.9
    assert found["wrong"] <= MOST_WRONG


def test_five_groups_can_still_pass():
    assert measure(Scenario("train", (6_000,) * 5, 1.0), 10)["passes"] >= 0.8


@pytest.mark.parametrize("groups", [3, 5, 10, 20])
def test_level_estimates_get_the_studentised_range(groups):
    gap = largest_gap([Estimates(np.full(groups, 0.5), np.full(groups, 0.01))])
    assert gap.high == pytest.approx(0.01 * studentized_range.ppf(0.96, groups, np.inf), rel=0.03)


def test_copies_of_a_persons_row_add_no_certainty():
    people = applicants(1_000)
    y, score = people["repaid"] == "yes", people["income"] / 1e5
    given = {"threshold": 0.3, "metrics": {"mean": lambda _, scores: scores.mean()}}
    once = ev.audit(y, score, sensitive_features=people["sex"], **given).to_dict()
    rows = np.repeat(np.arange(1_000), 7)
    copied = ev.audit(
        y[rows], score[rows], sensitive_features=people["sex"][rows], person=rows, **given
    ).to_dict()
    for first, second in zip(*(r["attributes"][0]["groups"] for r in (once, copied)), strict=True):
        assert second["count"] == 7 * first["count"]
        assert second["auc"] == pytest.approx(first["auc"])
        assert second["measures"]["mean"] == pytest.approx(first["measures"]["mean"], rel=0.01)
        assert second["rates"]["accuracy"] == pytest.approx(first["rates"]["accuracy"])
    gaps = (r["attributes"][0]["gaps"]["demographic_parity"] for r in (once, copied))
    assert next(gaps) == pytest.approx(next(gaps))


def test_a_sampled_clusterings_intervals_hold_the_tables_shares(tmp_path, monkeypatch):
    people, hits = applicants(20_000), []
    people.write_csv(path := tmp_path / "t.csv")
    request = cluster.ClusterConfig(["sex"], 4, ["age", "income"], method="private-sampled-k-means")
    make = cluster._model
    for seed in range(15):

        def seeded(*arguments, seed=seed):
            name, model = make(*arguments)
            return name, model.set_params(noise=ev.InsecureSeed(seed))

        monkeypatch.setattr(cluster, "_model", seeded)
        labels, result = cluster.cluster_file(path, request, as_schema(None), PrivacyConfig(3.0))
        for found in result["clusters"]:
            share = (people.filter(labels["cluster"] == found["cluster"])["sex"] == "female").mean()
            hits.append(found["groups"][0]["low"] <= share <= found["groups"][0]["high"])
    assert np.mean(hits) >= 0.88


def _federated(X, y, groups, **settings):
    table = X.with_columns(y=y, group=groups)
    sites = [table.gather_every(2, offset) for offset in range(2)]
    return simulate(sites, target="y", pos_label=1, sensitive="group", **settings)


@pytest.mark.parametrize(
    "train",
    [
        lambda X, y, g, **more: ev.PrivateFairClassifier(**more).fit(X, y, sensitive_features=g),
        lambda X, y, g, **more: ev.FairThresholds(**more).fit(X, y, sensitive_features=g),
        _federated,
    ],
)
def test_a_models_own_figures_are_those_of_new_rows_even_with_little_noise(train):
    """Counted as they are, these training rows look five to nine points more accurate."""
    rng = np.random.default_rng(0)
    X = pl.DataFrame(rng.normal(size=(50_000, 20)).round(3))
    y = (rng.logistic(size=len(X)) < X[:, 0].to_numpy() - 0.5).astype(int)
    groups, own = rng.integers(2, size=len(X)), slice(10_000)
    model = train(X[own], y[own], groups[own], epsilon=10.0, noise=ev.InsecureSeed(0))
    said = ev.inspect(model).to_dict()["overall"]["accuracy"]["value"]
    true = model.score(X[10_000:], y[10_000:], sensitive_features=groups[10_000:])
    assert said == pytest.approx(true, abs=0.018)


def test_a_flexible_models_own_rows_earn_no_pass():
    people = applicants(20_000)
    X, y, sex = people["income", "age"], people["repaid"], people["sex"]
    boosted = HistGradientBoostingClassifier(max_iter=20, random_state=0)
    verdicts = [
        ev.inspect(ev.FairThresholds(*given, **more).fit(X, y, sensitive_features=sex)).verdict
        for given, more in (([boosted], {}), ([boosted], {"holdout": 0.3}), ([], {}))
    ]
    assert verdicts == ["inconclusive", "pass", "pass"]
