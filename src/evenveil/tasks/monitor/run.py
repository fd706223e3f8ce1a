"""From a model and new rows to each period's drift, fairness and accuracy.

Privacy argument. That of `MonitoredRows` and `PeriodCounter`, which alone read the rows.
The rest is post-processing of their counts and of the model, which is taken as public.
"""

import statistics
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from evenveil._base import InputError, Json, PathLike, Result, listing
from evenveil.metrics.gaps import FAIL, INCONCLUSIVE, worst
from evenveil.metrics.rates import z_score
from evenveil.metrics.results import Summary
from evenveil.metrics.scope import LeftOut, Scope
from evenveil.metrics.summary import SYNTHETIC, on_synthetic_rows, unproven
from evenveil.privacy import allocation
from evenveil.privacy.accountant.gaussian import GaussianAccountant
from evenveil.privacy.config import PrivacyConfig
from evenveil.privacy.discovery.census import census_codes
from evenveil.privacy.guarantee import NoGuarantee, guarantee_json
from evenveil.privacy.sidecar import any_synthetic
from evenveil.scorecard.model import FairScorecard
from evenveil.scorecard.outcomes.models import AmountScorecard
from evenveil.scorecard.state import Model, ScorecardState
from evenveil.tables.headcount import Headcount
from evenveil.tables.io.batches import Batches, Files
from evenveil.tables.schema import Schema
from evenveil.tables.table import Header
from evenveil.tasks.model_files.opening import open_state
from evenveil.tasks.monitor.outcomes.amounts import Amounts
from evenveil.tasks.monitor.outcomes.base import Outcomes, Population
from evenveil.tasks.monitor.outcomes.labels import Classes, Decisions
from evenveil.tasks.monitor.rows import MonitorConfig, MonitoredRows
from evenveil.tasks.monitor.shifts import Shifts, find_shifts

FORMAT = 1
FALSE_ALARMS = 0.05
"""The chance of any in a whole run. Half is for drift, and half for verdicts that fail."""
NO_SCORECARD = (
    "Only a model of the default method holds histograms of its training rows, and can be "
    "monitored. For any other, use evenveil audit --model."
)
_EXACT = NoGuarantee(
    "monitor", "These figures are exact, so they can reveal people's rows.", "Give an epsilon."
)
_GIVEN = (
    "The model is taken as public. For anyone who is in its training rows too, add its own ε and δ."
)
_BY_CHANCE = "The gap is too wide in this period, but among so many that could be chance."


def open_scorecard(path: PathLike) -> ScorecardState:
    if (found := open_state(path)) is None:
        raise InputError(NO_SCORECARD)
    return found[0]


def monitor_files(
    state: ScorecardState,
    paths: Sequence[PathLike],
    config: MonitorConfig,
    schema: Schema,
    privacy: PrivacyConfig | None,
) -> Result:
    """Monitor one table that is kept in these files or folders."""

    def groups(header: Header) -> list[str]:
        return list(filter(header.copies, state.model.sensitive))

    needed, layout = config.needs(state.model), schema.or_layout(state.model.layout)
    files = Files.open(paths, needed, layout, private=bool(privacy), more=groups)
    return monitor_batches(state, files, config, schema, privacy, any_synthetic(files.paths))


def monitor_batches(
    state: ScorecardState,
    source: Batches,
    config: MonitorConfig,
    schema: Schema,
    privacy: PrivacyConfig | None,
    synthetic: bool = False,
) -> Result:
    """Check the columns, charge any ledger, and only then read the rows."""
    model = state.model
    for name in config.needs(model):
        source.header.find(name)
    budget = GaussianAccountant(privacy, "monitor", schema) if privacy else None
    table = source.paid(budget.receipt if budget else None).whole()
    rows = MonitoredRows(table, model, config, schema, budget)
    outcomes = _outcomes(model, config, rows)
    sizes, populations = _census(model, config, rows)
    scored = (outcomes.read, outcomes.score_bins)
    shifts = find_shifts(state, config, rows, *scored, sizes, FALSE_ALARMS / 2)
    outcomes.count(populations, statistics.median(size.rows for size in sizes))

    def period(place: int) -> Json:
        summary = _judged(outcomes, place, len(sizes))
        outcomes.add_accuracy(summary, place)
        summary = on_synthetic_rows(summary) if synthetic else summary
        size = max(round(sizes[place].rows), 0)
        return {"period": rows.periods[place], **shifts[place], **summary, "rows": size}

    periods = [period(place) for place in range(len(sizes))]
    promise = budget.guarantee(source.header.names) if budget else _EXACT
    if promise:
        promise = replace(promise, assumptions=(_GIVEN, *promise.assumptions))
    total = sum(size.rows for size in sizes)
    reasons = Scope(left_out=_left_out(config, rows)).objections(total) + [SYNTHETIC] * synthetic
    verdicts = [
        FAIL if _has_drifted(own) else p["verdict"] for own, p in zip(shifts, periods, strict=True)
    ]
    return {
        "format": FORMAT,
        "kind": "monitor",
        **guarantee_json(promise),
        "task": {Decisions: "binary", Classes: "classes", Amounts: "regression"}[type(outcomes)],
        "model_target": model.target,
        "target": config.target,
        "by": config.by,
        "rows": max(round(total), 0),
        "false_alarms": FALSE_ALARMS,
        "verdict": worst([*verdicts, *[INCONCLUSIVE] * bool(reasons)]),
        "reasons": reasons,
        "could_miss": max(period["could_miss"] for period in periods),
        "drifted": list(dict.fromkeys(name for own in shifts for name in own["drifted"])),
        "periods": periods,
        "notes": [*rows.notes, *_notes(model, config, rows, shifts)],
    }


