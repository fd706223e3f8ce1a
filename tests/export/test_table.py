"""The table of points is enough to decide every row, by the steps that the manual gives."""

import itertools
import math

import numpy as np
import polars as pl
import pytest
from python_calamine import CalamineWorkbook

import evenveil as ev
from tests.export import models
from tests.export.models import check_same, columns, made_up

CITIES = ["leeds", "(other)", "=1+1", "@sum(a1)"]


@pytest.fixture(scope="module")
def rows():
    cities = pl.Series([*CITIES, "unseen", None]).gather(np.arange(150) % 6)
    cells = models.every_cell(150).with_columns(city=cities).fill_nan(None)
    return cells.with_columns(sex=pl.Series(["Female", "Männlich", "x", None] * 38)[:150])


@pytest.fixture(scope="module")
def bins():
    edges = {name: models.EDGES[name] for name in ("born", "days from opened to applied")}
    return columns({"city": CITIES, "code": ["1", "2.5"]}, edges | {"income": [0.07, 5, 200]})


def met(lines, row):
    """Keep the lines whose conditions the row meets. "other" holds where no other line does."""
    for axis in ("", "_2"):
        if lines[0].get(f"column{axis}") is not None:
            cell = row[lines[0][f"column{axis}"]]
            found = [line for line in lines if holds(line, axis, cell)]
            lines = found or [line for line in lines if line[f"match{axis}"] == "other"]
    return lines


def holds(line, axis, cell):
    match, low, high = (line[name + axis] for name in ("match", "from", "below"))
    if cell is None or match in ("blank", "other"):
        return cell is None and match == "blank"
    if match == "range":
        return (low is None or low <= cell) and (high is None or cell < high)
    return line[f"value{axis}"].removeprefix("'") == (
        cell if isinstance(cell, str) else f"{cell:g}"
    )


def by_hand(table, rows):
    """Return each row's total, of its class if there are several, and its decision."""
    days = {"born": pl.col("born").dt.epoch("s") / 86_400}
    days["days from opened to applied"] = (pl.col("applied") - pl.col("opened")).dt.total_days()
    parts = {part: lines.to_dicts() for (part,), lines in table.group_by("part")}
    for row in rows.with_columns(**days).to_dicts():
        totals = {line.get("class"): line["points"] for line in parts["base"]}
        for (label, _), lines in itertools.groupby(
            parts["points"], lambda x: (x.get("class"), x["term"])
        ):
            (line,) = met(list(lines), row)
            totals[label] += line["points"]
        if "cut-off" in parts:
            (line,) = met(parts["cut-off"], row)
            yield (
                totals[None],
                (line if totals[None] >= line["points"] else parts["otherwise"][0])["class"],
            )
        elif "offset" in parts:
            best = max(met(parts["offset"], row), key=lambda x: totals[x["class"]] + x["points"])
            yield (
                math.exp(totals[best["class"]]) / sum(map(math.exp, totals.values())),
                best["class"],
            )
        else:
            knots, amounts = zip(
                *((x["points"], x["amount"]) for x in met(parts["map"], row)), strict=True
            )
            total = totals[None]
            amount = np.interp(total, knots, amounts) + total - np.clip(total, knots[0], knots[-1])
            yield (
                total,
                np.clip(amount, parts["lowest"][0]["amount"], parts["highest"][0]["amount"]),
            )


def exported_table(model, path, **scale):
    ev.export_model(model, path, to="table", **scale)
    return pl.read_csv(path, infer_schema_length=None, schema_overrides={"value": pl.String})


@pytest.mark.parametrize("kind", models.KINDS)
def test_the_table_decides_as_the_model_does(tmp_path, rows, bins, kind):
    model = made_up(kind, bins)
    scores, decisions = zip(
        *by_hand(exported_table(model, tmp_path / "points.csv"), rows), strict=True
    )
    scores = 1 / (1 + np.exp(-np.array(scores))) if kind == "labels" else scores
    check_same({"score": scores, "decision": decisions}, model, rows)


def test_scaled_points_double_the_odds_and_decide_alike(tmp_path, rows, bins):
    model = made_up("labels", bins)
    table = exported_table(model, tmp_path / "points.csv", pdo=40, base_points=500, base_odds=10)
    points, decisions = zip(*by_hand(table, rows), strict=True)
    odds = 10 * 2 ** ((np.array(points) - 500) / 40)
    check_same({"score": odds / (1 + odds), "decision": decisions}, model, rows)


def test_a_category_stays_text_in_a_spreadsheet(tmp_path, bins):
    model = made_up("labels", bins)
    assert {"'=1+1", "'@sum(a1)"} <= set(exported_table(model, tmp_path / "points.csv")["value"])
    ev.export_model(model, tmp_path / "points.xlsx", to="table")
    sheet = CalamineWorkbook.from_path(tmp_path / "points.xlsx").get_sheet_by_index(0).to_python()
    assert {*CITIES, "2.5"} <= {line[sheet[0].index("value")] for line in sheet}
