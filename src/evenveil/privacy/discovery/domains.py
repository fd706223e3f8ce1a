"""Discover privately a table's domains: its size, its notation, its labels and its groups.

Privacy argument. Each step is a noisy histogram of a code that a row computes for itself.
A label or a group is named only through `Accountant.frequent`, or with no δ `common_values`, and so
is the way it is spelled: one row can change neither.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np
import polars as pl

from evenveil._base import InputError, Ints, Mask, refuse
from evenveil.privacy import allocation
from evenveil.privacy.accountant.base import Accountant
from evenveil.privacy.mechanisms.partition_selection import common_values
from evenveil.tables.cells import keys, keys_of, spellings
from evenveil.tables.condition import CONDITIONS, conditions
from evenveil.tables.groups import MAX_GROUPS, Attribute, in_order
from evenveil.tables.io.source import SAY_ENCODING
from evenveil.tables.notation import Notation
from evenveil.tables.schema import Schema
from evenveil.tables.table import Table
from evenveil.tables.votes import settle, votes

MAX_INTERSECTIONS = 400
"""The most intersections of groups in a noisy table, counting unknowns but no pools."""
_MISSED = 0.1  # of the rows; labels that miss more were guessed wrongly
_SMALLEST_NAMED = 200
"""Naming aims at groups of one row in so many, and in a large table at groups of so many rows."""
Found = dict[str, dict[str, float]]
"""The named values of some columns with their noisy counts, commonest first."""

_VOTERS = 20  # the notation should show if one row in so many shows it
_FLOOR = 20_000  # a value that fewer than one row in so many holds is never named
_LIKELY = 4  # deviations, which noise alone reaches once in 30,000 counts
_CLEAR = 6  # deviations, which noise alone reaches once in a billion counts
_MUCH_NOISE = 1e3  # a deviation at which rounding does not matter
_MOST_MISSHAPEN, _HOPELESS = 0.05, 100  # for each usable row
_MISSHAPEN = (
    "they are blank, have too many cells or leave a quote open. Put quotes around any cell that "
    "holds the separator. If cells run over several lines, set multiline = true in a schema."
)

DOMAINS = "Find the labels and groups"


def count_rows(
    budget: Accountant,
    table: Table,
    usable: Mask | None = None,
    note: Callable[[str], None] = lambda _: None,
    why: str = "",
) -> float:
    """Estimate the number of `usable` rows. If many others are left out, say so and `why`."""
    return count_conditions(budget, conditions(table, usable), note, why)


def count_conditions(
    budget: Accountant, codes: Ints, note: Callable[[str], None], why: str
) -> float:
    """Do as `count_rows`, and stop if clearly many rows could not be read."""
    noisy = budget.histograms("Count the rows", allocation.ROWS, [(codes, len(CONDITIONS))])
    unusable, rows, undecodable, misshapen = noisy.arrays[0]
    clear = budget.margin(noisy.sigma, _CLEAR)
    if undecodable > clear:
        raise InputError(
            f"About {undecodable:,.0f} rows hold bytes that are not text. {SAY_ENCODING}"
        )
    if misshapen > max(clear, _MOST_MISSHAPEN * rows):
        raise InputError(f"About {misshapen:,.0f} rows cannot be read: {_MISSHAPEN}")
    if unusable > clear + _HOPELESS * max(rows, noisy.sigma):
        raise InputError(f"Nearly all rows would be left out: {why}.")
    for count, reason in ((unusable, f"{why}."), (misshapen, _MISSHAPEN)):
        if count > clear:
            note(f"About {count:,.0f} rows were left out: {reason}")
    return max(float(rows), noisy.sigma, 1.0)


def discover_notation(
    budget: Accountant, table: Table, names: Sequence[str], known: Notation, rows: float
) -> Notation:
    """Let the rows vote on the decimal mark and the order of day and month."""
    if known.decimal and known.dates:
        return known
    return elect_notation(budget, votes(table, names), known, rows)


def elect_notation(
    budget: Accountant, cast: Sequence[Ints], known: Notation, rows: float
) -> Notation:
    """Count the two `votes` that each row has `cast`. Stop if clearly many are ambiguous."""
    tails = budget.margin(_MUCH_NOISE, _CLEAR) / (_MUCH_NOISE * _CLEAR)  # Laplace's are longer
    share = _share_to_see(budget, rows / _VOTERS / tails, 2, *allocation.NOTATION)
    ballots = [(ballot, 4) for ballot in cast]
    noisy = budget.histograms("Learn how numbers and dates are written", share, ballots)
    tallies = [tally.astype(np.int64) for tally in noisy.arrays]
    return settle(tallies, budget.margin(noisy.sigma, _CLEAR), known, refuse)


def discover_domains(
    budget: Accountant,
    table: Table,
    labels: Sequence[str],
    sensitive: Sequence[str],
    schema: Schema,
    rows: float,
    most_share: float,
    naming: float = allocation.DELTA_DOMAINS,
) -> tuple[list[list[str]], list[Attribute]]:
    """Return the values of each column of `labels`, and the groups of each `sensitive` one.

    What the schema lists costs nothing. If there are too many intersections, the smallest
    discovered groups lose their names. `naming` is the part of the δ for names to spend.
    """
    found = discover_values(budget, table, [*labels, *sensitive], schema, rows, most_share, naming)
    return domains_of(labels, sensitive, schema, found)


def discover_values(
    budget: Accountant,
    table: Table,
    names: Sequence[str],
    schema: Schema,
    rows: float,
    most_share: float,
    naming: float = allocation.DELTA_DOMAINS,
) -> Found:
    """Name the common values of each of these columns whose values the schema does not list."""
    unknown = [name for name in names if not schema.column(name).categories]
    seen = frequent_values(budget, [table[name] for name in unknown], rows, most_share, naming)
    return dict(zip(unknown, seen, strict=True))


def in_full(attributes: Sequence[Attribute], found: Found) -> list[Attribute]:
    """Return the columns that lost names to the limit on intersections, with all their groups."""
    return [
        Attribute(attribute.column, in_order(list(found[attribute.column])[:MAX_GROUPS]))
        for attribute in attributes
        if len(found.get(attribute.column, ())) > len(attribute.named)
    ]


def domains_of(
    labels: Sequence[str], sensitive: Sequence[str], schema: Schema, found: Found
) -> tuple[list[list[str]], list[Attribute]]:
    """Join what the schema lists to the values `found` in the other columns, with their counts."""
    listed = {name: schema.column(name).categories for name in [*labels, *sensitive]}
    found = {name: dict(values) for name, values in found.items()}
    pools = [found[name] for name in sensitive if name in found]
    while (
        any(pools)
        and math.prod(len(listed[n] or found[n]) + 1 for n in sensitive) > MAX_INTERSECTIONS
    ):
        widest = max(pools, key=len)
        del widest[min(widest, key=widest.__getitem__)]
    return [list(listed[name] or found[name]) for name in labels], [
        Attribute(name, listed[name] or in_order(list(found[name]))) for name in sensitive
    ]


def check_labels_cover(
    budget: Accountant, column: pl.Series, found: Sequence[str], labels: Sequence[str], rows: float
) -> None:
    """Stop if `labels` were guessed for want of any `found`, and clearly miss many rows.

    A column of amounts has no value that can be named, and would be learned as all negative.
    """
    if len(found) > 1:
        return
    other = keys(column).positions(keys_of(labels)) == len(labels)
    noisy = budget.histograms(DOMAINS, allocation.LABEL_COVER, [(np.where(other, 0, -1), 1)])
    if noisy.arrays[0][0] > _MISSED * rows + budget.margin(noisy.sigma, _LIKELY):
        raise InputError(
            f"{column.name!r} holds many values that are too rare to be labels. Are they amounts? "
            "Those need a regressor. For labels, name the positive one with pos_label=."
        )


def check_declared_groups(sensitive: Sequence[str], schema: Schema) -> None:
    """Refuse, from public facts alone, more intersections than a noisy table may have."""
    n_groups = math.prod((len(schema.column(name).categories) or 1) + 1 for name in sensitive)
    if n_groups > MAX_INTERSECTIONS:
        raise InputError(
            f"The sensitive columns have at least {n_groups:,} intersections, counting unknowns; "
            f"the limit under privacy is {MAX_INTERSECTIONS}. Use fewer columns or merge some "
            "groups."
        )


def frequent_values(
    budget: Accountant, columns: Sequence[pl.Series], rows: float, most_share: float, naming: float
) -> list[dict[str, float]]:
    """Name the values that many rows hold, each with its noisy count, commonest first.

    A value is given as most rows spell it, or in lower case if too few agree on a spelling.
    """
    if not columns:
        return []
    if not budget.has_delta:
        return common_values(budget, DOMAINS, columns, rows, most_share)
    floor = 1 + int(rows / _FLOOR)
    readings = [
        budget.align_codes(read(column), floor) for column in columns for read in (keys, spellings)
    ]
    smallest = min(rows / _SMALLEST_NAMED, _SMALLEST_NAMED)
    share = _share_to_see(budget, smallest, len(readings), allocation.LEAST_NAMING, most_share)
    codes = [reading.codes for reading in readings]
    named = budget.select_partitions(DOMAINS, share, naming, codes, floor)
    ranked = [
        sorted(((reading.names[code], n) for code, n in found.items()), key=lambda v: (-v[1], v[0]))
        for reading, found in zip(readings, named.found, strict=True)
    ]
    values = []
    for by_key, by_spelling in zip(ranked[::2], ranked[1::2], strict=True):
        spelled = [name for name, _ in reversed(by_spelling)]
        spelling = dict(zip(keys_of(spelled), spelled, strict=True))
        counts = {key: dict(by_spelling)[name] for key, name in spelling.items()} | dict(by_key)
        order = sorted(counts, key=lambda key: (-counts[key], key))
        values.append({spelling.get(key, key): counts[key] for key in order})
    return values


def _share_to_see(
    budget: Accountant, rows: float, histograms: int, least: float, most: float
) -> float:
    """Return the share at which this many `rows` stand six standard deviations clear of noise."""
    return min(max(budget.share_for(rows / _CLEAR, histograms), least), most)
