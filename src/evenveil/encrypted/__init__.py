"""Auditing, deciding and learning on data that stays encrypted."""

from evenveil._base.exports import lazy

__all__: list[str] = []

_HOMES: dict[str, tuple[str, ...]] = {}
__getattr__ = lazy(__name__, _HOMES)
