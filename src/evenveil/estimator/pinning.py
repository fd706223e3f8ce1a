"""Copies of a model that are told how to read their rows, and so never ask the rows themselves.

By itself an estimator looks over each batch, and stops on ambiguous numbers or a broken feed. Where
its answers go on to a private step, that stop would tell of the rows.
"""

import dataclasses
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from sklearn.base import BaseEstimator

from evenveil.tables.notation import Notation

T = TypeVar("T")


class Pinnable:
    """With a `_notation`, read rows in it, or else as in training, and do not look over the batch.

    If `_in_secret`, no row may cause an error either.
    """

    _notation: Notation | None = None
    _in_secret = False


def pinned(model: T, notation: Notation, in_secret: bool = False) -> T:
    """Return `model` with each `Pinnable` part replaced by a pinned copy. The rest is shared.

    Parts are sought in settings and fitted states, however deeply they are wrapped.
    """

    def pin(value: Any) -> Any:
        if type(value) in (list, tuple):
            items = [pin(item) for item in value]
            same = all(new is old for new, old in zip(items, value, strict=True))
            return value if same else type(value)(items)
        holder = isinstance(value, BaseEstimator) or dataclasses.is_dataclass(type(value))
        held = getattr(value, "__dict__", {}) if holder else {}
        changed = {name: new for name, old in held.items() if (new := pin(old)) is not old}
        if isinstance(value, Pinnable):
            changed |= {"_notation": notation, "_in_secret": in_secret or value._in_secret}
        if not changed:
            return value
        twin = object.__new__(type(value))
        vars(twin).update(held | changed)
        return twin

    return pin(model)  # type: ignore[no-any-return]


@contextmanager
def row_by_row(model: T) -> Iterator[T]:
    """Yield a copy of `model` to ask about private rows. Warnings, which count them, are hidden."""
    with warnings.catch_warnings(action="ignore"):
        yield pinned(model, Notation(), in_secret=True)
