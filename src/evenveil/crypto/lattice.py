"""What BFV and CKKS share: Microsoft SEAL, through TenSEAL's direct bindings.

TenSEAL's own vectors are not used. They wrap silently on overflow, take a scale to be a power of
two when it is not, and keep the secret key in the object that evaluators are given.
"""

import functools
import importlib
from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from evenveil._base import InputError, require
from evenveil.crypto.engine import Block, Engine, Parameters
from evenveil.crypto.worker import scratch

require("tenseal", "crypto")
seal: Any = importlib.import_module("tenseal.sealapi")

SECURITY = seal.SEC_LEVEL_TYPE.TC128
WIDEST_PRIME = 60


def ring_for(scheme: Parameters, bits: Callable[[int], Sequence[int]]) -> int:
    """Return the smallest ring that is 128-bit secure with primes of `bits(ring)`.

    The limits are those of the Homomorphic Encryption Standard (Albrecht and others 2018).
    """
    for ring in (8192, 16384, 32768):
        if sum(bits(ring)) <= seal.CoeffModulus.MaxBitCount(ring, SECURITY):
            return ring
    raise InputError(f"{scheme} is too much for 128-bit security. Lower `depth` or `largest`.")


def context_for(kind: Any, ring: int, bits: Sequence[int], plain_modulus: Any = None) -> Any:
    parameters = seal.EncryptionParameters(kind)
    parameters.set_poly_modulus_degree(ring)
    parameters.set_coeff_modulus(seal.CoeffModulus.Create(ring, list(bits)))
    if plain_modulus is not None:
        parameters.set_plain_modulus(plain_modulus)
    context = seal.SEALContext(parameters, True, SECURITY)
    if not context.parameters_set():
        raise InputError(f"These parameters cannot be used: {context.parameters_error_message()}.")
    return context


def dump(thing: Any) -> bytes:
    with scratch() as path:
        thing.save(str(path))
        return path.read_bytes()


def load(kind: Any, context: Any, content: bytes) -> Any:
    thing = kind()
    with scratch() as path:
        path.write_bytes(content)
        thing.load(context, str(path))
    return thing


def _element(ring: int, step: int) -> int:
    """Return the Galois element that moves slots `step` places to the left."""
    return pow(3, step, 2 * ring)


def generate(context: Any, rotations: bool, rows: int) -> tuple[list[bytes], list[bytes]]:
    """Return the parts of a public key (to encrypt, multiply and rotate), and the secret."""
    maker, public = seal.KeyGenerator(context), seal.PublicKey()
    maker.create_public_key(public)
    parts = [dump(public), dump(maker.create_relin_keys())]
    if rotations:
        ring = context.first_context_data().parms().poly_modulus_degree()
        elements = [_element(ring, 1 << k) for k in range(ring.bit_length() - 2)]
        parts.append(dump(maker.create_galois_keys(elements + [2 * ring - 1] * (rows - 1))))
    return parts, [dump(maker.secret_key())]


class Lattice(Engine):
    """Slots lie in rows of half the ring's size: one under CKKS, and two under BFV."""

    plain_cost = 1

    def __init__(self, scheme: Parameters, context: Any, public: Sequence[bytes]) -> None:
        self.scheme, self.context, self._public = scheme, context, public
        self.ring: int = context.first_context_data().parms().poly_modulus_degree()
        self.encryptor = seal.Encryptor(context, load(seal.PublicKey, context, public[0]))
        self.evaluator = seal.Evaluator(context)

    @functools.cached_property
    def _relin_keys(self) -> Any:
        return load(seal.RelinKeys, self.context, self._public[1])

    @functools.cached_property
    def _galois_keys(self) -> Any:
        if len(self._public) < 3:
            self.cannot("add up or move the values within a vector", "Use rotations=True.")
        return load(seal.GaloisKeys, self.context, self._public[2])

    def run(self, operation: str, a: Any, *others: Any) -> Any:
        """Return the result of one of SEAL's operations, as a new ciphertext."""
        result = seal.Ciphertext()
        try:
            getattr(self.evaluator, operation)(a, *others, result)
        except RuntimeError as error:
            if "transparent" not in str(error):
                raise
            # As in x - x or 0·x: SEAL has the result, but it is no longer hidden.
            self.evaluator.add_inplace(result, self.zero_like(result))
        return result

    def zero_like(self, a: Any) -> Any:
        zero = seal.Ciphertext()
        self.encryptor.encrypt_zero(a.parms_id(), zero)
        zero.scale = a.scale
        return zero

    def product(self, a: Any, b: Any) -> Any:
        return self.run("relinearize", self.run("multiply", a, b), self._relin_keys)

    def permuted(self, a: Any, element: int) -> Any:
        return self.run("apply_galois", a, element, self._galois_keys)

    def read(self, content: bytes, level: Any) -> Any:
        block = load(seal.Ciphertext, self.context, content)
        if block.size() != 2 or block.parms_id() != level:
            raise ValueError("the block is not at its stated level")
        return block

    @abstractmethod
    def permute(self, a: Block, element: int) -> Block: ...

    def rotate(self, a: Block, steps: int) -> Block:
        steps %= self.ring // 2
        for k in range(steps.bit_length()):
            if steps >> k & 1:
                a = self.permute(a, _element(self.ring, 1 << k))
        return a

    def total(self, a: Block) -> Block:
        for k in range(self.ring.bit_length() - 2):
            a = self.add(a, self.rotate(a, 1 << k))
        return self.add(a, self.permute(a, 2 * self.ring - 1)) if self.slots == self.ring else a

    def transform(self, blocks: Sequence[Block], matrix: Any) -> list[Block]:
        """Multiply by diagonals, in baby and giant steps (Halevi and Shoup 2018)."""
        (rows, columns), width = matrix.shape, self.ring // 2
        if max(rows, columns) > width:
            self.cannot(f"take a matrix of more than {width:,} rows or columns", "Use `combine`.")
        count = rows + columns - 1
        stride = 1 << (count.bit_length() // 2)
        babies = [self.rotate(blocks[0], 1 - rows)]
        while len(babies) < stride:
            babies.append(self.rotate(babies[-1], 1))
        result = None
        for giant in reversed(range(0, count, stride)):
            terms = []
            for baby in range(min(stride, count - giant)):
                offset = giant + baby + 1 - rows
                diagonal = np.diagonal(matrix, offset)
                slots = np.zeros(width, dtype=matrix.dtype)
                slots[(np.arange(len(diagonal)) + max(-offset, 0) + giant) % width] = diagonal
                terms.append((babies[baby], slots.tolist()))
            part = self.weigh(terms)
            result = part if result is None else self.add(part, self.rotate(result, stride))
        return [result]
