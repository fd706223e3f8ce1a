import numpy as np
import polars as pl
import pytest

from tests.people import applicants


@pytest.fixture(scope="session")
def scored():
    """Applicants with another lender's scores and decisions, a weight and a person's id."""
    table, rng = applicants(6000), np.random.default_rng(1)
    score = (table["income"].log() - 9) / 2.5 + rng.normal(0, 0.1, len(table))
    return table.with_columns(
        score=score.clip(0.01, 0.99),
        decision=pl.Series(np.where(score >= 0.5, "yes", "no")),
        weight=pl.Series(rng.integers(1, 4, len(table))),
        id=pl.Series(rng.integers(3000, size=len(table))),
    )


@pytest.fixture
def audit(cli, scored):
    """Run `evenveil audit` on `scored`, by sex."""
    scored.write_csv("rows.csv")
    labels = ["--target", "repaid", "--positive", "yes", "--sensitive", "sex"]
    return lambda *flags, data=("rows.csv",): cli("audit", *data, *labels, *flags)
