"""What a stored model takes and gives: the columns it was fitted on, and its labels' type."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

_READERS: dict[str, Callable[[str], object]] = {
    "bool": {"false": False, "true": True}.__getitem__,
    "int": int,
    "float": float,
    "str": str,
}


@dataclass(frozen=True)
class Inputs:
    """The columns of `X` in order, and whether they came with `names`.

    `features` are those that were learned from. `sensitive` and `target` are the names of the
    sensitive columns and of `y`.
    """

    names: tuple[str, ...]
    named: bool
    features: tuple[str, ...]
    sensitive: tuple[str, ...] = ()
    target: str | None = None

    def __post_init__(self) -> None:
        if not set(self.features) <= set(self.names) or len(set(self.names)) < len(self.names):
            raise ValueError("the model reads a column that it was not fitted on")


def typed_labels(labels: Sequence[str], label_type: str) -> list[object]:
    """Return labels, which are stored as text, as bool, int, float or str."""
    return [_READERS[label_type](label) for label in labels]


def label_array(labels: Sequence[str], label_type: str) -> NDArray[Any]:
    return np.array(typed_labels(labels, label_type), dtype=object if label_type == "str" else None)


def label_type_of(labels: Sequence[str]) -> str:
    """Return the narrowest type that holds all labels as they are spelled."""
    for name in ("bool", "int", "float"):
        try:
            typed_labels(labels, name)
        except (KeyError, ValueError):
            continue
        return name
    return "str"
