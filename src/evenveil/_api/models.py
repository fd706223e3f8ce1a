"""Inspect, save and load a fitted model."""

from typing import TYPE_CHECKING

from evenveil._base.atomic import PathLike
from evenveil._base.errors import InputError
from evenveil.mitigation.saved import Saved
from evenveil.report.result import Report

if TYPE_CHECKING:
    from evenveil.mitigation.classifier import PrivateFairClassifier


def inspect(model: "PrivateFairClassifier") -> Report:
    """Report a fitted model's guarantee, fairness and scorecard. This spends no budget."""
    from evenveil.tasks.describe import describe

    return Report(describe(_saved(model).model))


def save(model: "PrivateFairClassifier", path: PathLike) -> None:
    """Write a fitted model. The file holds only released values, and no ledger, schema or seed."""
    _saved(model).write(path)


def load(path: PathLike) -> "PrivateFairClassifier":
    """Read a model written by `save` or by `evenveil train`. No code in the file is run."""
    from evenveil.mitigation.classifier import from_saved

    return from_saved(Saved.read(path))


def _saved(model: "PrivateFairClassifier") -> Saved:
    from evenveil.mitigation.classifier import PrivateFairClassifier, to_saved

    if not isinstance(model, PrivateFairClassifier):
        raise InputError(f"Expected a PrivateFairClassifier, not {type(model).__name__}.")
    return to_saved(model)
