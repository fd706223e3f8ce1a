"""Train the scorecard on a Dask cluster. Rows stay on the workers, and noise is added once."""

import functools
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from evenveil._base import Progress
from evenveil.privacy.config import PrivacyConfig
from evenveil.privacy.distributed.central_noise import Ask, Coordinator, PartyAccountant
from evenveil.scorecard.fitting import fit_table
from evenveil.scorecard.roles import ColumnRoles
from evenveil.scorecard.state import Model
from evenveil.tables.cells import identities
from evenveil.tables.io.batches import Files, stacked
from evenveil.tables.io.workers import connected, in_step
from evenveil.tables.schema import Schema
from evenveil.tables.table import Receipt, Table
from evenveil.thresholds.goal import FairnessConstraint


@dataclass(frozen=True)
class WorkerJob:
    """All that a worker is sent. By then, its `privacy` holds no ledger."""

    files: Files
    roles: ColumnRoles
    goal: FairnessConstraint
    schema: Schema
    privacy: PrivacyConfig
    lottery: int = 0
    parties: int = 1

    def run(self, party: int, ask: Ask) -> Model:
        budget = PartyAccountant(self.privacy, self.schema, self.parties, ask)
        table = self._rows(party, budget.receipt)
        return fit_table(table, self.roles, self.goal, self.schema, budget, self.lottery)

    def _rows(self, party: int, receipt: Receipt | None) -> Table:
        """Take a share of the files. With persons, read all and take a share of the persons."""
        files, person = self.files.paid(receipt), self.privacy.person
        if person is None:
            return replace(files, paths=files.paths[party :: self.parties]).whole()
        own = functools.partial(_persons_of, party, self.parties, person)
        parts = [own(table) for path in files.paths for table in files.batches(path)]
        return stacked(parts, files.columns, files.header.origin)


def _persons_of(party: int, parties: int, person: str, table: Table) -> Table:
    """The hash is the same on every machine, so no person is split. Party 0 gets no-id rows."""
    ids = identities(table[person])
    homes: Sequence[int] = [zlib.crc32(name.encode()) % parties for name in ids.names]
    return table.rows(np.array([*homes, 0])[ids.codes] == party)


def train_on_cluster(address: str, job: WorkerJob, progress: Progress) -> Model:
    """Charge the ledger only once the cluster is known to be fit for the work."""
    with connected(address, job.files.paths) as client:
        workers = sorted(client.nthreads())[: None if job.privacy.person else len(job.files.paths)]
        coordinator = Coordinator(job.privacy, "train", job.schema)
        files = job.files.on(map)
        job = replace(job, files=files, privacy=coordinator.privacy, parties=len(workers))
        progress(f"Train on {len(workers)} workers", 0.0)
        model: Model = in_step(client, workers, job.run, coordinator.answer)
    return model
