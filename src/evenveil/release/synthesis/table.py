"""From a raw table to a private synthetic one."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from evenveil._base import (
    DEFAULT_DELTA,
    InputError,
    Ints,
    Progress,
    check_number,
    listing,
    require,
    silent,
)
from evenveil.privacy import allocation
from evenveil.privacy.accountant.gaussian import GaussianAccountant
from evenveil.privacy.config import PrivacyConfig
from evenveil.privacy.guarantee import NoGuarantee, guarantee_json
from evenveil.privacy.sidecar import Synthetic
from evenveil.release.levels import Levelled, cross, discover_levels
from evenveil.release.synthesis.marginals import from_marginals
from evenveil.release.synthesis.quality import quality
from evenveil.release.synthesis.repair import Guesser, repaired
from evenveil.tables.frames import as_table
from evenveil.tables.schema import Schema, as_schema
from evenveil.tables.table import Header, Receipt, Table

MAX_COLUMNS = 100
MAX_FAVOURED = 5_000
MAX_CELLS = 10**8
_FOREIGN = NoGuarantee(
    "generator",
    "The generator is not one of evenveil's, and was given the exact rows.",
    "Leave generator unset, or use evenveil.deep.GanGenerator.",
)


@dataclass(frozen=True)
class Wanted:
    """What to synthesise, as the user named it."""

    target: str | None = None
    sensitive: Sequence[str] = ()
    drop: Sequence[str] = ()
    rows: int | None = None
    repair: bool = False
    generator: Any = None


def synthesize(
    data: Any,
    *,
    epsilon: float,
    delta: float = DEFAULT_DELTA,
    target: str | None = None,
    sensitive: str | Sequence[str] = (),
    rows: int | None = None,
    repair: bool = False,
    generator: Any = None,
    schema: Any = None,
    person: str | None = None,
    rows_per_person: int = 1,
    ledger: Any = None,
    noise: Any = None,
    random_state: int | None = None,
) -> Synthetic:
    """Make a private synthetic table, with the columns and types of `data`. No schema is needed.

    Privacy argument. One budget pays for discovering the columns, for the generator's looks at
    their levels, and for the report. The rows are then drawn from released values alone.

    Parameters
    ----------
    target, sensitive
        Columns whose relations to the others matter most. They are synthesised like the rest.
    rows
        How many to make; by default about as many as were used.
    repair
        Change the fewest labels that give every group the same shares of `target`.
    generator
        By default, adaptively chosen marginals. See also `evenveil.deep.GanGenerator`.
    person
        The column of ids, to protect each person. It is left out of the result.
    """
    table = as_table(data, "data")
    groups = [sensitive] if isinstance(sensitive, str) else list(sensitive)
    privacy = PrivacyConfig(epsilon, delta, person, rows_per_person, ledger, noise)
    wanted = Wanted(target, groups, (), rows, repair, generator)
    return synthesized(
        table.header, lambda _: table, wanted, as_schema(schema), privacy, random_state
    )


def synthesized(
    header: Header,
    read: Callable[[Receipt | None], Table],
    wanted: Wanted,
    schema: Schema,
    privacy: PrivacyConfig,
    seed: int | None = None,
    progress: Progress = silent,
) -> Synthetic:
    """Check all that needs no row, charge the ledger, and only then `read`."""
    names, target, sensitive = _columns(header, wanted, schema, privacy)
    favoured, notes = [*sensitive, *([] if target is None else [target])], list[str]()
    budget, random = GaussianAccountant(privacy, "synthesize", schema), np.random.default_rng(seed)
    progress("Discover the columns", 0.0)
    source = budget.bound_contributions(read(budget.receipt))
    table = discover_levels(budget, source, names, schema, 0.08, notes.append, favoured)
    label = None if target is None else table.place(target)
    groups = [place for name in sensitive if (place := table.place(name)) is not None]
    _check_favoured(
        {name: table.sizes[p] for name in favoured if (p := table.place(name)) is not None}
    )

    rows = wanted.rows or int(np.clip(round(table.rows), 1, MAX_CELLS // len(names)))
    make = wanted.generator or from_marginals
    made = make(
        budget, table, label, groups, budget.left - allocation.QUALITY, rows, random, progress
    )
    if wanted.repair:
        made = _repair(table, made, label, groups, notes)
    progress("Compare with the real rows", 0.9)
    report = quality(budget, table, made, label, groups)

    columns = {name: pl.Series(name, [None] * rows, pl.String) for name in names}
    for column, levels in zip(table.columns, made, strict=True):
        places = column.bins_for(levels, random)
        columns[column.name] = column.cells(places, random)
    ours = str(getattr(make, "__module__", "")).startswith("evenveil.")
    promise = budget.guarantee(names) if ours else _FOREIGN
    said = {
        "format": 1,
        "kind": "synthetic",
        "rows": rows,
        "target": target,
        "sensitive": sensitive,
    }
    report = {
        **said,
        **guarantee_json(promise),
        "repaired": wanted.repair,
        **report,
        "notes": notes,
    }
    return Synthetic(pl.DataFrame(columns), promise, report)


def _columns(
    header: Header, wanted: Wanted, schema: Schema, privacy: PrivacyConfig
) -> tuple[list[str], str | None, list[str]]:
    if wanted.generator is None:
        require("mbi", "synth")
    gone = [*wanted.drop, *([] if privacy.person is None else [privacy.person])]
    gone += [name for name in schema.names if schema.column(name).type == "ignore"]
    names, sensitive = header.without(gone), list(map(header.find, wanted.sensitive))
    target = None if wanted.target is None else header.find(wanted.target)
    favoured = [*sensitive, *([] if target is None else [target])]
    if not set(favoured) <= set(names) or len(set(favoured)) < len(favoured):
        raise InputError("The target and sensitive columns must differ, and not be dropped or ids.")
    if not 0 < len(names) <= MAX_COLUMNS:
        raise InputError(
            f"From 1 to {MAX_COLUMNS} columns can be modelled, not {len(names):,}. Drop some, such "
            f"as {listing(names[MAX_COLUMNS:]) or 'none'}."
        )
    if wanted.rows is not None:
        check_number("rows", wanted.rows, 1, MAX_CELLS // len(names))
    if wanted.repair and not (target and sensitive):
        raise InputError("To repair the label, name the target and a sensitive column.")
    _check_favoured({name: len(schema.column(name).categories) or 2 for name in favoured})
    return names, target, sensitive


def _check_favoured(sizes: dict[str, int]) -> None:
    if (cells := math.prod(sizes.values())) > MAX_FAVOURED:
        raise InputError(
            f"The columns {listing(sizes)} have {cells:,} combinations, too many to model; "
            f"the limit is {MAX_FAVOURED:,}. Name fewer as sensitive, or merge their values."
        )


def _repair(
    table: Levelled, made: list[Ints], label: int | None, groups: list[int], notes: list[str]
) -> list[Ints]:
    if label is None or not groups:
        notes.append("Nothing was repaired: the target or the groups were lost in the noise.")
        return made
    features = [column for column in range(len(made)) if column not in (label, *groups)]
    chances = Guesser(made, label, features, table.sizes[label]).chances(made)
    labels = repaired(made[label], cross(made, table.sizes, groups)[0], chances)
    notes.append(f"The repair changed {np.mean(labels != made[label]):.1%} of the labels.")
    return [labels if column == label else codes for column, codes in enumerate(made)]
