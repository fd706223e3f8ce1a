"""Frozen dataclasses as JSON and arrays, and back.

A file never names a dataclass. Reading follows the annotations of the class that the caller asks
for, checks each value against them, and leaves shapes to each class's `__post_init__`.

A field may be a bool, int, finite float, str, `Floats`, `Ints`, `Mask`, another such dataclass, a
`tuple[T, ...]` or a union of these, or `Any` for a wrapped model. A field with a default may be
absent from a file, so that one can be added without a new format. Where its absence means something
other than the default, the field's metadata gives that under `ABSENT`.
"""

import dataclasses
import functools
import sys
import types
import typing
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from evenveil._base import ABSENT, Floats, Ints, Mask
from evenveil.store.stateful import Stateful

_hints = functools.cache(typing.get_type_hints)
_ARRAYS: dict[Any, str] = {Floats: "f", Ints: "i", Mask: "i"}


def _no_model(value: Any) -> NoReturn:
    raise ValueError("a wrapped model stands where none can")


def flatten(value: Any, arrays: list[NDArray[Any]], pack: Callable[[Any], Any] = _no_model) -> Any:
    """Return `value` as JSON, with each array appended to `arrays` and replaced by its number.

    Whatever is no plain value or dataclass goes through `pack`.
    """
    if dataclasses.is_dataclass(value) and not isinstance(value, Stateful):
        fields = dataclasses.fields(value)
        return {f.name: flatten(getattr(value, f.name), arrays, pack) for f in fields}
    if isinstance(value, np.ndarray):
        arrays.append(value)
        return {"array": len(arrays) - 1}
    if isinstance(value, tuple | list):
        return [flatten(item, arrays, pack) for item in value]
    if isinstance(value, np.generic):
        return value.item()
    return value if isinstance(value, bool | int | float | str | None) else pack(value)


class Reader:
    """Turns what `flatten` wrote back into values, or raises ValueError."""

    def __init__(self, arrays: Sequence[NDArray[Any]]) -> None:
        self._unused = dict(enumerate(arrays))

    def array(self, number: int) -> NDArray[Any]:
        return self._unused.pop(number)  # once only, so a small file cannot stand for a huge one

    def unpack(self, data: Any) -> Any:
        """Return the value of a field of type `Any`."""
        return _no_model(data)

    def rebuild(self, kind: Any, data: Any) -> Any:
        """Return `data` as the type `kind`."""
        if typing.get_origin(kind) in (types.UnionType, typing.Union):
            kind = next((option for option in typing.get_args(kind) if _fits(option, data)), None)
        if kind is None or not _fits(kind, data):
            raise ValueError("a value has the wrong type")
        if kind is Any:
            return self.unpack(data)
        if kind in _ARRAYS:
            array = self.array(data["array"])
            if array.dtype.kind != _ARRAYS[kind]:
                raise ValueError("an array has the wrong type")
            return array.astype(bool) if kind == Mask else array
        if typing.get_origin(kind) is tuple:
            return tuple(self.rebuild(typing.get_args(kind)[0], item) for item in data)
        if isinstance(kind, type) and dataclasses.is_dataclass(kind):
            absent = {f.name: f.metadata[ABSENT] for f in dataclasses.fields(kind) if f.metadata}
            held = {name: self.rebuild(_hints(kind)[name], data[name]) for name in data}
            return kind(**absent | held)
        if kind is str:
            data.encode()  # refuses a lone surrogate, which JSON can hold
        return float(data) if kind is float else data


def _fits(kind: Any, data: Any) -> bool:
    if kind in _ARRAYS:
        return isinstance(data, dict) and set(data) == {"array"}
    if typing.get_origin(kind) is tuple:
        return isinstance(data, list)
    if dataclasses.is_dataclass(kind):
        fields, absent = dataclasses.fields(kind), dataclasses.MISSING
        needed = {f.name for f in fields if f.default is absent and f.default_factory is absent}
        return isinstance(data, dict) and needed <= set(data) <= {f.name for f in fields}
    if kind is float:
        return type(data) in (int, float) and abs(data) <= sys.float_info.max
    return kind is Any or type(data) is kind
