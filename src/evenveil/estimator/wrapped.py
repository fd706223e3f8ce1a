"""Fit and ask the user's own model, whatever it is."""

from collections.abc import Sequence
from inspect import signature
from typing import Any, Protocol, runtime_checkable

import numpy as np
import polars as pl
from scipy.special import expit, softmax
from sklearn import config_context
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from evenveil._base import Floats, InputError, listing
from evenveil.estimator.base import Estimator
from evenveil.estimator.inputs import read_features
from evenveil.tables.cells import keys_of
from evenveil.tables.frames import as_column, holds_text, spell_label


def steps_of(model: Any, prefix: str = "") -> list[tuple[str, Any]]:
    """List the estimators that `model.fit` runs, each with the prefix of its fit parameters."""
    if not isinstance(model, Pipeline):
        return [(prefix, model)] if hasattr(model, "fit") else []
    return [found for name, step in model.steps for found in steps_of(step, f"{prefix}{name}__")]


@runtime_checkable
class MayCharge(Protocol):
    """An estimator that charges its `ledger`, if it has an `epsilon`."""

    epsilon: Any
    ledger: Any


def private_parts(model: Any) -> list[Any]:
    """List the private estimators that `model.fit` runs and that pay for themselves."""
    if isinstance(model, list | tuple):
        return [part for item in model for part in private_parts(item)]
    if not isinstance(model, BaseEstimator) or isinstance(model, FrozenEstimator):
        return []
    own = [model] if isinstance(model, MayCharge) and model.epsilon is not None else []
    if getattr(model, "_covers_parts", False):  # it pays for them, or they are never refitted
        return own
    return own + private_parts(list(model.get_params(deep=False).values()))


def takes_groups(model: Any, method: str) -> bool:
    """Other libraries' models, such as Fairlearn's, declare this by their signatures alone."""
    return "sensitive_features" in signature(getattr(model, method)).parameters


def reads_groups(model: Any) -> bool:
    """Say whether any step of `model` needs a row's group to handle it."""

    def reads(step: Any) -> bool:
        if isinstance(step, Estimator):
            return step._reads_groups
        return any(
            takes_groups(step, use) for use in ("predict", "transform") if hasattr(step, use)
        )

    return any(reads(step) for _, step in steps_of(model))


def takes_weights(model: Any) -> bool:
    last = steps_of(model)[-1][1]
    # Weights under a public bound are each row's own. A wrapper's are worked out from all rows.
    return bool(has_fit_parameter(last, "sample_weight")) and not hasattr(last, "max_weight")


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
    given = groups is not None and takes_groups(model, method)
    return getattr(model, method)(X, **({"sensitive_features": groups} if given else {}))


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
