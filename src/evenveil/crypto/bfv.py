"""BFV (Brakerski 2012; Fan and Vercauteren 2012): exact arithmetic on vectors of whole numbers."""

import functools
import math
import secrets
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from evenveil._base import InputError, check_number
from evenveil.crypto import lattice
from evenveil.crypto.engine import Block, Engine, Plain
from evenveil.crypto.keys import Scheme
from evenveil.crypto.lattice import WIDEST_PRIME, Lattice, seal

# Sizes of noise, in bits.
_FRESH = 10  # of a new encryption
_SWITCH = 14  # added by a rotation or a relinearisation
_ROOM = 24  # kept for sums and whole factors
_MARGIN = 40  # by which a reply's flood exceeds what it hides, over all coefficients together
_AFTER = 12  # kept for adding replies up


@dataclass(frozen=True)
class BFV(Scheme):
    """Somewhat homomorphic: sums and `depth` levels of products, exact on whole numbers.

    `largest` is how far from zero any value may be, at any step; a smaller one allows more depth
    in a smaller ring. `rotations` adds the keys for `sum` and matrix products, which are most of a
    public key's size and of the time to make it.

    The ring is the smallest that is 128-bit secure and has room to flood a reply. With the default
    `largest` it has 8,192 slots at depth 1, 16,384 up to depth 6, and 32,768 up to depth 17.
    """

    depth: int = 1
    largest: int = 2**20
    rotations: bool = True

    name: ClassVar[str] = "bfv"

    def __post_init__(self) -> None:
        check_number("depth", self.depth, 1, 30)
        check_number("largest", self.largest, 1, 2**55)
        object.__setattr__(self, "largest", int(self.largest))
        lattice.ring_for(self, self._primes)

    def _modulus(self, ring: int) -> int:
        """Return the first prime that holds every value and splits the ring into slots."""
        candidate = (self.largest // ring + 1) * 2 * ring + 1
        while not seal.Modulus(candidate).is_prime():
            candidate += 2 * ring
        return candidate

    def _primes(self, ring: int) -> list[int]:
        plain, size = self._modulus(ring).bit_length(), ring.bit_length() - 1
        noise = _SWITCH + self.depth * (plain + size + 2) + _ROOM
        needed = noise + _MARGIN + size + _AFTER + plain
        pieces = -(-needed // (WIDEST_PRIME - 1))
        return [-(-needed // pieces)] * (pieces + 1)

    def _context(self) -> Any:
        ring = lattice.ring_for(self, self._primes)
        modulus = seal.Modulus(self._modulus(ring))
        return lattice.context_for(seal.SCHEME_TYPE.BFV, ring, self._primes(ring), modulus)

    def _generate(self) -> tuple[list[bytes], list[bytes]]:
        return lattice.generate(self._context(), self.rotations, rows=2)

    def _engine(self, public: Sequence[bytes]) -> Engine:
        return _BFV(self, public)


class _Noisy(NamedTuple):
    cipher: Any
    noise: int
    """A bound on the noise, by the usual heuristic for products of random polynomials."""
    flooded: bool = False


class _BFV(Lattice):
    def __init__(self, scheme: BFV, public: Sequence[bytes]) -> None:
        super().__init__(scheme, scheme._context(), public)
        self.depth, self.slots = scheme.depth, self.ring
        self.encoder = seal.BatchEncoder(self.context)
        parameters = self.context.first_context_data().parms()
        self.primes = [prime.value() for prime in parameters.coeff_modulus()]
        self.modulus = scheme._modulus(self.ring)
        self.capacity = math.prod(self.primes) // (2 * self.modulus)
        self.flood = self.capacity >> (_AFTER - 1)

    def encrypt(self, plain: Plain) -> Block:
        block = seal.Ciphertext()
        self.encryptor.encrypt(self._encode(plain), block)
        return _Noisy(block, 1 << _FRESH)

    def opener(self, secret: Sequence[bytes]) -> Callable[[Block], list[int]]:
        key = lattice.load(seal.SecretKey, self.context, secret[0])
        decryptor = seal.Decryptor(self.context, key)

        def open_block(block: Block) -> list[int]:
            if decryptor.invariant_noise_budget(block.cipher) == 0:
                raise InputError(
                    "The ciphertext does not decrypt: it was altered, or is all noise."
                )
            plain = seal.Plaintext()
            decryptor.decrypt(block.cipher, plain)
            values: list[int] = self.encoder.decode_int64(plain)
            return values

        return open_block

    def add(self, a: Block, b: Block) -> Block:
        return self._step(a.noise + b.noise, a.flooded or b.flooded, "add", a.cipher, b.cipher)

    def add_plain(self, a: Block, plain: Plain) -> Block:
        return self._step(a.noise + 1, a.flooded, "add_plain", a.cipher, self._encode(plain))

    def scale(self, a: Block, factor: int) -> Block:
        size = abs(factor) % self.modulus
        if size == 0:
            return self.encrypt(0)
        if a.flooded and size > 1:
            self.cannot("multiply a reply", "Its noise would show the factor. Multiply first.")
        constant = seal.Plaintext(f"{size:X}")
        b = self._step(a.noise * size, a.flooded, "multiply_plain", a.cipher, constant)
        return b if factor > 0 else self._step(b.noise, b.flooded, "negate", b.cipher)

    def weigh(self, terms: Sequence[tuple[Block, Plain]]) -> Block:
        return functools.reduce(self.add, (self._times(block, plain) for block, plain in terms))

    def multiply(self, a: Block, b: Block) -> Block:
        noise = self._fitting(2 * (a.noise + b.noise) * self.modulus * self.ring, False)
        return _Noisy(self.product(a.cipher, b.cipher), noise)

    def permute(self, a: Block, element: int) -> Block:
        noise = self._fitting(a.noise + (1 << _SWITCH), a.flooded)
        return _Noisy(self.permuted(a.cipher, element), noise, a.flooded)

    def reply(self, a: Block, blur: float | None) -> Block:
        """Add an encryption of zero whose noise is uniform, and far above any that `a` can have.

        Each coefficient's distribution moves by at most noise / flood, so `_fitting` keeps the
        whole block's noise within a statistical distance of 2^-40 of the flood alone. The rest of
        the block is hidden by the new encryption, and so under ring-LWE, not statistically.
        """
        noise = [secrets.randbelow(2 * self.flood) - self.flood for _ in range(self.ring)]
        flood = self.run("add", self.zero_like(a.cipher), self._bare(noise))
        result = self.add(a, _Noisy(flood, self.flood, True))
        return result if a.flooded else result._replace(noise=self.flood + (self.flood >> 10))

    def dump(self, a: Block) -> bytes:
        return b"%x %d " % (a.noise, a.flooded) + lattice.dump(a.cipher)

    def load(self, content: bytes, depth: int) -> Block:
        noise, flooded, rest = content.split(b" ", 2)
        block = self.read(rest, self.context.first_parms_id())
        if block.is_ntt_form():
            raise ValueError("the block is in the wrong form")
        return _Noisy(block, max(int(noise, 16), 1 << _FRESH), flooded == b"1" and depth == 0)

    def _encode(self, plain: Plain) -> Any:
        values = plain if isinstance(plain, list) else [plain] * self.slots
        encoded = seal.Plaintext()
        self.encoder.encode([value % self.modulus for value in values], encoded)
        return encoded

    def _times(self, a: Block, plain: Plain) -> Block:
        if not isinstance(plain, list):
            return self.scale(a, plain)
        if not any(value % self.modulus for value in plain):
            return self.encrypt(0)
        noise = a.noise * self.modulus * self.ring // 2
        return self._step(noise, a.flooded, "multiply_plain", a.cipher, self._encode(plain))

    def _step(self, noise: int, flooded: bool, operation: str, *operands: Any) -> Block:
        self._fitting(noise, flooded)
        return _Noisy(self.run(operation, *operands), noise, flooded)

    def _fitting(self, noise: int, flooded: bool) -> int:
        if noise > (self.capacity // 2 if flooded else (self.flood // self.ring) >> _MARGIN):
            self.cannot("hold the noise of so many steps", "Make a key with more `depth`.")
        return noise

    def _bare(self, coefficients: Sequence[int]) -> Any:
        """Return the ciphertext (e, 0), in SEAL's stored form: the bindings cannot write to one."""
        words = np.zeros((2, len(self.primes), self.ring), "<u8")
        words[0] = [[value % prime for value in coefficients] for prime in self.primes]

        version = lattice.dump(seal.Plaintext())[:5]

        def framed(body: bytes) -> bytes:
            return version + struct.pack("<3xQ", 16 + len(body)) + body

        level = self.context.first_parms_id()
        head = struct.pack("<4Q?3QdQ", *level, False, 2, self.ring, len(self.primes), 1.0, 1)
        content = framed(head + framed(struct.pack("<Q", words.size) + words.tobytes()))
        return lattice.load(seal.Ciphertext, self.context, content)
