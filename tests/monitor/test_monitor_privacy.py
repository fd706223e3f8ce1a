import math

import numpy as np
import polars as pl
import pytest

import evenveil as ev
from tests.privacy.oracle import allowed_mu, weaken_noise
from tests.privacy.replay import replay


@pytest.mark.parametrize("person", [None, "id"])
@pytest.mark.parametrize("kind", ["binary", "classes", "regression"])
def test_all_periods_together_keep_to_one_epsilon(trained, months, kind, person):
    """The added unit is extreme, has a month of its own, and as a person is in every month."""
    (model, target), rows = trained(kind), months.cast(pl.String)
    odd = {"id": "new", "income": "1e12", "age": "old", "sex": "other", "job": "nurse"}
    visits = [*rows["month"].unique().sort(), "2031-01"] if person else ["2026-02"]
    added = pl.DataFrame([odd | {"repaid": "yes", "month": month} for month in visits])
    unit = {"person": person, "rows_per_person": 3 if person else 1}

    def release(table):
        return ev.monitor(model, table, target, by="month", epsilon=4, **unit).to_dict()

    result, neighbour, looks = replay(release, rows, pl.concat([rows, added[rows.columns]]))
    assert result == neighbour
    assert len(result["periods"]) == 4
    lost = math.hypot(*(look.shift / look.scale for look in looks))
    assert 0.3 * allowed_mu(4) < lost <= allowed_mu(4)


@pytest.mark.parametrize("cell", ["2031-01", None, "31/31/31"])
def test_one_row_brings_no_period_about(trained, months, cell):
    rows = pl.concat([months, months[:1].with_columns(month=pl.lit(cell, pl.String))])
    result = ev.monitor(trained("binary")[0], rows, by="month", epsilon=50).to_dict()
    assert [period["period"] for period in result["periods"]] == sorted(set(months["month"]))


def test_a_listed_period_is_there_whether_it_has_rows_or_not(trained, months, tmp_path):
    listed = '["2026-02", "2026-01", "2031-01"]'
    schema = tmp_path / "schema.toml"
    schema.write_text(
        f'public = true\n[[columns]]\nname = "month"\ntype = "category"\ncategories = {listed}'
    )
    report = ev.monitor(
        trained("binary")[0], months, "repaid", by="month", epsilon=1, schema=schema
    )
    periods = report.to_dict()["periods"]
    assert [period["period"] for period in periods] == ["2026-02", "2026-01", "2031-01"]
    assert (periods[2]["score"], periods[2]["verdict"]) == (None, "inconclusive")
    assert "too few rows to be compared" in report.to_html()


def test_the_ledger_is_charged_once(trained, months, tmp_path):
    ledger = ev.Ledger(tmp_path / "ledger", 3)
    result = ev.monitor(
        trained("binary")[0], months, by="month", epsilon=1, ledger=ledger
    ).to_dict()
    assert (
        ledger.spent == (result["guarantee"]["epsilon"], result["guarantee"]["delta"]) == (1, 1e-6)
    )
    assert sum(step["mu"] ** 2 for step in result["guarantee"]["steps"]) <= allowed_mu(1) ** 2


@pytest.mark.parametrize("weakened", [False, True])
def test_counts_get_the_noise_that_the_guarantee_states(trained, months, monkeypatch, weakened):
    if weakened:
        weaken_noise(monkeypatch)
    rows = pl.concat([months] * 5)
    by = np.arange(len(rows)) % 150
    result = ev.monitor(trained("binary")[0], rows, by=by, epsilon=3).to_dict()
    exact = rows.with_columns(by=by).group_by("by", "sex").len()
    sizes = {(str(period), sex): count for period, sex, count in exact.rows()}
    noise = [
        group["count"] - sizes[period["period"], group["group"][0]]
        for period in result["periods"]
        for group in period["attributes"][0]["groups"]
    ]
    sigma = math.sqrt(2) / result["guarantee"]["steps"][-1]["mu"]  # a count for each decision
    assert len(noise) == 300
    assert (abs(np.std(noise) / sigma - 1) < 0.15) != weakened
