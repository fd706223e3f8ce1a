"""Models of each kind of outcome on one table, and messy records for them to decide."""

import datetime
import functools

import numpy as np
import polars as pl
from hypothesis import strategies as st

import evenveil as ev
from evenveil.tables.schema import Column, Schema

KINDS = ("cut-offs", "lottery", "classes", "amounts")


def loans(rows, seed):
    """Return the columns, and how creditworthy each row is."""
    rng = np.random.default_rng(seed)

    def dates(first, days):
        return np.datetime64(first) + rng.integers(days, size=rows)

    X = {
        "income": rng.integers(100_000, 900_000, rows) / 100,
        "rate": rng.integers(20, 70, rows),
        "city": rng.choice(["Köln", "New York", "12"], rows),
        "branch": rng.integers(100, 103, rows),
        "joined": dates("1980-01-01", 9_000),
        "opened": dates("2010-01-01", 3_000),
        "applied": dates("2020-01-01", 300),
        "sex": rng.choice(["f", "m"], rows),
        "age": rng.integers(18, 70, rows),
    }
    merit = (X["income"] - 5_000) / 1_500 + (X["city"] == "Köln") * (X["rate"] - 45) / 9
    merit += (X["branch"] == 101) + (X["sex"] == "m") - X["joined"].astype(int) / 8_000
    return pl.DataFrame(X), merit + rng.logistic(size=rows)


@functools.cache
def model_of(kind):
    X, merit = loans(8_000, 0)
    shared = {"categorical": ["branch"], "since": {"opened": "applied"}, "bands": {"age": [40]}}
    shared |= {"noise": ev.InsecureSeed(0), "epsilon": 8.0}
    if kind == "amounts":
        model, y = ev.PrivateFairRegressor(**shared), merit
    elif kind == "classes":
        grades = np.array(["low", "middle", "high"])
        model, y = ev.PrivateFairClassifier(**shared), grades[np.digitize(merit, [-1, 1])]
    elif kind == "lottery":
        model = ev.PrivateFairClassifier(fairness="equalized_odds", lottery=True, **shared)
        y = (merit > 0).astype(int)
    else:
        schema = Schema(public=True, columns=(Column("income", reason="R1"),))
        model = ev.PrivateFairClassifier(pos_label="yes", schema=schema, **shared)
        y = np.where(merit > 0, "yes", "no")
    return model.fit(X, y, sensitive_features=X["sex", "age"])


CLEAN = loans(300, 1)[0]
AS_JSON = CLEAN.with_columns(pl.col(pl.Date).cast(pl.String)).to_dicts()
ODD = [None, "", " ", "NA", "?", "abc", "45%", "$1,234.50", "(12)", "1e3", "inf", "12.0", "101.0"]
ODD += ["31.1.1999", "10-Jul-85", "20120131", "41000", "2020-02-30", "KÖLN ", "new  york.", " M"]
ODD += ["2012-05-05T10:00:00", "١٢", "0045", 12, 101.0, 0.001, -3, 1e12, 10**30, True, 20120131]
JSON_CELLS = st.sampled_from(ODD) | st.floats(-1e4, 1e4) | st.integers(0, 9_000)
CELLS = JSON_CELLS | st.dates(datetime.date(1950, 1, 1)) | st.just(float("nan"))


def messy(cells):
    changes = st.dictionaries(st.sampled_from(CLEAN.columns), cells, max_size=4)
    return st.builds(dict.__or__, st.sampled_from(AS_JSON), changes)
