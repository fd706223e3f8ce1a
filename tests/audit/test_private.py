"""The private audit: its sensitivity, its noise, its intervals and what it refuses."""

import math

import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from threadpoolctl import threadpool_limits

import evenveil as ev
from evenveil.models import PrivateEncoder
from evenveil.privacy.accountant.gaussian import GaussianAccountant
from evenveil.semisupervised import FairLabelPropagation
from tests.privacy.oracle import allowed_mu
from tests.privacy.replay import replay
from tests.privacy.test_neighbours import EPSILON, ROWS, check

KINDS = {
    "everything": lambda rows: {
        "y_true": rows["repaid"],
        "y_pred": rows["score"],
        "pos_label": "yes",
        "threshold": [0.5, 0.3],
        "control_features": rows["age"],
        "bands": {"age": [40]},
        "reference": "agender",
        "expected_shares": {"female": 0.5, "agender": 0.01},
        "X": rows["income", "job"],
    },
    "classes": lambda rows: {"y_true": rows["job"], "y_pred": rows["job"], "X": rows[["age"]]},
    "no labels": lambda rows: {"y_true": None, "y_pred": rows["decision"], "pos_label": "yes"},
}


@pytest.mark.parametrize(
    ("row", "k"), [*((row, None) for row in ROWS), ("usual", 2), ("one-off", 2)]
)
@pytest.mark.parametrize("kind", KINDS)
def test_one_unit_changes_each_part_only_through_the_mechanisms(scored, kind, row, k):
    def release(rows):
        unit = {"person": rows["id"], "rows_per_person": k} if k else {}
        options = KINDS[kind](rows) | unit
        return ev.audit(**options, sensitive_features=rows["sex"], epsilon=EPSILON).to_dict()

    check(release, scored[:2000].select(pl.all().cast(pl.String)), ROWS[row], k)


def noise_over_what_is_needed(scored):
    """Measure the noise on the released counts, against what their step's cost calls for."""
    rows, groups = scored[:2000], np.arange(2000) % 300
    schema = ev.Schema.from_dict(
        {"public": True, "columns": [{"name": "g", "categories": list(range(300))}]}
    )

    def cells(**privacy):
        result = ev.audit(
            rows["repaid"],
            rows["decision"],
            sensitive_features={"g": groups},
            pos_label="yes",
            **privacy,
        )
        found = result.to_dict()["attributes"][0]["groups"]
        return np.array([[g[c] for c in ("tp", "fp", "fn", "tn")] for g in found]), result.to_dict()

    noisy, result = cells(epsilon=1.0, schema=schema)
    steps = result["guarantee"]["steps"]
    assert math.hypot(*(step["mu"] for step in steps)) <= allowed_mu(1.0)
    return np.std(noisy - cells()[0]) * steps[-1]["mu"]


def test_the_counts_get_the_noise_that_is_paid_for(scored, monkeypatch):
    assert 0.87 < noise_over_what_is_needed(scored) < 1.13  # six standard errors
    sigma = GaussianAccountant.sigma
    monkeypatch.setattr(GaussianAccountant, "sigma", lambda *arguments: 0.7 * sigma(*arguments))
    assert noise_over_what_is_needed(scored) < 0.87


@pytest.mark.parametrize(("groups", "gap"), [(2, 0.15), (10, 0)])
def test_whole_private_audits_cover_the_truth(groups, gap):
    rng, group, held = np.random.default_rng(0), np.repeat(np.arange(groups), 600), []
    rates = 0.3 + np.linspace(0, gap, groups)
    for seed in range(100):
        decided = rng.random(len(group)) < rates[group]
        result = ev.audit(
            None, decided, sensitive_features=group, epsilon=1, noise=ev.InsecureSeed(seed)
        )
        found = result.to_dict()["attributes"][0]["gaps"]["demographic_parity"]
        held.append(found["low"] <= gap <= found["high"])
    assert sum(held) >= 93


@pytest.mark.parametrize(
    "flags",
    [
        "--weight weight",
        "--local-law-144",
        "--similar age",
        "--location age",
        "--training rows.csv",
        "--bands job=x",
        "--reference job=nurse",
    ],
)
def test_what_has_no_private_form_is_refused_before_paying(audit, flags):
    ledger = ev.Ledger("ledger.db", 2)
    result = audit(
        "--prediction", "decision", "--epsilon", 1, "--ledger", "ledger.db", *flags.split()
    )
    assert (result.status, result.out) == (2, "")
    assert ledger.to_dict()["spent"]["epsilon"] == 0


def test_a_whole_audit_is_charged_once_and_spends_it_all(audit):
    ledger = ev.Ledger("ledger.db", 2)
    flags = (
        "--score score --threshold 0.5 --control job --diagnose --epsilon 1.5 --ledger ledger.db"
    )
    promise = audit(*flags.split(), "--json").json["guarantee"]
    assert promise["epsilon"] == ledger.to_dict()["spent"]["epsilon"] == 1.5
    assert sum(step["share"] for step in promise["steps"]) == pytest.approx(1)
    assert sum(step["name"].startswith("Count by group") for step in promise["steps"]) == 4


def test_a_row_that_the_model_refuses_is_counted_and_changes_nothing_else(audit, scored):
    encoder = PrivateEncoder(50.0, noise=ev.InsecureSeed(0))
    model = make_pipeline(encoder, OneHotEncoder(sparse_output=False), LogisticRegression())
    ev.save(model.fit(scored["age", "job"], scored["repaid"]), "model")
    rows = scored[:300].cast(pl.String)
    odd = pl.concat([rows, rows[:1].with_columns(age=pl.lit("41.375"))])
    with pytest.raises(ValueError, match="unknown categories"):
        model.predict(odd["age", "job"])

    def release(table):
        table.write_csv("rows.csv")
        return audit("--model", "model", "--id", "id", "--epsilon", EPSILON, "--json")

    first, second, looks = replay(release, rows, odd)
    assert first == second
    assert first.status == 0
    assert (looks[-1].exact.sum(), looks[-1].shift) == (301, 1)
    assert "trained on these rows" in first.json["notes"][0]


def test_the_guarantee_says_what_it_assumes_of_the_model(audit):
    promise = audit("--prediction", "decision", "--epsilon", 1, "--json").json["guarantee"]
    assert "trained on these rows" in promise["assumptions"][0]


def test_one_more_row_does_not_change_which_tied_neighbours_score_the_others(monkeypatch):
    """With two threads, scikit-learn breaks ties in another way from 2,049 rows up."""
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(2500, 20))
    model = FairLabelPropagation(fairness=None).fit(X, rng.integers(2, size=len(X)))
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    with threadpool_limits(2, "openmp"):
        fewer, more = (model.predict_proba(X[:size])[:2048] for size in (2048, 2049))
    assert np.abs(fewer - more).max() < 1e-12
