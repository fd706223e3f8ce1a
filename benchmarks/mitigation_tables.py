"""Adult, COMPAS and law school as numbers, so that every library can take the same rows."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from real_tables import adult
from sklearn.model_selection import train_test_split

_COMPAS = "sex age priors_count juv_fel_count juv_misd_count juv_other_count c_charge_degree"
# Two numeric columns that the group is taken to cause, and that stand in for coordinates.
MEASURES = {
    "Adult": ["age", "hours_per_week"],
    "COMPAS": ["age", "priors_count"],
    "law school": ["lsat", "ugpa"],
}


@dataclass
class Rows:
    """`y` is 1 for the favourable label, and `groups` is 1 for the better-off group."""

    X: pd.DataFrame
    y: np.ndarray
    groups: np.ndarray

    def __getitem__(self, rows):
        return Rows(self.X.iloc[rows].reset_index(drop=True), self.y[rows], self.groups[rows])


def _whole(name):
    if name == "Adult":
        parts = adult()
        X, y, sex = (pd.concat([getattr(p, key) for p in parts]) for key in ("X", "y", "groups"))
        return X, y, sex == "Male"
    folder = Path(os.environ["EVENVEIL_DATA"])
    if name == "COMPAS":
        frame = pd.read_csv(folder / "compas.csv.gz")
        frame = frame[frame["race"].isin(["African-American", "Caucasian"])]
        return frame[_COMPAS.split()], 1 - frame["two_year_recid"], frame["race"] == "Caucasian"
    frame = pd.read_csv(folder / "law_school.csv")
    return frame.drop(columns=["pass_bar", "race"]), frame["pass_bar"], frame["race"] == "White"


def split(name, seed):
    """Return a random 70% and 30%, with numbers standardised by the first."""
    X, y, groups = _whole(name)
    train, test = train_test_split(np.arange(len(X)), test_size=0.3, random_state=seed)
    numeric = X.select_dtypes("number").columns
    X = pd.get_dummies(X, dtype=float).astype(float)
    X[numeric] = (X[numeric] - X[numeric].iloc[train].mean()) / X[numeric].iloc[train].std()
    whole = Rows(X, y.to_numpy(int), groups.to_numpy(int))
    return whole[train], whole[test]


def gap(chances, rows, notion):
    """The largest difference between the two groups' rates."""
    parts = [rows.y >= 0] if notion == "demographic_parity" else [rows.y == 1, rows.y == 0]
    return max(
        np.ptp([chances[part & (rows.groups == g)].mean() for g in (0, 1)]) for part in parts
    )


def accuracy(chances, rows):
    return 1 - np.abs(chances - rows.y).mean()
