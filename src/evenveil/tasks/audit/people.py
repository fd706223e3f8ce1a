"""The exact parts of an audit that compare one row with another, or with what it might be."""

from collections.abc import Mapping, Sequence
from typing import TypedDict

import numpy as np

from evenveil._base import Floats, Ints, Json
from evenveil.metrics import individual, spatial
from evenveil.metrics.causal import Change
from evenveil.metrics.counterfactual import switched
from evenveil.metrics.law import local_law_144
from evenveil.tables.table import Table
from evenveil.tasks.audit.coding import Coded
from evenveil.tasks.audit.config import AuditConfig
from evenveil.tasks.audit.counters import ExactCounter
from evenveil.tasks.audit.decider import Decider
from evenveil.tasks.audit.findings import Findings, first_cut, groups_in

_NEIGHBOURS = 5


class Comparisons(TypedDict, total=False):
    individual: Json
    spatial: Json
    counterfactual: list[Json]
    flip: list[Json]


def compare_people(counter: ExactCounter, config: AuditConfig, coded: Coded) -> Comparisons:
    extras, result = config.extras, Comparisons()
    kept = np.flatnonzero(coded.seen.bins >= 0)
    table = counter.table.rows(kept)
    decisions = (coded.seen.bins[kept] >= first_cut(config)).astype(np.float64)
    outputs = counter.rows["score"][kept] if "score" in counter.rows else decisions
    if extras.similar:
        alike = Table.of([table[name] for name in extras.similar])
        points = individual.points_of(alike, counter.notation, standardise=True)
        broken = individual.violations(points, outputs, extras.distance, extras.lipschitz)
        agreement = None
        if not config.regression:
            agreement = individual.agreement(points, decisions, min(_NEIGHBOURS, len(points)))
        result["individual"] = {
            "columns": list(extras.similar),
            "lipschitz": _renumbered(broken, kept),
            "consistency": agreement,
        }
    if extras.locations or extras.region:
        result["spatial"] = _spatial(counter, config, coded, kept, outputs)
    if config.decider is not None and extras.causes:
        result["counterfactual"] = _switches(counter, config, config.decider, extras.causes)
    if config.decider is not None and extras.flip:
        result["flip"] = _switches(counter, config, config.decider, {})
    return result


def _renumbered(broken: Json, kept: Ints) -> Json:
    """Count rows as in the whole table."""
    for pair in broken["worst"]:
        pair["rows"] = kept[pair["rows"]].tolist()
    return broken


def _spatial(
    counter: ExactCounter, config: AuditConfig, coded: Coded, kept: Ints, outputs: Floats
) -> Json:
    extras, table, result = config.extras, counter.table.rows(kept), {}
    if extras.locations:
        places = Table.of([table[name] for name in extras.locations])
        points = spatial.coordinates(places, counter.notation)
        broken = spatial.over_the_map(points, outputs, extras.lipschitz)
        result["lipschitz"] = _renumbered(broken, kept)
    if extras.region:
        labels = coded.seen.labels[kept]
        result["calibration"] = spatial.by_region(table[extras.region], outputs, labels)
    return result


def _switches(
    counter: ExactCounter, config: AuditConfig, model: Decider, graph: Mapping[str, Sequence[str]]
) -> list[Json]:
    """Each row keeps its draw in the model's lottery, so that no change is mere chance."""
    table = counter.table
    own = table.frame.with_row_index("\0")["\0"] if config.ids is None else table[config.ids]
    wanted = config.positive_label in (None, model.labels[1])

    def outputs(changes: Mapping[str, Change]) -> Floats:
        changed = (change.applied_to(table[name]) for name, change in changes.items())
        world = Table(table.header, table.frame.with_columns(changed), table.separator)
        approved = model.outcomes(world, counter.notation, own, lambda _: None)[0]
        return np.asarray(approved == wanted, dtype=np.float64)

    causing = {table.header.find(name) for names in graph.values() for name in names}
    columns = [name for name in config.sensitive if name in causing or not graph]
    return [
        switched(outputs, table, name, graph, counter.notation)
        for name in columns or config.sensitive
    ]


def new_york_tables(counter: ExactCounter, coded: Coded, found: Findings) -> list[Json]:
    """Make the tables of Local Law 144, with scoring rates if there are scores."""
    tables = []
    for view in found.views:
        above = None
        if "score" in counter.rows:
            scores, groups, size = counter.rows["score"], groups_in(view, coded), len(view.grouping)
            higher, every = (
                np.bincount(part, minlength=size + 1)[:size].astype(np.float64)
                for part in (groups[scores > np.nanmedian(scores)], groups)
            )
            above = higher, every
        tables.append(local_law_144(view, above))
    return tables
