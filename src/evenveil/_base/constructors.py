"""Estimators whose `__init__` does nothing but keep its arguments."""

from dataclasses import dataclass, field
from typing import TypeVar, dataclass_transform

T = TypeVar("T")


@dataclass_transform(kw_only_default=True, eq_default=False, field_specifiers=(field,))
def settings(cls: type[T]) -> type[T]:
    """Write `__init__` from the annotated settings, the inherited ones included."""
    return dataclass(cls, repr=False, eq=False, kw_only=True)
