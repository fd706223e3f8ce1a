import numpy as np
import polars as pl
import pytest

from evenveil.cli import main
from tests.people import applicants

LABELS = ["--target", "repaid", "--positive", "yes", "--sensitive", "sex"]


@pytest.fixture(scope="session")
def loans():
    """Applicants, with another lender's scores and decisions."""
    table = applicants(4000)
    score = (table["income"].log() - 9) / 2.5 + np.random.default_rng(1).normal(0, 0.1, len(table))
    table = table.with_columns(score=score.clip(0.01, 0.99).round(2))
    return table.with_columns(
        decision=pl.when(pl.col("score") >= 0.5).then(pl.lit("yes")).otherwise(pl.lit("no"))
    )


@pytest.fixture(scope="session")
def trained(tmp_path_factory, loans):
    """The path of a model trained on `loans`."""
    folder = tmp_path_factory.mktemp("trained")
    loans.drop("score", "decision").write_csv(folder / "loans.csv")
    out = folder / "loans.evenveil"
    arguments = ["train", folder / "loans.csv", *LABELS, "--epsilon", 8, "--out", out]
    assert main([str(argument) for argument in arguments]) == 0
    return out


@pytest.fixture
def folder(cli, tmp_path, loans, trained):
    """The working folder, holding loans.csv and loans.evenveil."""
    loans.write_csv(tmp_path / "loans.csv")
    (tmp_path / "loans.evenveil").write_bytes(trained.read_bytes())
    return tmp_path
