"""Group fairness of two-way decisions, of classes and of amounts."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from evenveil._base import Floats, InputError, Ints
from evenveil.metrics.classes import summarise_classes
from evenveil.metrics.counts import NEGATIVE, POSITIVE, Counts, Observations
from evenveil.metrics.disparities import EQUAL_RATES, audited_entry
from evenveil.metrics.figures import undefined
from evenveil.metrics.gaps import tolerance
from evenveil.metrics.rates import AUDITED_RATES, SELECTION
from evenveil.metrics.regression import commonest_share, measure_entries, measured, regression_entry
from evenveil.metrics.results import AttributeEntry, Summary
from evenveil.metrics.scores import (
    BANDS,
    NOISY_BINS,
    add_scores,
    even_edges,
    ranked_counts,
    ranked_rows,
)
from evenveil.metrics.strata import MAX_STRATA, conditional_parity
from evenveil.metrics.summary import at_thresholds, conclude, overall, with_column
from evenveil.metrics.undecided import decided, with_undecided
from evenveil.metrics.views import View, views_of
from evenveil.privacy import allocation
from evenveil.tables.groups import MAX_GROUPS, group_ids_of
from evenveil.tasks.audit.coding import Coded, by_column, references
from evenveil.tasks.audit.config import CONDITIONAL, AuditConfig
from evenveil.tasks.audit.counters import RowCounter, unlabelled

_LOW = (
    "A score at or below the threshold is positive. For AUC and calibration, scores were turned "
    "round: a risk r became 1 - r, and any other score its negative."
)
_MAIN = "Count by group, label and decision"


@dataclass(frozen=True)
class Findings:
    """The main part of the result, and the `views` behind its attributes.

    `counts` has two bins, the decisions, unless there are classes or amounts.
    """

    result: Summary
    views: Sequence[View]
    counts: Counts


def findings(counter: RowCounter, config: AuditConfig, coded: Coded) -> Findings:
    """Spend all that is left of a private budget."""
    rows, alone = counter.review(coded.seen), []
    for done, attribute in enumerate(counter.alone):
        with counter.keeping(1 - 1 / (len(counter.alone) + 1 - done)):
            own = by_column(counter, config, coded, attribute)
            alone.append(_findings(counter, config, own, rows).result)
    found = _findings(counter, config, coded, rows)
    return replace(found, result=functools.reduce(with_column, alone, found.result))


def _count(counter: RowCounter, seen: Observations) -> tuple[Counts, Counts | None]:
    """Make the main count, which shows the rows with no decision too."""
    counts, squares = counter.count(_MAIN, 1.0, with_undecided(seen))
    return decided(counts), squares and squares.merged(lambda part: part[..., :-1])


def _findings(
    counter: RowCounter, config: AuditConfig, coded: Coded, rows: float | None
) -> Findings:
    if config.regression:
        return _amounts(counter, config, coded, rows)
    return (_classes if coded.classes else _decisions)(counter, config, coded, rows)


def groups_in(view: View, coded: Coded) -> Ints:
    """Return each line's group; the number of groups if that is unknown or it has no decision."""
    groups = view.grouping.of_group_ids()[coded.seen.group_ids]
    return np.where(coded.seen.bins >= 0, groups, len(view.grouping))


def cut_at(counts: Counts, passed: int) -> Counts:
    """Approve those who passed at least so many thresholds."""
    return counts.merged(lambda part: np.add.reduceat(part, [0, passed], axis=2))


def first_cut(config: AuditConfig) -> int:
    return int(config.passed(np.array(config.thresholds))[0]) if config.thresholds else 1


def _decisions(
    counter: RowCounter, config: AuditConfig, coded: Coded, rows: float | None
) -> Findings:
    seen, max_gap, cuts = coded.seen, config.tolerance, config.thresholds
    strata = _count_strata(counter, coded) if coded.controls else None
    banded = None
    if counter.edges is not None:
        bands = counter.rows.frame["band"].to_numpy()
        by_band = replace(seen, bins=bands, bin_count=NOISY_BINS)
        by_band = replace(by_band, possible_labels=(NEGATIVE, POSITIVE))
        share = allocation.AUDIT_SCORES
        banded = counter.count("Count by group, label and score", share, by_band)[0]
    counts, squares = _count(counter, seen)
    named = references(counter, config, seen)

    def at(passed: int, scores: bool) -> Findings:
        cut, weights = cut_at(counts, passed), squares and cut_at(squares, passed)
        whole, *views = views_of(
            cut, None, AUDITED_RATES, weights, rows, min_ratio=config.min_ratio
        )
        entries = [audited_entry(view, max_gap, named) for view in views]
        if strata is not None:
            tables = cut_at(strata[0], passed), strata[1] and cut_at(strata[1], passed)
            found = conditional_parity(*tables, len(coded.controls), whole.rows, max_gap)
            for entry, within in zip(entries, found, strict=True):
                entry["gaps"][CONDITIONAL], entry["conditional"] = within
        if scores and config.target and (banded is not None or "score" in counter.rows):
            for entry, view in zip(entries, views, strict=True):
                _add_scores(entry, view, counter, coded, banded, max_gap)
        judged = [name for name in config.judged if name in entries[0]["gaps"]]
        return Findings(conclude(whole, overall(whole), entries, max_gap, judged), views, cut)

    first = at(first_cut(config), scores=True)
    result: Summary = {"task": "binary", "threshold": cuts[0] if cuts else None, **first.result}
    if config.low_is_positive:
        counter.notes.append(_LOW)
    if len(cuts) > 1:
        each = [at(int(passed), scores=False).result for passed in config.passed(np.array(cuts))]
        pairs = zip(cuts, each, strict=True)
        result = at_thresholds(result, [{"threshold": cut, **part} for cut, part in pairs])
    return replace(first, result=result)


