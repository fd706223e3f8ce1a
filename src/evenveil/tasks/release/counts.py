"""Release the counts of a file."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from evenveil._base import Floats, InputError, Ints, Json, PathLike
from evenveil.privacy.accountant.pure import open_accountant
from evenveil.privacy.config import PrivacyConfig
from evenveil.privacy.discovery.domains import count_rows, discover_notation
from evenveil.privacy.guarantee import guarantee_json
from evenveil.release.levels import cross_counts
from evenveil.release.populations import (
    MAX_CELLS,
    NoisyCounts,
    mechanism_for,
    noisy_counts,
    read_counts,
    release_counts,
)
from evenveil.tables.bins import Bins
from evenveil.tables.cells import DATE, clean, keys_of
from evenveil.tables.groups import Attribute
from evenveil.tables.io.files import open_table
from evenveil.tables.io.writing import check_format, write_table
from evenveil.tables.notation import DECIMAL_MARKS, Notation
from evenveil.tables.numbers import numbers_in, only_numbers
from evenveil.tables.schema import Schema
from evenveil.tables.table import Table

_DRAWN = 400
_TOTAL = r"(?i)^\W*((grand|sub)\W?)?(totals?|sum|all|overall)\W*$"
_SIZES = (0, 1, 10, 100, 1_000, np.inf)


@dataclass(frozen=True)
class Counting:
    """Either `count` names a column of counts, or `by` says how to count the rows."""

    count: str | None
    keep: Sequence[str]
    by: Sequence[str]
    method: str
    whole: bool
    coefficients: int | None
    appearances: int | None


@dataclass(frozen=True)
class PublicBins:
    """Public bins of a column: its `values`, or else the intervals between its `edges`."""

    column: str
    values: tuple[str, ...]
    edges: Floats

    @classmethod
    def parse(cls, text: str) -> "PublicBins":
        column, _, rest = text.rpartition("=")
        if len(parts := rest.split(":")) == 3 and parts[2].isdecimal() and column:
            ends = clean(pl.Series(parts[:2]), Notation())
            if ends.values[0] < ends.values[1] < 1e300 and 0 < int(parts[2][:9]) <= MAX_CELLS:
                edges = np.linspace(max(ends.values[0], -1e300), ends.values[1], int(parts[2]) + 1)
                shown = Bins(column, "date" if ends.codes[0] == DATE else "number", np.empty(0))
                return cls(column, tuple(map(shown.show, edges[:-1].tolist())), edges)
        values = tuple(value.strip() for value in rest.split(","))
        if not column or ":" in rest or len({"", *keys_of(values)}) <= len(values):
            raise InputError(f"--by {text} must be COLUMN=LOW:HIGH:BINS or COLUMN=VALUE,VALUE,...")
        return cls(column, values, np.empty(0))

    def place(self, table: Table, notation: Notation) -> Ints:
        """Return each row's bin, or -1. The last interval holds its upper end."""
        if not len(self.edges):
            group_ids = Attribute(self.column, self.values).place(table[self.column])
            return np.where(group_ids < len(self.values), group_ids, -1)
        values = clean(table[self.column], notation).values
        inside = (values >= self.edges[0]) & (values <= self.edges[-1])
        return np.where(inside, np.searchsorted(self.edges[1:-1], values, "right"), -1)


def read_places(
    path: PathLike, count: str, others: Sequence[str], schema: Schema | None = None
) -> tuple[Ints, Table]:
    """Read a table that has a row for each place. How its counts are written is taken as public."""
    table = open_table(path, [count, *others], schema).read()
    table.check_copies_agree([count])
    for names in table.frame.select(pl.selectors.string()):
        if len(totals := names.str.contains(_TOTAL).arg_true()):
            raise InputError(
                f"Row {totals[0] + 1:,} of {names.name!r} seems to be a total, which would count "
                "people twice. Remove it, and add up the released counts instead."
            )
    return read_counts(_counts_in(table[count], schema.notation if schema else Notation())), table


def _counts_in(column: pl.Series, notation: Notation) -> Floats:
    """Read each cell by itself: with a vote on the decimal mark, one person could change them all.

    Counts are whole, so a mark before three digits groups thousands, unless those are always 000.
    """
    if notation.decimal or column.dtype != pl.String:
        return only_numbers(column, notation, "count", blanks=False)
    held = column.filter(column.str.contains("[1-9]"))
    if len(held) and held.str.contains(r"[.,]000\s*$").all():
        raise InputError(
            'Counts that all end in 000 can be read in two ways. State decimal = "." or "," in a '
            "schema."
        )
    values = np.fmax(*(numbers_in(column, Notation(mark)) for mark in DECIMAL_MARKS))
    only_numbers(column.set(pl.Series(~np.isnan(values)), "0"), notation, "count", blanks=False)
    return np.asarray(values)


