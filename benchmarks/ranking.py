"""Test AUC of the scorecard at three budgets, beside LightGBM and DP-EBM.

Needs `pip install lightgbm interpret-core`, and the tables of `ranking_tables.py`. Name tables as
arguments to measure only those. LightGBM has its defaults and no privacy. DP-EBM (Nori and others
2021) is given each column's type, range and median for nothing, since it takes no blanks.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from interpret.privacy import DPExplainableBoostingClassifier
from lightgbm import LGBMClassifier, LGBMRegressor
from ranking_tables import HELD_OUT, TUNING, communities, german
from sklearn.metrics import r2_score, roc_auc_score

import evenveil as ev

BUDGETS, DELTA, LARGE = (0.1, 1.0, 10.0), 1e-5, 20_000


def coded(train, test):
    """Give both parts the categories of the training rows, under names that LightGBM takes."""
    words = train.X.select_dtypes(exclude="number")
    kinds = {name: pd.CategoricalDtype(words[name].dropna().unique()) for name in words}
    return [part.X.astype(kinds).set_axis(range(part.X.shape[1]), axis=1) for part in (train, test)]


def ours(train, test, epsilon, runs, fairness=None):
    def auc():
        model = ev.PrivateFairClassifier(epsilon, delta=DELTA, fairness=fairness)
        model.fit(train.X, train.y, sensitive_features=train.groups)
        return roc_auc_score(test.y, model.decide(test.X, sensitive_features=test.groups)["score"])

    return np.mean([auc() for _ in range(runs)])


def lightgbm(train, test):
    X, Z = coded(train, test)
    model = LGBMClassifier(verbose=-1).fit(X, train.y)
    return roc_auc_score(test.y, model.predict_proba(Z)[:, 1])


def private_ebm(train, test, epsilon):
    model = DPExplainableBoostingClassifier(epsilon=epsilon, delta=DELTA, n_jobs=1)
    fill = dict.fromkeys(train.X, "blank") | train.X.median(numeric_only=True).to_dict()
    model.fit(train.X.fillna(fill), train.y)
    return roc_auc_score(test.y, model.predict_proba(test.X.fillna(fill))[:, 1])


def measure(table):
    train, test = table()
    rows = len(train.y) + len(test.y)
    found = {"rows": rows, "columns": train.X.shape[1], "positive": train.y.mean()}
    found |= {f"ε={e:g}": ours(train, test, e, 3 if rows >= LARGE else 10) for e in BUDGETS}
    found |= {f"DP-EBM {e:g}": private_ebm(train, test, e) for e in BUDGETS}
    return found | {"LightGBM": lightgbm(train, test)}


def small_tables():
    print(f"german under parity, ε=1: {ours(*german(), 1.0, 20, 'demographic_parity'):.3f}")
    train, test = communities()
    private = ev.PrivateFairRegressor(1.0, delta=DELTA, fairness=None)
    for name, model, runs in (("ε=1", private, 20), ("LightGBM", LGBMRegressor(verbose=-1), 1)):
        fits = [r2_score(test.y, model.fit(train.X, train.y).predict(test.X)) for _ in range(runs)]
        print(f"communities, R², {name}: {np.mean(fits):.3f}")


def main(names):
    warnings.simplefilter("ignore")
    for title, tables in (("Tuned on", TUNING), ("Held out", HELD_OUT)):
        chosen = [table for table in tables if not names or table.__name__ in names]
        if chosen:
            found = pd.DataFrame({table.__name__: measure(table) for table in chosen}).T
            behind = (found["LightGBM"] - found["ε=1"])[found["rows"] >= LARGE].mean()
            print(title, found.round(3).to_string(), sep="\n")
            print(f"Behind LightGBM at ε=1, on the large tables: {behind:.4f}\n", flush=True)
    if not names:
        small_tables()


if __name__ == "__main__":
    main(sys.argv[1:])
