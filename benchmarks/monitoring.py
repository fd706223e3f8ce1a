"""How often `monitor` raises a false alarm, and how often it finds a shifted column.

    python benchmarks/monitoring.py [--runs 12] [--epsilon 1 10] [--tables adult bank]

Each run splits a real table at random and trains a new model on half of it: of its label, of a
column of classes and of a column of amounts in turn. The other half is monitored as 1 period, which
shows any bias most clearly, and as 12. Nothing has changed, so any drift is a false alarm. Then
each numeric column in turn is shifted, up or down, by half its standard deviation in a period of
2,000 rows. Every other run monitors at ε = 1, and the rest exactly.
"""

import argparse
import warnings

import numpy as np
import pandas as pd
import real_tables

import evenveil as ev

PERIODS, PERIOD_ROWS = (1, 12), 2_000
OTHER_TARGETS = {  # classes, amounts
    "adult": ("relationship", "age"),
    "bank": ("education", "duration"),
    "diabetes": ("insulin", "num_medications"),
    "law school": ("tier", "lsat"),
    "german": ("housing", "age"),
}


def trained(name, X, y, groups, kind, epsilon):
    if kind == 0:
        return ev.PrivateFairClassifier(epsilon).fit(X, y, sensitive_features=groups)
    target = OTHER_TARGETS[name][kind - 1]
    model = (ev.PrivateFairClassifier if kind == 1 else ev.PrivateFairRegressor)(epsilon)
    return model.fit(X.drop(columns=target), X[target], sensitive_features=groups)


def ratios(period):
    return [entry["ratio"] for entry in [*period["columns"], period["score"]] if entry]


def null_ratios(model, X, groups, epsilon):
    """Yield for each number of periods the largest ratio of a run. Above 1 it is an alarm."""
    for periods in PERIODS:
        by = np.arange(len(X)) % periods
        try:
            report = ev.monitor(model, X, by=by, sensitive_features=groups, epsilon=epsilon)
        except ev.InputError:  # the periods are too small to be named
            continue
        yield max((r for period in report.to_dict()["periods"] for r in ratios(period)), default=0)


def shifts_found(model, X, groups, epsilon, rng):
    """Shift one column in each period, and yield whether it was named."""
    used = set(model.scorecard_["column"])
    numeric = [name for name in X.select_dtypes("number") if name in used and X[name].std() > 0]
    parts, rows = [], rng.permutation(len(X))[:PERIOD_ROWS]
    for name in numeric:
        shifted = X[name].iloc[rows] + rng.choice([-0.5, 0.5]) * X[name].std()
        parts.append(X.iloc[rows].assign(**{name: shifted}, shifted=name))
    if parts:
        every = np.tile(groups.iloc[rows], len(parts))
        report = ev.monitor(
            model, pd.concat(parts), by="shifted", sensitive_features=every, epsilon=epsilon
        )
        yield from ((p["period"], p["period"] in p["drifted"]) for p in report.to_dict()["periods"])


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--runs", type=int, default=12)
    parser.add_argument("--epsilon", type=float, nargs="+", default=[1.0, 10.0])
    parser.add_argument("--tables", nargs="+", default=list(OTHER_TARGETS))
    asked, rng = parser.parse_args(), np.random.default_rng(0)
    warnings.simplefilter("ignore", ev.EvenveilWarning)
    print("table       training ε  false alarms  largest ratio  named: exact, private  missed")
    for name, parts in [("adult", real_tables.adult()), *real_tables.others()]:
        X, y, groups = (
            pd.concat([getattr(part, field) for part in parts], ignore_index=True)
            for field in ("X", "y", "groups")
        )
        for epsilon in asked.epsilon if name in asked.tables else ():
            largest, found = [], []
            for run in range(asked.runs):
                old, new = np.array_split(rng.permutation(len(X)), 2)
                try:
                    model = trained(name, X.iloc[old], y[old], groups[old], run % 3, epsilon)
                except ev.InputError:  # too few rows for this budget
                    continue
                watched = model, X.iloc[new], groups[new], 1.0 if run % 2 else None
                largest += null_ratios(*watched)
                found += ((run % 2, *hit) for hit in shifts_found(*watched, rng))
            alarms = f"{sum(ratio > 1 for ratio in largest)} of {len(largest)}"
            hits = ([hit for own, _, hit in found if own == private] for private in (0, 1))
            named = ", ".join(f"{sum(each)} of {len(each)}" for each in hits)
            missed = sorted({column for _, column, hit in found if not hit})
            print(
                f"{name:11} {epsilon:<11g} {alarms:13} {max(largest, default=0):<14.2f} {named:22}",
                *missed,
                flush=True,
            )


if __name__ == "__main__":
    main()
