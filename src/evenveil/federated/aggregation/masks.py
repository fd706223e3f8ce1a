"""Secure aggregation by masks that cancel, after Bonawitz et al. (2017) and Bell et al. (2020).

Two neighbouring sites agree on a secret by X25519, from keys that both hold in their roster. For
each sum they stretch it with HKDF and ChaCha20 into a mask, which one adds and the other subtracts
modulo 2⁶⁴.

Security argument. A mask is keyed by both sites' nonces for this run and by the `context`: the
agreement, the number of the sum, who is absent and what is asked. A site answers each number once,
so it never uses a mask twice. The honest sites that are present form a connected graph. Their
vectors are therefore uniform but for their total, and that total is masked too unless every one of
them has answered in the same context. No mask is ever revealed: when a site goes missing, the
others answer afresh without it. So a server that lies about who is missing gains only a further
sum, with all its noise, for which each site has charged its budget.
"""

import hashlib
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Protocol

import numpy as np
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from evenveil._base import InputError, Ints, PathLike, write_new
from evenveil.federated.protocol.roster import Roster


class Sealer(Protocol):
    def seal(self, part: Ints, context: bytes, nonces: Mapping[int, str]) -> bytes:
        """Hide a site's `part` of a sum. `nonces` are its own and its neighbours'."""


class Opener(Protocol):
    trusted: str
    """Who is trusted besides the sites, as the end of a list."""

    assumed: str
    """What the guarantee must assume of the server and of the cipher."""

    def check(self, sealed: bytes, size: int) -> None:
        """Raise ValueError if this cannot be a sealed part with `size` entries."""

    def open(self, sealed: Sequence[bytes], size: int) -> Ints:
        """Return the sum of the parts."""


class Masker:
    """The `Sealer` of the site that holds `key`."""

    def __init__(self, roster: Roster, key: X25519PrivateKey) -> None:
        if public_text(key) not in roster.places:
            raise InputError("This key belongs to none of the sites in the agreement.")
        self.place = roster.places[public_text(key)]
        self._roster, self._key = roster, key
        self._secrets: dict[int, bytes] = {}

    def seal(self, part: Ints, context: bytes, nonces: Mapping[int, str]) -> bytes:
        masked = part.astype("<i8").view("<u8")
        for other in nonces.keys() - {self.place}:
            pair = json.dumps([(place, nonces[place]) for place in sorted((self.place, other))])
            info = hashlib.sha256(context).digest() + pair.encode()
            key = HKDF(hashes.SHA256(), 32, b"evenveil mask 1", info).derive(self._secret(other))
            stream = Cipher(algorithms.ChaCha20(key, bytes(16)), None).encryptor()
            mask = np.frombuffer(stream.update(bytes(masked.nbytes)), "<u8")
            masked = masked + mask if self.place < other else masked - mask
        return masked.tobytes()

    def _secret(self, other: int) -> bytes:
        if other not in self._secrets:
            public = X25519PublicKey.from_public_bytes(bytes.fromhex(self._roster.keys[other]))
            self._secrets[other] = self._key.exchange(public)
        return self._secrets[other]


class Unmasker:
    """The `Opener` of masked parts. It holds no secret."""

    trusted = ""
    assumed = (
        "The server may send anything, but can run no code at a site, as it can on a SuperNode "
        "without --isolation process, and cannot break X25519, HKDF or ChaCha20. Each key in the "
        "agreement is known only to the site that it names, and stays so: with the key and the "
        "run's messages, that site's parts can be unmasked at any later time."
    )

    def check(self, sealed: bytes, size: int) -> None:
        if len(sealed) != 8 * size:
            raise ValueError(f"it has {len(sealed):,} bytes in place of {8 * size:,}")

    def open(self, sealed: Sequence[bytes], size: int) -> Ints:
        total = np.zeros(size, dtype="<u8")
        for part in sealed:
            total += np.frombuffer(part, "<u8")
        return total.view("<i8")


def public_text(key: X25519PrivateKey) -> str:
    return key.public_key().public_bytes_raw().hex()


def new_keys(count: int) -> list[X25519PrivateKey]:
    return [X25519PrivateKey.generate() for _ in range(count)]


def write_key(path: PathLike, key: X25519PrivateKey) -> None:
    """Write a file that only its owner can read."""
    form = (serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8)
    try:
        write_new(path, key.private_bytes(*form, serialization.NoEncryption()), secret=True)
    except FileExistsError:
        raise InputError(
            f"{path} exists, and a key is never replaced. Choose another name."
        ) from None


def read_key(path: PathLike) -> X25519PrivateKey:
    with Path(path).open("rb") as file:
        try:
            key = serialization.load_pem_private_key(file.read(4096), None)
        except (ValueError, TypeError, UnsupportedAlgorithm):
            key = None
    if not isinstance(key, X25519PrivateKey):
        raise InputError(f"{path} is not a key made by evenveil federate key.")
    return key
