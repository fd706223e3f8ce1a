"""A decision that depends on the group, made wholly under fully homomorphic encryption."""

import functools
import math
import operator
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from evenveil._base import InputError, Mask, check_number, envelope, listing
from evenveil.crypto.gates import Gates
from evenveil.crypto.guarantee import EncryptionGuarantee
from evenveil.crypto.keys import PublicKey
from evenveil.crypto.plain import as_numbers
from evenveil.tables.cells import keys_of
from evenveil.tables.frames import as_column, spell_label
from evenveil.tables.groups import Attribute

_KIND = "query for a group rule"
_MOST_BITS = 32


def encrypt_query(
    public: PublicKey, X: ArrayLike, *, sensitive_features: Any, groups: Iterable[Any], bits: int
) -> bytes:
    """As the rows' owner, encrypt each row's features and group for an `EncryptedGroupRule`.

    `X` holds whole numbers from 0 to 2^`bits` - 1. `groups` and `bits` are those of the rule.
    `public` is the owner's public key.
    """
    names = _names(groups)
    columns = _bits_of(X, sensitive_features, names, bits)
    parts = [_checked(public).encrypt(column, bound=1).to_bytes() for column in columns]
    return envelope.seal(_KIND, {"groups": keys_of(names), "bits": bits}, parts)


@dataclass(frozen=True)
class EncryptedGroupRule:
    """Approves a row if its points reach its group's threshold, and sees none of the three.

    The rows' owner makes a `Gates` key and sends `encrypt_query`. `decide` adds up the points,
    picks the threshold and compares, all in bootstrapped gates, with no help from the owner. It
    returns one encrypted bit for each row. Each set bit of a weight costs about five gates for each
    bit of its feature.

    Parameters
    ----------
    weights
        Whole points for each unit of each feature.
    thresholds
        The least points that approve, for each group.
    pooled
        The threshold of a row whose group is blank or not among those.
    bits
        Each feature is a whole number from 0 to 2^`bits` - 1.
    """

    weights: Sequence[int]
    thresholds: Mapping[Any, float]
    pooled: float
    bits: int = 8

    guarantee: ClassVar[EncryptionGuarantee] = EncryptionGuarantee(
        "A group's threshold under encryption",
        "OpenFHE's bootstrapped gates at 128-bit security",
        (
            "The rows' owner learns the decisions, the groups' names and the features' number and "
            "size. The time that a reply takes hints at how many bits of the weights are set.",
            "The rule's owner learns the number of rows.",
        ),
        assumptions=(
            "Enough decisions on chosen rows give the rule away.",
            "Replies are re-randomised but not flooded, so it is not proved that their noise hides "
            "the rule.",
        ),
    )

    def __post_init__(self) -> None:
        check_number("bits", self.bits, 1, _MOST_BITS)
        as_numbers(self.weights, Gates())
        _names(self.thresholds)
        for threshold in (*self.thresholds.values(), self.pooled):
            check_number("Each threshold", threshold, -1e15, 1e15)

    def decide(self, public: PublicKey, query: bytes) -> bytes:
        """Return the decisions, as bytes for the owner's `public.read` and `decrypt`."""
        header, parts = envelope.unseal(query, _KIND)
        names, privacy = _names(self.thresholds), self._privacy()
        asked = header.get("groups"), header.get("bits"), len(parts)
        if asked != (keys_of(names), self.bits, len(privacy)):
            raise InputError(
                f"The query does not match the rule, which takes {len(self.weights)} features of "
                f"{self.bits} bits, and the groups {listing(names)} in that order."
            )
        wires = [_checked(public).read(part) for part in parts]
        return bytes(reaches(wires, privacy, math.ceil(self.pooled)).reply().to_bytes())

    def predict(self, X: ArrayLike, *, sensitive_features: Any) -> Mask:
        """Return the same decisions, from rows in the clear."""
        columns = _bits_of(X, sensitive_features, _names(self.thresholds), self.bits)
        if len(columns) != len(privacy := self._privacy()):
            raise InputError(f"The rule takes {len(self.weights)} features.")
        points = np.array(privacy, dtype=object) @ np.array(columns).astype(object)
        return np.asarray(points >= self.pooled, dtype=bool)

    def _privacy(self) -> list[int]:
        """Return the points of each bit. A group's bit moves the pooled threshold to its own."""
        weights = as_numbers(self.weights, Gates())
        shifts = [math.ceil(self.pooled) - math.ceil(own) for own in self.thresholds.values()]
        return [*(weight << k for weight in weights for k in range(self.bits)), *shifts]


def reaches(wires: Sequence[Any], points: Sequence[int], least: int) -> Any:
    """Return whether the points of the wires that are set add up to `least` or more.

    A wire is anything with `&`, `|`, `^` and `~`. With negative points moved to the wire's
    opposite, the sum lies in [0, 2^w), and adding 2^w - `least` carries into bit w just if it is
    enough. So bits of equal worth are added, column by column, and only the carries are kept.
    """
    most = sum(map(abs, points))
    least -= sum(min(point, 0) for point in points)
    if not 0 < least <= most:
        never = wires[0] ^ wires[0]
        return never if least > 0 else ~never
    signed = [(~w if p < 0 else w, abs(p)) for w, p in zip(wires, points, strict=True)]
    offset, carries = (1 << most.bit_length()) - least, list[Any]()
    for place in range(most.bit_length()):
        column = [*(wire for wire, point in signed if point >> place & 1), *carries]
        carries = _carries(column, bool(offset >> place & 1))
    return functools.reduce(operator.or_, carries)


def _carries(column: list[Any], plus_one: bool) -> list[Any]:
    carries = []
    if plus_one and column:  # a + 1 is ~a, and carries a
        carries.append(column[0])
        column[0] = ~column[0]
    while len(column) > 2:
        a, b, c, *column = column
        either = a ^ b
        carries.append((a & b) | (either & c))
        if column:
            column.append(either ^ c)
    return [*carries, column[0] & column[1]] if len(column) == 2 else carries


def _checked(public: PublicKey) -> PublicKey:
    if not isinstance(public, PublicKey) or public.scheme != Gates():
        raise InputError("This needs the public half of a key from evenveil.crypto.Gates.")
    return public


def _names(groups: Iterable[Any]) -> tuple[str, ...]:
    names = tuple(spell_label(group) or "" for group in groups)
    if not names or len(set(keys_of(names)) - {""}) < len(names):
        raise InputError("Name at least one group, with none blank or named twice.")
    return names


def _bits_of(X: ArrayLike, groups: Any, names: tuple[str, ...], bits: int) -> list[Mask]:
    """Return a column for each bit of each feature, lowest first, and then one for each group."""
    check_number("bits", bits, 1, _MOST_BITS)
    rows = as_numbers(X, Gates(), 2)
    if rows.min() < 0 or rows.max() >> bits:
        raise InputError(f"With {bits} bits, each feature must be from 0 to {2**bits - 1:,}.")
    group_ids = Attribute("group", names).place(as_column(groups, "sensitive_features"))
    if len(group_ids) != len(rows):
        raise InputError(f"X has {len(rows):,} rows, and sensitive_features {len(group_ids):,}.")
    digits = [column >> k & 1 == 1 for column in rows.astype(np.int64).T for k in range(bits)]
    return [*digits, *(group_ids == group_id for group_id in range(len(names)))]
