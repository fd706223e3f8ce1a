"""Auditing, deciding and learning on data that stays encrypted."""

from typing import TYPE_CHECKING

from evenveil._base.exports import lazy

if TYPE_CHECKING:
    from evenveil.encrypted.circuits import EncryptedGroupRule, encrypt_query

__all__ = [
    "EncryptedGroupRule",
    "encrypt_query",
]

_HOMES = {
    "circuits": ("EncryptedGroupRule", "encrypt_query"),
}
__getattr__ = lazy(__name__, _HOMES)
