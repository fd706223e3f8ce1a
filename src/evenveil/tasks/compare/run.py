"""Fit every setting on every split."""

import re
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass

import numpy as np
from joblib import Parallel, cpu_count, delayed

from evenveil._base import InputError, Json, Mask, PathLike, Progress, Result, check_number
from evenveil.metrics.counts import known_groups
from evenveil.metrics.gaps import NOTIONS
from evenveil.privacy.sidecar import any_synthetic
from evenveil.scorecard.roles import ColumnRoles, ColumnSpec
from evenveil.tables.cells import identities
from evenveil.tables.groups import exact_attribute, exact_values, group_ids_of
from evenveil.tables.labels import positive_among
from evenveil.tables.schema import Reading, Schema
from evenveil.tables.table import Table
from evenveil.tasks.compare.checkpoint import Checkpoint, fingerprint
from evenveil.tasks.compare.grid import Grid
from evenveil.tasks.compare.summary import TEST_SHARE, conclude
from evenveil.tasks.model_files.overview import overview
from evenveil.tasks.train.data import audit_held_out, open_training
from evenveil.tasks.train.method import MethodConfig

_FEWEST_ROWS = 20
_SHORTFALL = re.compile("was not met|did not converge|infeasible")


@dataclass(frozen=True)
class Setting:
    """One thing to fit on every split. Its `name` keys its trials in a checkpoint."""

    name: str
    config: MethodConfig
    roles: ColumnRoles


def compare_file(
    path: PathLike,
    columns: ColumnSpec,
    grid: Grid,
    schema: Schema,
    checkpoint: PathLike | None,
    jobs: int | None,
    progress: Progress,
) -> Json:
    """Run every method of the grid, and sum the trials up."""
    configs = grid.configs()
    for config in configs:
        config.make(str(columns.positive), schema)
        if config.privacy is not None:
            config.privacy.charge("compare", schema)  # there is no ledger, but it checks the schema
    table, roles = open_comparison(path, columns, grid, schema, progress)
    settings = [Setting(_name(config), config, roles) for config in configs]
    where = (checkpoint, jobs, progress)
    trials, resumed = run_trials(path, table, roles, settings, grid, schema, *where)
    tested = [held_out(table, grid.person, repeat) for repeat in range(grid.repeats)]
    unseen = _unseen_groups(table, roles, tested)
    return {
        **conclude(configs, trials, grid, unseen, any_synthetic([path])),
        "target": roles.target,
        "positive": roles.positive,
        "sensitive": list(roles.sensitive),
        "rows": len(table),
        "resumed": resumed,
    }


def open_comparison(
    path: PathLike, columns: ColumnSpec, grid: Grid, schema: Schema, progress: Progress
) -> tuple[Table, ColumnRoles]:
    source, roles = open_training(path, columns, grid.person, schema)
    progress("Read the table", 0.0)
    table = source.read()
    if len(table) < _FEWEST_ROWS or not roles.features:
        raise InputError(f"A comparison needs at least {_FEWEST_ROWS} rows and one feature.")
    positive_among(exact_values(table[roles.target]), roles.positive, roles.target)
    return table, roles


def run_trials(
    path: PathLike,
    table: Table,
    roles: ColumnRoles,
    settings: Sequence[Setting],
    grid: Grid,
    schema: Schema,
    checkpoint: PathLike | None,
    jobs: int | None,
    progress: Progress,
) -> tuple[list[list[Json]], int]:
    """Run the trials that `checkpoint` lacks, in `jobs` processes.

    Return each setting's trials, and how many of all the checkpoint already held.
    """
    check_number("--jobs", 1 if jobs is None else jobs, 1)
    shared = [grid.notion, grid.delta, grid.person, grid.rows_per_person, grid.group_blind]
    parts = {name: getattr(roles, name) for name in ("features", "target", "positive", "sensitive")}
    done = Checkpoint(checkpoint, fingerprint(path, [parts, _declared(schema), shared]))
    splits = range(grid.repeats)
    wanted = {f"{s.name} split={split}": (s, split) for split in splits for s in settings}
    todo = {key: pair for key, pair in wanted.items() if key not in done.trials}
    tested = [held_out(table, grid.person, split) for split in splits]
    work = (
        delayed(_trial)(key, setting.config, table, tested[split], setting.roles, schema, grid)
        for key, (setting, split) in todo.items()
    )
    workers = max(min(jobs or cpu_count(), len(todo)), 1)
    for count, (key, trial) in enumerate(Parallel(workers, return_as="generator_unordered")(work)):
        done.add(key, trial)
        progress(f"Fit {count + 1:,} of {len(todo):,}", (count + 1) / len(todo))
    trials = [[done.trials[f"{s.name} split={split}"] for split in splits] for s in settings]
    return trials, len(wanted) - len(todo)


