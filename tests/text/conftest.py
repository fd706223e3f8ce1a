import pytest


@pytest.fixture(scope="session", autouse=True)
def _models():
    pytest.importorskip("transformers")
    pytest.importorskip("peft")
