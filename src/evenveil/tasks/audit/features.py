"""What the other columns of the table show: proxies, blanks, shift and the worst subgroups."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from evenveil._base import Json, Result, refuse
from evenveil.metrics import diagnosis
from evenveil.metrics.counts import Counts, Observations
from evenveil.metrics.levels import Levels, exact_bins
from evenveil.metrics.rates import BASE
from evenveil.metrics.subgroups import combinations, search
from evenveil.metrics.verdicts import gap_over
from evenveil.privacy import allocation
from evenveil.tables.cells import clean
from evenveil.tables.notation import Notation
from evenveil.tables.table import Table
from evenveil.tables.votes import exact_notation
from evenveil.tasks.audit.coding import Coded
from evenveil.tasks.audit.config import AuditConfig
from evenveil.tasks.audit.counters import ExactCounter, RowCounter
from evenveil.tasks.audit.findings import Findings, first_cut

_MOST_TABLES, _MOST_CELLS = 400, 100_000


def cross_features(counter: RowCounter, config: AuditConfig, coded: Coded) -> list[Counts]:
    """Cross each sensitive column with each feature and, if exact, the features with each other."""
    levels = counter.levels() if config.extras.features else []
    if not levels:
        return []
    seen = coded.seen
    places = np.unravel_index(seen.group_ids, [attribute.n_groups for attribute in seen.attributes])
    columns = [*map(Levels, seen.attributes, places), *levels]
    count = len(seen.attributes)
    chosen = [*itertools.product(range(count), range(count, len(columns)))]
    searched: list[tuple[int, ...]] = []
    if isinstance(counter, ExactCounter):
        searched = combinations([c.attribute.n_groups for c in columns], _MOST_TABLES, _MOST_CELLS)
    passed = 0 if coded.classes else seen.bins >= first_cut(config)
    decisions = np.where(seen.bins < 0, -1, passed)

    def crossed(axes: Sequence[int]) -> Observations:
        attributes = tuple(columns[axis].attribute for axis in axes)
        shape = [attribute.n_groups for attribute in attributes]
        group_ids = np.ravel_multi_index([columns[axis].codes for axis in axes], shape)
        return replace(
            seen, attributes=attributes, group_ids=group_ids, bins=decisions, bin_count=2
        )

    wanted = [axes for axes in dict.fromkeys([*chosen, *searched]) if max(axes) >= count]
    return counter.count_each(
        "Count by group and feature", allocation.AUDIT_FEATURES, map(crossed, wanted)
    )


def diagnose(config: AuditConfig, found: Findings, crossed: Sequence[Counts]) -> Json:
    """Report base rates and representation, and what the `crossed` tables add."""
    singles = found.views[: len(config.sensitive)]
    result: Json = {
        "base_rates": [
            {"columns": view.grouping.columns, "gap": _unjudged(gap_over([view], [BASE], 1.0))}
            for view in found.views
            if BASE in view.groups and config.target
        ],
        "representation": [
            diagnosis.representation(view, config.shares[name])
            for name, view in zip(config.sensitive, singles, strict=True)
            if name in config.shares
        ],
        "checklist": [{"stage": stage, "question": text} for stage, text in diagnosis.CHECKLIST],
    }
    if config.extras.features:
        roles = (([a.column in config.sensitive for a in t.attributes], t) for t in crossed)
        pairs = [table for role, table in roles if role == [True, False]]
        proxies = sorted(map(diagnosis.proxy, pairs), key=lambda proxy: -proxy["association"])
        blanks = (diagnosis.missingness(table, len(pairs)) for table in pairs)
        result |= {"proxies": proxies, "missingness": list(filter(None, blanks))}
    return result


def _unjudged(gap: Result) -> Json:
    return {
        key: value
        for key, value in gap.items()
        if key not in ("verdict", "rows_needed", "objections")
    }


def worst_subgroups(config: AuditConfig, counts: Counts, crossed: Sequence[Counts]) -> Json:
    """Search the sensitive columns' own `counts` and the `crossed` tables."""
    tables = [counts.over(axes) for axes in combinations(counts.shape, _MOST_TABLES, _MOST_CELLS)]
    if len(counts.shape) > 3:
        tables.append(counts)
    return search([*tables, *crossed], config.sensitive, config.target is not None)


def shift_columns(config: AuditConfig, training: Table) -> list[str]:
    names = [*config.sensitive, config.target, *config.extras.features]
    return [name for name in names if name and training.header.copies(name)]


def shifts(counter: ExactCounter, config: AuditConfig, training: Table) -> list[Json]:
    """Compare each column that both tables have, in bins cut from the training rows."""
    names = shift_columns(config, training)
    notation = exact_notation(training, names, Notation(), refuse, counter.notation)
    found = []
    for name in names:
        here, there = clean(counter.table[name], counter.notation), clean(training[name], notation)
        bins = exact_bins(name, there)
        counted = np.array(
            [np.bincount(bins.place(c), None, len(bins)) for c in (here, there)], float
        )
        found.append(diagnosis.shift(name, bins.labels(), counted[0], counted[1], len(names)))
    return sorted(found, key=lambda column: -column["distance"])
