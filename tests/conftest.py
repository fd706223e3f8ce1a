import json
import os
import shutil
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import pytest
from hypothesis import settings

from evenveil._base.extras import MissingExtraError
from evenveil.cli import main
from evenveil.tasks.demo import adult as adult_parts
from tests.postgres import running

os.environ.setdefault("OMP_NUM_THREADS", "1")  # the workers inherit it, and share the cores
settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=40)
settings.load_profile("seeded")

NEEDS = {"deep": "torch", "text": "peft"}
COMPLETE = bool(os.environ.get("EVENVEIL_ALL_EXTRAS"))  # then a missing one is a failure
collect_ignore = [name for name, module in NEEDS.items() if not (COMPLETE or find_spec(module))]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    """Skip a test that runs into an extra that is not installed."""
    try:
        return (yield)
    except (MissingExtraError, pytest.skip.Exception) as error:
        missing = isinstance(error, MissingExtraError) or "could not import" in str(error)
        if missing and COMPLETE:
            pytest.fail(str(error))
        pytest.skip(str(error))


@pytest.fixture(scope="session")
def data():
    """The folder of real tables that the repository does not ship."""
    folder = os.environ.get("EVENVEIL_DATA")
    if not folder:
        pytest.skip("EVENVEIL_DATA is not set")
    return Path(folder)


@pytest.fixture(scope="session")
def adult():
    """Adult's standard training and test parts, as polars frames of text."""
    return tuple(part.frame.drop("split", "fnlwgt") for part in adult_parts())


@pytest.fixture(scope="session")
def postgres():
    """The URL of a PostgreSQL server of the tests' own."""
    pytest.importorskip("adbc_driver_postgresql")
    with running() as url:
        yield url


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Run the command line in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        capsys.readouterr()
        status = main([str(argument) for argument in arguments])
        return Outcome(status, *capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def browser(tmp_path_factory):
    """Headless Chromium, driven by Selenium."""
    from selenium import webdriver

    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (chromium and driver):
        pytest.skip("chromium and chromedriver are not on PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    flags = "headless disable-gpu disable-quic no-first-run disable-sync disable-dev-shm-usage"
    for flag in [*flags.split(), "disable-background-networking", "disable-component-update"]:
        options.add_argument(f"--{flag}")
    options.add_argument(f"--user-data-dir={tmp_path_factory.mktemp('chromium')}")
    options.add_argument("--window-size=1100,900")
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as session:
        yield session
