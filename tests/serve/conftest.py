import pytest

import evenveil as ev
from evenveil._base.extras import require
from evenveil.tables.notation import Notation
from evenveil.tasks.model_files.answers import Answerer
from tests.records import model_of


@pytest.fixture(scope="session")
def saved(tmp_path_factory):
    """Return the path of a model, or of the one of this kind."""

    def save(model="cut-offs"):
        path = tmp_path_factory.mktemp("served") / "model.evenveil"
        ev.save(model_of(model) if isinstance(model, str) else model, path)
        return path

    return save


@pytest.fixture(scope="session")
def served(saved):
    """Return a client of a server in this process, and what that server has `logged`."""

    def serve(model="cut-offs", token=None, ids=None, known=Notation(), rows=400):
        require("fastapi", "serve")
        from fastapi.testclient import TestClient

        from evenveil.serve.app import create_app
        from evenveil.serve.bodies import Limits

        logged, answerer = [], Answerer.open(saved(model), known, ids)
        app = create_app(answerer, Limits(rows, 100_000), token, logged.append)
        client = TestClient(app, base_url="http://127.0.0.1:8000")
        client.logged = logged
        return client

    return serve
