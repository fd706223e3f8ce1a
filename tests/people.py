"""Made-up applicants whose labels follow a known law."""

import numpy as np
import polars as pl

FEATURES = ["income", "age", "job"]


def applicants(rows, seed=0):
    """Men earn more, so an accurate model approves them more often."""
    rng = np.random.default_rng(seed)
    male = rng.random(rows) < 0.6
    income = np.round(rng.lognormal(10 + 0.4 * male, 0.5))
    age = rng.integers(18, 80, rows)
    job = rng.integers(3, size=rows)
    odds = 3 * (np.log(income) - 10.4) + (age - 50) / 30 + np.array([-0.8, 0, 0.8])[job]
    return pl.DataFrame(
        {
            "income": income.astype(int),
            "age": age,
            "job": np.array(["clerk", "driver", "nurse"])[job],
            "sex": np.where(male, "male", "female"),
            "repaid": np.where(rng.logistic(size=rows) < odds, "yes", "no"),
        }
    )
