"""`evenveil export`."""

from pathlib import Path

from evenveil.cli import flags
from evenveil.cli.output import tell, warn


def run(
    model: flags.Model,
    /,
    *,
    to: str,
    out: Path,
    dialect: str | None = None,
    table: str | None = None,
    prefix: str | None = None,
    pdo: float | None = None,
    base_points: float | None = None,
    base_odds: float | None = None,
    purpose: str | None = None,
) -> None:
    """Write a model as SQL, ONNX, an MLflow model, a table or a card. This spends no budget.

    Parameters
    ----------
    to
        sql, onnx, mlflow, table or card.
    out
        Write it here. A table is CSV or xlsx, a card HTML or .md, and an MLflow model a new folder.
    dialect
        For sql: sqlite (the default), duckdb, postgres, or another dialect of sqlglot.
    table
        For sql: the table or view whose rows to decide. Default: data.
    prefix
        For sql and onnx: put this before the names score and decision.
    pdo
        For table: scale the points so that this many double the odds. Default: 20.
    base_points
        For table: scale the points so that --base-odds get this many. Default: 600.
    base_odds
        For table: the odds of the positive label, to 1, that get --base-points. Default: 50.
    purpose
        For card: what the model is to be used for, in your own words.
    """
    from evenveil.export.request import CARD, Request
    from evenveil.report.card import write_card
    from evenveil.tasks.model_files.export import export_scorecard, facts_for_card

    form = to.strip().lower()
    asked = Request(form, dialect, table, prefix, pdo, base_points, base_odds, purpose)
    if asked.to == CARD:
        write_card(facts_for_card(model, out, asked), out)
    else:
        export_scorecard(model, out, asked, warn)
    tell(f"Wrote {out}")
