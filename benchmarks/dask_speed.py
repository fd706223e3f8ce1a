"""Time training on a local Dask cluster, and record the traffic of each round.

    python benchmarks/dask_speed.py [--rows 4000000] [--workers 1 2] [--files 8]

Each worker is a process with one thread. It needs a quiet machine with a core for each worker,
since these are seconds on the clock. The busiest worker's processor seconds are shown too, and
hardly depend on what else is running.
"""

import argparse
import os
import pickle
import tempfile
import time
from pathlib import Path

os.environ |= dict.fromkeys(["POLARS_MAX_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1")

import numpy as np
import polars as pl
from distributed import Client, LocalCluster

from evenveil.privacy.config import PrivacyConfig
from evenveil.privacy.distributed.central_noise import Coordinator
from evenveil.scorecard.roles import ColumnRoles
from evenveil.tables.io.batches import Files
from evenveil.tables.io.lockstep import in_step
from evenveil.tables.schema import Schema
from evenveil.tasks.train.dask import WorkerJob, train_on_cluster
from evenveil.thresholds.goal import FairnessConstraint

FEATURES = [*(f"x{k}" for k in range(12)), *(f"c{k}" for k in range(6))]
EMPTY_ROUNDS = 200


def write_part(path, rows, seed):
    """Twelve numbers, six categories, a group and a label."""
    rng = np.random.default_rng(seed)
    numbers, kinds = rng.normal(size=(12, rows)), rng.integers(10, size=(6, rows))
    group = rng.integers(2, size=rows)
    odds = numbers[:4].sum(axis=0) + numbers[4] * numbers[5] + kinds[0] / 4 + group - 2
    words = pl.Series([f"kind {k}" for k in range(10)])
    columns = dict(
        zip(FEATURES, [*np.round(numbers * 100, 2), *map(words.gather, kinds)], strict=True)
    )
    label = (rng.logistic(size=rows) < odds).astype(int)
    pl.DataFrame({**columns, "group": group, "label": label}).write_parquet(path)


def train(address, folder):
    """Return the bytes that one worker sends and gets in each round."""
    traffic, answer = [], Coordinator.answer

    def recorded(self, requests):
        given = answer(self, requests)
        traffic.append((len(pickle.dumps(requests[0])), len(pickle.dumps(given))))
        return given

    files = Files.open([folder], [*FEATURES, "group", "label"], Schema(public=True), private=True)
    roles = ColumnRoles(tuple(FEATURES), "label", "1", ("group",))
    goal = FairnessConstraint("demographic_parity", None, False)
    job = WorkerJob(files, roles, goal, Schema(public=True), PrivacyConfig(1.0))
    Coordinator.answer = recorded
    try:
        train_on_cluster(address, job, lambda *_: None)
    finally:
        Coordinator.answer = answer
    return np.array(traffic)


def empty_round(client):
    """Return the seconds for a round in which the workers compute nothing."""

    def program(party, ask):
        for _ in range(EMPTY_ROUNDS):
            ask(np.zeros(500))

    start = time.perf_counter()
    in_step(client, sorted(client.nthreads()), program, sum, list)
    return (time.perf_counter() - start) / EMPTY_ROUNDS


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--rows", type=int, default=4_000_000)
    parser.add_argument("--workers", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--files", type=int, default=8)
    asked, first = parser.parse_args(), None
    local = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_port": 0, "memory_limit": 0}
    with tempfile.TemporaryDirectory() as folder:
        for part in range(asked.files):
            write_part(Path(folder) / f"{part}.parquet", asked.rows // asked.files, part)
        for workers in asked.workers:
            with (
                LocalCluster(n_workers=workers, threads_per_worker=1, **local) as cluster,
                Client(cluster) as client,
            ):
                client.run(lambda: WorkerJob.__name__)  # so that imports are not timed
                idle, before = empty_round(client), client.run(time.process_time)
                start = time.perf_counter()
                traffic = train(cluster.scheduler_address, folder)
                took = time.perf_counter() - start
                busy = max(t - before[w] for w, t in client.run(time.process_time).items())
            first = first or (took, busy)
            up, down = np.median(traffic, axis=0) / 1e3
            print(
                f"{workers} workers, {asked.rows:,} rows: {took:.1f} s ({first[0] / took:.2f}×); "
                f"the busiest computes for {busy:.1f} s ({first[1] / busy:.2f}×).\n"
                f"  {len(traffic)} rounds. A worker sends {up:.1f} kB and gets {down:.1f} kB in "
                f"the median one, and {traffic.sum() / 1e6:.1f} MB go both ways in all. "
                f"An empty round takes {1e3 * idle:.1f} ms.",
                flush=True,
            )


if __name__ == "__main__":
    main()
