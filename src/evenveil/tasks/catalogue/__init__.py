"""Every method in evenveil, listed by a module for each area.

The list drives `evenveil methods`, the docs' method table and the contract tests.
"""

import importlib
import pkgutil

from evenveil._base.errors import InputError, near_match
from evenveil.tasks.catalogue.method import Method

METHODS: tuple[Method, ...] = tuple(
    method
    for area in pkgutil.iter_modules(__path__, f"{__name__}.")
    for method in getattr(importlib.import_module(area.name), "METHODS", ())
)


def check_trainable(name: str) -> None:
    names = [method.name for method in METHODS if method.trainable]
    if name.strip().lower().replace("_", "-") not in names:
        hint = near_match(name, names) or f" Use {', '.join(names)}."
        raise InputError(f"There is no training method {name!r}.{hint}")
