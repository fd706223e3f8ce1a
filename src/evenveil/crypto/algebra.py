"""Linear combinations and polynomials of ciphertexts, in as few levels as they can take."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.polynomial import Polynomial
from numpy.typing import ArrayLike

from evenveil._base import InputError
from evenveil.crypto.ciphertext import Ciphertext, weighted_sum
from evenveil.crypto.plain import as_numbers


def combine(ciphertexts: Sequence[Ciphertext], weights: Iterable[ArrayLike]) -> Ciphertext:
    """Return the sum of each ciphertext times its weight, a plain number or vector.

    It uses one level and no rotations. With a ciphertext for each column of a table, it scores
    every row at once. With one-value ciphertexts and the rows of an identity matrix, it gathers
    them into one vector. There is one of `weights` for each of `ciphertexts`.
    """
    listed = list(weights)
    if not ciphertexts or len(ciphertexts) != len(listed):
        raise InputError(f"{len(ciphertexts)} ciphertexts cannot take {len(listed)} weights.")
    scheme = ciphertexts[0].key.scheme
    return weighted_sum(ciphertexts, [as_numbers(weight, scheme) for weight in listed])


def polynomial(x: Ciphertext, coefficients: ArrayLike) -> Ciphertext:
    """Return c[0] + c[1]·x + c[2]·x² + …, value by value.

    Degree d uses at most ⌈log₂(d + 1)⌉ levels. Each power of x must stay within the scheme's
    `largest`, so under CKKS bring x near [-1, 1] first, which is also more accurate. `x` is a
    ciphertext, and c the plain `coefficients`.
    """
    numbers = as_numbers(coefficients, x.key.scheme).tolist()
    levels = (len(numbers) - 1).bit_length()
    if not x.key.scheme.whole:
        x._spend(x.depth, levels)
    squares = [x]
    for _ in range(levels - 1):
        squares.append(squares[-1] * squares[-1])
    result = _evaluate(numbers, squares)
    if not isinstance(result, Ciphertext):
        return x * 0 + result  # type: ignore[no-any-return]
    return result if x.key.scheme.whole else result.within(_peak(numbers, x.bound))


def _evaluate(numbers: list[Any], squares: list[Ciphertext]) -> Any:
    """Split as low(x) + x^(2^k)·high(x). A half that is constant stays a plain number."""
    if not any(numbers[1:]):
        return numbers[0]
    k = (len(numbers) - 1).bit_length() - 1
    low, high = _evaluate(numbers[: 1 << k], squares), _evaluate(numbers[1 << k :], squares)
    if not isinstance(high, Ciphertext) and high == 0:
        return low
    top = squares[k] * high
    return top if not isinstance(low, Ciphertext) and low == 0 else top + low


def _peak(numbers: list[float], bound: float) -> float:
    """Return the largest magnitude of the polynomial from -bound to bound."""
    curve = Polynomial(numbers).trim()
    places = np.clip([-bound, bound, *curve.deriv().roots().real], -bound, bound)
    return float(np.abs(curve(places)).max())
