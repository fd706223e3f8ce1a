"""Fit and ask the user's own model, whatever it is."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from inspect import signature
from typing import Any

import numpy as np
import polars as pl
from scipy.special import expit, softmax
from sklearn import config_context
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import has_fit_parameter

from evenveil._base.errors import InputError, listing
from evenveil._base.types import Floats
from evenveil.estimator.base import Estimator, read_features, reading_as, sized
from evenveil.metrics.gaps import notion_named
from evenveil.tables.cells import keys_of
from evenveil.tables.frames import as_column, holds_text, spell_label
from evenveil.tables.notation import Notation

in_secret = ContextVar("in_secret", default=False)
"""Whether answers go on to a private step, so that no row may cause an error."""


def indexable(X: Any, private: bool = False) -> Any:
    """Return `X` as something whose rows and columns can be picked.

    If `private`, the cells of a list have no say in its type.
    """
    if isinstance(X, Mapping | pl.LazyFrame) or hasattr(X, "tocsr") or hasattr(X, "to_batches"):
        return read_features(X).frame
    if isinstance(X, list | tuple):
        rows = np.asarray(X, dtype=object if private else None)
        return rows if rows.dtype.kind in "biufc" else np.array(X, dtype=object)
    return sized(X)


def take(X: Any, chosen: Any, axis: int = 0) -> Any:
    return _safe_indexing(X, chosen, axis=axis)


def steps_of(model: Any, prefix: str = "") -> list[tuple[str, Any]]:
    """List the estimators that `model.fit` runs, each with the prefix of its fit parameters."""
    if not isinstance(model, Pipeline):
        return [(prefix, model)] if hasattr(model, "fit") else []
    return [found for name, step in model.steps for found in steps_of(step, f"{prefix}{name}__")]


def reads_groups(model: Any) -> bool:
    """Say whether any step of `model` needs a row's group to handle it."""

    def reads(step: Any) -> bool:
        if hasattr(step, "group_blind") and not hasattr(step, "_reads_groups"):
            return not step.group_blind and notion_named(step.fairness) is not None
        use = getattr(step, "predict", None) or getattr(step, "transform", None)
        takes = use is not None and "sensitive_features" in signature(use).parameters
        return bool(getattr(step, "_reads_groups", takes))

    return any(reads(step) for _, step in steps_of(model))


@contextmanager
def row_by_row() -> Iterator[None]:
    """Let no row sway how another is read, and hide warnings, which hold exact counts."""
    token = in_secret.set(True)
    try:
        with reading_as(Notation()), warnings.catch_warnings(action="ignore"):
            yield
    finally:
        in_secret.reset(token)


def takes_weights(model: Any) -> bool:
    return bool(has_fit_parameter(steps_of(model)[-1][1], "sample_weight"))


def fit_model(model: Any, X: Any, y: Any, weights: Floats | None = None, **metadata: Any) -> Any:
    """Fit `model`. Its last step gets the `weights`, and each step the `metadata` it takes."""
    steps = steps_of(model)
    if not steps:
        raise InputError(f"estimator must be a scikit-learn estimator, not {model!r}.")
    given = {
        prefix + name: value
        for prefix, step in steps
        for name, value in metadata.items()
        if value is not None and has_fit_parameter(step, name)
    }
    if weights is not None:
        if not takes_weights(model):
            raise InputError(f"{type(steps[-1][1]).__name__}.fit must take sample_weight.")
        given[f"{steps[-1][0]}sample_weight"] = weights
    with config_context(enable_metadata_routing=False):
        model.fit(X, y, **given)
    return model


def reads_raw_cells(model: Any) -> bool:
    return all(isinstance(step, Estimator) for _, step in steps_of(model))


def fit_on_some(model: Any, X: Any, y: Any, **metadata: Any) -> Any:
    """Fit a private model on rows that were picked in secret.

    One blank row always goes first. Otherwise a fit would fail if none was picked, and so tell.
    """
    if not all(isinstance(s, Estimator) or hasattr(s, "_cover") for _, s in steps_of(model)):
        return fit_model(model, X, y, **metadata)

    def padded(rows: Any) -> Any:
        return rows if isinstance(rows, str | None) else pl.concat([rows.clear(1), rows])

    labels = padded(as_column(y, "y"))
    if labels.dtype == pl.String and not holds_text(y):  # labels come back in the type of `y`
        labels = pl.Series(labels.name, labels.to_list(), dtype=pl.Object)
    given = {name: padded(rows) for name, rows in metadata.items()}
    frame = read_features(X).frame
    blank = frame.clear(1)
    if not reads_raw_cells(model):  # a network takes numbers only
        blank = blank.fill_null(0).fill_null(False)
    return fit_model(model, pl.concat([blank, frame]), labels, **given)


def ask(model: Any, method: str, X: Any, groups: Any = None) -> Any:
    """Call `method`, and give the `groups` to each step that takes them."""
    if isinstance(model, Pipeline):
        *before, (_, model) = steps_of(model)
        for _, step in before:
            X = ask(step, "transform", X, groups)
    function = getattr(model, method)
    if groups is not None and "sensitive_features" in signature(function).parameters:
        return function(X, sensitive_features=groups)
    return function(X)


def risks_of(model: Any, X: Any, groups: Any = None) -> Any:
    """Estimate each class's probability. A fair classifier's `predict_proba` follows its rule."""
    last = steps_of(model)[-1][1] if isinstance(model, Pipeline) else model
    return ask(
        model, "_predict_risk" if hasattr(last, "_predict_risk") else "predict_proba", X, groups
    )


def chances_of(model: Any, X: Any, labels: Sequence[str], groups: Any = None) -> Floats:
    """Return the model's probability of each of `labels`, or of the second if there are two.

    A model with no probabilities gives its margins through the logistic function, or else its
    decisions as 0 and 1.
    """
    classes = getattr(model, "classes_", None)
    if classes is None:  # a regressor of the positive label
        return np.asarray(np.nan_to_num(ask(model, "predict", X, groups)).clip(0, 1).ravel())
    if hasattr(model, "predict_proba"):
        chances = np.asarray(risks_of(model, X, groups), dtype=np.float64)
    elif hasattr(model, "decision_function"):
        margins = np.asarray(ask(model, "decision_function", X, groups), dtype=np.float64)
        chances = softmax(margins, 1) if margins.ndim > 1 else expit(np.outer(margins, [-1, 1]))
    else:
        chances = np.asarray(ask(model, "predict", X, groups))[:, None] == np.asarray(classes)
    places = places_among(classes, labels)
    if len(labels) != 2:
        found = chances[:, np.array(places)].astype(np.float64)
    elif places[1] is not None:
        found = chances[:, places[1]].astype(np.float64)
    else:
        found = 1.0 - chances[:, places[0]]
    return np.fmin(np.fmax(found, 0.0), 1.0)


def places_among(classes: Any, labels: Sequence[str]) -> list[int | None]:
    """Find `labels` among a model's `classes`. One of two is enough."""
    known, wanted = [str(spell_label(label)) for label in classes], list(labels)
    if set(known) != set(wanted):
        known, wanted = keys_of(known), keys_of(wanted)
    places = [known.index(key) if key in known else None for key in wanted]
    if places.count(None) > (len(labels) == 2):
        raise InputError(
            f"The wrapped model predicts {listing(map(str, classes), 5)}, but the labels are "
            f"{listing(labels, 5)}."
        )
    return places