def _outcomes(model: Model, config: MonitorConfig, rows: MonitoredRows) -> Outcomes:
    if isinstance(model, FairScorecard):
        return Decisions(model, config, rows)
    if isinstance(model, AmountScorecard):
        return Amounts(model, config, rows)
    return Classes(model, config, rows)


def _has_drifted(shifts: Shifts) -> bool:
    return bool(shifts["drifted"] or (shifts["score"] and shifts["score"]["drifted"]))


def _left_out(config: MonitorConfig, rows: MonitoredRows) -> LeftOut:
    lacking = ["period that could be named" if rows.counter.budget else "period"] * bool(config.by)
    return LeftOut(" or no ".join(lacking + ["id"] * bool(config.person)), rows.left_out)


def _census(
    model: Model, config: MonitorConfig, rows: MonitoredRows
) -> tuple[list[Headcount], list[Population]]:
    """Count each period's rows, and under privacy those outside the named groups."""
    private = rows.counter.budget is not None
    columns = census_codes(rows.attributes, rows.groups) if private else []
    columns.append((np.zeros(len(rows.table), dtype=np.intp), 1))
    name = "Count each period's rows, and those outside the named groups"
    noisy = rows.counter.histograms(name, allocation.MONITOR_CENSUS, columns)
    *outside, sizes = noisy.arrays
    # A row with no id or no period may be of any period.
    left_out = _left_out(config, rows) if config.person or config.by else None
    cap = weighting.most if (weighting := model.shaping.weighting) else None
    scope = Scope(config.rows_per_person, left_out, weight_cap=cap).doubting(rows.doubt)

    def population(period: int) -> Population:
        counts = ([Headcount(float(n), noisy.sigma) for n in own[period]] for own in outside)
        pairs = zip(rows.attributes, counts, strict=False)
        counted = tuple(replace(known, unnamed=n[0], blank=n[1]) for known, n in pairs)
        return counted or rows.attributes, scope

    periods = range(len(sizes))
    return [Headcount(float(sizes[p, 0]), noisy.sigma) for p in periods], list(
        map(population, periods)
    )


def _judged(outcomes: Outcomes, period: int, periods: int) -> Summary:
    """A period fails only if it still does with intervals that hold for all of the run's gaps.

    The lower end of one gap's interval is too high at most 2.5% of the time.
    """
    summary = outcomes.judge(period)
    if summary["verdict"] != FAIL:
        return summary
    # Parity can fail by its gap or by its ratio.
    gaps = periods * len(summary["attributes"]) * (len(summary["judged"]) + 1)
    wide = outcomes.judge(period, (z_score(gaps) / z_score()) ** 2)
    return summary if wide["verdict"] == FAIL else unproven(summary, _BY_CHANCE)


def _notes(
    model: Model, config: MonitorConfig, rows: MonitoredRows, shifts: Sequence[Shifts]
) -> list[str]:
    compared = [own["columns"] for own in shifts if own["score"]]
    faint = [c[0]["column"] for c in zip(*compared, strict=True) if all(d["faint"] for d in c)]
    read = {column.name for column in model.cards[0].columns}
    unused = [name for name in model.shaping.learned(model.features) if name not in read]
    few = [name for name, own in zip(rows.periods, shifts, strict=True) if not own["score"]]
    by_person = model.guarantee and model.guarantee.unit.startswith("person")
    left_out = _left_out(config, rows)
    notes = {
        f"{left_out.count} have no {left_out.lack}. A group among them would have been missed.": (
            left_out.count.shown
        ),
        f"With so few rows, here or in training, even a large shift could go unseen in "
        f"{listing(faint, 10)}.": faint,
        f"These periods have too few rows to be compared: {listing(few, 10)}.": few,
        f"The model does not use, and holds no histogram of, {listing(unused, 10)}.": unused,
        f"The table lacks some of {listing(model.sensitive)}, so no groups were compared.": (
            model.sensitive and not rows.groups
        ),
        "The model's histograms describe persons, and these figures describe rows, which can look "
        "like drift. Give --person (in Python, person=).": by_person and not config.person,
        "The model learned from synthetic rows, and real ones can differ from those.": (
            model.synthetic
        ),
    }
    return [note for note, applies in notes.items() if applies]
