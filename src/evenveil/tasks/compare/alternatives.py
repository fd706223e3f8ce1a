"""Search for less discriminatory alternatives to a plain scorecard, and keep the record.

The baseline reads no group and enforces no fairness. Every alternative is fitted on the same splits
and compared with it split by split (after Black and others 2024). The figures are exact.
"""

import datetime
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from evenveil._base import InputError, Json, PathLike, Progress
from evenveil._base.version import __version__
from evenveil.catalogue import DEFAULT_METHOD, check_trainable
from evenveil.privacy.config import PrivacyConfig
from evenveil.privacy.guarantee import guarantee_json
from evenveil.privacy.sidecar import any_synthetic
from evenveil.scorecard.roles import ColumnSpec
from evenveil.tables.schema import Schema
from evenveil.tasks.audit import FORMAT
from evenveil.tasks.compare.checkpoint import fingerprint
from evenveil.tasks.compare.grid import MAX_FITS, Grid
from evenveil.tasks.compare.run import Setting, open_comparison, run_trials
from evenveil.tasks.compare.summary import EXACT, TEST_SHARE, interval
from evenveil.tasks.train.method import MethodConfig
from evenveil.thresholds.goal import check_share

BETTER, COSTLY, UNCLEAR, NO_BETTER, FAILED = (
    "less discriminatory",
    "fairer, at a cost",
    "unclear",
    "no fairer",
    "could not be fitted",
)
COMPARABLE = 0.01  # the most accuracy that an alternative may lose and still serve as well
MATERIAL = 0.01  # a smaller fall in the gap is not worth the name


@dataclass(frozen=True)
class Alternative:
    """What is changed from the baseline."""

    name: str
    fairness: str = "none"
    max_gap: float | None = None
    group_blind: bool = True
    drop: str | None = None


def search_alternatives(
    path: PathLike,
    columns: ColumnSpec,
    grid: Grid,
    select: float | None,
    schema: Schema,
    checkpoint: PathLike | None,
    jobs: int | None,
    progress: Progress,
) -> Json:
    """Return every alternative that was tried, the one to adopt if there is one, and the method."""
    check_share("select", select, 0.1)
    if grid.methods or len(set(grid.epsilons)) != 1:
        raise InputError("--alternatives varies one scorecard: give one --epsilon and no --method.")
    privacy = PrivacyConfig(grid.epsilons[0], grid.delta, grid.person, grid.rows_per_person)
    privacy.charge("compare", schema)  # there is no ledger, but it checks the schema
    table, roles = open_comparison(path, columns, grid, schema, progress)
    tried, method = list(_alternatives(roles.features, grid)), check_trainable(DEFAULT_METHOD)
    if len(tried) * grid.repeats > MAX_FITS:
        raise InputError(f"That is over the limit of {MAX_FITS:,} fits. Drop some columns.")
    settings = [
        Setting(
            f"{each.name} epsilon={privacy.epsilon} select={select}",
            MethodConfig(
                method, privacy, each.fairness, each.max_gap, each.group_blind, {"select": select}
            ),
            replace(roles, features=tuple(name for name in roles.features if name != each.drop)),
        )
        for each in tried
    ]
    trials, _ = run_trials(path, table, roles, settings, grid, schema, checkpoint, jobs, progress)
    for failure in (trial["error"] for trial in trials[0] if "error" in trial):
        raise InputError(f"The baseline could not be fitted. {failure}")
    found = [
        _entry(each, own, trials[0], grid.notion) for each, own in zip(tried, trials, strict=True)
    ]
    synthetic = any_synthetic([path])
    blind = [each for each in found if each["finding"] == BETTER and each["group_blind"]]
    return {
        "format": FORMAT,
        "kind": "alternatives",
        **guarantee_json(EXACT),
        "date": datetime.date.today().isoformat(),
        "version": __version__,
        "data": {"rows": len(table), "fingerprint": fingerprint(path, [])},
        "synthetic": synthetic,
        "target": roles.target,
        "positive": roles.positive,
        "sensitive": list(roles.sensitive),
        "features": list(roles.features),
        "fairness": grid.notion,
        "epsilon": privacy.epsilon,
        "select": select,
        "repeats": grid.repeats,
        "test_share": TEST_SHARE,
        "criteria": {"comparable_accuracy": COMPARABLE, "material_gap": MATERIAL},
        "baseline": {**found[0], "finding": "baseline"},
        "alternatives": found[1:],
        "recommendation": min(
            [] if synthetic else blind, key=lambda each: each["gap"]["value"], default=None
        ),
    }


def _alternatives(features: Sequence[str], grid: Grid) -> Iterator[Alternative]:
    yield Alternative("the baseline")
    if len(features) > 1:
        yield from (Alternative(f"without {name}", drop=name) for name in features)
    kinds = {True: "a group-blind penalty", False: "cut-offs by group"}
    for blind in (True,) if grid.group_blind else kinds:
        for gap in sorted(set(grid.tolerances)):
            aim = f"a tolerance of {gap:g}" if gap else "no tolerance"
            yield Alternative(f"{kinds[blind]}, {aim}", grid.notion, gap or None, blind)


def _entry(tried: Alternative, own: Sequence[Json], base: Sequence[Json], notion: str) -> Json:
    if any(trial.get(notion) is None for trial in (*own, *base)):
        errors = [trial["error"] for trial in own if "error" in trial]
        reason = errors[0] if errors else "A split has too few rows of a group to measure the gap."
        if tried.name == "the baseline":
            raise InputError(reason)
        return {**vars(tried), "finding": FAILED, "reason": reason}
    changes = {
        name: interval([new[key] - old[key] for new, old in zip(own, base, strict=True)], -1.0)
        for name, key in (("accuracy_change", "accuracy"), ("gap_change", notion))
    }
    return {
        **vars(tried),
        "accuracy": interval([trial["accuracy"] for trial in own]),
        "gap": interval([trial[notion] for trial in own]),
        "impact_ratio": float(np.mean([trial["evidence"]["ratio"] for trial in own])),
        "selection_rate": float(np.mean([trial["selection_rate"] for trial in own])),
        **changes,
        "finding": _finding(**changes),
    }


def _finding(accuracy_change: Json, gap_change: Json) -> str:
    if gap_change["value"] > -MATERIAL:
        return NO_BETTER
    if gap_change["high"] >= 0:
        return UNCLEAR
    return BETTER if accuracy_change["value"] >= -COMPARABLE else COSTLY
