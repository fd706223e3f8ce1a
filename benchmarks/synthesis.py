"""Synthesise Adult and diabetes_130 at ε=1, and train on the result. Needs EVENVEIL_DATA.

Times are processor seconds of the whole command.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier

DATA = Path(os.environ["EVENVEIL_DATA"])


def accuracy(train, test, target, positive):
    both = pd.concat([train[test.columns], test], ignore_index=True)
    y = both.pop(target) == positive
    for name in both.select_dtypes(exclude="number"):
        both[name] = both[name].where(both[name].isin(both[name].value_counts().index[:200]))
        both[name] = both[name].astype("category")
    X = both.loc[:, both[: len(train)].nunique() > 1]
    model = HistGradientBoostingClassifier(random_state=0).fit(X[: len(train)], y[: len(train)])
    return model.score(X[len(train) :], y[len(train) :])


def measure(name, train, test, target, positive, group, *flags):
    with tempfile.TemporaryDirectory() as folder:
        train.to_csv(real := f"{folder}/real.csv", index=False)
        roles = ["--target", target, "--sensitive", group, "--out", f"{folder}/made.csv"]
        command = [sys.executable, "-m", "evenveil", "synthesize", real, "--epsilon", "1"]
        child = subprocess.Popen(
            [*command, *roles, *flags, *sys.argv[1:]], stdout=subprocess.DEVNULL
        )
        usage = os.wait4(child.pid, 0)[2]
        made = pd.read_csv(f"{folder}/made.csv", low_memory=False)
    if flags:  # a person counts once
        train = train.sample(frac=1, random_state=0).drop_duplicates(flags[1])
    shares, rates = (
        (made_up - real).abs().max()
        for made_up, real in (
            [t[group].value_counts(normalize=True) for t in (made, train)],
            [t[target].eq(positive).groupby(t[group]).mean() for t in (made, train)],
        )
    )
    scores = [accuracy(table, test, target, positive) for table in (made, train)]
    majority = test[target].eq(positive).value_counts(normalize=True).max()
    print(
        f"{name}: accuracy {scores[0]:.3f} (real {scores[1]:.3f}, majority {majority:.3f});",
        end=" ",
    )
    print(f"shares off by {shares:.3f}, rates by {rates:.3f};", end=" ")
    print(f"{usage.ru_utime + usage.ru_stime:.0f} s, {usage.ru_maxrss / 1024:,.0f} MB")


if __name__ == "__main__":
    adult = pd.read_csv(DATA / "adult.csv.gz").drop(columns="fnlwgt")
    parts = (adult[adult["split"] == part].drop(columns="split") for part in ("train", "test"))
    measure("Adult", *parts, "income", ">50K", "sex")

    visits = pd.read_csv(DATA / "diabetes_130.csv.gz", na_values="?", low_memory=False)
    visits = visits[visits["gender"].isin(["Female", "Male"])].drop(columns="encounter_id")
    held = visits["patient_nbr"].isin(
        visits["patient_nbr"].drop_duplicates().sample(frac=0.3, random_state=0)
    )
    test = (
        visits[held]
        .sample(frac=1, random_state=0)
        .drop_duplicates("patient_nbr")
        .drop(columns="patient_nbr")
    )
    measure(
        "diabetes_130", visits[~held], test, "readmitted", "NO", "gender", "--person", "patient_nbr"
    )
