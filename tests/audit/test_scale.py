"""Batches, files and Dask workers all give what one table in memory does."""

import json
import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import evenveil as ev
from evenveil.privacy.accountant.gaussian import GaussianAccountant
from evenveil.privacy.config import PrivacyConfig
from evenveil.privacy.distributed.central_noise import Coordinator, NoiseRequest
from evenveil.scorecard.fitting import fit_table
from evenveil.scorecard.roles import ColumnRoles
from evenveil.tables.io import text, typed, workers
from evenveil.tables.io.batches import Files
from evenveil.tables.io.delimited import Dialect
from evenveil.tables.schema import as_schema
from evenveil.tables.table import Receipt, Table
from evenveil.tasks.audit import AuditConfig, audit_files, audit_table, rows, run
from evenveil.tasks.model_files.describe import describe
from evenveil.tasks.train.dask import WorkerJob, train_on_cluster
from evenveil.thresholds.goal import FairnessConstraint
from tests.people import FEATURES
from tests.privacy.oracle import allowed_mu

SCHEMA, SEEDED = as_schema(None), PrivacyConfig(4.0, noise=ev.InsecureSeed(0))
LABELS = (("sex", "job"), "repaid", "yes")
TRAIN = "--target repaid --positive yes --sensitive sex --drop score --drop decision --out model"


def rounded(result):
    return json.loads(json.dumps(result), parse_float=lambda text: float(f"{float(text) + 1:.8g}"))


@pytest.fixture
def parts(scored, tmp_path, monkeypatch):
    """A folder of parts that differ in format and in the groups that they hold."""
    monkeypatch.setattr(typed, "BATCH_ROWS", 700)
    monkeypatch.setattr(text, "BATCH_BYTES", 30_000)
    folder, ordered = tmp_path / "parts", scored.sort("job", "sex", maintain_order=True)
    folder.mkdir()
    ordered[:1000].write_parquet(folder / "0.parquet")
    ordered[1000:3500].write_csv(folder / "1.csv", separator=";")
    ordered[:0].write_parquet(folder / "2.parquet")
    ordered[3500:].select(ordered.columns[::-1]).write_parquet(folder / "3.parquet")
    (folder / "_SUCCESS.csv").write_text("not a table")
    return folder


@pytest.mark.parametrize(
    ("config", "terms"),
    [
        (AuditConfig(*LABELS, "decision", weight="weight"), None),
        (AuditConfig(*LABELS, "score", [0.5, 0.7]), None),
        (AuditConfig(("sex",), "age", column="score", regression=True), None),
        (AuditConfig(*LABELS, "decision"), SEEDED),
        (AuditConfig(("sex",), "repaid", "yes", "score", 0.5, controls=("job",)), SEEDED),
    ],
)
def test_streaming_changes_nothing(scored, parts, config, terms):
    whole = audit_table(Table.of(scored.get_columns()), config, SCHEMA, terms)
    assert rounded(audit_files([parts], config, SCHEMA, terms)) == rounded(whole)


def test_too_many_scores_are_merged_at_little_cost(parts, monkeypatch):
    config = AuditConfig(("sex",), "repaid", "yes", "score", 0.5)
    exact = audit_files([parts], config, SCHEMA, None)
    monkeypatch.setattr(rows, "EXACT_SCORES", 1000)
    monkeypatch.setattr(rows, "_SCORE_CELLS", 64)
    merged = audit_files([parts], config, SCHEMA, None)
    assert "merged" in merged["notes"][0]
    for one, other in zip(
        *(result["attributes"][0]["groups"] for result in (exact, merged)), strict=True
    ):
        assert one["rates"] == other["rates"]
        assert one["auc"] == pytest.approx(other["auc"], abs=0.002)


def test_a_quoted_line_break_survives_any_batch(cli, monkeypatch):
    table = pl.DataFrame(
        {
            "note": ['one\n"two",\nthree'] * 300,
            "sex": ["f", "m", "m"] * 100,
            "hired": [1, 1, 0] * 100,
        }
    )
    table.write_csv("rows.csv")
    for size in (101, 257, 1000):
        monkeypatch.setattr(text, "BATCH_BYTES", size)
        found = cli(
            "audit", "rows.csv", "--sensitive", "sex", "--prediction", "hired", "--json"
        ).json
        assert (found["rows"], found["attributes"][0]["gaps"]["demographic_parity"]["value"]) == (
            300,
            0.5,
        )


def test_a_file_given_twice_is_refused(audit):
    result = audit("--prediction", "decision", data=["rows.csv", "."])
    assert (result.status, "twice" in result.err) == (2, True)


@pytest.fixture(scope="module")
def scheduler():
    distributed = pytest.importorskip("distributed")
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "processes": True}
    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, scheduler_port=0, **local
    ) as cluster:
        yield cluster.scheduler_address


@pytest.mark.parametrize("terms", [None, SEEDED])
def test_a_cluster_audits_as_one_machine_does(parts, scheduler, terms, monkeypatch):
    config = AuditConfig(*LABELS, "score", 0.5)
    alone = audit_files([parts], config, SCHEMA, terms)
    monkeypatch.setattr(Dialect, "rows", None)  # rows are read on the workers only
    assert rounded(audit_files([parts], config, SCHEMA, terms, scheduler=scheduler)) == rounded(
        alone
    )


