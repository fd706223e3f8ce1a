"""How `train` holds its table in memory has no effect on the model."""

import numpy as np
import polars as pl
import pytest

import evenveil as ev
from evenveil.privacy.config import PrivacyConfig
from evenveil.tables.io import delimited, text
from evenveil.tasks.train import run
from tests.people import applicants
from tests.records import ODD, loans

SHAPED = "--sensitive sex --sensitive age --bands age=40 --since opened=applied --category branch"
CASES = {
    "ticks": f"--target ticked --positive x --drop merit --person id {SHAPED}",
    "amounts": "--target merit --regression --sensitive age --weight rate --max-weight 70",
}


@pytest.mark.parametrize("case", CASES)
def test_the_model_is_that_of_the_plain_table(cli, monkeypatch, tmp_path, case):
    (X, merit), rng = loans(5_000, 0), np.random.default_rng(0)
    more = {"merit": merit, "ticked": np.where(merit > 0, "x", ""), "id": np.arange(5_000) // 2}
    frame = X.with_columns(pl.Series(*pair) for pair in more.items()).cast(pl.String)
    odd = [cell for cell in ODD if isinstance(cell, str)]
    for column in frame:
        rows = np.flatnonzero(rng.random(len(frame)) < 0.01)
        frame = frame.with_columns(column.scatter(rows, rng.choice(odd, len(rows))))
    frame.write_csv(tmp_path / "a.csv")
    seed = ev.InsecureSeed(0)
    monkeypatch.setattr(run, "optional_privacy", lambda *flags: PrivacyConfig(*flags, seed))
    monkeypatch.setattr(text, "BATCH_BYTES", 100_000)

    def trained():
        ran = cli("train", "a.csv", "--epsilon", 8, "--out", "model", *CASES[case].split())
        assert ran.status == 0, ran.err
        return (tmp_path / "model").read_bytes()

    compact = trained()
    monkeypatch.setattr(run, "read_compact", lambda files, *more: files.read(more[-1]))
    assert trained() == compact


def test_a_line_too_long_to_stream_does_not_stop_the_run(cli, monkeypatch, tmp_path):
    monkeypatch.setattr(text, "BATCH_BYTES", 100_000)
    monkeypatch.setattr(delimited, "MAX_ROW_BYTES", 100_000)
    long = f"1,2,{'x' * 3_000_000},male,no\n"
    (tmp_path / "a.csv").write_text(applicants(3_000).write_csv() + long)
    flags = "--target repaid --positive yes --sensitive sex --epsilon 8 --out model"
    assert cli("train", "a.csv", *flags.split()).status == 0


def test_a_lottery_among_few_rows_reads_a_column_of_measurements(cli, tmp_path):
    rng = np.random.default_rng(0)
    x, sex = rng.normal(size=1_500), rng.integers(2, size=1_500)
    y = (rng.logistic(size=1_500) < 2 * x + sex).astype(int)
    pl.DataFrame({"x": x.round(4), "sex": sex, "y": y}).write_csv(tmp_path / "a.csv")
    flags = "--target y --positive 1 --sensitive sex --epsilon 3 --lottery --out model"
    assert [cli("train", "a.csv", *flags.split()).status for _ in range(3)] == [0] * 3
