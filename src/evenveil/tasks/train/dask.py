"""Train the scorecard on a Dask cluster. Rows stay on the workers, and noise is added once.

Privacy argument. That of `Coordinator`. Some counts, such as that of distinct values, depend on
which party holds a row. So that follows from the row itself and the list of files, and never from
another row or from the size of a file.
"""

import functools
import zlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from evenveil._base import Progress
from evenveil.privacy.config import PrivacyConfig
from evenveil.privacy.distributed.central_noise import Ask, Coordinator, PartyAccountant
from evenveil.scorecard.fitting import fit_table
from evenveil.scorecard.roles import ColumnRoles
from evenveil.scorecard.state import Model
from evenveil.tables.cells import identities
from evenveil.tables.io.batches import Files, stacked
from evenveil.tables.io.lockstep import in_step
from evenveil.tables.io.workers import connected, fit_workers
from evenveil.tables.schema import Schema
from evenveil.tables.table import Receipt, Table
from evenveil.thresholds.goal import FairnessConstraint


@dataclass(frozen=True)
class WorkerJob:
    """All that a worker is sent. By then, its `privacy` holds no ledger.

    `owners` has the party that reads each file, or None where all read it and each keeps a slice.
    `keys` has the key to each party's secret coins.
    """

    files: Files
    roles: ColumnRoles
    goal: FairnessConstraint
    schema: Schema
    privacy: PrivacyConfig
    lottery: int = 0
    parties: int = 1
    owners: tuple[int | None, ...] = ()
    keys: tuple[int, ...] = field(default=(), repr=False)

    def run(self, party: int, ask: Ask) -> Model:
        budget = PartyAccountant(self.privacy, self.schema, self.parties, ask, self.keys[party])
        table = self._rows(party, budget.receipt)
        return fit_table(table, self.roles, self.goal, self.schema, budget, self.lottery)

    def _rows(self, party: int, receipt: Receipt | None) -> Table:
        """Take a share of the files. With persons, read all and take a share of the persons."""
        files, person = self.files.paid(receipt), self.privacy.person
        if person is not None:
            own = functools.partial(_persons_of, party, self.parties, person)
            parts = [own(table) for path in files.paths for table in files.batches(path)]
        else:
            parts = [
                table if owner == party else _slice_of(party, self.parties, table)
                for path, owner in zip(files.paths, self.owners, strict=True)
                if owner in (party, None)
                for table in files.batches(path)
            ]
        return stacked(parts, files.columns, files.header.origin)


def _persons_of(party: int, parties: int, person: str, table: Table) -> Table:
    """The hash is the same on every machine, so no person is split. Party 0 gets no-id rows."""
    ids = identities(table[person])
    homes: Sequence[int] = [zlib.crc32(name.encode()) % parties for name in ids.names]
    return table.rows(np.array([*homes, 0])[ids.codes] == party)


def _slice_of(party: int, parties: int, table: Table) -> Table:
    """Go by a hash of the row's own cells, which is the same on every machine."""
    texts = pl.concat_str(pl.all().cast(pl.String), ignore_nulls=True).cast(pl.Binary)
    hashes = np.fromiter(map(zlib.crc32, table.frame.select(texts).to_series()), np.uint32)
    return table.rows(hashes % parties == party)


def owners_of(files: int, parties: int) -> tuple[int | None, ...]:
    """Deal out the files in turn. All share those that would not go round."""
    dealt = files - files % parties
    return tuple(place % parties if place < dealt else None for place in range(files))


def train_on_cluster(address: str, job: WorkerJob, progress: Progress) -> Model:
    """Charge the ledger only once the cluster is known to be fit for the work."""
    files = job.files.on(map)
    with connected(address, files.paths) as client:
        workers = sorted(client.nthreads())
        owners = owners_of(len(files.paths), len(workers))
        coordinator = Coordinator(job.privacy, "train", job.schema)
        job = replace(job, files=files, privacy=coordinator.privacy, parties=len(workers))
        job = replace(job, owners=owners, keys=coordinator.coin_keys(len(workers)))

        def stand_ins(lost: Collection[str]) -> Sequence[str]:
            progress("A worker was lost, so its files are read again on another", 0.0)
            return fit_workers(client, files.paths, lost)

        progress(f"Train on {len(workers)} workers", 0.0)
        model: Model = in_step(client, workers, job.run, coordinator.answer, stand_ins)
    return model
