"""Secure aggregation under Paillier's (1999) cipher, after Kim et al. (2019).

Each site encrypts its noisy part for a key holder. The server multiplies the ciphertexts, and the
key holder decrypts only the product. Unlike masks, this trusts the server: nothing shows the key
holder that a ciphertext is the whole sum and not one site's part.
"""

import functools
import operator
from collections.abc import Mapping, Sequence

import numpy as np

from evenveil._base import Ints
from evenveil.crypto import Paillier, PublicKey, SecretKey

_PART = 2**61


def new_key(sites: int) -> SecretKey:
    return Paillier(largest=sites * _PART).generate()


class Encrypter:
    """A site's `Sealer`."""

    def __init__(self, key: PublicKey) -> None:
        self._key = key

    def seal(self, part: Ints, context: bytes, nonces: Mapping[int, str]) -> bytes:
        return self._key.encrypt(part.tolist(), bound=_PART).to_bytes()


class Decrypter:
    """The `Opener`: the server, who adds, together with the key holder, who decrypts."""

    trusted = ", and the server and the holder of the Paillier key, to open only whole sums"
    assumed = (
        "The server follows the protocol, and passes the holder of the Paillier key only whole "
        "sums. The two do not collude, and cannot factor the key."
    )

    def __init__(self, key: SecretKey) -> None:
        self._key = key

    def check(self, sealed: bytes, size: int) -> None:
        if len(sealed) > 64 * size + 4096:
            raise ValueError(f"it has {len(sealed):,} bytes, too many for {size:,} values")
        part = self._key.public.read(sealed)
        if len(part) != size or part.bound > _PART:
            raise ValueError(f"it is no ciphertext of {size:,} values in range")

    def open(self, sealed: Sequence[bytes], size: int) -> Ints:
        total = functools.reduce(operator.add, map(self._key.public.read, sealed))
        return np.array([min(max(int(n), 1 - 2**63), 2**63 - 1) for n in self._key.decrypt(total)])
