"""Paillier's (1999) additive cipher, with many values packed into each ciphertext."""

import functools
import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from evenveil._base import InputError, check_number, require
from evenveil.crypto.engine import Block, Engine, Plain
from evenveil.crypto.keys import Scheme

require("gmpy2", "crypto")
import gmpy2  # noqa: E402

_UNPACK = "Use packed=False, or BFV."


@dataclass(frozen=True)
class Paillier(Scheme):
    """Partially homomorphic: exact sums of whole numbers, and products with plain ones.

    `largest` is how far from zero any value or result may be. A smaller one packs more values
    into a ciphertext, 63 by default, and each costs one modular power to encrypt. With
    `packed=False` each value has its own ciphertext, which allows `sum`, plain vectors and plain
    matrices, and `largest` can be almost as long as the key.

    A modulus of 3,072 `bits` gives 128-bit security (NIST SP 800-57). One of 2,048 gives 112, and
    is for working with other programs.

    A block is the textbook ciphertext (1 + m·n)·rⁿ mod n², where m is the sum of value i times
    2^(i·w), modulo n, and w is one more than the bit length of `largest`.
    """

    largest: int = 2**47 - 1
    packed: bool = True
    bits: int = 3072

    name: ClassVar[str] = "paillier"

    def __post_init__(self) -> None:
        check_number("bits", self.bits, 2048, 8192)
        if type(self.largest) is not int or not 0 < self.largest < 2 ** (self.bits - 3):
            raise InputError(f"largest must be an int from 1 to below 2**{self.bits - 3}.")

    def __str__(self) -> str:
        size = self.largest if self.largest < 2**64 else f"about 2**{self.largest.bit_length()}"
        return f"Paillier(largest={size}, packed={self.packed}, bits={self.bits})"

    def _generate(self) -> tuple[list[bytes], list[bytes]]:
        p, q = _prime(self.bits // 2), _prime(self.bits - self.bits // 2)
        return [_bytes(p * q)], [_bytes(p), _bytes(q)]

    def _engine(self, public: Sequence[bytes]) -> Engine:
        return _Paillier(self, _number(public[0]))


def _prime(bits: int) -> Any:
    while True:  # The two top bits are set, so that a product of two has its full length.
        candidate = gmpy2.mpz(secrets.randbits(bits) | 3 << (bits - 2) | 1)
        if gmpy2.is_prime(candidate, 40):
            return candidate


def _bytes(number: Any) -> bytes:
    return int(number).to_bytes(-(-number.bit_length() // 8))


def _number(content: bytes) -> Any:
    return gmpy2.mpz(int.from_bytes(content))


class _Paillier(Engine):
    def __init__(self, scheme: Paillier, n: Any) -> None:
        if n.bit_length() != scheme.bits:
            raise ValueError("the modulus has the wrong length")
        self.scheme, self.n, self.square = scheme, n, n * n
        self.width = scheme.largest.bit_length() + 1
        self.slots = (scheme.bits - 2) // self.width if scheme.packed else 1
        self.spreads = self.slots == 1

    def encrypt(self, plain: Plain) -> Block:
        return self.reply(self.add_plain(1, plain), None)

    def opener(self, secret: Sequence[bytes]) -> Callable[[Block], list[int]]:
        p, q = map(_number, secret)
        if p * q != self.n:
            raise ValueError("the primes are not those of the modulus")
        half = 1 << (self.width - 1)
        offset = self._pack([half] * self.slots)  # makes every slot's digit positive

        def residue(block: Block, prime: Any, other: Any) -> Any:
            power = gmpy2.powmod_sec(block, prime - 1, prime * prime)
            return (power - 1) // prime * gmpy2.invert(-other, prime) % prime

        def open_block(block: Block) -> list[int]:
            low, high = residue(block, p, q), residue(block, q, p)
            packed = int((low + (high - low) * gmpy2.invert(p, q) % q * p + offset) % self.n)
            if packed >> (self.width * self.slots):
                raise InputError("The ciphertext does not decrypt: it was altered, or overflowed.")
            return [(packed >> (i * self.width)) % (2 * half) - half for i in range(self.slots)]

        return open_block

    def add(self, a: Block, b: Block) -> Block:
        return a * b % self.square

    def add_plain(self, a: Block, plain: Plain) -> Block:
        packed = self._pack(plain) if isinstance(plain, list) else plain
        return a * (1 + packed % self.n * self.n) % self.square

    def scale(self, a: Block, factor: int) -> Block:
        return gmpy2.powmod(a, factor, self.square)

    def weigh(self, terms: Sequence[tuple[Block, Plain]]) -> Block:
        if self.slots > 1 and any(isinstance(plain, list) for _, plain in terms):
            self.cannot("multiply packed values by different numbers", _UNPACK)
        products = (self.scale(a, p[0] if isinstance(p, list) else p) for a, p in terms)
        return functools.reduce(self.add, products)

    def total(self, a: Block) -> Block:
        if self.slots > 1:
            self.cannot("add up the values within a packed vector", _UNPACK)
        return a

    def transform(self, blocks: Sequence[Block], matrix: Any) -> list[Block]:
        if self.slots > 1:
            self.cannot("multiply packed values by a matrix", _UNPACK)
        return [self.weigh(list(zip(blocks, row, strict=True))) for row in matrix.tolist()]

    def reply(self, a: Block, blur: float | None) -> Block:
        r = 1 + secrets.randbelow(int(self.n) - 1)
        return a * gmpy2.powmod(r, self.n, self.square) % self.square

    def dump(self, a: Block) -> bytes:
        return int(a).to_bytes(-(-self.square.bit_length() // 8))

    def load(self, content: bytes, depth: int) -> Block:
        block = _number(content)
        if block >= self.square or gmpy2.gcd(block, self.n) != 1:
            raise ValueError("the block is no ciphertext")
        return block

    def _pack(self, values: Sequence[int]) -> int:
        return sum(value << (i * self.width) for i, value in enumerate(values))
