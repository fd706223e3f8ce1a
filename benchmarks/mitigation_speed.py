"""How fast the mitigations fit, in processor seconds.

    OMP_NUM_THREADS=1 python benchmarks/mitigation_speed.py [thresholds | adult]

FairThresholds runs beside Fairlearn's ThresholdOptimizer on 100,000 rows. Then each method fits
Adult's raw training table in a process of its own, whose peak memory is shown.
"""

import resource
import subprocess
import sys
import time
import warnings

import numpy as np

import evenveil as ev
from evenveil.catalogue import methods_in

METHODS = methods_in("pre-processing", "in-processing", "post-processing")


def fastest(work, runs):
    times = []
    for _ in range(runs):
        start = time.process_time()
        result = work()
        times.append(time.process_time() - start)
    return min(times), result


def thresholds():
    from fairlearn.postprocessing import ThresholdOptimizer
    from sklearn.linear_model import LogisticRegression

    rng, rows = np.random.default_rng(0), 100_000
    groups = (rng.random(rows) < 0.65).astype(int)
    X = rng.normal(size=(rows, 5)) + 0.4 * groups[:, None]
    y = (rng.logistic(size=rows) < X @ [1.0, 0.8, 0.5, 0.2, 0.0] - 1.5).astype(int)
    model = LogisticRegression().fit(X, y)
    print("| Notion | Fairlearn: s, accuracy | Ours | Speed-up |\n|---|---|---|---|")
    for notion, theirs in [
        ("demographic_parity", "demographic_parity"),
        ("equal_opportunity", "true_positive_rate_parity"),
        ("equalized_odds", "equalized_odds"),
    ]:
        peer = ThresholdOptimizer(estimator=model, constraints=theirs, prefit=True)
        own = ev.FairThresholds(model, fairness=notion, prefit=True)
        slow, _ = fastest(lambda peer=peer: peer.fit(X, y, sensitive_features=groups), 3)
        quick, _ = fastest(lambda own=own: own.fit(X, y, sensitive_features=groups), 3)
        chances = (
            peer._pmf_predict(X, sensitive_features=groups)[:, 1],
            own.decide(X, sensitive_features=groups)["probability"].to_numpy(),
        )
        first, second = (1 - np.abs(found - y).mean() for found in chances)
        cells = f"{slow:.2f}, {first:.4f} | {quick:.3f}, {second:.4f} | {slow / quick:.0f}×"
        print(f"| {notion.replace('_', ' ')} | {cells} |", flush=True)


def fit_adult(name):
    from real_tables import adult

    from evenveil.catalogue import METHODS

    train, model = adult()[0], next(m for m in METHODS if m.name == name).make()
    seconds, _ = fastest(lambda: model.fit(train.X, train.y, sensitive_features=train.groups), 1)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"| `{name}` | {seconds:.1f} | {peak:.0f} |", flush=True)


def main(what):
    warnings.simplefilter("ignore")
    if what in (None, "thresholds"):
        thresholds()
    if what in (None, "adult"):
        print("\n| Method | Seconds | Peak MiB |\n|---|---|---|", flush=True)
        for method in (method for method in METHODS if method.area != "pipelines"):
            subprocess.run([sys.executable, __file__, method.name], check=True)
    elif what != "thresholds":
        fit_adult(what)


if __name__ == "__main__":
    main(sys.argv[1] if sys.argv[1:] else None)
