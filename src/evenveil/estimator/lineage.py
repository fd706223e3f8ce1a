"""A count of what the clones of an estimator have spent.

A search fits many clones on the same rows, and hands back one that was chosen by all of them. So
each clone states the ε and δ of every fit that it and its sibling clones have made so far.
"""

import json
import math
import os
import tempfile
import traceback
import weakref
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from sklearn.base import BaseEstimator, clone

from evenveil.privacy.guarantee import Guarantee, NoGuarantee

Cost = tuple[float, float, str]
"""The ε, the δ and the neighbours of one fit."""


class Lineage:
    """The costs are kept in memory until a clone leaves for another process, and then in a file."""

    def __init__(self, costs: tuple[Cost, ...] = (), path: Path | None = None) -> None:
        self._costs, self._path = list(costs), path

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        if self._path is None:
            handle, name = tempfile.mkstemp(prefix="evenveil-fits-")
            os.close(handle)
            self._path = Path(name)
            weakref.finalize(self, self._path.unlink, missing_ok=True)
        return Lineage, (tuple(self._costs), self._path)

    def add(self, cost: Cost) -> list[Cost]:
        """Record a fit, and return all that there have been."""
        if self._path is None or not self._path.is_file():
            self._costs.append(cost)
            return self._costs
        with self._path.open("a") as file:
            file.write(json.dumps(cost) + "\n")
        return [*self._costs, *map(json.loads, self._path.read_text().splitlines())]


_CANDIDATES = ("param_grid", "param_distributions")
_ORIGINALS: "weakref.WeakKeyDictionary[Any, Lineage]" = weakref.WeakKeyDictionary()


class CountsClones:
    """A mixin for estimators that may be private. `fit` ends by calling `_with_siblings`."""

    def __sklearn_clone__(self) -> Self:
        copy: Self = super().__sklearn_clone__()  # type: ignore[misc]
        if hasattr(self, "epsilon"):
            shared = vars(self).get("_lineage") or _ORIGINALS.setdefault(self, Lineage())
            vars(copy)["_lineage"] = shared
        return copy

    def __getstate__(self) -> dict[str, Any]:
        """A fitted copy is a record of its fit, and takes no part in later ones."""
        state = dict(super().__getstate__())  # type: ignore[call-overload]
        if state.pop("_counted", False):
            state.pop("_lineage", None)
        return state  # type: ignore[no-any-return]

    def _with_siblings(self, own: Guarantee | NoGuarantee) -> Guarantee | NoGuarantee:
        """Record a fit, and return what covers it together with the earlier ones."""
        lineage = vars(self).get("_lineage")
        if lineage is None:
            return own
        self._counted = True
        if not isinstance(own, Guarantee):
            return own
        if _chosen_among_others():
            reason = "A search chose this model among several, each of which spent its own ε."
            return NoGuarantee(type(self).__name__, reason, "Use PrivateSearch, or read a ledger.")
        costs = lineage.add((own.epsilon, own.delta, own.neighbours))
        if len(costs) == 1:
            return own
        if any(neighbours != own.neighbours for _, _, neighbours in costs):
            reason = "Clones of this model protected different units, so their ε cannot be added."
            return NoGuarantee(type(self).__name__, reason, "Fit a new estimator.")
        epsilon, delta = (math.fsum(cost[part] for cost in costs) for part in (0, 1))
        steps = (replace(step, share=step.share * own.epsilon / epsilon) for step in own.steps)
        said = (
            f"The ε and δ of {len(costs):,} fits by clones of one estimator are added up; this "
            f"fit's own ε is {own.epsilon:g}. Exact scores of them, and a choice made by those, "
            "are not covered: PrivateSearch covers both."
        )
        told = (said, *own.assumptions)
        return replace(own, epsilon=epsilon, delta=delta, steps=tuple(steps), assumptions=told)


def _chosen_among_others() -> bool:
    """Say whether a running search has private estimators among its candidate settings.

    Their fits share no count, and scikit-learn has no hook for a refit, so the stack is asked.
    """
    for frame, _ in traceback.walk_stack(None):
        if frame.f_code.co_name == "fit" and "sklearn" in frame.f_code.co_filename:
            search = frame.f_locals.get("self")
            if any(_holds_private(getattr(search, name, None)) for name in _CANDIDATES):
                return True
    return False


def _holds_private(value: Any) -> bool:
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return any(map(_holds_private, value))
    if getattr(value, "epsilon", None) is not None and isinstance(value, CountsClones):
        return True
    return isinstance(value, BaseEstimator) and _holds_private(value.get_params(deep=False))


def fresh_clone(model: Any) -> Any:
    """Clone a model for a caller that adds up the cost of its fits by itself."""
    copy = clone(model)
    for part in [copy, *copy.get_params().values()]:
        if isinstance(part, CountsClones) and not vars(part).get("_counted"):
            vars(part).pop("_lineage", None)
    return copy
