"""Builds, fits and runs any method of the catalogue on made-up applicants.

Each other module here may define, by method name:

    SETTINGS   arguments that the method needs, or that keep it quick
    EXCUSED    {scikit-learn check: why it cannot hold}
    EXAMPLES   for what is no estimator: (make a used object, get an array of results from one)

Run `python -m tests.contract` to write the sample model files that are missing.
"""

import importlib
import inspect
import pkgutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn.base import BaseEstimator, is_regressor
from sklearn.utils import get_tags

from evenveil import InsecureSeed
from evenveil._base.extras import MissingExtraError
from evenveil.catalogue import METHODS
from evenveil.estimator.wrapped import risks_of
from tests.people import FEATURES, applicants

SAMPLES = Path(__file__).parents[1] / "samples" / "models"
SETTINGS, EXCUSED, EXAMPLES = {}, {}, {}
for _found in pkgutil.iter_modules(__path__, f"{__name__}."):
    if not _found.name.endswith("__main__"):
        _area = importlib.import_module(_found.name)
        for _name, _merged in {
            "SETTINGS": SETTINGS,
            "EXCUSED": EXCUSED,
            "EXAMPLES": EXAMPLES,
        }.items():
            _merged.update(getattr(_area, _name, {}))


def resolved(method):
    try:
        return method.resolve()
    except MissingExtraError as error:
        pytest.skip(str(error))


def _is_estimator(method):
    try:
        made = method.resolve()
    except MissingExtraError:
        return method.name not in EXAMPLES
    return (
        isinstance(made, type) and issubclass(made, BaseEstimator) and method.name not in EXAMPLES
    )


ESTIMATORS = [method for method in METHODS if _is_estimator(method)]


def make(method, **settings):
    """Return the method with all its randomness fixed and, if it is private, little noise."""
    resolved(method)
    defaults = method.defaults()
    fixed = {"random_state": 0} if "random_state" in defaults else {}
    if defaults.get("epsilon") is not None:
        fixed |= {"epsilon": 1e6} | ({"noise": InsecureSeed(0)} if "noise" in defaults else {})
    return method.make(**fixed | SETTINGS.get(method.name, {}) | settings)


def rows(model, count=600, seed=0):
    """Return X, y and the groups, in a form that `model` takes."""
    people = applicants(count, seed)
    X, y = people[FEATURES], people["repaid"].replace_strict({"yes": 1, "no": 0})
    if not get_tags(model).input_tags.string:
        X = X.select(pl.col("income").log() / 14, pl.col("age") / 80)
    if is_regressor(model):
        y = (y + people["age"] / 80).alias("y") / 2
    return X, y, people["sex"]


def call(function, *arguments, groups):
    """Call a method of an estimator, with the groups if it takes them."""
    takes = "sensitive_features" in inspect.signature(function).parameters
    return function(*arguments, **({"sensitive_features": groups} if takes else {}))


def fit(model, count=600, seed=0):
    X, y, groups = rows(model, count, seed)
    return call(model.fit, X, y, groups=groups)


def results(model, X=None, groups=None):
    """Return, side by side, all that a fitted estimator says about new rows."""
    if X is None:
        X, _, groups = rows(model, 60, seed=1)
    names = [name for name in ("predict", "predict_proba", "transform") if hasattr(model, name)]
    if not names:
        return np.asarray(model.labels_)
    parts = [np.asarray(call(getattr(model, name), X, groups=groups)) for name in names]
    if "predict_proba" in names:  # a fair classifier's follows from its scores and its decisions
        parts[names.index("predict_proba")] = risks_of(model, X, groups)
    return np.column_stack(parts).astype(object)


def example(method):
    """Return a used instance of a method that can be saved, and the function that probes it."""
    if method.name in EXAMPLES:
        used, probe = EXAMPLES[method.name]
        return used(), probe
    return fit(make(method)), results


def same(first, second, tolerance=1e-9):
    first, second = np.asarray(first, dtype=object), np.asarray(second, dtype=object)
    close = {"rel": tolerance, "abs": tolerance, "nan_ok": True}
    return first.shape == second.shape and all(
        a == (b if isinstance(b, str | None) else pytest.approx(b, **close))
        for a, b in zip(first.ravel().tolist(), second.ravel().tolist(), strict=True)
    )
