"""Test accuracy and parity gap of the methods that are private and fair in one step, at ε = 1."""

import time
import warnings

import numpy as np
from fairlearn.metrics import demographic_parity_difference
from real_tables import adult, others

import evenveil as ev
from evenveil.mitigation import (
    PrivateFairLogisticRegression,
    ResponseThresholds,
    SemiPrivateClassifier,
)

RUNS = 5


def methods(groups):
    """The groups are listed for randomised response, as they would be on a form."""
    return {
        "no constraint": PrivateFairLogisticRegression(fairness=None),
        "dp-fermi": PrivateFairLogisticRegression(),
        "functional, δ=0": PrivateFairLogisticRegression(method="functional", delta=0),
        "dp-fermi-attribute": PrivateFairLogisticRegression(protect="sensitive"),
        "response-thresholds": ResponseThresholds(categories=groups),
        "semi-private, 2% clean": SemiPrivateClassifier(categories=groups),
    }


def run(model, train, test):
    clean = {"clean": np.arange(len(train.y)) % 50 == 0}
    start = time.process_time()
    more = clean if isinstance(model, SemiPrivateClassifier) else {}
    model.fit(train.X, train.y, sensitive_features=train.groups, **more)
    seconds = time.process_time() - start
    more = {"sensitive_features": test.groups} if isinstance(model, ResponseThresholds) else {}
    decided = model.predict(test.X, **more)
    gap = demographic_parity_difference(test.y, decided, sensitive_features=test.groups)
    return np.mean(decided == test.y), gap, seconds


def main():
    warnings.simplefilter("ignore", ev.EvenveilWarning)
    tables = {"adult": adult(), **dict(others())}
    for table in [name for name in ("adult", "law school", "bank") if name in tables]:
        train, test = tables[table]
        print(
            f"{table}: one decision for everyone scores {max(test.y.mean(), 1 - test.y.mean()):.3f}"
        )
        for name, model in methods(sorted(set(train.groups))).items():
            runs = np.array([run(model, train, test) for _ in range(RUNS)])
            (accuracy, gap, seconds), worst = runs.mean(axis=0), runs[:, 1].max()
            print(
                f"  {name:24} accuracy {accuracy:.3f} (least {runs[:, 0].min():.3f})  "
                f"gap {gap:.3f} (widest {worst:.3f})  {seconds:.1f} s",
                flush=True,
            )


if __name__ == "__main__":
    main()
