"""An MLflow model: the model file, evenveil's source, a signature and the guarantee. No pickle."""

import importlib.metadata
import logging
import os
import re
import shutil
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from evenveil._base import Json, PathLike, new_folder
from evenveil.export import pyfunc
from evenveil.export.plan import labels_of
from evenveil.scorecard.state import ScorecardState

_PACKAGE = Path(__file__).parents[1]
_LABEL_TYPES = {str: "string", int: "long", float: "double", bool: "boolean"}
_SERVING = ("pandas", "fastapi", "uvicorn")


def write_mlflow(state: ScorecardState, path: PathLike, facts: Json) -> None:
    """Write the folder whole or not at all."""
    os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")  # read when MLflow is imported
    import mlflow.pyfunc
    from mlflow.models import ModelSignature
    from mlflow.types import ColSpec, ParamSchema, ParamSpec, Schema
    from mlflow.types.schema import AnyType

    labels = labels_of(state)
    decision = _LABEL_TYPES[type(labels[0]) if labels else float]
    outputs = {"score": "double", "probability": "double", "decision": decision, "flags": "string"}
    signature = ModelSignature(
        # A narrower type would refuse whole numbers or blanks, or turn a blank into a word.
        Schema([ColSpec(AnyType(), name) for name in dict.fromkeys(state.model.needs)]),
        Schema([ColSpec(kind, name) for name, kind in outputs.items()]),
        ParamSchema([ParamSpec(pyfunc.ALLOW_UNUSUAL, "boolean", False)]),
    )
    with new_folder(path) as folder, tempfile.TemporaryDirectory() as scratch, _quietly():
        state.write(file := Path(scratch, "model.evenveil"))
        unwanted = shutil.ignore_patterns("__pycache__", "*.csv.gz")
        source = shutil.copytree(_PACKAGE, Path(scratch, _PACKAGE.name), ignore=unwanted)
        mlflow.pyfunc.save_model(
            str(folder),
            loader_module=pyfunc.__name__,
            data_path=str(file),
            code_paths=[str(source)],
            signature=signature,
            pip_requirements=_requirements(mlflow.__version__),
            metadata=facts,
            uv_project_path=scratch,  # or it would pack the lock file of the working folder
        )


@contextmanager
def _quietly() -> Iterator[None]:
    """MLflow asks for an example of the input. That would be someone's row."""
    log = logging.getLogger("mlflow")
    level = log.level
    log.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        log.setLevel(level)


def _requirements(mlflow_version: str) -> list[str]:
    """Name what the packed source needs, so that no index has to hold evenveil itself."""
    needed = importlib.metadata.requires("evenveil") or ()
    core = [line for line in needed if not re.search(r"\bextra\b", line)]
    return [f"mlflow-skinny=={mlflow_version}", *_SERVING, *core]
