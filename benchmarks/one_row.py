"""One row of Adult decided, beside scikit-learn's histogram gradient boosting with its encoder.

Run with OMP_NUM_THREADS=1 POLARS_MAX_THREADS=1. Times are processor time: the mean over test rows,
each of which is decided once, in the best of five turns that the contenders take in rotation.
"""

import time
import warnings

import polars as pl
from real_tables import adult
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder

import evenveil as ev

ROWS, TURNS = 200, 5
PEER = "boosting, from pandas"


def boosting(part):
    encoder = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
    words = make_column_selector(dtype_exclude="number")
    columns = make_column_transformer((encoder, words), remainder="passthrough")
    return make_pipeline(columns, HistGradientBoostingClassifier()).fit(part.X, part.y)


def milliseconds(decide, rows):
    start = time.process_time()
    for row in rows:
        decide(row)
    return (time.process_time() - start) / len(rows) * 1_000


def main():
    warnings.simplefilter("ignore")
    train, test = adult()
    model = ev.PrivateFairClassifier(1.0).fit(train.X, train.y, sensitive_features=train.groups)
    new = test.X.assign(sex=test.groups).head(ROWS * TURNS)
    frames, records = [new.iloc[[row]] for row in range(len(new))], new.to_dict("records")
    cases = {
        PEER: (boosting(train).predict, [frame.drop(columns="sex") for frame in frames]),
        "decide, from a dict": (model.decide, records),
        "decide, from polars": (model.decide, [pl.DataFrame([record]) for record in records]),
        "decide, from pandas": (model.decide, frames),
        "decide with reasons, from a dict": (lambda row: model.decide(row, explain=True), records),
    }
    turns = [
        {name: milliseconds(decide, rows[turn::TURNS]) for name, (decide, rows) in cases.items()}
        for turn in range(TURNS)
    ]
    best = {name: min(turn[name] for turn in turns) for name in cases}
    for name, took in best.items():
        print(f"{name}: {took:.2f} ms, {took / best[PEER]:.2f} of boosting's time")
    return max(best.values()) > best[PEER]


if __name__ == "__main__":
    raise SystemExit(main())
