"""Type aliases."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]
Json = dict[str, Any]
Result = Mapping[str, Any]
"""A result of any kind, as the views read it."""

Progress = Callable[[str, float], None]
"""Called with the name of a stage and the share of it that is done."""


def silent(stage: str, done: float) -> None:
    """Show no progress."""


ABSENT = "absent"
"""The key, in a stored field's metadata, of what a file without that field stands for."""
