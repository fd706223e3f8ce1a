"""Every public name describes its parameters, and its examples run."""

import doctest
import importlib
import inspect

import pytest

import evenveil as ev
from evenveil._base.exports import describes
from evenveil.catalogue import METHODS
from tests.docs.generated import PACKAGES

PUBLIC = [(package, name) for package in PACKAGES for name in package.__all__]


@pytest.mark.parametrize(("package", "name"), PUBLIC, ids=[name for _, name in PUBLIC])
def test_each_parameter_is_described(package, name):
    thing = getattr(package, name)
    taken = () if name.endswith(("Error", "Warning")) else inspect.signature(thing).parameters
    assert thing.__doc__
    assert [p for p in taken if not (p.startswith("_") or describes(thing.__doc__, p))] == []


@pytest.mark.parametrize("name", ["PrivateFairClassifier", "FairThresholds", "Ledger", "audit"])
def test_the_main_names_have_an_example_that_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    test = doctest.DocTestParser().get_doctest(getattr(ev, name).__doc__, {}, name, None, 0)
    outcome = doctest.DocTestRunner().run(test)
    assert outcome.attempted
    assert not outcome.failed


def test_every_method_points_to_a_public_name():
    for method in METHODS:
        package, name = method.object.split(":")
        assert importlib.import_module(package) in PACKAGES
        assert name in importlib.import_module(package).__all__
