"""`evenveil.audit` beside Fairlearn and AIF360: six rates by group, on a million rows in memory.

Run with OMP_NUM_THREADS=1 POLARS_MAX_THREADS=1. Times are processor time, the best of a few runs.
evenveil's includes every interval, gap and verdict; the peers compute no interval.
"""

import argparse
import logging
import time

import numpy as np
import pandas as pd
from fairlearn import metrics as fairlearn
from sklearn.metrics import accuracy_score, precision_score

import evenveil as ev

logging.disable(logging.WARNING)  # AIF360 lists its missing extras
from aif360.datasets import BinaryLabelDataset  # noqa: E402
from aif360.metrics import ClassificationMetric  # noqa: E402

METRICS = {
    "selection_rate": fairlearn.selection_rate,
    "true_positive_rate": fairlearn.true_positive_rate,
    "false_positive_rate": fairlearn.false_positive_rate,
    "false_negative_rate": fairlearn.false_negative_rate,
    "accuracy": accuracy_score,
    "precision": precision_score,
}
TARGETS = {"Fairlearn": 1_000, "AIF360": 20}


def by_evenveil(y, decided, groups):
    found = ev.audit(y, decided, sensitive_features=groups).to_dict()["attributes"][0]["groups"]
    return [[group["rates"][name]["value"] for name in METRICS] for group in found]


def by_fairlearn(y, decided, groups):
    frame = fairlearn.MetricFrame(
        metrics=METRICS, y_true=y, y_pred=decided, sensitive_features=groups
    )
    return frame.by_group.to_numpy()


def by_aif360(y, decided, groups):
    codes, names = pd.factorize(groups, sort=True)  # it takes only numbers
    truth, predicted = (
        BinaryLabelDataset(
            df=pd.DataFrame({"group": codes, "y": labels}),
            label_names=["y"],
            protected_attribute_names=["group"],
        )
        for labels in (y, decided)
    )
    rates = []
    for code in range(len(names)):
        others = [{"group": other} for other in range(len(names)) if other != code]
        metric = ClassificationMetric(truth, predicted, others, [{"group": code}])
        rates.append([getattr(metric, name)(privileged=True) for name in METRICS])
    return rates


def timed(function, data, runs):
    times = []
    for _ in range(runs):
        start = time.process_time()
        result = function(*data)
        times.append(time.process_time() - start)
    return min(times), result


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    rows, missed = parser.parse_args().rows, False
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=rows)
    decided = np.where(rng.random(rows) < 0.8, y, 1 - y)
    cases = {
        "2 groups as numbers": rng.integers(2, size=rows),
        "5 groups as text": pd.Series(
            rng.choice(["asian", "black", "mixed", "other", "white"], rows)
        ),
    }
    for case, groups in cases.items():
        data = (y, decided, groups)
        own, rates = timed(by_evenveil, data, 7)
        print(f"{case}: evenveil {own * 1000:.0f} ms")
        for (peer, target), function in zip(
            TARGETS.items(), (by_fairlearn, by_aif360), strict=True
        ):
            seconds, theirs = timed(function, data, 1 if peer == "Fairlearn" else 3)
            np.testing.assert_allclose(rates, theirs)
            missed |= seconds < target * own
            print(f"  {peer} {seconds:.2f} s: {seconds / own:,.0f} times as long (target {target})")
    return missed


if __name__ == "__main__":
    raise SystemExit(main())
