"""What each scheme supplies: its parameters, and arithmetic on one block of slots."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, NoReturn

from evenveil._base import InputError

Block = Any
"""One ciphertext of the library underneath. An engine never changes one that it is given."""

Plain = Any
"""A list with a number for each of a block's first slots, or one number for every slot."""


class Parameters(ABC):
    """The public parameters of a cipher. Subclasses are frozen dataclasses."""

    name: ClassVar[str]
    whole: ClassVar[bool] = True
    """Whether it holds whole numbers exactly, and not real ones approximately."""

    largest: Any
    """No value, at any step, may be further from zero."""

    @abstractmethod
    def _generate(self) -> tuple[list[bytes], list[bytes]]:
        """Return the parts of a new public key, and of its secret key."""

    @abstractmethod
    def _engine(self, public: Sequence[bytes]) -> "Engine":
        """Open a public key."""


class Engine(ABC):
    """A public key at work. `Ciphertext` has checked lengths, depth and bounds before any call."""

    scheme: Parameters
    slots: int
    depth: int = 0
    plain_cost: int = 0
    """The levels that a product with plain numbers uses up."""
    spreads: bool = True
    """Whether a vector of one value fills every slot, and so can meet a longer one."""

    @abstractmethod
    def encrypt(self, plain: Plain) -> Block: ...

    @abstractmethod
    def opener(self, secret: Sequence[bytes]) -> Any:
        """Return the function that turns a block into the list of its slots."""

    @abstractmethod
    def add(self, a: Block, b: Block) -> Block: ...

    @abstractmethod
    def add_plain(self, a: Block, plain: Plain) -> Block: ...

    @abstractmethod
    def scale(self, a: Block, factor: int) -> Block:
        """Multiply by a whole number, at no cost in depth."""

    @abstractmethod
    def weigh(self, terms: Sequence[tuple[Block, Plain]]) -> Block:
        """Return the sum of the products, for `plain_cost` levels."""

    def multiply(self, a: Block, b: Block) -> Block:
        self.cannot("multiply two ciphertexts", "Use BFV or CKKS.")

    def gate(self, name: str, *bits: Block) -> Block:
        self.cannot("evaluate logic gates", "Use Gates.")

    @abstractmethod
    def total(self, a: Block) -> Block:
        """Return the sum of all slots, in every slot."""

    @abstractmethod
    def transform(self, blocks: Sequence[Block], matrix: Any) -> list[Block]:
        """Return `matrix` times the vector, for `plain_cost` levels."""

    @abstractmethod
    def reply(self, a: Block, blur: float | None) -> Block:
        """Return a block of the same values that hides how `a` was computed."""

    def masked(self, a: Block, deviation: float) -> tuple[Block, Any]:
        """Return a reply with Gaussian noise on all that it holds, and each slot's noise."""
        self.cannot("take a Gaussian mask", "Use CKKS.")

    @abstractmethod
    def dump(self, a: Block) -> bytes: ...

    @abstractmethod
    def load(self, content: bytes, depth: int) -> Block: ...

    def cannot(self, what: str, fix: str) -> NoReturn:
        raise InputError(f"{self.scheme} cannot {what}. {fix}")
