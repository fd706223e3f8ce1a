"""Everything that one table of counts says about fairness, as the JSON of a result."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Literal, TypeVar, cast

import numpy as np

from evenveil._base import Floats, Json, Result
from evenveil.metrics.counts import Counts
from evenveil.metrics.gaps import FOUR_FIFTHS, INCONCLUSIVE, NOTIONS, tolerance, worst
from evenveil.metrics.rates import ACCURACY, FALSE_POSITIVE, RATES, SELECTION, TRUE_POSITIVE, Rate
from evenveil.metrics.results import AttributeEntry, JudgedGap, Summary
from evenveil.metrics.verdicts import gap_over, object_to
from evenveil.metrics.views import Tallies, View, views_of

NEARLY_NOBODY = 0.02
"""If a smaller share than this gets another decision than the rest, small gaps mean nothing."""
_HARDLY_ANYONE = 0.005  # what that share falls to, at most, for a tolerance that is smaller still
_FITTING = 1.25
"""Cut-offs are placed where their own counts happen to look best. In simulations, that adds less
than this factor to the variance of the rates."""
SYNTHETIC = (
    "These rows are synthetic, and only real rows can earn a verdict. Audit the model on real ones."
)
CONCLUDED = Summary.__required_keys__
UNLABELLED_NOTIONS = ("demographic_parity", "conditional_parity")
_NESTED: tuple[Literal["sites", "thresholds", "classes"], ...] = ("sites", "thresholds", "classes")
AnyResult = TypeVar("AnyResult", bound=Result)


def summarise(
    counts: Counts,
    approval: Floats | None,
    max_gap: float | None,
    judged: Sequence[str],
    *,
    split: bool = False,
    min_ratio: float | None = None,
) -> Summary:
    """Report each attribute alone and, if there are several, their intersection.

    `approval[group, bin]` is the chance of a positive decision; None if the two bins are the
    decisions themselves. If bins are `split` by cut-offs, it is a guess at the share that gets one.
    The overall verdict is the worst among the `judged` notions.
    """
    whole, *views = fitted_views(counts, approval, RATES, split, min_ratio)
    attributes = [attribute_entry(view, max_gap) for view in views]
    return conclude(whole, overall(whole), attributes, max_gap, judged)


def as_fitted(counts: Counts) -> Counts:
    """Allow for a rule that was fitted to the very rows that were counted."""
    scope = replace(counts.scope, design_effect=_FITTING * counts.scope.design_effect)
    return replace(counts, variance=_FITTING * counts.variance, scope=scope)


def fitted_views(
    counts: Counts,
    approval: Floats | None,
    rates: Sequence[Rate],
    split: bool = False,
    min_ratio: float | None = None,
) -> list[View]:
    """Return `views_of` counts to which the rule `approval`, if there is one, was fitted."""
    counts = counts if approval is None else as_fitted(counts)
    return views_of(counts, approval, rates, split=split, min_ratio=min_ratio)


def conclude(
    whole: View,
    totals: Json,
    attributes: list[AttributeEntry],
    max_gap: float | None,
    judged: Sequence[str],
    commonest: float | None = None,
) -> Summary:
    """Give the overall verdict, and the `reasons` that no gap shows.

    `commonest` is the share of rows that get the commonest class or amount, if there are such.
    """
    left_out, objections = whole.scope.left_out, whole.scope.objections(whole.rows)
    selected = totals.get(SELECTION.name, {}).get("value")
    if commonest is None and selected is not None:
        commonest = max(selected, 1 - selected)
    objections += filter(None, [all_alike(commonest, max_gap)])
    usual = max_gap is None and selected is not None
    result: Summary = {
        "rows": round(whole.rows),
        "max_gap": tolerance(max_gap),
        "min_ratio": whole.min_ratio or (FOUR_FIFTHS if usual else None),
        "judged": list(judged),
        "verdict": INCONCLUSIVE,
        "reasons": objections,
        "could_miss": left_out.count.most if left_out else 0,
        "overall": totals,
        "attributes": attributes,
    }
    if whole.scope.weight_cap is not None:
        result["weight_cap"] = whole.scope.weight_cap
    for gap, objection in itertools.product(_gaps_in(result), objections):
        object_to(gap, INCONCLUSIVE, objection)
        if "rows_needed" in gap:
            gap["rows_needed"] = None
    for attribute in attributes:
        for name in attribute["gaps"].keys() - set(UNLABELLED_NOTIONS):
            object_to(attribute["gaps"][name], INCONCLUSIVE, whole.scope.unlabelled)
    return _settled(result)


def all_alike(commonest: float | None, max_gap: float | None) -> str | None:
    """Object if this share of the rows, which get the same decision, is nearly all of them."""
    least = min(NEARLY_NOBODY, max(tolerance(max_gap), _HARDLY_ANYONE))
    if commonest is None or 1 - commonest >= least - 1e-12:
        return None
    return (
        f"{'Everyone' if commonest >= 1 else f'Nearly everyone ({commonest:.1%})'} gets the same "
        "decision, so a small gap says nothing about fairness."
    )


def _gaps_in(result: Summary) -> Iterator[JudgedGap]:
    for attribute in result["attributes"]:
        yield from attribute["gaps"].values()
        if "conditional" in attribute:
            yield from (part["gap"] for part in attribute["conditional"]["strata"])


def _settled(result: Summary) -> Summary:
    """Work out the overall verdict from the judged gaps, at every threshold."""
    parts = [result, *result.get("thresholds", ())]
    gaps = [
        a["gaps"][name] for part in parts for a in part["attributes"] for name in part["judged"]
    ]
    verdict = worst(gap["verdict"] for gap in gaps)
    decisive = [gap for gap in gaps if gap["verdict"] == verdict]
    reasons = [*result["reasons"], *(said for g in decisive for said in g.get("objections", ()))]
    reasons += [gap["reason"] for gap in decisive if "reason" in gap][:1]
    hidden = [result["could_miss"], *(entry["could_miss"] for entry in result["attributes"])]
    said = list(dict.fromkeys(reasons))
    return {**result, "verdict": verdict, "reasons": said, "could_miss": max(hidden)}


def at_thresholds(result: Summary, each: Sequence[Summary]) -> Summary:
    """Add the results at several thresholds, all of which must pass."""
    return _settled({**result, "thresholds": list(each)})


def with_column(result: Summary, alone: Summary) -> Summary:
    """Take one column's figures from a result that counted it `alone`, with all of its groups."""
    (own,) = alone["attributes"]
    joined = result.copy()
    joined["attributes"] = [
        {**entry, **own, "gaps": entry["gaps"] | own["gaps"]}
        if entry["columns"] == own["columns"]
        else entry
        for entry in result["attributes"]
    ]
    for key in filter(alone.__contains__, _NESTED):
        joined[key] = list(map(with_column, result[key], alone[key]))
    return _settled(joined)


