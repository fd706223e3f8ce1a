"""Training on Dask survives a lost worker, and draws each step's noise once."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

import evenveil as ev
from evenveil.privacy.config import PrivacyConfig
from evenveil.privacy.distributed.central_noise import Coordinator, PartyAccountant
from evenveil.scorecard.roles import ColumnRoles
from evenveil.store.records import flatten
from evenveil.tables.io import workers
from evenveil.tables.io.batches import Files
from evenveil.tables.schema import as_schema
from evenveil.tables.table import Receipt, Table
from evenveil.tasks.train.dask import WorkerJob, _slice_of, owners_of, train_on_cluster
from evenveil.thresholds.goal import FairnessConstraint
from tests import seeding
from tests.people import FEATURES, applicants

distributed = pytest.importorskip("distributed")
SCHEMA = as_schema(None)
LOCAL = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_port": 0}


@dataclass(frozen=True)
class Fatal(WorkerJob):
    """Party 1 kills its process while it works on its `last` question."""

    last: int = 0
    marker: str = ""

    def run(self, party, ask):
        asked = iter(range(10**6))

        def asking(question):
            if party == 1 and next(asked) == self.last and not Path(self.marker).exists():
                Path(self.marker).touch()
                os._exit(1)
            return ask(question)

        return super().run(party, asking)


def job_of(folder, privacy, kind=WorkerJob, **more):
    rows = applicants(4_000).with_columns(id=np.arange(4_000) // 4)
    for part in range(3):
        rows[part::3].write_parquet(folder / f"{part}.parquet")
    files = Files.open(sorted(folder.glob("*.parquet")), rows.columns, SCHEMA, private=True)
    roles = ColumnRoles(tuple(FEATURES), "repaid", "yes", ("sex",))
    return kind(
        files, roles, FairnessConstraint("demographic_parity", None, False), SCHEMA, privacy, **more
    )


def test_a_run_that_loses_a_worker_ends_exactly_as_one_that_does_not(tmp_path, monkeypatch):
    ledger, answer, rounds, said = ev.Ledger(tmp_path / "ledger", 16), Coordinator.answer, [], []
    privacy = PrivacyConfig(8.0, person="id", rows_per_person=2, ledger=ledger)

    def counted(self, requests):
        rounds[-1] += 1
        return answer(self, requests)

    def stored(job):
        """Both runs get the same noise and keys, so any second draw would set them apart."""
        seeding._restart("both")
        rounds.append(0)
        model = train_on_cluster(cluster.scheduler_address, job, lambda text, _: said.append(text))
        arrays = []
        return flatten(model, arrays), [array.tolist() for array in arrays]

    monkeypatch.setattr(Coordinator, "answer", counted)
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **LOCAL) as cluster:
        whole = stored(job_of(tmp_path, privacy))
        dying = {"last": rounds[0] // 2, "marker": str(tmp_path / "died")}
        assert stored(job_of(tmp_path, privacy, Fatal, **dying)) == whole
    assert (tmp_path / "died").exists()
    assert sum("was lost" in text for text in said) == 1
    assert rounds[0] == rounds[1]
    assert len(ledger.to_dict()["charges"]) == 2


def test_a_run_that_loses_every_worker_says_so(tmp_path, monkeypatch):
    answer = Coordinator.answer
    options = {"processes": False, "protocol": "tcp", **LOCAL}
    with (
        distributed.utils.dask.config.set({"distributed.comm.timeouts.connect": "1s"}),
        distributed.LocalCluster(n_workers=1, **options) as cluster,
    ):

        def closing(self, requests):
            cluster.sync(cluster.workers[0].close)
            return answer(self, requests)

        monkeypatch.setattr(Coordinator, "answer", closing)
        monkeypatch.setattr(workers, "_PATIENCE", 2)
        with pytest.raises(ev.InputError, match="lost its workers"):
            train_on_cluster(cluster.scheduler_address, job_of(tmp_path, PrivacyConfig(1.0)), print)


def test_each_party_and_each_run_has_coins_of_its_own():
    coordinator = Coordinator(PrivacyConfig(1.0), "test", SCHEMA)
    keys = [*coordinator.coin_keys(2), *coordinator.coin_keys(2)]
    coins = [
        tuple(PartyAccountant(coordinator.privacy, SCHEMA, 2, None, k).coins(3)) for k in keys * 2
    ]
    assert coins[:4] == coins[4:]
    assert len(set(coins)) == 4


@pytest.mark.parametrize("parties", [1, 2, 3, 5])
def test_every_row_lies_with_one_party_and_the_loads_are_even(tmp_path, parties):
    paths = job_of(tmp_path, None).files.paths
    owners = owners_of(len(paths), parties)
    job = job_of(tmp_path, PrivacyConfig(1.0), parties=parties, owners=owners)
    held = [job._rows(party, Receipt()).frame.rows() for party in range(parties)]
    assert sorted(row for rows in held for row in rows) == sorted(
        job.files.read(Receipt()).frame.rows()
    )
    assert max(map(len, held)) < 1.6 * 4_000 / parties


def test_files_are_shared_only_where_they_would_not_go_round():
    assert owners_of(4, 2) == (0, 1, 0, 1)
    assert owners_of(3, 2) == (0, 1, None)
    assert owners_of(1, 3) == (None,)


def test_one_more_row_moves_no_other_row_to_another_party():
    frame = applicants(500)
    for party in range(3):
        fewer, more = (_slice_of(party, 3, Table.of([*own])).frame for own in (frame[1:], frame))
        assert more.tail(len(fewer)).equals(fewer)
        assert len(more) - len(fewer) in (0, 1)