@pytest.mark.parametrize("blind", [False, True])
def test_a_cluster_trains_the_model_that_one_machine_would_from_the_same_noise(
    parts, scheduler, blind
):
    roles, goal = (
        ColumnRoles(tuple(FEATURES), "repaid", "yes", ("sex",)),
        FairnessConstraint("equalized_odds", None, blind),
    )
    source = Files.open([parts], [*FEATURES, "repaid", "sex"], SCHEMA, private=True)
    terms = PrivacyConfig(30.0, noise=ev.InsecureSeed(0))  # enough to look for pairs of columns
    budget = GaussianAccountant(terms, "train", SCHEMA)
    alone = fit_table(source.read(Receipt()), roles, goal, SCHEMA, budget)
    spread = train_on_cluster(
        scheduler, WorkerJob(source, roles, goal, SCHEMA, terms), lambda *_: None
    )
    # From calibration on, each row's own secret coin has a say, and it differs between the two.
    cards = (model.scorecard for model in (alone, spread))
    first, second = (np.hstack([term.points for term in c.terms]) / c.spread for c in cards)
    assert first == pytest.approx(second, abs=1e-6)
    accuracies = [describe(model)["overall"]["accuracy"]["value"] for model in (alone, spread)]
    assert np.ptp(accuracies) < 0.03


def test_train_on_a_cluster_charges_once_and_caps_persons_across_files(
    cli, scored, parts, scheduler
):
    ledger = ev.Ledger("ledger.db", 9)
    flags = ["--epsilon", 8, "--person", "id", "--ledger", "ledger.db", "--scheduler", scheduler]
    result = cli("train", parts, *TRAIN.split(), *flags, "--json").json
    promise = result["guarantee"]
    assert (promise["epsilon"], promise["unit"], ledger.to_dict()["spent"]["epsilon"]) == (
        8,
        "person",
        8,
    )
    assert sum(step["mu"] ** 2 for step in promise["steps"]) <= allowed_mu(8) ** 2
    assert "cluster" in promise["trusted"]
    assert result["rows"] == pytest.approx(scored["id"].n_unique(), abs=400)
    decided = ev.load("model").predict(scored, sensitive_features=scored["sex"])
    assert np.mean(decided == scored["repaid"].to_numpy()) > 0.68


@pytest.mark.parametrize("outcome", ["--target age --regression", "--target job --multiclass"])
def test_a_cluster_trains_on_amounts_and_classes(cli, scored, parts, scheduler, outcome):
    flags = f"{outcome} --sensitive sex --drop id --epsilon 8 --out model --json".split()
    result = cli("train", parts, *flags, "--scheduler", scheduler).json
    assert result["rows"] == pytest.approx(len(scored), rel=0.05)
    assert sum(step["mu"] ** 2 for step in result["guarantee"]["steps"]) <= allowed_mu(8) ** 2


def test_each_person_lies_with_one_party(scored, parts):
    source = Files.open([parts], ["id"], SCHEMA, private=True)
    job = WorkerJob(source, None, None, SCHEMA, PrivacyConfig(1.0, person="id"), 3)
    held = [job._rows(party, Receipt())["id"].cast(pl.Int64) for party in range(3)]
    assert sum(map(len, held)) == len(scored)
    assert sum(ids.n_unique() for ids in held) == scored["id"].n_unique()


@pytest.mark.parametrize("kind", ["blur", "whole"])
def test_the_noise_is_drawn_once_however_many_parties_ask(kind):
    request = NoiseRequest(kind, np.zeros(4000) if kind == "blur" else 4000, 10.0)
    coordinator = Coordinator(PrivacyConfig(1.0), "test", SCHEMA)
    assert np.std(coordinator.answer([request] * 4)) == pytest.approx(10, rel=0.08)
    with pytest.raises(RuntimeError, match="out of step"):
        coordinator.answer([request, NoiseRequest(kind, request.values, 7.0)])


def test_a_workers_error_is_told_plainly(audit, scheduler):
    Path("odd.csv").write_text("sex,repaid,score\nmale,yes,high\n")
    flags = ["--score", "score", "--threshold", 0.5, "--scheduler", scheduler]
    result = audit(*flags, data=["rows.csv", "odd.csv"])
    assert result.status == 2
    assert result.err.endswith("odd.csv: Row 1 of 'score' holds 'high', which is no score.\n")


@pytest.mark.parametrize("lost", ["workers", "scheduler"])
def test_a_cluster_that_is_lost_gives_one_line(cli, parts, monkeypatch, lost):
    distributed, spread_over = pytest.importorskip("distributed"), run.spread_over
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "processes": False}
    with distributed.LocalCluster(
        n_workers=1, protocol="tcp", scheduler_port=0, **local
    ) as cluster:

        def losing(client):
            for part in cluster.workers.values() if lost == "workers" else [cluster.scheduler]:
                cluster.sync(part.close)
            return spread_over(client)

        monkeypatch.setattr(run, "spread_over", losing)
        monkeypatch.setattr(workers, "_PATIENCE", 2)
        asked = ["--sensitive", "sex", "--score", "score", "--threshold", 0.5]
        done = cli("audit", parts, *asked, "--scheduler", cluster.scheduler_address)
    assert done.status == 2
    assert re.search(f"^error: The Dask cluster lost .*{lost}.* stays spent.$", done.err, re.M)
