"""How fast each export decides Adult's rows, beside the model itself, and whether any differs.

    python benchmarks/exports.py [--rows 300000]

It also times reading the same rows from each database. The engines get one thread.
"""

import argparse
import sqlite3
import tempfile
import time
from contextlib import closing
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
from adbc_driver_postgresql import dbapi

import evenveil as ev
from evenveil._base import source_of
from evenveil.tables.io.files import open_table
from evenveil.tasks.demo import adult
from tests.export.engines import fill_sqlite, on_onnx
from tests.postgres import running


def timed(name, work, rows, wanted=None):
    start = time.perf_counter()
    found = work()
    line = f"{name:<20}{rows / (time.perf_counter() - start):>12,.0f} rows a second"
    differ = "" if wanted is None else f", {np.sum(np.array(found) != wanted)} differ"
    print(line + differ, flush=True)
    return found


def main(count, folder):
    training, test = (
        pl.read_csv(part.frame.drop("split", "fnlwgt").write_csv().encode()) for part in adult()
    )
    model = ev.PrivateFairClassifier(1.0, pos_label=">50K")
    model.fit(training.drop("income"), training["income"], sensitive_features="sex")
    rows = test.drop("income").sample(count, with_replacement=True, seed=0)
    wanted = timed("predict", lambda: model.predict(rows), count)

    def decide(dialect, cursor):
        ev.export_model(model, path := folder / "model.sql", to="sql", dialect=dialect)
        query = f"SELECT score, decision FROM ({path.read_text('utf-8')}) AS q"

        def work():
            cursor.execute(query)
            return [decision for _, decision in cursor.fetchall()]

        timed(dialect, work, count, wanted)

    def read(name, url):
        timed(f"read from {name}", open_table(source_of(url, "SELECT * FROM data")).read, count)

    ev.export_model(model, folder / "model.onnx", to="onnx")
    timed("onnxruntime", lambda: on_onnx(folder / "model.onnx", rows)["decision"], count, wanted)
    with duckdb.connect(config={"threads": 1}) as database:
        database.from_arrow(rows.to_arrow()).create("data")
        decide("duckdb", database)
    with closing(sqlite3.connect(folder / "rows.db")) as database:
        fill_sqlite(database, rows)
        decide("sqlite", database.cursor())
    read("sqlite", folder / "rows.db")
    with running() as url:
        rows.write_database("data", url, engine="adbc")
        with dbapi.connect(url) as database, database.cursor() as cursor:
            cursor.execute("ANALYZE data")
            cursor.execute("SET max_parallel_workers_per_gather = 0")
            decide("postgres", cursor)
        read("postgres", url)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=300_000)
    with tempfile.TemporaryDirectory() as scratch:
        main(parser.parse_args().rows, Path(scratch))
