"""Operating points, classes, amounts and monotone columns, on test rows at ε = 1."""

import os
import warnings
from importlib import resources
from pathlib import Path

import numpy as np
import pandas as pd
from real_tables import Part, adult, others
from scipy.stats import ks_2samp
from sklearn.metrics import r2_score, roc_auc_score
from sklearn.model_selection import train_test_split

import evenveil as ev

RUNS = 5
SHARES = (0.05, 0.1, 0.2, 0.4, 0.6)


def fits(kind, train, **settings):
    for _ in range(RUNS):
        yield kind(1.0, delta=1e-5, **settings).fit(
            train.X, train.y, sensitive_features=train.groups
        )


def decided(model, test):
    return pd.Series(model.predict(test.X, sensitive_features=test.groups), test.y.index)


def gap(chosen, test):
    return np.ptp(chosen.groupby(test.groups).mean())


def show(task, **figures):
    said = "  ".join(f"{name} {np.mean(values):.4f}" for name, values in figures.items())
    print(f"{task:34} {said}", flush=True)


def top_tenth(name, train, test):
    runs = [decided(m, test) for m in fits(ev.PrivateFairClassifier, train, select=0.1)]
    precision = [test.y[run == 1].mean() for run in runs]
    show(f"{name}, top 10%", selected=runs, precision=precision, gap=[gap(r, test) for r in runs])


def readmissions():
    frame = pd.read_csv(Path(os.environ["EVENVEIL_DATA"]) / "diabetes_130.csv.gz", low_memory=False)
    frame = frame[frame["gender"].isin(["Female", "Male"])]
    others = ["readmitted", "gender", "encounter_id", "patient_nbr"]
    return [
        Part(part.drop(columns=others), (part["readmitted"] == "<30").astype(int), part["gender"])
        for part in train_test_split(frame, test_size=0.3, random_state=0)
    ]


def census(target, dropped=(), kept=None):
    frame = pd.read_csv(resources.files("evenveil") / "data" / "adult.csv.gz")
    if kept:
        frame = frame[
            frame[target].isin(frame[target][frame[target] != "?"].value_counts().index[:kept])
        ]
    parts = (frame[frame["split"] == split] for split in ("train", "test"))
    others = [target, "sex", "fnlwgt", "split", *dropped]
    return [Part(part.drop(columns=others), part[target], part["sex"]) for part in parts]


def occupations():
    train, test = census("occupation", kept=12)
    runs = [decided(model, test) for model in fits(ev.PrivateFairClassifier, train)]
    gaps = [max(gap(run == label, test) for label in set(run)) for run in runs]
    show("adult occupation", accuracy=[run == test.y for run in runs], gap=gaps)


def hours():
    train, test = census("hours_per_week", ["income"])
    runs = [decided(model, test) for model in fits(ev.PrivateFairRegressor, train)]
    gaps = [ks_2samp(*(own for _, own in run.groupby(test.groups))).statistic for run in runs]
    show("adult hours", r2=[r2_score(test.y, run) for run in runs], gap=gaps)


def adjusted():
    train, test = adult()
    models = fits(ev.PrivateFairClassifier, train)
    misses = [abs(decided(m.adjust(select=s), test).mean() - s) for m in models for s in SHARES]
    show("adult, adjusted", worst_miss=max(misses))


def monotone(name, train, test, rising):
    for held in ((), rising):
        models = fits(ev.PrivateFairClassifier, train, monotone=dict.fromkeys(held, "up"))
        scores = (m.decide(test.X, sensitive_features=test.groups)["score"] for m in models)
        show(f"{name}, rising in {held}", auc=[roc_auc_score(test.y, own) for own in scores])


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for table, parts in others():
        if table == "law school":
            monotone(table, *parts, ("lsat", "ugpa", "zfygpa", "zgpa"))
        if table == "bank":
            top_tenth(table, *parts)
            top_tenth("readmission", *readmissions())
    occupations()
    hours()
    adjusted()
    monotone("adult", *adult(), ("education_num",))
