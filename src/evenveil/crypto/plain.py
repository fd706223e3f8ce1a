"""Plain numbers on their way into a cipher."""

import numbers
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evenveil._base import InputError
from evenveil.crypto.engine import Engine, Parameters, Plain


def as_numbers(values: Any, scheme: Parameters, dimensions: int = 1) -> NDArray[Any]:
    """Return floats, or Python integers, which cannot wrap, for a scheme of whole numbers."""
    wanted = "a matrix" if dimensions == 2 else "a number or a vector"
    try:
        array = np.array(values, dtype=object if scheme.whole else float, ndmin=1)
        if scheme.whole:
            array = np.frompyfunc(_whole, 1, 1)(array)
        elif not np.isfinite(array).all():
            raise ValueError("a value is not finite")
    except (TypeError, ValueError, OverflowError):
        kind = "whole numbers. Scale and round them, or use CKKS" if scheme.whole else "numbers"
        raise InputError(f"{type(scheme).__name__} takes {wanted} of finite {kind}.") from None
    if array.ndim != dimensions or not array.size:
        raise InputError(f"Expected {wanted}, not an array of shape {array.shape}.")
    return array


def _whole(value: Any) -> int:
    if not isinstance(value, numbers.Real | np.bool_) or int(value) != value:  # type: ignore[arg-type]
        raise ValueError("a value is not whole")
    return int(value)  # type: ignore[arg-type]


def magnitude(values: NDArray[Any]) -> Any:
    return max(values.max(), -values.min())


def chunks(values: NDArray[Any], engine: Engine) -> list[Plain]:
    """Split a vector into blocks. Slots past its end hold zero, but a lone value fills them all."""
    listed = values.tolist()
    if len(listed) == 1 and engine.spreads:
        return list(listed)
    return [listed[start : start + engine.slots] for start in range(0, len(listed), engine.slots)]
