from dataclasses import dataclass

import numpy as np
import polars as pl
import pytest


@dataclass
class Rows:
    X: object
    y: np.ndarray
    groups: np.ndarray

    def __getitem__(self, rows):
        return Rows(self.X[rows], self.y[rows], self.groups[rows])

    def fit(self, model):
        return model.fit(self.X, self.y, sensitive_features=self.groups)

    def chances(self, model):
        return model.decide(self.X, sensitive_features=self.groups)["probability"].to_numpy()

    def scores(self, model):
        return model.predict_proba(self.X, sensitive_features=self.groups)[:, 1]

    def rates(self, chances, label=None):
        among = np.ones(len(self.y), dtype=bool) if label is None else self.y == label
        return np.array(
            [chances[among & (self.groups == g)].mean() for g in np.unique(self.groups)]
        )

    def gap(self, chances, notion="demographic_parity"):
        labels = {"demographic_parity": [None], "equal_opportunity": [1], "equalized_odds": [0, 1]}
        return max(np.ptp(self.rates(chances, label)) for label in labels[notion])

    def accuracy(self, chances):
        return 1 - np.abs(chances - self.y).mean()


@pytest.fixture(scope="session")
def sample():
    """Rows whose first feature is a proxy of the group, and whose label follows a logistic law."""

    def make(rows=4000, groups=2, seed=0):
        rng = np.random.default_rng(seed)
        group = rng.integers(groups, size=rows)
        X = rng.normal(size=(rows, 4)) + np.outer(group / (groups - 1), [1.5, 0.3, 0, 0])
        y = rng.logistic(size=rows) < X @ [0.9, 1.2, 0.8, 0] - 1.2
        return Rows(X, y.astype(int), group)

    return make


@pytest.fixture(scope="session")
def census(adult):
    """8,000 of Adult's training rows, and its test rows, as raw text."""
    parts = (adult[0][:8000], adult[1])
    kept = pl.exclude("income", "sex", "native_country", "education")
    return [
        Rows(
            p.select(kept), (p["income"] == ">50K").to_numpy() * 1, p["sex"].to_numpy().astype(str)
        )
        for p in parts
    ]
