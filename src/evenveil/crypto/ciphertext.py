"""An encrypted vector, with its depth and magnitude checked before each step."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from evenveil._base import InputError, Json, check_number, envelope
from evenveil.crypto.engine import Block, Engine, Parameters
from evenveil.crypto.plain import as_numbers, chunks, magnitude


class Key(Protocol):
    """What a ciphertext needs of its `PublicKey`."""

    fingerprint: str
    _engine: Engine

    @property
    def scheme(self) -> Parameters: ...
    def _bound(self, bound: Any) -> Any: ...
    def _check(self, scheme: Parameters, fingerprint: str) -> None: ...
    def _header(self) -> Json: ...


@dataclass(frozen=True, eq=False, repr=False)
class Ciphertext:
    """An encrypted vector of any length. Get one from a public key's `encrypt` or `read`.

    `+`, `-` and `*` work value by value, with a number, a plain vector or another ciphertext. A
    vector of one value stands for that value everywhere, as in numpy. `matrix @ c` and
    `c @ matrix` take a plain matrix or vector.

    `bound` is how far from zero a value can be, and `depth` how many levels are left. A step that
    could pass the scheme's `largest`, or needs a level that is not there, raises InputError
    before it computes. Under BFV and CKKS these steps use one level:

    - a product, unless it is with one whole number (under CKKS, one of an integer type);
    - a product with a matrix;
    - adding a one-value ciphertext to a longer one, which costs the short one alone a level.

    Paillier has no levels and no product of two ciphertexts. Packed, it can only add vectors of
    one length and multiply by a number. Gates has `&`, `|`, `^` and `~` in place of all these.
    `key` is the public key that it is under.
    """

    key: Key
    _blocks: tuple[Block, ...]
    _length: int
    bound: Any
    depth: int
    _sendable: bool = False

    __array_ufunc__ = None  # so that numpy leaves `array * ciphertext` to this class

    def __len__(self) -> int:
        return self._length

    def __add__(self, other: "Ciphertext | ArrayLike") -> "Ciphertext":
        engine = self._engine
        if isinstance(other, Ciphertext):
            length = self._meet(other)
            bound = self.key._bound(self.bound + other.bound)
            a, b = self._stretched(length), other._stretched(length)
            blocks = tuple(map(engine.add, a._blocks, b._blocks))
            return Ciphertext(self.key, blocks, length, bound, min(a.depth, b.depth))
        numbers = as_numbers(other, self.key.scheme)
        length = self._meet(numbers)
        bound = self.key._bound(self.bound + magnitude(numbers))
        a = self._stretched(length)
        plains = chunks(np.broadcast_to(numbers, length), engine)
        blocks = tuple(map(engine.add_plain, a._blocks, plains))
        return Ciphertext(self.key, blocks, length, bound, a.depth)

    __radd__ = __add__

    def __neg__(self) -> "Ciphertext":
        return self * -1

    def __sub__(self, other: "Ciphertext | ArrayLike") -> "Ciphertext":
        if isinstance(other, Ciphertext):
            return self + -other
        return self + -as_numbers(other, self.key.scheme)

    def __rsub__(self, other: ArrayLike) -> "Ciphertext":
        return -self + other

    def __mul__(self, other: "Ciphertext | ArrayLike") -> "Ciphertext":
        engine = self._engine
        if isinstance(other, Ciphertext):
            length = self._meet(other)
            depth = self._spend(min(self.depth, other.depth), min(engine.depth, 1))
            bound = self.key._bound(self.bound * other.bound)
            blocks = tuple(map(engine.multiply, self._repeated(length), other._repeated(length)))
            return Ciphertext(self.key, blocks, length, bound, depth)
        numbers = as_numbers(other, self.key.scheme)
        if isinstance(other, int | np.integer) or (self.key.scheme.whole and len(numbers) == 1):
            factor = int(other) if isinstance(other, int | np.integer) else numbers[0]
            bound = self.key._bound(self.bound * abs(factor))
            blocks = tuple(engine.scale(block, factor) for block in self._blocks)
            return Ciphertext(self.key, blocks, len(self), bound, self.depth)
        return weighted_sum([self], [numbers])

    __rmul__ = __mul__

    def __rmatmul__(self, matrix: ArrayLike) -> "Ciphertext":
        """Under BFV and CKKS this needs `rotations`, and time in proportion to rows + columns."""
        rows = as_numbers(np.atleast_2d(np.asarray(matrix, dtype=object)), self.key.scheme, 2)
        if rows.shape[1] != len(self):
            raise InputError(f"A matrix of shape {rows.shape} cannot meet {len(self)} values.")
        engine = self._engine
        bound = self.key._bound(self.bound * np.abs(rows).sum(axis=1).max())
        if len(self) == 1:
            return self.__mul__(rows[:, 0])
        if len(rows) == 1:
            return self.__mul__(rows[0])._summed(bound)
        depth = self._spend(self.depth, engine.plain_cost)
        blocks = tuple(engine.transform(self._blocks, rows))
        return Ciphertext(self.key, blocks, len(rows), bound, depth)

    def __matmul__(self, matrix: ArrayLike) -> "Ciphertext":
        return self.__rmatmul__(np.asarray(matrix, dtype=object).T)

    def __and__(self, other: "Ciphertext") -> "Ciphertext":
        return self._gate("AND", other)

    def __or__(self, other: "Ciphertext") -> "Ciphertext":
        return self._gate("OR", other)

    def __xor__(self, other: "Ciphertext") -> "Ciphertext":
        return self._gate("XOR", other)

    def __invert__(self) -> "Ciphertext":
        blocks = tuple(self._engine.gate("NOT", block) for block in self._blocks)
        return Ciphertext(self.key, blocks, len(self), 1, self.depth)

    def sum(self) -> "Ciphertext":
        """Return the sum of the values, as a vector of one. It uses no level.

        Under BFV and CKKS it needs `rotations`, and takes as long as a dozen products.
        """
        return self._summed(self.key._bound(self.bound * len(self)))

    def within(self, bound: float) -> "Ciphertext":
        """Return this with a tighter bound, which you know from the mathematics.

        The tracked bound is the worst case, and grows with every step of a loop. If yours is
        wrong, the checks for overflow are too.
        """
        return replace(self, bound=self.key._bound(min(bound, self.bound)))

    def reply(self, *, bound: float | None = None, blur: float | None = None) -> "Ciphertext":
        """Return the same values in a form that does not show how they were computed.

        The ciphertext is re-randomised, and its bound, which reflects the plain numbers that went
        into it, becomes `bound` or else the scheme's `largest`. Give a public `bound` if replies
        are to be added up. No level is left.

        - Paillier: the reply is distributed exactly as a new encryption.
        - BFV: its noise is drowned in noise 2^40 times larger (Gentry 2009). The noise of other
          replies that went into it is not, and can show which were added, subtracted or dropped.
        - CKKS: each value gets Gaussian noise of deviation `blur`, by default 2^(22 - precision).
          That covers the cipher's own noise, which depends on the computation, only as far as it
          exceeds it, so set it to the largest error that you can bear.
        - Gates: each bit is bootstrapped together with a new encryption of zero. Its noise is not
          flooded, so there is no proof that it hides the circuit.
        """
        stated = self.key._bound(self.key.scheme.largest if bound is None else bound)
        if stated < self.bound:
            raise InputError(f"The reply may reach {self.bound}, so its bound cannot be {stated}.")
        if blur is not None:
            if self.key.scheme.whole:
                raise InputError("blur is for CKKS. Whole numbers are returned exactly.")
            check_number("blur", blur, 0.0, 0.1)
        blocks = tuple(self._engine.reply(block, blur) for block in self._blocks)
        return Ciphertext(self.key, blocks, len(self), stated, 0, True)

    def _masked(self, deviation: float) -> tuple["Ciphertext", NDArray[Any]]:
        """Return a CKKS reply whose values are hidden from the key's holder, and what was added."""
        if self.bound > deviation:
            raise InputError(f"A mask of {deviation:g} cannot hide values up to {self.bound:g}.")
        blocks, masks = zip(*(self._engine.masked(b, deviation) for b in self._blocks), strict=True)
        hidden = Ciphertext(self.key, blocks, len(self), self.key._bound(10 * deviation), 0, True)
        return hidden, np.concatenate(masks)[: len(self)]

    def to_bytes(self) -> bytes:
        """Return bytes for `PublicKey.read`. A computed result goes through `reply` first."""
        if not self._sendable:
            return self.reply().to_bytes()
        header = {"length": len(self), "bound": self.bound, "depth": self.depth}
        parts = [self._engine.dump(block) for block in self._blocks]
        return envelope.seal("ciphertext", self.key._header() | header, parts)

    def __repr__(self) -> str:
        return f"<{len(self):,} values under key {self.key.fingerprint:.8}, depth {self.depth}>"

    @property
    def _engine(self) -> Engine:
        return self.key._engine

    def _meet(self, other: "Ciphertext | NDArray[Any]") -> int:
        """Return the length of a result, or refuse what cannot be combined with this."""
        if isinstance(other, Ciphertext):
            self.key._check(other.key.scheme, other.key.fingerprint)
        if len(self) != len(other) and 1 not in (len(self), len(other)):
            raise InputError(f"Vectors of {len(self)} and {len(other)} values cannot be combined.")
        return max(len(self), len(other))

    def _gate(self, name: str, other: "Ciphertext") -> "Ciphertext":
        if not isinstance(other, Ciphertext):
            raise InputError("A gate takes two ciphertexts. Encrypt the plain bits first.")
        length, gate = self._meet(other), functools.partial(self._engine.gate, name)
        blocks = tuple(map(gate, self._repeated(length), other._repeated(length)))
        return Ciphertext(self.key, blocks, length, 1, self.depth)

    def _spend(self, depth: int, levels: int) -> int:
        if depth < levels:
            raise InputError(
                f"This needs {levels} more level{'s' * (levels > 1)} of multiplication, and the "
                f"ciphertext has {depth} left. Make a key with more `depth` than {self.key.scheme}."
            )
        return depth - levels

    def _repeated(self, length: int) -> tuple[Block, ...]:
        """Return the blocks for a product with a vector of `length`, whose zeros end the result."""
        if length == len(self):
            return self._blocks
        if not self._engine.spreads:
            self._engine.cannot("spread one value over a vector", "Use packed=False.")
        return self._blocks * -(-length // self._engine.slots)

    def _stretched(self, length: int) -> "Ciphertext":
        return self if length == len(self) else self * np.ones(length)

    def _summed(self, bound: Any) -> "Ciphertext":
        if len(self) == 1:
            return self
        block = self._engine.total(functools.reduce(self._engine.add, self._blocks))
        return Ciphertext(self.key, (block,), 1, bound, self.depth)


def weighted_sum(terms: Sequence[Ciphertext], weights: Sequence[NDArray[Any]]) -> Ciphertext:
    """Return the sum of each term times its plain weights, for one level in all."""
    first = terms[0]
    longest = max(terms, key=len)
    length = max(len(longest), *map(len, weights))
    shape = np.empty(length)
    for term, weight in zip(terms, weights, strict=True):
        longest._meet(term)
        term._meet(shape)
        replace(first, _length=len(weight))._meet(shape)
    engine = first._engine
    depth = first._spend(min(term.depth for term in terms), engine.plain_cost)
    reach = sum(term.bound * np.abs(w) for term, w in zip(terms, weights, strict=True))
    bound = first.key._bound(np.max(reach))
    columns = []
    for term, weight in zip(terms, weights, strict=True):
        blocks = term._repeated(length)
        if len(weight) == 1 and len(term) == length:
            plains = weight.tolist() * len(blocks)
        else:
            plains = chunks(np.broadcast_to(weight, length), engine)
        columns.append(list(zip(blocks, plains, strict=True)))
    summed = tuple(engine.weigh(row) for row in zip(*columns, strict=True))
    return Ciphertext(first.key, summed, length, bound, depth)
