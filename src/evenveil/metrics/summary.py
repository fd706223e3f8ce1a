"""Everything that one table of counts says about fairness, as the JSON of a result."""

import itertools
from collections.abc import Sequence

import numpy as np

from evenveil._base.errors import listing
from evenveil._base.types import Floats, Json
from evenveil.metrics.counts import Counts, known_slots
from evenveil.metrics.gaps import INCONCLUSIVE, NOTIONS, Gap, largest_gap, worst
from evenveil.metrics.rates import (
    ACCURACY,
    FALSE_POSITIVE,
    RATES,
    SELECTION,
    TRUE_POSITIVE,
    Rate,
    Tally,
    z_score,
)

SMALL_GROUP = 30
Tallies = dict[Rate, Tally]


def summarise(
    counts: Counts, approval: Floats | None, max_gap: float, judged: Sequence[str]
) -> Json:
    """Report each attribute alone and, if there are several, their intersection.

    `approval[slot, bin]` is the chance of a positive decision; None if the two bins are the
    decisions themselves. The overall verdict is the worst among the `judged` notions.
    """
    if approval is None:
        approval = np.tile([0.0, 1.0], (len(counts.values), 1))
    tallies = {rate: Tally.of(rate, counts, approval) for rate in RATES}
    every = tuple(range(len(counts.attributes)))
    views = [(axis,) for axis in every] + ([every] if len(every) > 1 else [])
    attributes = [_attribute(counts, tallies, view, max_gap) for view in views]
    whole = {rate: tally.merged(counts.shape, ()) for rate, tally in tallies.items()}
    return {
        "rows": max(round(whole[SELECTION].total[0]), 0),
        "max_gap": max_gap,
        "judged": list(judged),
        "verdict": worst(view["gaps"][name]["verdict"] for view in attributes for name in judged),
        "overall": {**_rates(whole, counts.noisy)[0], "majority_baseline": _baseline(whole)},
        "attributes": attributes,
    }


def _attribute(counts: Counts, tallies: Tallies, view: tuple[int, ...], max_gap: float) -> Json:
    attributes = [counts.attributes[axis] for axis in view]
    known = known_slots([attribute.slots for attribute in attributes])
    merged = {rate: tally.merged(counts.shape, view) for rate, tally in tallies.items()}
    groups = {rate: tally[known] for rate, tally in merged.items()}
    names = list(itertools.product(*(attribute.groups for attribute in attributes)))
    sizes, positive, negative = groups[SELECTION], groups[TRUE_POSITIVE], groups[FALSE_POSITIVE]
    entries = [
        {
            "group": list(name),
            "count": round(sizes.total[place]),
            "tp": round(positive.hits[place]),
            "fp": round(negative.hits[place]),
            "fn": round(positive.total[place] - positive.hits[place]),
            "tn": round(negative.total[place] - negative.hits[place]),
            "small": bool(sizes.total[place] < SMALL_GROUP or not sizes.defined[place]),
            "rates": rates,
        }
        for place, (name, rates) in enumerate(zip(names, _rates(groups, counts.noisy), strict=True))
    ]
    titles = [" & ".join(name) for name in names]
    return {
        "columns": [attribute.column for attribute in attributes],
        "unknown": max(round(merged[SELECTION].total.sum() - sizes.total.sum()), 0),
        "groups": entries,
        "gaps": {
            notion: _gap(groups, rates, titles, counts.noisy, max_gap)
            for notion, rates in NOTIONS.items()
        },
    }


def _undefined(reason: str) -> Json:
    return {"value": None, "low": None, "high": None, "reason": reason}


def _lacking(rate: Rate, noisy: bool) -> str:
    return f"too few {rate.population} to tell from the noise" if noisy else f"no {rate.population}"


def _rates(tallies: Tallies, noisy: bool) -> list[Json]:
    entries: list[Json] = [{} for _ in tallies[SELECTION].total]
    for rate, tally in tallies.items():
        figures = zip(tally.value, *tally.interval(z_score()), strict=True)
        for entry, (value, low, high) in zip(entries, figures, strict=True):
            entry[rate.name] = (
                _undefined(f"There are {_lacking(rate, noisy)}.")
                if np.isnan(value)
                else {"value": float(value), "low": float(low), "high": float(high)}
            )
    return entries


def _baseline(whole: Tallies) -> Json:
    """Score the rule that gives everyone the commoner label."""
    if not whole[ACCURACY].defined[0]:
        return {"accuracy": None, "selection_rate": None}
    share = float(np.clip(whole[TRUE_POSITIVE].total[0] / whole[ACCURACY].total[0], 0, 1))
    return {"accuracy": max(share, 1 - share), "selection_rate": float(share > 0.5)}


def _gap(
    groups: Tallies, rates: Sequence[Rate], titles: Sequence[str], noisy: bool, max_gap: float
) -> Json:
    gap = largest_gap([groups[rate] for rate in rates])
    # Nobody is in an exactly empty group. Under noise, nobody can tell that it is empty.
    peopled = groups[SELECTION].defined | noisy
    reason = None
    for rate in rates:
        missing = list(itertools.compress(titles, peopled & ~groups[rate].defined))
        if missing:
            reason = f"There are {_lacking(rate, noisy)} in {listing(missing, 3)}."
    if gap is None:
        reason = reason or "There are fewer than two groups to compare."
        return {**_undefined(reason), "verdict": INCONCLUSIVE}
    if reason is None:
        return {**vars(gap), "verdict": gap.verdict(max_gap)}
    # The other groups can still prove a failure, but never a pass.
    gap = Gap(gap.value, gap.low, 1.0)
    verdict = worst([gap.verdict(max_gap), INCONCLUSIVE])
    if noisy:
        return {**vars(gap), "verdict": verdict, "reason": f"{reason} The figure is for the rest."}
    reason += f" Among the rest the gap is {gap.value:.3f}, and at least {gap.low:.3f}."
    return {**_undefined(reason), "verdict": verdict}
