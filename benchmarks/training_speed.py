"""Time `fit` beside Opacus with Fairlearn and beside LightGBM, and the whole of `evenveil train`.

    python benchmarks/training_speed.py [ROWS...]

Needs `pip install opacus lightgbm`. The command trains on 100,000 and 1,000,000 rows, or on ROWS.
Times are processor seconds, the best of three, or of one run beyond a million rows.
"""

import os
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import torch
from fairlearn.postprocessing import ThresholdOptimizer
from lightgbm import LGBMClassifier
from opacus import PrivacyEngine
from real_tables import Part, adult
from sklearn.base import BaseEstimator
from sklearn.preprocessing import StandardScaler

import evenveil as ev


class OpacusLogistic(BaseEstimator):
    """Logistic regression as the Opacus tutorials train a model: 10 epochs, batches of 512."""

    def fit(self, X, y):
        network = torch.nn.Linear(X.shape[1], 1)
        rows = torch.utils.data.TensorDataset(torch.tensor(X), torch.tensor(y, dtype=torch.float32))
        self.network_, optimizer, batches = PrivacyEngine().make_private_with_epsilon(
            module=network,
            optimizer=torch.optim.SGD(network.parameters(), lr=1.0),
            data_loader=torch.utils.data.DataLoader(rows, batch_size=512),
            target_epsilon=1.0,
            target_delta=1e-5,
            epochs=10,
            max_grad_norm=1.0,
        )
        loss = torch.nn.BCEWithLogitsLoss()
        for _ in range(10):
            for inputs, labels in batches:
                optimizer.zero_grad()
                loss(self.network_(inputs)[:, 0], labels).backward()
                optimizer.step()
        return self

    def decision_function(self, X):
        with torch.no_grad():
            return self.network_(torch.tensor(X))[:, 0].double().numpy()


def peer(part):
    numbers = part.X.select_dtypes("number").columns
    encoded = pd.get_dummies(part.X, dtype=float)
    encoded[numbers] = StandardScaler().fit_transform(encoded[numbers])
    X = encoded.to_numpy(np.float32)
    model = OpacusLogistic().fit(X, part.y.to_numpy())
    rule = ThresholdOptimizer(estimator=model, prefit=True, predict_method="decision_function")
    rule.fit(X, part.y, sensitive_features=part.groups)


def ours(part):
    ev.PrivateFairClassifier(1.0, delta=1e-5).fit(part.X, part.y, sensitive_features=part.groups)


def lightgbm(part):
    words = dict.fromkeys(part.X.select_dtypes(exclude="number"), "category")
    LGBMClassifier(n_jobs=1, verbose=-1).fit(part.X.astype(words), part.y)


def resampled(part, rows):
    drawn = np.random.default_rng(0).integers(len(part.y), size=rows)
    return Part(*(own.iloc[drawn].reset_index(drop=True) for own in vars(part).values()))


def seconds(work, part):
    start = time.process_time()
    work(part)
    return time.process_time() - start


def write_table(path, rows):
    """Twelve numbers, six categories, a group and a label."""
    rng = np.random.default_rng(0)
    numbers, kinds = rng.normal(size=(12, rows)), rng.integers(10, size=(6, rows))
    group = rng.integers(2, size=rows)
    odds = numbers[:4].sum(axis=0) + numbers[4] * numbers[5] + kinds[0] / 4 + group - 2
    words = np.array([f"kind {k}" for k in range(10)])
    columns = {f"x{k}": np.round(values * 100, 2) for k, values in enumerate(numbers)}
    columns |= {f"c{k}": words[values] for k, values in enumerate(kinds)}
    label = (rng.logistic(size=rows) < odds).astype(int)
    pl.DataFrame({**columns, "group": group, "label": label}).write_csv(path)


# A fresh, small parent, because a child's peak memory starts from its parent's.
_MEASURE = (
    "import os, subprocess, sys; "
    "child = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL); "
    "_, status, used = os.wait4(child.pid, 0); "
    "print(used.ru_utime + used.ru_stime, used.ru_maxrss / 1024); sys.exit(bool(status))"
)


def train_command(folder, rows):
    """Return the seconds and the peak megabytes of the whole command."""
    write_table(folder / "table.csv", rows)
    flags = "--target label --positive 1 --sensitive group --epsilon 1 --out model.evenveil"
    command = [sys.executable, "-m", "evenveil", "train", "table.csv", *flags.split()]
    measure = [sys.executable, "-c", _MEASURE, *command]
    runs = [
        subprocess.check_output(measure, cwd=folder).split()
        for _ in range(3 if rows <= 10**6 else 1)
    ]
    return min((float(took), float(peak)) for took, peak in runs)


def main():
    warnings.simplefilter("ignore")
    print(f"{os.cpu_count()} cores")
    train, _ = adult()
    fast, slow = (min(seconds(work, train) for _ in range(3)) for work in (ours, peer))
    print(f"Adult: evenveil {fast:.2f} s, Opacus + Fairlearn {slow:.2f} s: {slow / fast:.1f}×")
    many = resampled(train, 300_000)
    fast, slow = (min(seconds(work, many) for _ in range(3)) for work in (ours, lightgbm))
    print(f"300,000 rows: evenveil {fast:.2f} s, LightGBM {slow:.2f} s: {fast / slow:.2f}×")
    with tempfile.TemporaryDirectory() as folder:
        for rows in map(int, sys.argv[1:] or (100_000, 1_000_000)):
            took, peak = train_command(Path(folder), rows)
            print(f"evenveil train, {rows:,} rows × 20 columns: {took:.1f} s, {peak:.0f} MB")


if __name__ == "__main__":
    main()
