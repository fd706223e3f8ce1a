"""The guarantee of a Pipeline or a wrapper, from those of its parts.

Every step of a Pipeline is fitted on raw rows: a private transformer releases its parameters, but
what it passes on is still each person's own row. So a Pipeline has a guarantee only if each step
is private or learns nothing, and each passes on a row as a function of that row and released
values. Adding a unit then adds one unit to every step's input, and their (ε, δ) add up.
"""

import copy
import math
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.compose import ColumnTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.preprocessing import Binarizer, FunctionTransformer, Normalizer, OneHotEncoder
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if

from evenveil.estimator.base import restated
from evenveil.estimator.wrapped import risks_of
from evenveil.privacy.config import PrivacyConfig
from evenveil.privacy.guarantee import Guarantee, NoGuarantee
from evenveil.privacy.sidecar import Synthetic, learned_from, read_sidecar
from evenveil.scorecard.state import ScorecardState
from evenveil.store.standins import StoredColumns
from evenveil.store.stateful import Stateful

Part = tuple[str, Guarantee | NoGuarantee | str]
"""A step's name, and its guarantee or else what must be assumed for it to need none."""

UNFITTED = "It has not been fitted."
_PUBLIC_FIX = "If it was fitted on public data alone, say so with PublicModel."


@dataclass(frozen=True)
class PublicState:
    model: Any


def _offers(name: str) -> Any:
    return available_if(lambda self: hasattr(self.estimator, name))


class PublicModel(Stateful, BaseEstimator):  # type: ignore[misc]
    """A fitted model or transformer that you declare to have seen no private row.

    It is never refitted and costs no privacy. Guarantees list the declaration as an assumption.
    """

    _state: PublicState
    _frozen = _covers_parts = True

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def fit(self, X: Any, y: Any = None) -> Self:
        """Do nothing."""
        return self

    @_offers("predict")  # type: ignore[untyped-decorator]
    def predict(self, X: Any) -> Any:
        return self.estimator.predict(X)

    @_offers("predict_proba")  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Any:
        return self.estimator.predict_proba(X)

    def _predict_risk(self, X: Any) -> Any:
        return risks_of(self.estimator, X)

    @_offers("decision_function")  # type: ignore[untyped-decorator]
    def decision_function(self, X: Any) -> Any:
        return self.estimator.decision_function(X)

    @_offers("transform")  # type: ignore[untyped-decorator]
    def transform(self, X: Any) -> Any:
        return self.estimator.transform(X)

    def __getattr__(self, name: str) -> Any:
        if name == "_state":
            return PublicState(self.estimator)
        if name in ("classes_", "n_features_in_", "feature_names_in_"):
            return getattr(self.estimator, name)
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def _adopt(self, state: PublicState) -> Self:
        self.estimator = state.model
        return self

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {"estimator": self.estimator}

    def __sklearn_clone__(self) -> Self:
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_tags__(self) -> Tags:
        return get_tags(self.estimator)


def guarantee_of(estimator: Any, *, trained_on: Any = None) -> Guarantee | NoGuarantee:
    """Return what covers a fitted estimator, Pipeline or wrapper as a whole.

    The ε and δ of its private steps are added up. If any step read the rows without privacy, the
    result is a `NoGuarantee` that names the first such step, the reason and the fix.

    A synthetic table, or the path of one, has a guarantee too. Give it as `trained_on` to declare
    that the estimator learned from nothing else; whatever its steps, it then has that guarantee.
    """
    if trained_on is not None:
        promise = _of_release(trained_on)
        return learned_from(promise) if isinstance(promise, Guarantee) else promise
    if isinstance(estimator, str | os.PathLike | Synthetic):
        return _of_release(estimator)
    return combined(list(parts_of(estimator)))


def _of_release(table: Any) -> Guarantee | NoGuarantee:
    if isinstance(table, str | os.PathLike):
        return read_sidecar(table)
    if isinstance(table, Synthetic):
        return table.guarantee
    return NoGuarantee("trained_on", "It is no release.", "Give what synthesize returned or wrote.")


