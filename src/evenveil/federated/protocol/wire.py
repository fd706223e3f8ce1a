"""Messages as bytes: a line of JSON, and then the arrays. Nothing in them is trusted."""

import json
import math
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from evenveil.store.records import Reader, flatten

MAX_BYTES = 1 << 28
_MAX_JSON = 1 << 22
_TYPES = {"f": "<f8", "i": "<i8"}
T = TypeVar("T")


def encode(message: Any) -> bytes:
    """Write a frozen dataclass."""
    arrays: list[NDArray[Any]] = []
    content = flatten(message, arrays)
    kinds = ["f" if array.dtype.kind == "f" else "i" for array in arrays]
    layout = [[kind, array.shape] for kind, array in zip(kinds, arrays, strict=True)]
    head = json.dumps([type(message).__name__, content, layout], separators=(",", ":"))
    bodies = (a.astype(_TYPES[kind]).tobytes() for kind, a in zip(kinds, arrays, strict=True))
    return b"".join([head.encode(), b"\n", *bodies])


def decode(data: bytes, *kinds: type[T]) -> T:
    """Read one of `kinds`, or raise ValueError. Its arrays are finite and read-only."""
    end = data.find(b"\n", 0, _MAX_JSON)
    if end < 0 or len(data) > MAX_BYTES:
        raise ValueError("it is too large, or no message")
    try:
        name, content, layout = json.loads(data[:end])
        arrays, start = [], end + 1
        for kind, shape in layout:
            if len(shape) > 4 or not all(type(size) is int and size >= 0 for size in shape):
                raise ValueError("an array has no shape")
            arrays.append(np.frombuffer(data, _TYPES[kind], math.prod(shape), start).reshape(shape))
            start += arrays[-1].nbytes
        if start != len(data) or not all(np.isfinite(array).all() for array in arrays):
            raise ValueError("its arrays are not finite, or do not fill it")
        message: T = Reader(arrays).rebuild({kind.__name__: kind for kind in kinds}[name], content)
    except (LookupError, TypeError, OverflowError, RecursionError):
        raise ValueError("it is not a message of the kind expected") from None
    return message
