"""Homomorphic encryption at 128-bit security, behind one interface.

    secret = CKKS(depth=2).generate()          # or Paillier(), BFV(), Gates()
    public = secret.public                     # all that an evaluator needs
    x = public.encrypt([0.5, -1.0], bound=1)   # a vector of any length
    sent = (3.0 * x * x + 1).to_bytes()        # re-randomised on its way out
    secret.decrypt(public.read(sent))          # about [1.75, 4.0]

Encryption hides values from whoever computes on them. It has no ε, and does not limit what a
decrypted result reveals.
"""

from typing import TYPE_CHECKING

from evenveil._base.exports import lazy

if TYPE_CHECKING:
    from evenveil.crypto.algebra import combine, polynomial
    from evenveil.crypto.bfv import BFV
    from evenveil.crypto.ciphertext import Ciphertext
    from evenveil.crypto.ckks import CKKS
    from evenveil.crypto.gates import Gates
    from evenveil.crypto.guarantee import EncryptionGuarantee
    from evenveil.crypto.keys import PublicKey, SecretKey
    from evenveil.crypto.paillier import Paillier

__all__ = [
    "BFV",
    "CKKS",
    "Ciphertext",
    "EncryptionGuarantee",
    "Gates",
    "Paillier",
    "PublicKey",
    "SecretKey",
    "combine",
    "polynomial",
]

_HOMES = {
    "algebra": ("combine", "polynomial"),
    "bfv": ("BFV",),
    "ciphertext": ("Ciphertext",),
    "ckks": ("CKKS",),
    "gates": ("Gates",),
    "guarantee": ("EncryptionGuarantee",),
    "keys": ("PublicKey", "SecretKey"),
    "paillier": ("Paillier",),
}
__getattr__ = lazy(__name__, _HOMES)
