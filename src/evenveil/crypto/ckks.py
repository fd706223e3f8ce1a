"""CKKS (Cheon, Kim, Kim and Song 2017): approximate arithmetic on vectors of real numbers."""

import math
import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy.special import ndtri

from evenveil._base import check_number
from evenveil.crypto import lattice
from evenveil.crypto.engine import Block, Engine, Plain
from evenveil.crypto.keys import Scheme
from evenveil.crypto.lattice import WIDEST_PRIME, Lattice, seal


@dataclass(frozen=True)
class CKKS(Scheme):
    """Somewhat homomorphic: sums and `depth` levels of products, on real numbers.

    `largest` is how far from zero any value may be, at any step. Each step adds an error of about
    2^(15 - `precision`), which later products magnify; plain factors are rounded to about
    2^-`precision`. `rotations` adds the keys for `sum` and matrix products, which are most of a
    public key's size and of the time to make it.

    The ring is the smallest that is 128-bit secure. With the other defaults it has 4,096 slots up
    to depth 2, 8,192 up to depth 7, and 16,384 up to depth 19; each is several times slower.
    """

    depth: int = 2
    largest: float = 2.0**18
    precision: int = 40
    rotations: bool = True

    name: ClassVar[str] = "ckks"
    whole: ClassVar[bool] = False

    def __post_init__(self) -> None:
        check_number("depth", self.depth, 1, 30)
        check_number("precision", self.precision, 30, 55)
        object.__setattr__(self, "largest", check_number("largest", self.largest, 1.0, 2.0**50))
        lattice.ring_for(self, lambda ring: self._primes())

    def _primes(self) -> list[int]:
        """Return the bits of the primes: those that hold a result, one a level, and SEAL's own."""
        base = self.precision + math.ceil(math.log2(self.largest)) + 2
        pieces = -(-base // WIDEST_PRIME)
        return [-(-base // pieces)] * pieces + [self.precision] * self.depth + [WIDEST_PRIME]

    def _context(self) -> Any:
        ring = lattice.ring_for(self, lambda ring: self._primes())
        return lattice.context_for(seal.SCHEME_TYPE.CKKS, ring, self._primes())

    def _generate(self) -> tuple[list[bytes], list[bytes]]:
        return lattice.generate(self._context(), self.rotations, rows=1)

    def _engine(self, public: Sequence[bytes]) -> Engine:
        return _CKKS(self, public)


class _CKKS(Lattice):
    """Every block at level l has exactly the scale s[l], where s[l]² / q[l] = s[l - 1].

    So a product lands on the next level's scale, and none is ever rounded to a power of two
    (after Kim, Papadimitriou and Polyakov 2022).
    """

    def __init__(self, scheme: CKKS, public: Sequence[bytes]) -> None:
        super().__init__(scheme, scheme._context(), public)
        self.depth, self.slots = scheme.depth, self.ring // 2
        self.encoder = seal.CKKSEncoder(self.context)
        self.blur = 2.0 ** (22 - scheme.precision)
        chain = [self.context.first_context_data()]
        while len(chain) <= self.depth:
            chain.insert(0, chain[0].next_context_data())
        self.levels = [data.parms_id() for data in chain]
        self.scales = [2.0**scheme.precision]
        for data in chain[1:]:
            prime = data.parms().coeff_modulus()[-1].value()
            self.scales.append(math.sqrt(self.scales[-1] * prime))

    def encrypt(self, plain: Plain) -> Block:
        block = seal.Ciphertext()
        self.encryptor.encrypt(self._encode(plain, self.depth), block)
        return block

    def opener(self, secret: Sequence[bytes]) -> Callable[[Block], list[float]]:
        key = lattice.load(seal.SecretKey, self.context, secret[0])
        decryptor = seal.Decryptor(self.context, key)

        def open_block(block: Block) -> list[float]:
            plain = seal.Plaintext()
            decryptor.decrypt(block, plain)
            values: list[float] = self.encoder.decode_double(plain)
            return values

        return open_block

    def add(self, a: Block, b: Block) -> Block:
        level = min(self._level(a), self._level(b))
        return self.run("add", self._lowered(a, level), self._lowered(b, level))

    def add_plain(self, a: Block, plain: Plain) -> Block:
        return self.run("add_plain", a, self._encode(plain, self._level(a)))

    def scale(self, a: Block, factor: int) -> Block:
        if factor == -1:
            return self.run("negate", a)
        return self.run("multiply_plain", a, self._encode(float(factor), self._level(a), 1.0))

    def weigh(self, terms: Sequence[tuple[Block, Plain]]) -> Block:
        return self._weigh(terms, min(self._level(block) for block, _ in terms))

    def multiply(self, a: Block, b: Block) -> Block:
        level = min(self._level(a), self._level(b))
        return self._rescaled(self.product(self._lowered(a, level), self._lowered(b, level)))

    def permute(self, a: Block, element: int) -> Block:
        return self.permuted(a, element)

    def reply(self, a: Block, blur: float | None) -> Block:
        return self._noised(a, self.blur if blur is None else blur)[0]

    def masked(self, a: Block, deviation: float) -> tuple[Block, Any]:
        # A large mask is encoded from doubles, so its low bits are zero. A smaller one covers them,
        # and the gaps between the first one's draws, which widen in its tails.
        a, coarse = self._noised(a, deviation)
        a, fine = self._noised(a, deviation * 2.0**-18)
        return a, coarse + fine

    def _noised(self, a: Block, deviation: float) -> tuple[Block, Any]:
        # Each slot also has an imaginary part, which holds nothing but the cipher's noise.
        draws = np.frombuffer(secrets.token_bytes(16 * self.slots), np.uint64) >> np.uint64(12)
        noise = (ndtri((draws + 0.5) / 2**52) * deviation).view(complex)
        mask = seal.Ciphertext()
        self.encryptor.encrypt(self._encode(noise.tolist(), 0), mask)
        return self.add(a, mask), noise.real

    def dump(self, a: Block) -> bytes:
        return lattice.dump(a)

    def load(self, content: bytes, depth: int) -> Block:
        block = self.read(content, self.levels[depth])
        if block.scale != self.scales[depth] or not block.is_ntt_form():
            raise ValueError("the block does not have its level's scale")
        return block

    def _level(self, a: Block) -> int:
        return self.levels.index(a.parms_id())

    def _encode(self, plain: Plain, level: int, scale: float | None = None) -> Any:
        encoded = seal.Plaintext()
        try:
            self.encoder.encode(plain, self.levels[level], scale or self.scales[level], encoded)
        except ValueError:
            self.cannot("hold a plain number this large", "Raise `largest`.")
        return encoded

    def _weigh(self, terms: Sequence[tuple[Block, Plain]], level: int) -> Block:
        """Multiply at `level`, whatever the levels of the blocks, and rescale once."""
        square, result = self.scales[level] ** 2, None
        for block, plain in terms:
            encoded = self._encode(plain, level, square / block.scale)
            if self._level(block) > level:
                block = self.run("mod_switch_to", block, self.levels[level])
            product = self.run("multiply_plain", block, encoded)
            product.scale = square
            result = product if result is None else self.run("add", result, product)
        return self._rescaled(result)

    def _rescaled(self, a: Block) -> Block:
        result = self.run("rescale_to_next", a)
        result.scale = self.scales[self._level(result)]
        return result

    def _lowered(self, a: Block, level: int) -> Block:
        return a if self._level(a) == level else self._weigh([(a, 1.0)], level + 1)
