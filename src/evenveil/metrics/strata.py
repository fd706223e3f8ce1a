"""Conditional parity (Corbett-Davies and others 2017): parity within each stratum of controls."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from evenveil._base import listing
from evenveil.metrics.counts import Counts
from evenveil.metrics.figures import Estimates, undefined
from evenveil.metrics.gaps import INCONCLUSIVE, largest_gap
from evenveil.metrics.rates import SELECTION
from evenveil.metrics.results import Conditional, Figure, JudgedGap, Stratum
from evenveil.metrics.verdicts import gap_over, object_to
from evenveil.metrics.views import View, views_of

MAX_STRATA = 200


def conditional_parity(
    counts: Counts, squares: Counts | None, controls: int, rows: float, max_gap: float | None
) -> list[tuple[JudgedGap, Conditional]]:
    """Report each grouping. The last `controls` attributes of `counts` make up the strata.

    A blank control is a stratum like any other. Under noise, one that cannot be told from empty
    is passed over, and parity within a pool of unnamed strata shows nothing about each of them.
    """
    attributes, strata = counts.attributes[:-controls], counts.attributes[-controls:]
    shape = counts.shape[-controls:]

    def within(table: Counts, stratum: int) -> Counts:
        step = int(np.prod(shape))
        return table.merged(lambda part: part[stratum::step], attributes)

    names, found = [], []
    for number, places in enumerate(np.ndindex(shape)):
        weights = None if squares is None else within(squares, number)
        whole, *views = views_of(within(counts, number), None, [SELECTION], weights)
        if whole.groups[SELECTION].defined[0]:
            labels = ([*a.groups, "(unknown)"][p] for a, p in zip(strata, places, strict=True))
            names.append(list(labels))
            found.append(views)
    columns = [attribute.column for attribute in strata]
    entries = [
        _entry(columns, names, by_stratum or [nothing], rows, max_gap)
        for nothing, *by_stratum in zip(views, *found, strict=True)
    ]
    if pooled := [attribute.column for attribute in strata if attribute.pooled]:
        objection = f"Some strata of {listing(pooled)} could not be named, and were merged."
        for gap, _ in entries:
            object_to(gap, INCONCLUSIVE, objection)
    return entries


def _entry(
    columns: list[str],
    names: list[list[str]],
    views: Sequence[View],
    rows: float,
    max_gap: float | None,
) -> tuple[JudgedGap, Conditional]:
    strata: list[Stratum] = [
        {
            "stratum": name,
            "count": view.amount(view.whole[SELECTION].total[0]),
            "gap": gap_over([view], [SELECTION], max_gap),
            "groups": view.entries(view.groups),
        }
        for name, view in zip(names, views, strict=False)
    ]
    gap = gap_over([replace(view, rows=rows) for view in views], [SELECTION], max_gap)
    thin = [" & ".join(entry["stratum"]) for entry in strata if "reason" in entry["gap"]]
    if thin and "reason" in gap:
        gap["reason"] += f" This concerns the strata {listing(thin, 3)}."
    return gap, {"columns": columns, "adjusted_gap": _adjusted(views), "strata": strata}


def _adjusted(views: Sequence[View]) -> Figure:
    """Compare the groups as if each were spread alike over the strata that they all share."""
    present = np.any([view.groups[SELECTION].defined for view in views], axis=0)
    shared = [view for view in views if view.groups[SELECTION].defined[present].all()]
    if not shared or present.sum() < 2:
        return undefined("No stratum has rows of every group.")
    tallies = [view.groups[SELECTION][present] for view in shared]
    weights = np.array([tally.total.sum() for tally in tallies])
    weights /= weights.sum()
    value = weights @ [tally.value for tally in tallies]
    error = np.sqrt(weights**2 @ [np.add(*tally.variances()) for tally in tallies])
    gap = largest_gap([Estimates(value, error)])
    assert gap is not None
    return gap.figure
