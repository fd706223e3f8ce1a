"""One parameter's gradient for each example, in whichever form is smallest."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

TINY = 1e-30  # keeps a square that underflows from hiding a factor that is huge
_ROUNDING = 1e-6  # of a Gram matrix, so that terms which cancel are not understated


@dataclass(slots=True)
class Dense:
    """`values[example]` is the gradient."""

    values: Any

    def factors(self) -> tuple[Any, ...]:
        """Return tensors whose examples' norms, multiplied, are the gradients' norms."""
        return (self.values if self.values.ndim <= 3 else self.values.flatten(1),)

    def add_to(self, total: Any, weights: Any) -> None:
        total.view(-1).addmv_(self.values.flatten(1).T, weights)

    def only(self, kept: Any) -> "Dense":
        return Dense(self.values[kept])

    def dense(self) -> "Dense":
        return self


@dataclass(slots=True)
class Outer:
    """The gradient is `left[example].T @ right[example]`, and is never formed (Goodfellow 2015;
    Li, Tramèr, Liang and Hashimoto 2022)."""

    left: Any
    right: Any

    def factors(self) -> tuple[Any, ...]:
        left, right = self.left, self.right
        if left.shape[1] == 1:
            return left, right
        return _rooted((left @ left.mT + TINY) * (right @ right.mT + TINY))

    def add_to(self, total: Any, weights: Any) -> None:
        left, right = self.left, self.right
        if left.shape[2] <= right.shape[2]:
            left = left * weights.view(-1, 1, 1)
        else:
            right = right * weights.view(-1, 1, 1)
        total.view(left.shape[2], -1).addmm_(left.flatten(0, 1).T, right.flatten(0, 1))

    def only(self, kept: Any) -> "Outer":
        return Outer(self.left[kept], self.right[kept])

    def dense(self) -> Dense:
        return Dense(self.left.mT @ self.right)

    def smallest(self) -> "Outer | Dense":
        (_, places, tall), wide = self.left.shape, self.right.shape[2]
        return self if places == 1 or places * (tall + wide) < tall * wide else self.dense()


@dataclass(slots=True)
class Lookup:
    """The gradient adds each of `right[example]` to the row that `ids[example]` names."""

    ids: Any
    right: Any
    rows: int

    def factors(self) -> tuple[Any, ...]:
        return _rooted((self.ids[:, :, None] == self.ids[:, None]) * (self.right @ self.right.mT))

    def add_to(self, total: Any, weights: Any) -> None:
        total.index_add_(0, self.ids.flatten(), (self.right * weights[:, None, None]).flatten(0, 1))

    def only(self, kept: Any) -> "Lookup":
        return Lookup(self.ids[kept], self.right[kept], self.rows)

    def outer(self) -> Outer:
        hot = self.right.new_zeros(*self.ids.shape, self.rows)
        return Outer(hot.scatter_(2, self.ids[..., None], 1.0), self.right)

    def dense(self) -> Dense:
        return self.outer().dense()


Piece = Dense | Outer | Lookup


def _rooted(products: Any) -> tuple[Any]:
    # By Cauchy-Schwarz, the sizes of all the terms add up to at most this.
    sizes = products.shape[1] * products.diagonal(0, 1, 2).sum(1)
    squares = products.sum((1, 2)).abs_() + _ROUNDING * sizes
    return (squares.sqrt_()[:, None],)


def joined(pieces: Sequence[Piece]) -> Piece:
    """Add up the uses of one parameter, so that the norm is that of their sum."""
    first = pieces[0]
    if len(pieces) == 1:
        return first.smallest() if isinstance(first, Outer) else first
    lookups = [piece for piece in pieces if isinstance(piece, Lookup)]
    if len(lookups) == len(pieces):
        ids, right = zip(*((piece.ids, piece.right) for piece in lookups), strict=True)
        return Lookup(torch.cat(ids, 1), torch.cat(right, 1), lookups[0].rows)
    outers = [p for p in pieces if isinstance(p, Outer)] + [p.outer() for p in lookups]
    if len(outers) == len(pieces):
        left, right = zip(*((piece.left, piece.right) for piece in outers), strict=True)
        return Outer(torch.cat(left, 1), torch.cat(right, 1)).smallest()
    return Dense(sum(piece.dense().values.flatten(1) for piece in pieces))
