"""Machine learning that is private and fair at once."""

from typing import TYPE_CHECKING

from evenveil._base.exports import lazy

if TYPE_CHECKING:
    from evenveil._api.attack import attack
    from evenveil._api.audit import audit
    from evenveil._api.models import inspect, load, save
    from evenveil._api.responses import audit_responses
    from evenveil._base.errors import BudgetError, EvenveilWarning, InputError
    from evenveil.mitigation.after.thresholds import FairThresholds
    from evenveil.mitigation.classifier import PrivateFairClassifier
    from evenveil.mitigation.guarantees import PublicModel, guarantee_of
    from evenveil.mitigation.search import PrivateSearch
    from evenveil.privacy.guarantee import Guarantee, NoGuarantee
    from evenveil.privacy.ledger import Ledger
    from evenveil.privacy.noise import InsecureSeed
    from evenveil.report.result import Report
    from evenveil.tables.schema import Schema
    from evenveil.tables.unusual import allow_unusual

__version__ = "0.1.0"

__all__ = [
    "BudgetError",
    "EvenveilWarning",
    "FairThresholds",
    "Guarantee",
    "InputError",
    "InsecureSeed",
    "Ledger",
    "NoGuarantee",
    "PrivateFairClassifier",
    "PrivateSearch",
    "PublicModel",
    "Report",
    "Schema",
    "allow_unusual",
    "attack",
    "audit",
    "audit_responses",
    "guarantee_of",
    "inspect",
    "load",
    "save",
]

_HOMES = {
    "_api.attack": ("attack",),
    "_api.audit": ("audit",),
    "_api.models": ("inspect", "load", "save"),
    "_api.responses": ("audit_responses",),
    "_base.errors": ("BudgetError", "EvenveilWarning", "InputError"),
    "mitigation.after.thresholds": ("FairThresholds",),
    "mitigation.classifier": ("PrivateFairClassifier",),
    "mitigation.guarantees": ("PublicModel", "guarantee_of"),
    "mitigation.search": ("PrivateSearch",),
    "privacy.guarantee": ("Guarantee", "NoGuarantee"),
    "privacy.ledger": ("Ledger",),
    "privacy.noise": ("InsecureSeed",),
    "report.result": ("Report",),
    "tables.schema": ("Schema",),
    "tables.unusual": ("allow_unusual",),
}
__getattr__ = lazy(__name__, _HOMES)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
