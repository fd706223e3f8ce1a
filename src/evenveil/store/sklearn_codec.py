"""The closed list of scikit-learn classes that a model file can hold.

A file keeps only settings and documented fitted attributes, so that it outlives changes to
scikit-learn's insides. Nothing from a file is handed to compiled code that trusts an index.
"""

import importlib
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from evenveil._base import InputError, Json
from evenveil.store.records import Reader, flatten
from evenveil.store.standins import StandIn, StoredColumns, StoredTrees
from evenveil.store.trees import Trees

_MOST_FEATURES = 1_000_000
_COMMON = ("n_features_in_", "feature_names_in_", "classes_")
_LINEAR = "coef_ intercept_"
_TREES = "trees_"
_ENSEMBLES = ("RandomForest", "ExtraTrees", "GradientBoosting", "HistGradientBoosting")
_TASKS = ("Classifier", "Regressor")

_LISTED: dict[str, dict[str, str]] = {
    "linear_model": dict.fromkeys(
        ("LogisticRegression", "SGDClassifier", "LinearRegression", "Ridge", "Lasso"), _LINEAR
    ),
    "svm": {"LinearSVC": _LINEAR},
    "naive_bayes": {"GaussianNB": "theta_ var_ class_prior_"},
    "tree": {f"DecisionTree{task}": _TREES for task in _TASKS},
    "ensemble": {f"{family}{task}": _TREES for family in _ENSEMBLES for task in _TASKS},
    "preprocessing": {
        "StandardScaler": "mean_ var_ scale_",
        "MinMaxScaler": "min_ scale_",
        "MaxAbsScaler": "scale_",
        "RobustScaler": "center_ scale_",
        "Normalizer": "",
        "FunctionTransformer": "",
        "OneHotEncoder": "categories_",
        "OrdinalEncoder": "categories_",
    },
    "impute": {"SimpleImputer": "statistics_"},
    "decomposition": {"PCA": "components_ mean_ explained_variance_ n_components_"},
    "compose": {"ColumnTransformer": "transformers_ sparse_output_", "make_column_selector": ""},
    "pipeline": {"Pipeline": "steps"},
    "frozen": {"FrozenEstimator": "estimator"},
}
"""For each module and class, the attributes that its results depend on."""

CLASSES = {name: module for module, classes in _LISTED.items() for name in classes}


def _class(name: str) -> Any:
    return getattr(importlib.import_module(f"sklearn.{CLASSES[name]}"), name)


def _attributes(name: str) -> list[str]:
    held = _LISTED[CLASSES[name]][name].split()
    return held if name in ("Pipeline", "FrozenEstimator") else [*held, *_COMMON]


def encode(
    thing: Any, fitted: bool, arrays: list[NDArray[Any]], pack: Callable[[Any], Any]
) -> tuple[str, Any, Json | None]:
    """Return the class's name, the object that holds its settings, and its packed state."""
    plain = thing.original if isinstance(thing, StandIn) else thing
    name = type(plain).__name__
    if name not in CLASSES or _class(name) is not type(plain):
        raise InputError(
            f"A {name} cannot go in a model file, which holds no code. It takes evenveil's "
            f"estimators and these of scikit-learn: {', '.join(sorted(CLASSES))}."
        )
    if name != "FrozenEstimator" and not (fitted and _is_fitted(thing)):
        return name, plain, None
    if getattr(plain, "add_indicator", 0) or any(
        getattr(plain, rare, None) for rare in ("min_frequency", "max_categories")
    ):
        raise ValueError(f"its {name} pools rare values or adds an indicator")
    attributes = _attributes(name)
    if thing is plain and (standin := _standin(attributes)):
        thing = standin.of(thing)
    content = {}
    for key in (key for key in attributes if hasattr(thing, key)):
        value = getattr(thing, key)
        content[key] = flatten(value, arrays) if key == _TREES else pack(value)
    return name, plain, content


def decode(name: str, settings: Json, content: Json | None, reader: Reader) -> Any:
    if settings.get("memory") is not None:
        settings["memory"] = None  # a file must not name a folder to read a cache from
    thing = _class(name)(**settings)
    if content is None:
        return thing
    attributes = _attributes(name)
    if not set(content) <= set(attributes):
        raise ValueError("an estimator has an attribute that is not stored")
    state = {
        key: reader.rebuild(Trees, value) if key == _TREES else reader.unpack(value)
        for key, value in content.items()
    }
    names = state.get("feature_names_in_", np.empty(0))
    if np.ndim(names) != 1 or not all(isinstance(name, str) for name in names):
        raise ValueError("an estimator's columns are not names")
    if standin := _standin(attributes):
        thing = standin(thing)
    elif "categories_" in state or "statistics_" in state:
        thing.fit(_example(state))  # the public way to set what these derive from their state
    vars(thing).update(state)
    if not {"steps", "estimator", "transformers_", "categories_", "statistics_"} & set(state):
        _try_out(thing)
    return thing


def _standin(attributes: list[str]) -> type[StandIn] | None:
    return {_TREES: StoredTrees, "transformers_": StoredColumns}.get(attributes[0])


def _is_fitted(thing: Any) -> bool:
    try:
        check_is_fitted(thing)
    except (NotFittedError, TypeError):
        return False
    return True


def _example(state: Json) -> Any:
    """Return a small table on which an encoder or an imputer learns `state` again."""
    if "statistics_" in state:
        return state["statistics_"][None]
    rows = max(map(len, state["categories_"]))
    if rows * len(state["categories_"]) > _MOST_FEATURES:
        raise ValueError("an encoder has too many categories")
    return np.array([np.resize(names, rows) for names in state["categories_"]], dtype=object).T


def _try_out(thing: Any) -> None:
    """Run one row through `thing`, which fails if its shapes do not fit together."""
    width = getattr(thing, "n_features_in_", 1)
    if not 0 < width <= _MOST_FEATURES or (hasattr(thing, _TREES) and thing.trees_.width != width):
        raise ValueError("an estimator has the wrong number of features")
    with warnings.catch_warnings(action="ignore"):
        (getattr(thing, "predict", None) or thing.transform)(np.ones((1, width)))