def _declared(schema: Schema) -> Json:
    """Describe a schema for a fingerprint, in which what was added since must not show if unset."""
    said = asdict(schema)
    del said["notation"]["edition"]
    for column in said["columns"]:
        del column["reason"]
    return (
        said if schema.reading != Reading() else {k: v for k, v in said.items() if k != "reading"}
    )


def held_out(table: Table, person: str | None, repeat: int) -> Mask:
    """Pick the test rows, which are the same for every setting. A person's rows stay together."""
    units = np.arange(len(table)) if person is None else identities(table[person]).codes + 1
    count = int(units.max()) + 1
    return np.random.default_rng(repeat).permutation(count)[units] < TEST_SHARE * count


def _unseen_groups(table: Table, roles: ColumnRoles, tested: Sequence[Mask]) -> list[str]:
    columns = [table[name] for name in roles.sensitive]
    attributes = list(map(exact_attribute, columns))
    group_ids = group_ids_of(attributes, columns, len(table))
    known = np.intersect1d(
        group_ids, known_groups([attribute.n_groups for attribute in attributes])
    )
    if all(np.isin(known, group_ids[rows]).all() for rows in tested):
        return []
    return ["Some groups are so small that a split has none of their rows to test on."]


def _evidence(audit: Result, grid: Grid) -> Json:
    """Keep what a verdict needs beside the gap itself."""
    gaps = [attribute["gaps"][grid.notion] for attribute in audit["attributes"]]
    ratios = [attribute["ratios"]["demographic_parity"] for attribute in audit["attributes"]]
    objections = [gap["reason"] for gap in gaps if "reason" in gap]
    objections += [objection for gap in gaps for objection in gap.get("objections", ())]
    return {
        "judged_at": grid.accepted,
        "least_gap": max(gap["low"] or 0.0 for gap in gaps),
        "ratio": min(1.0 if ratio["value"] is None else ratio["value"] for ratio in ratios),
        "most_ratio": min(1.0 if ratio["high"] is None else ratio["high"] for ratio in ratios),
        "objections": objections[:1],
    }


def _name(config: MethodConfig) -> str:
    epsilon = config.privacy.epsilon if config.privacy else None
    return f"{config.method.name} epsilon={epsilon} max_gap={config.max_gap}"


def _trial(
    key: str,
    config: MethodConfig,
    table: Table,
    tested: Mask,
    roles: ColumnRoles,
    schema: Schema,
    grid: Grid,
) -> tuple[str, Json]:
    start = time.process_time()
    try:
        model = config.make(str(roles.positive), schema)
        adapter = config.fit(model, table.rows(~tested), roles, schema)
        seconds = time.process_time() - start
        audit = audit_held_out(adapter, table.rows(tested), grid.person, grid.accepted)
    except InputError as error:
        return key, {"error": str(error)}
    overall = audit["overall"]
    gaps = {name: [a["gaps"][name]["value"] for a in audit["attributes"]] for name in NOTIONS}
    return key, {
        "accuracy": overall["accuracy"]["value"],
        "selection_rate": overall["selection_rate"]["value"],
        "majority": overall["majority_baseline"]["accuracy"],
        "seconds": seconds,
        **{n: max((g for g in found if g is not None), default=None) for n, found in gaps.items()},
        "evidence": _evidence(audit, grid),
        "notes": [n for n in overview(adapter.estimator)["notes"] if _SHORTFALL.search(n)],
    }