def combined(parts: Sequence[Part]) -> Guarantee | NoGuarantee:
    """Compose steps that each read the same rows, in turn."""
    leaks = [part for _, part in parts if isinstance(part, NoGuarantee)]
    if leaks:
        return min(leaks, key=lambda leak: leak.reason == UNFITTED)
    private = [(name, part) for name, part in parts if isinstance(part, Guarantee)]
    if not private:
        reason = "No step is a private learner, so there is no ε to state."
        return NoGuarantee(parts[0][0] if parts else "model", reason, "Add a private model.")
    assumed = [a for _, p in parts for a in ([p] if isinstance(p, str) else _assumptions(p)) if a]
    (first_name, first), *others = private
    if not others:
        if len(parts) > 1 and "sensitive value" in first.unit:
            assumed.append("No other step mixes or copies the protected column into another.")
        return replace(first, assumptions=tuple(dict.fromkeys(assumed)))
    for name, part in private:
        whole = re.fullmatch(f"(add or remove|replace) one {part.unit}", part.neighbours)
        if not whole or part.neighbours != first.neighbours:
            other = others[0] if part is first else (first_name, first)
            return NoGuarantee(
                name,
                f"{name} hides the change “{part.neighbours}” and {other[0]} the change "
                f"“{other[1].neighbours}”, so their ε cannot be added.",
                "Protect whole rows in every step, and give all of them or none the same person=.",
            )
    epsilon = math.fsum(part.epsilon for _, part in private)
    steps = (
        replace(step, name=f"{name}: {step.name}", share=step.share * part.epsilon / epsilon)
        for name, part in private
        for step in part.steps
    )
    costs = ", ".join(f"{name} {part.epsilon:g}" for name, part in private)
    assumed.append(f"The ε and δ of separate fits are added up. Their ε: {costs}.")
    if first.unit != "row":
        assumed.append("Every step was given the same ids for the same people.")
    return replace(
        first,
        epsilon=epsilon,
        delta=math.fsum(part.delta for _, part in private),
        protected=tuple(dict.fromkeys(name for _, part in private for name in part.protected)),
        trusted="; ".join(dict.fromkeys(part.trusted for _, part in private)),
        steps=tuple(steps),
        assumptions=tuple(dict.fromkeys(assumed)),
    )


def stated_as(
    guarantee: Guarantee | NoGuarantee, privacy: PrivacyConfig
) -> Guarantee | NoGuarantee:
    """State the (ε, δ) that was paid for, if the parts add up to no more but for rounding."""
    if isinstance(guarantee, NoGuarantee):
        return guarantee
    slack = 1 + 1e-12  # far inside the margin that every budget keeps
    if guarantee.epsilon > privacy.epsilon * slack or guarantee.delta > privacy.delta * slack:
        return guarantee
    return replace(guarantee, epsilon=privacy.epsilon, delta=privacy.delta)


def covered_by(model: Any, guarantee: Guarantee | NoGuarantee) -> Any:
    """Return a copy of a wrapped model that states its wrapper's guarantee.

    Its own would be too good: the wrapper chose its rows, labels or settings from the same table.
    """
    model = copy.deepcopy(model)

    def restate(step: Any) -> None:
        state = getattr(step, "_state", None)
        if isinstance(step, Pipeline | FeatureUnion):
            for _, inner in step.steps if isinstance(step, Pipeline) else step.transformer_list:
                restate(inner)
        elif isinstance(step, ColumnTransformer | StoredColumns):
            for _, inner, _ in getattr(step, "transformers_", ()):
                restate(inner)
        elif hasattr(step, "_cover"):  # a network, whose module records its guarantee
            step._cover(guarantee)
        elif isinstance(state, ScorecardState) or isinstance(
            getattr(state, "guarantee", None), Guarantee
        ):
            step._adopt(restated(state, guarantee))

    restate(model)
    return model


def _assumptions(part: Guarantee | NoGuarantee) -> tuple[str, ...]:
    return part.assumptions if isinstance(part, Guarantee) else ()


