"""Machine learning that is private and fair at once."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from evenveil._api import audit, inspect, load, save
    from evenveil._base.errors import BudgetError, EvenveilWarning, InputError
    from evenveil.mitigation.classifier import PrivateFairClassifier
    from evenveil.privacy.guarantee import Guarantee, NoGuarantee
    from evenveil.privacy.ledger import Ledger
    from evenveil.privacy.noise import InsecureSeed
    from evenveil.report.result import Report
    from evenveil.tables.schema import Schema

__version__ = "0.1.0"

__all__ = [
    "BudgetError",
    "EvenveilWarning",
    "Guarantee",
    "InputError",
    "InsecureSeed",
    "Ledger",
    "NoGuarantee",
    "PrivateFairClassifier",
    "Report",
    "Schema",
    "audit",
    "inspect",
    "load",
    "save",
]

# Each name is imported on first use, so that `import evenveil` loads nothing heavy.
_HOMES = {
    "_api": ("audit", "inspect", "load", "save"),
    "_base.errors": ("BudgetError", "EvenveilWarning", "InputError"),
    "mitigation.classifier": ("PrivateFairClassifier",),
    "privacy.guarantee": ("Guarantee", "NoGuarantee"),
    "privacy.ledger": ("Ledger",),
    "privacy.noise": ("InsecureSeed",),
    "report.result": ("Report",),
    "tables.schema": ("Schema",),
}


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"evenveil.{home}"), name)
    raise AttributeError(f"module 'evenveil' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