def _count_strata(counter: RowCounter, coded: Coded) -> tuple[Counts, Counts | None]:
    seen, frame = coded.seen, counter.rows.frame
    strata = math.prod(len(control.named) for control in coded.controls)
    groups = math.prod(len(attribute.named) for attribute in seen.attributes)
    if strata > MAX_STRATA or strata * groups > 10 * MAX_GROUPS:
        raise InputError(
            f"The controls make {strata:,} strata of {groups:,} groups; the limit is {MAX_STRATA} "
            f"strata, and {10 * MAX_GROUPS:,} groups over all of them. Cut a measurement into "
            "bands: --bands COLUMN=25,45 (in Python, bands=)."
        )
    first = len(seen.attributes)
    columns = [frame[f"group {first + place}"] for place in range(len(coded.controls))]
    size = math.prod(control.n_groups for control in coded.controls)
    group_ids = seen.group_ids * size + group_ids_of(coded.controls, columns, frame.height)
    crossed = replace(
        unlabelled(seen), attributes=seen.attributes + coded.controls, group_ids=group_ids
    )
    return counter.count("Count by group, stratum and decision", allocation.AUDIT_STRATA, crossed)


def _add_scores(
    entry: AttributeEntry,
    view: View,
    counter: RowCounter,
    coded: Coded,
    banded: Counts | None,
    max_gap: float | None,
) -> None:
    if banded is not None and counter.edges is not None:
        edges = counter.edges[:: NOISY_BINS // BANDS]
        ranked = ranked_counts(view, banded, counter.edges)
    else:
        scores, groups = counter.rows["score"], groups_in(view, coded)
        edges = _score_bands(scores)
        ranked = ranked_rows(
            groups, len(view.grouping) + 1, coded.seen.labels, scores, *counter.rows.weights
        )
    add_scores(entry, view, list(ranked), edges, max_gap)


def _score_bands(scores: Floats) -> Floats:
    low, high = float(np.nanmin(scores)), float(np.nanmax(scores))
    return even_edges(*((0.0, 1.0) if low >= 0 and high <= 1 else (low, high)), BANDS)


def _classes(
    counter: RowCounter, config: AuditConfig, coded: Coded, rows: float | None
) -> Findings:
    extras = config.extras
    two_way = coded.controls or extras.local_law_144 or extras.similar or extras.locations
    if two_way or config.judged[0] not in EQUAL_RATES:
        raise InputError(
            f"There are {len(coded.classes)} classes, and this audit needs two. Name one with "
            "--positive (in Python, pos_label=)."
        )
    counts, squares = _count(counter, coded.seen)
    named = references(counter, config, coded.seen)
    result = summarise_classes(
        coded.classes, counts, squares, rows, tolerance(config.tolerance), config.judged, named
    )
    weights = squares and cut_at(squares, 1)
    views = views_of(cut_at(counts, 1), None, [SELECTION], weights, rows)[1:]
    return Findings({"task": "classes", **result}, views, counts)


def _amounts(
    counter: RowCounter, config: AuditConfig, coded: Coded, rows: float | None
) -> Findings:
    counts, squares = _count(counter, coded.seen)
    whole, *views = views_of(counts, None, [SELECTION], squares, rows)
    scores, weights, terms = counter.rows["score"], counter.rows.weights[0], counter.rows.moments
    entries = [
        regression_entry(view, groups_in(view, coded), scores, weights, terms, config.tolerance)
        for view in views
    ]
    totals = measure_entries(measured(groups_in(whole, coded), 1, terms))[0]
    totals["accuracy"] = undefined("Amounts are not right or wrong.")
    commonest = commonest_share(scores, weights)
    result = conclude(whole, totals, entries, config.tolerance, config.judged, commonest)
    return Findings({"task": "regression", **result}, views, counts)
