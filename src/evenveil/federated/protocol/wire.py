"""Messages as bytes: an envelope, with a part for each array. Nothing in them is trusted."""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from evenveil._base import InputError, envelope
from evenveil.store.records import Reader, flatten

MAX_BYTES = 1 << 28
_KIND = "federation message"
_MOST_AXES = 4
_TYPES = {"f": "<f8", "i": "<i8"}
T = TypeVar("T")


def encode(message: Any) -> bytes:
    """Write a frozen dataclass."""
    arrays: list[NDArray[Any]] = []
    content = flatten(message, arrays)
    kinds = ["f" if array.dtype.kind == "f" else "i" for array in arrays]
    layout = [[kind, array.shape] for kind, array in zip(kinds, arrays, strict=True)]
    head = {"type": type(message).__name__, "message": content, "arrays": layout}
    bodies = [a.astype(_TYPES[kind]).tobytes() for kind, a in zip(kinds, arrays, strict=True)]
    return envelope.seal(_KIND, head, bodies)


def decode(data: bytes, *kinds: type[T]) -> T:
    """Read one of `kinds`, or raise ValueError. Its arrays are finite and read-only."""
    if len(data) > MAX_BYTES:
        raise ValueError("it is too large")
    try:
        head, bodies = envelope.unseal(data, _KIND, "It")
        arrays = [
            np.frombuffer(body, _TYPES[kind]).reshape(shape)
            for (kind, shape), body in zip(head["arrays"], bodies, strict=True)
        ]
        if not all(array.ndim <= _MOST_AXES and np.isfinite(array).all() for array in arrays):
            raise ValueError("its arrays are not finite, or have too many axes")
        kind = {kind.__name__: kind for kind in kinds}[head["type"]]
        message: T = Reader(arrays).rebuild(kind, head["message"])
    except InputError as error:
        raise ValueError(str(error)) from None
    except (LookupError, TypeError, OverflowError, RecursionError):
        raise ValueError("it is not a message of the kind expected") from None
    return message
