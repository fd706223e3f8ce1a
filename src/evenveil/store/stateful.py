"""What an object must be to go in a model file."""

import copy
import inspect
from typing import Any, Self

from evenveil._base import Json

NEVER_STORED = frozenset({"noise", "ledger", "schema"})


def settings_of(kind: Any) -> Json:
    """Return the arguments of a constructor with their defaults, as scikit-learn finds them."""
    return {name: given.default for name, given in inspect.signature(kind).parameters.items()}


def _apart(value: Any) -> Any:
    """Copy a wrapped estimator, whose settings `set_params` changes in place."""
    return copy.copy(value) if hasattr(value, "get_params") else value


class Stateful:
    """An object made of its settings and one frozen dataclass of all that it has learned.

    Each argument of `__init__` is kept in the attribute of that name. A subclass declares its
    dataclass by annotating `_state`, as in `_state: Centres`, and sets it through `_adopt`.
    """

    _state: Any
    _as_fitted: Json
    """The settings that `_state` was learned under, whatever they have been changed to since."""

    def _adopt(self, state: Any) -> Self:
        """Take on `state`, after a fit or a load. Override it to derive other attributes."""
        self._state = state
        now = {name: getattr(self, name) for name in settings_of(type(self)) if hasattr(self, name)}
        self._as_fitted = {
            name: value if name in NEVER_STORED else _apart(value) for name, value in now.items()
        }
        return self

    @classmethod
    def _restore(cls, settings: Json, state: Any) -> Self:
        return cls(**settings)._adopt(state)

    @classmethod
    def _state_type(cls) -> Any:
        holder = next(base for base in cls.__mro__ if "_state" in inspect.get_annotations(base))
        return inspect.get_annotations(holder, eval_str=True)["_state"]