def doubted(result: Summary, doubt: str) -> Summary:
    """Take back every pass, for this reason."""
    for gap in _gaps_in(result):
        object_to(gap, INCONCLUSIVE, doubt)
    return _settled(result)


def on_synthetic_rows(result: AnyResult) -> AnyResult:
    """Take back every verdict: the gaps of made-up rows neither clear a model nor convict it."""
    if "attributes" not in result:
        return result
    summary = cast(Summary, dict(result))
    for gap in _gaps_in(summary):
        gap |= {"verdict": INCONCLUSIVE, "objections": [SYNTHETIC], "rows_needed": None}
    for key in filter(summary.__contains__, _NESTED):
        summary[key] = list(map(on_synthetic_rows, summary[key]))
    return cast(AnyResult, {**summary, "verdict": INCONCLUSIVE, "reasons": [SYNTHETIC]})


def overall(whole: View) -> Json:
    return {**whole.rates(whole.groups)[0], "majority_baseline": _baseline(whole.groups)}


def attribute_entry(view: View, max_gap: float | None) -> AttributeEntry:
    positive, negative = view.groups[TRUE_POSITIVE], view.groups[FALSE_POSITIVE]
    groups = view.entries(view.groups)
    for place, group in enumerate(groups):
        group["tp"], group["fp"] = (view.amount(t.hits[place]) for t in (positive, negative))
        misses = (tally.total[place] - tally.hits[place] for tally in (positive, negative))
        group["fn"], group["tn"] = map(view.amount, misses)
    gaps = {notion: gap_over([view], rates, max_gap) for notion, rates in NOTIONS.items()}
    return view.entry(groups, gaps)


def _baseline(whole: Tallies) -> Json:
    """Score the rule that gives everyone the commoner label."""
    if not whole[ACCURACY].defined[0]:
        return {"accuracy": None, "selection_rate": None}
    share = float(np.clip(whole[TRUE_POSITIVE].total[0] / whole[ACCURACY].total[0], 0, 1))
    return {"accuracy": max(share, 1 - share), "selection_rate": float(share > 0.5)}