def parts_of(step: Any) -> Iterator[Part]:
    """List what each part of `step` did with the rows, in the order of fitting."""
    kind, name = type(step), type(getattr(step, "original", step)).__name__
    if step is None or isinstance(step, str):
        return
    if kind is PublicModel:
        held = type(step.estimator).__name__
        yield name, f"The {held} saw no private row, as declared, and {_ROW_BY_ROW}"
    elif kind is Pipeline and step.memory is not None:
        reason = "The Pipeline's cache keeps the rows on disk, and reuses a fit's noise."
        yield name, NoGuarantee(name, reason, "Set memory=None.")
    elif kind in (Pipeline, FeatureUnion):
        if kind is FeatureUnion:
            yield name, f"The {name} gets at least one row."
        for _, inner in step.steps if kind is Pipeline else step.transformer_list:
            yield from parts_of(inner)
    elif kind in (ColumnTransformer, StoredColumns):
        yield from _column_parts(step, name)
    elif kind is FrozenEstimator:
        yield from parts_of(step.estimator)
    elif isinstance(step, Stateful) or kind.__module__.startswith("evenveil."):
        unfitted = NoGuarantee(name, UNFITTED, "Fit it first.")
        yield name, getattr(step, "guarantee_", unfitted) if name == kind.__name__ else _leak(step)
    elif _learns_nothing(step):
        yield name, f"The {name} learns nothing, and {_ROW_BY_ROW} Its input has fixed types."
    else:
        yield name, _leak(step)


_ROW_BY_ROW = "handles each row by itself, gets at least one, and neither fails nor warns on any."


def _column_parts(step: Any, name: str) -> Iterator[Part]:
    settings = getattr(step, "original", step)
    listed = [*settings.transformers, ("remainder", settings.remainder, None)]
    if any(callable(columns) for _, _, columns in listed):
        reason = f"The {name} picks its columns by a function of the raw rows."
        yield name, NoGuarantee(name, reason, "List the columns by name.")
    yield name, f"The {name} gets at least one row."
    for _, inner, _ in getattr(step, "transformers_", listed):
        yield from parts_of(inner)
    held = [t.get_params() for _, t, _ in listed if hasattr(t, "get_params")]
    sparse = any(key.endswith("sparse_output") and each[key] for each in held for key in each)
    sparse |= any(getattr(t, "sparse_output", False) for _, t, _ in listed)
    within = [*(t for _, t, _ in listed), *(value for each in held for value in each.values())]
    sparse |= any(isinstance(t, PublicModel) for t in within)  # its output is not known
    if settings.sparse_threshold and sparse:
        reason = f"The {name} chooses between sparse and dense output from the raw rows."
        yield name, NoGuarantee(name, reason, "Set sparse_threshold=0.")


def _learns_nothing(step: Any) -> bool:
    kind = type(step)
    if kind is FunctionTransformer:
        elementwise = isinstance(step.func, np.ufunc) and step.func.signature is None
        return step.func is None or (elementwise and not step.kw_args)
    if kind is OneHotEncoder:
        pools = step.min_frequency or step.max_categories
        return not (isinstance(step.categories, str) or pools or step.handle_unknown != "ignore")
    if kind is SimpleImputer:
        fixed = step.strategy == "constant" and step.fill_value is not None
        return fixed and step.keep_empty_features and not step.add_indicator
    return kind in (Normalizer, Binarizer)


def _leak(step: Any) -> NoGuarantee:
    plain = getattr(step, "original", step)
    name = type(plain).__name__
    if hasattr(plain, "cv") and hasattr(plain, "scoring") and hasattr(plain, "estimator"):
        reason = (
            f"{name} fits many models on the same rows, and keeps and compares their exact scores."
        )
        return NoGuarantee(name, reason, "Use PrivateSearch, which tunes within a stated budget.")
    if isinstance(plain, FunctionTransformer):
        reason = f"The function in a {name} sees all rows at once, so one row may move the others."
        fix = "If it handles each row by itself, wrap the step in PublicModel."
        return NoGuarantee(name, reason, fix)
    if hasattr(plain, "transform") and not hasattr(plain, "predict"):
        return NoGuarantee(
            name,
            f"{name} keeps exact statistics of the raw rows, and lets one row change how all the "
            "others are passed on.",
            "Remove it: evenveil's private models take raw tables, and evenveil.models has private "
            f"transformers. {_PUBLIC_FIX}",
        )
    return NoGuarantee(
        name,
        f"{name} was fitted on raw rows with no privacy. Rows are still raw after a private "
        "transformer.",
        f"Use a private model, such as PrivateFairClassifier. {_PUBLIC_FIX}",
    )
