"""Export a fitted model."""

from typing import Any

from evenveil._base import PathLike, warn
from evenveil.export.request import CARD, Request
from evenveil.report.card import write_card
from evenveil.tasks.model_files.export import export_scorecard, facts_for_card


def export_model(
    model: Any,
    path: PathLike,
    *,
    to: str,
    dialect: str | None = None,
    table: str | None = None,
    prefix: str | None = None,
    pdo: float | None = None,
    base_points: float | None = None,
    base_odds: float | None = None,
    purpose: str | None = None,
) -> None:
    """Write a model in a form that runs without evenveil, as `evenveil export` does.

    This spends no budget, and what is written has the model's guarantee.

    Parameters
    ----------
    model
        A fitted `PrivateFairClassifier` or `PrivateFairRegressor`, or the path of a saved one. Any
        fitted model has a card.
    path
        Where to write it. A table is CSV or xlsx, a card HTML or .md, and an MLflow model a new
        folder.
    to
        "sql", "onnx", "mlflow", "table" or "card".
    dialect, table
        For SQL: the database's dialect, by default "sqlite", and the table to decide, by default
        "data".
    prefix
        For SQL and ONNX: what to put before the names `score` and `decision`.
    pdo, base_points, base_odds
        For a table: scale the points so that odds of `base_odds` to 1 get `base_points`, and each
        `pdo` more double them. Once any is given, the others default to 20, 600 and 50.
    purpose
        For a card: what the model is to be used for.
    """
    asked = Request(to, dialect, table, prefix, pdo, base_points, base_odds, purpose)
    if asked.to == CARD:
        write_card(facts_for_card(model, path, asked), path)
    else:
        export_scorecard(model, path, asked, warn)
