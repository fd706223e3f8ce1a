"""Frequent patterns that single nobody out and show no discrimination. This is not private."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from evenveil._base import InputError, Mask, check_number, listing
from evenveil.tables.cells import keys_of
from evenveil.tables.frames import as_table, spell_label
from evenveil.tables.groups import exact_attribute
from evenveil.tables.table import Table

MAX_PATTERNS = 50_000
Item = tuple[str, str]
Supports = dict[frozenset[Item], int]


@dataclass(frozen=True)
class AnonymousPatterns:
    """`supports` maps each set of (column, value) to its adjusted count. There is no ε.

    No count that follows from them by inclusion and exclusion lies between 0 and `k`. That does not
    resist side knowledge, or a second release.
    """

    supports: Supports
    k: int

    @property
    def table(self) -> pl.DataFrame:
        named = [(" & ".join(map(": ".join, sorted(p))), n) for p, n in self.supports.items() if p]
        frame = pl.DataFrame(named, {"pattern": pl.String, "count": pl.Int64}, orient="row")
        return frame.sort("count", "pattern", descending=[True, False])


def anonymous_patterns(
    data: Any,
    *,
    k: int = 10,
    min_support: int = 100,
    max_length: int = 3,
    protected: tuple[str, Any] | None = None,
    denied: tuple[str, Any] | None = None,
    max_ratio: float = 1.25,
) -> AnonymousPatterns:
    """Mine the frequent patterns exactly, then raise counts as if by adding rows (Hajian,
    Domingo-Ferrer, Monreale, Pedreschi and Giannotti 2015).

    A pattern has up to `max_length` values and at least `min_support` rows. No count, or difference
    of counts, singles out fewer than `k` rows.

    Parameters
    ----------
    protected, denied
        A (column, value) each. In no published context is the protected group then denied
        `max_ratio` times as often as the others.
    """
    table = as_table(data, "data")
    check_number("k", k, 1)
    check_number("min_support", min_support, k)
    check_number("max_length", max_length, 1, 6)
    check_number("max_ratio", max_ratio, 1.001)
    if (protected is None) != (denied is None):
        raise InputError("Give both protected and denied, or neither.")
    items = _items(table)
    supports = _frequent(items, len(table), min_support, max_length)
    for whole in supports:
        for part in _subsets(whole):
            rest = list(_subsets(whole - part))
            if 0 < sum((-1) ** len(more) * supports[part | more] for more in rest) < k:
                _add(supports, part, k)
    if protected is not None and denied is not None:
        _level(supports, _find(table, items, protected), _find(table, items, denied), max_ratio, k)
    return AnonymousPatterns(supports, int(k))


def _items(table: Table) -> dict[Item, Mask]:
    items: dict[Item, Mask] = {}
    for column in table.frame:
        attribute = exact_attribute(column)
        group_ids = attribute.place(column)
        items |= {(column.name, group): group_ids == s for s, group in enumerate(attribute.groups)}
    return items


def _find(table: Table, items: dict[Item, Mask], wanted: tuple[str, Any]) -> Item:
    column, key = table.header.find(wanted[0]), keys_of([spell_label(wanted[1]) or ""])
    values = [value for name, value in items if name == column]
    if key[0] not in (known := keys_of(values)):
        raise InputError(f"{column!r} has no value {wanted[1]!r}, only {listing(values)}.")
    return column, values[known.index(key[0])]


def _frequent(items: dict[Item, Mask], rows: int, least: int, longest: int) -> Supports:
    supports: Supports = {frozenset(): rows}

    def extend(pattern: frozenset[Item], options: Sequence[tuple[Item, int]]) -> None:
        """An option is an item, and as bits the rows that hold both it and the pattern."""
        common = [(item, held) for item, held in options if held.bit_count() >= least]
        for place, (item, held) in enumerate(common):
            supports[pattern | {item}] = held.bit_count()
            if len(supports) > MAX_PATTERNS:
                raise InputError(f"There are over {MAX_PATTERNS:,} patterns. Raise min_support.")
            if len(pattern) + 1 < longest:
                extend(
                    pattern | {item}, [(more, held & bits) for more, bits in common[place + 1 :]]
                )

    extend(
        frozenset(), [(item, int.from_bytes(np.packbits(m).tobytes())) for item, m in items.items()]
    )
    return supports


def _subsets(pattern: frozenset[Item]) -> Iterator[frozenset[Item]]:
    ordered = sorted(pattern)
    return (
        frozenset(c) for n in range(len(ordered) + 1) for c in itertools.combinations(ordered, n)
    )


def _add(supports: Supports, pattern: frozenset[Item], rows: int) -> None:
    """Count more rows that hold just this pattern. At least k of them open no new channel."""
    for part in _subsets(pattern):
        supports[part] += rows


def _level(supports: Supports, group: Item, denial: Item, ratio: float, k: int) -> None:
    """Add rows of the group that were not denied. That only lowers the ratio in other contexts."""
    rules = [pattern - {group, denial} for pattern in supports if {group, denial} <= pattern]
    for context in sorted(rules, key=len, reverse=True):
        own, members = supports[context | {group, denial}], supports[context | {group}]
        if supports[context] == members:
            continue  # nobody to compare with
        if supports[context | {denial}] == own:
            _add(supports, context | {denial}, k)
        others, theirs = supports[context] - members, supports[context | {denial}] - own
        if (needed := math.floor(own * others / (ratio * theirs) - members) + 1) > 0:
            _add(supports, context | {group}, max(needed, k))
