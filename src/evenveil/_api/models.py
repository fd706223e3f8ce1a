"""Inspect, save and load a fitted model."""

from typing import Any

from evenveil._base import PathLike
from evenveil.catalogue import KINDS
from evenveil.report.result import Report
from evenveil.store.archive import open_archive
from evenveil.store.objects import Unpacker, write_object


def inspect(model: Any) -> Report:
    """Report a fitted model's guarantee and what it has learned. This spends no budget.

    `model` is any fitted estimator or Pipeline.
    """
    from evenveil.tasks.model_files.overview import overview

    return Report(overview(model))


def save(model: Any, path: PathLike) -> None:
    """Write a fitted estimator, Pipeline or policy, with no pickle.

    The file holds no ledger, schema or seed of noise. That of a private model holds only released
    values. Wrapped scikit-learn models must be of the classes that docs/formats.md lists. `model`
    is written to `path`, whole or not at all.
    """
    write_object(path, model, KINDS)


def load(path: PathLike) -> Any:
    """Read what `save` or `evenveil train` wrote. No code in the file is run.

    `path` names the file.
    """
    return open_archive(path, lambda manifest, arrays: Unpacker(arrays, KINDS).unpack(manifest))
