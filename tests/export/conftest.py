import functools
import os

import pytest

import evenveil as ev
from tests.export import engines

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"


@pytest.fixture(scope="session")
def exported(request, tmp_path_factory):
    """Export a model for an engine, and return the function that runs it there on rows."""

    def export(model, engine, **settings):
        pytest.importorskip("onnx" if engine == "onnx" else "sqlglot")
        path = tmp_path_factory.mktemp(engine) / "model"
        asked = {"to": "onnx"} if engine == "onnx" else {"to": "sql", "dialect": engine}
        ev.export_model(model, path, **asked, **settings)
        url = [request.getfixturevalue("postgres")] if engine == "postgres" else []
        return functools.partial(getattr(engines, f"on_{engine}"), *url, path)

    return export
