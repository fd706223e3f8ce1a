"""Run an export on the real thing. Each takes its file and rows, and returns columns by name."""

import datetime
import sqlite3
from contextlib import closing

import numpy as np
import polars as pl
import pytest

_AFFINITY = {pl.String: "TEXT", pl.Float64: "REAL", pl.Int64: "INTEGER", pl.Boolean: "BOOLEAN"}


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


def fill_sqlite(database, rows, table="data"):
    names = [f"{quoted(c.name)} {_AFFINITY.get(c.dtype, 'DATE')}" for c in rows]
    database.execute(f"CREATE TABLE {quoted(table)} ({', '.join(names)})")
    cells = ([str(c) if isinstance(c, datetime.date) else c for c in row] for row in rows.rows())
    database.executemany(
        f"INSERT INTO {quoted(table)} VALUES ({','.join('?' * rows.width)})", cells
    )
    database.commit()


def _fetched(cursor):
    names = [column[0] for column in cursor.description]
    found = list(zip(*cursor.fetchall(), strict=True)) or [()] * len(names)
    return dict(zip(names, map(list, found), strict=True))


def on_sqlite(path, rows):
    with closing(sqlite3.connect(":memory:")) as database:
        fill_sqlite(database, rows)
        return _fetched(database.execute(path.read_text("utf-8")))


def on_duckdb(path, rows):
    with pytest.importorskip("duckdb").connect(config={"threads": 1}) as database:
        database.register("data", rows.to_arrow())
        return _fetched(database.execute(path.read_text("utf-8")))


def on_postgres(url, path, rows):
    from adbc_driver_postgresql import dbapi

    with dbapi.connect(url) as database, database.cursor() as cursor:
        cursor.adbc_ingest("data", rows.to_arrow(), temporary=True)
        cursor.execute(path.read_text("utf-8"))
        return cursor.fetch_arrow_table().to_pydict()


def onnx_session(path):
    runtime = pytest.importorskip("onnxruntime")
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1
    return runtime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def on_onnx(path, rows):
    session, feed = onnx_session(path), {}
    for given in session.get_inputs():
        column = rows[given.name]
        if given.type == "tensor(string)":
            feed[given.name] = column.cast(pl.String).fill_null("").to_numpy()
        elif column.dtype.is_temporal():
            feed[given.name] = column.dt.epoch("s").cast(pl.Float64).to_numpy() / 86_400
        else:
            feed[given.name] = np.array(column.cast(pl.Float64))
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, (found.tolist() for found in session.run(None, feed)), strict=True))
