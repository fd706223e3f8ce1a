"""Frozen dataclasses as JSON and arrays, and back.

A file never names a class. Reading follows the annotations of the class that the caller asks for,
checks each value against them, and leaves shapes to each class's `__post_init__`.
"""

import dataclasses
import functools
import math
import types
import typing
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evenveil._base.types import Floats, Ints

_hints = functools.cache(typing.get_type_hints)


def flatten(value: Any, arrays: list[NDArray[Any]]) -> Any:
    """Return `value` as JSON, with each array appended to `arrays` and replaced by its number."""
    if dataclasses.is_dataclass(value):
        return {f.name: flatten(getattr(value, f.name), arrays) for f in dataclasses.fields(value)}
    if isinstance(value, np.ndarray):
        arrays.append(value)
        return {"array": len(arrays) - 1}
    if isinstance(value, tuple | list):
        return [flatten(item, arrays) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def rebuild(kind: Any, data: Any, arrays: Sequence[NDArray[Any]]) -> Any:
    """Return `data` as the type `kind`, or raise ValueError."""
    return _rebuild(kind, data, dict(enumerate(arrays)))


def _rebuild(kind: Any, data: Any, unused: dict[int, NDArray[Any]]) -> Any:
    if isinstance(kind, types.UnionType):
        kind = next((option for option in typing.get_args(kind) if _fits(option, data)), None)
    if kind is None or not _fits(kind, data):
        raise ValueError("a value has the wrong type")
    if kind in (Floats, Ints):
        array = unused.pop(data["array"])  # once only, so a small file cannot stand for a huge one
        if array.dtype.kind != ("f" if kind == Floats else "i"):
            raise ValueError("an array has the wrong type")
        return array
    if typing.get_origin(kind) is tuple:
        return tuple(_rebuild(typing.get_args(kind)[0], item, unused) for item in data)
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        return kind(**{name: _rebuild(_hints(kind)[name], data[name], unused) for name in data})
    if kind is str:
        data.encode()  # refuses a lone surrogate, which JSON can hold
    return float(data) if kind is float else data


def _fits(kind: Any, data: Any) -> bool:
    if kind in (Floats, Ints):
        return isinstance(data, dict) and set(data) == {"array"}
    if typing.get_origin(kind) is tuple:
        return isinstance(data, list)
    if dataclasses.is_dataclass(kind):
        return isinstance(data, dict) and set(data) == set(_hints(kind))
    if kind is float:
        return type(data) in (int, float) and math.isfinite(data)
    return type(data) is kind
