import numpy as np
import polars as pl
import pytest


@pytest.fixture(scope="session")
def census(adult):
    """Standardised numbers and sex: 8,000 rows of Adult to fit on, and its test part."""
    names = ["age", "education_num", "hours_per_week"]
    train, test = (part.select(names).cast(pl.Float64).to_numpy() for part in adult)
    mean, spread = train.mean(axis=0), train.std(axis=0)
    return (
        ((train[:8000] - mean) / spread, adult[0]["sex"][:8000]),
        ((test - mean) / spread, adult[1]["sex"]),
    )


@pytest.fixture
def skewed():
    """Make points in which the first column gives the group away."""

    def make(rows, groups=2, seed=0):
        random = np.random.default_rng(seed)
        codes = np.arange(rows) % groups
        return random.normal(size=(rows, 2)) + np.outer(codes, [2, 0]), codes

    return make