def count_file(
    path: PathLike, out: PathLike, asked: Counting, schema: Schema, privacy: PrivacyConfig
) -> Json:
    """Write the noisy counts to `out`, and describe them."""
    check_format(out)
    if (asked.count is None) == (not asked.by):
        raise InputError("Give either --by to count the rows, or --count for a column of counts.")
    notes: list[str] = []
    if asked.by:
        released, cells = _of_rows(path, asked, schema, privacy, notes)
    else:
        released, cells = _of_places(path, asked, schema, privacy)
    values = released.counts.ravel()
    shown = values.astype(np.int64) if np.all(values == np.floor(values)) else values.round(3)
    write_table(cells.with_columns(pl.Series(_free_name(cells), shown)), out)
    return {
        "format": 1,
        "kind": "counts",
        **guarantee_json(released.guarantee),
        "method": asked.method,
        "notes": notes,
        "shape": list(released.counts.shape),
        "total": float(values.sum()),
        "negative": int(np.sum(values < 0)),
        "profile": [
            float(part.mean()) for part in np.array_split(values, min(len(values), _DRAWN))
        ],
        "bias": None if released.bias is None else _bias(values, released.bias.ravel()),
    }


def _of_places(
    path: PathLike, asked: Counting, schema: Schema, privacy: PrivacyConfig
) -> tuple[NoisyCounts, pl.DataFrame]:
    if privacy.person is not None:
        raise InputError("With --count there are no persons' rows, so --person cannot apply.")
    exact, table = read_places(path, str(asked.count), asked.keep, schema)
    kept = list(dict.fromkeys(map(table.header.find, asked.keep)))
    if set(kept) & set(table.header.copies(str(asked.count))):
        raise InputError("--keep would publish the exact counts.")
    released = release_counts(
        exact,
        epsilon=privacy.epsilon,
        delta=privacy.delta,
        method=asked.method,
        whole=asked.whole,
        coefficients=asked.coefficients,
        appearances=asked.appearances,
        ledger=privacy.ledger,
    )
    if kept and released.guarantee:
        said = (*released.guarantee.assumptions, f"These columns are public: {', '.join(kept)}.")
        released = replace(released, guarantee=replace(released.guarantee, assumptions=said))
    return released, table.frame[kept] if kept else pl.DataFrame({"row": range(1, len(exact) + 1)})


def _of_rows(
    path: PathLike, asked: Counting, schema: Schema, privacy: PrivacyConfig, notes: list[str]
) -> tuple[NoisyCounts, pl.DataFrame]:
    if asked.keep or asked.appearances is not None:
        raise InputError("--keep and --appearances go with --count. For rows, use --person.")
    axes = [PublicBins.parse(text) for text in asked.by]
    names, shape = [axis.column for axis in axes], tuple(len(axis.values) for axis in axes)
    mechanism = mechanism_for(
        asked.method, shape, asked.coefficients, 1 if asked.method == "fourier" else None
    )
    source = open_table(
        path, [*names, *([] if privacy.person is None else [privacy.person])], schema, private=True
    )
    if len(set(names := list(map(source.header.find, names)))) < len(names):
        raise InputError("Each --by must name another column.")
    budget = open_accountant(privacy, "release counts", schema)
    table, notation = budget.bound_contributions(source.read(budget.receipt)), schema.notation
    if not all(value.isascii() for axis in axes for value in axis.values):
        count_rows(budget, table)  # which stops if such values could not be decoded
    if measured := [axis.column for axis in axes if len(axis.edges)]:
        notation = discover_notation(budget, table, measured, notation, 1.0)
    exact = cross_counts([axis.place(table, notation) for axis in axes], shape, range(len(axes)))
    released = noisy_counts(budget, privacy, exact.reshape(shape), mechanism, asked.whole)
    cells = pl.DataFrame(
        list(itertools.product(*(axis.values for axis in axes))), names, orient="row"
    )
    return replace(released, guarantee=budget.guarantee(names)), cells


def _free_name(cells: pl.DataFrame) -> str:
    return next(
        name for n in itertools.count() if (name := "noisy_" * n + "count") not in cells.columns
    )


def _bias(values: Floats, bias: Floats) -> list[Json]:
    bands = (
        (low, high, (values >= low) & (values < high)) for low, high in itertools.pairwise(_SIZES)
    )
    return [
        {
            "from": low,
            "to": int(values[held].max()),
            "cells": int(held.sum()),
            "mean": float(bias[held].mean()),
        }
        for low, _, held in bands
        if held.any()
    ]
