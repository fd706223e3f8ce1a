"""The further notions that an audit reads from counts, and each group against a reference."""

from collections.abc import Mapping

import numpy as np

from evenveil._base import Json
from evenveil.metrics.figures import difference, ratio, undefined, written
from evenveil.metrics.gaps import NOTIONS, Gap, largest_gap, least_ratio, pairs_in
from evenveil.metrics.law import four_fifths
from evenveil.metrics.rates import ACCURACY, PRECISION, Rate, quotient, z_score
from evenveil.metrics.results import AttributeEntry, Figure, GroupEntry, JudgedGap
from evenveil.metrics.summary import attribute_entry
from evenveil.metrics.verdicts import gap_over, judge, mind_blanks, missing_from
from evenveil.metrics.views import View

EQUAL_RATES = {**NOTIONS, "predictive_parity": (PRECISION,)}
COUNTED_NOTIONS = (
    *EQUAL_RATES,
    "equalized_odds_sum",
    "equalized_odds_mean",
    "accuracy_discrepancy",
)


def audited_entry(
    view: View, max_gap: float | None, references: Mapping[str, str]
) -> AttributeEntry:
    """Report one grouping in full. `references` names a group of some columns to compare with."""
    entry = attribute_entry(view, max_gap)
    entry["gaps"] |= {
        "predictive_parity": gap_over([view], EQUAL_RATES["predictive_parity"], max_gap),
        **_odds_added_up(view, max_gap),
        "accuracy_discrepancy": _accuracy_discrepancy(view, entry["groups"], max_gap),
    }
    wanted = [references.get(column, "") for column in view.grouping.columns]
    names = view.grouping.names
    reference = names.index(wanted) if wanted in names else None
    compared = {rate.name: _against(view, rate, reference) for rate in view.groups}
    for place, group in enumerate(entry["groups"]):
        group["versus"] = {name: rows[place] for name, rows in compared.items()}
    entry["ratios"] = {notion: _least_ratio(view, rates) for notion, rates in EQUAL_RATES.items()}
    entry["four_fifths"] = four_fifths(view, entry["ratios"]["demographic_parity"])
    return entry


def _odds_added_up(view: View, max_gap: float | None) -> dict[str, JudgedGap]:
    rates = NOTIONS["equalized_odds"]
    first, second = (largest_gap([view.groups[rate]], family=2) for rate in rates)
    judged = {}
    for name, weight in (("equalized_odds_sum", 1.0), ("equalized_odds_mean", 0.5)):
        gap = None
        if first and second:
            gap = Gap(*(weight * (end + vars(second)[key]) for key, end in vars(first).items()))
        judged[name] = judge(view, gap, missing_from([view], rates), max_gap)
        mind_blanks(judged[name], [view], rates, max_gap)
        if gap and view.noisy and "reason" in judged[name]:
            judged[name]["high"] = 2 * weight
    return judged


def _accuracy_discrepancy(view: View, groups: list[GroupEntry], max_gap: float | None) -> JudgedGap:
    """Give each group's error less the overall error (Sanyal, Hu and Yang 2022); judge the most.

    That is the gap in accuracy between the other rows and the group, times the others' share.
    """
    own, whole = view.groups[ACCURACY], view.whole[ACCURACY]
    rest = own.rest_of(whole)
    others = np.clip(quotient(rest.total, whole.total), 0, 1)
    value, low, high = (others * part for part in difference(rest, own, z_score()))
    reason = "There are too few labelled rows in the group or outside it."
    for group, figure in zip(groups, written(value, low, high, reason), strict=True):
        group["accuracy_discrepancy"] = figure
    known, gap = ~np.isnan(value), None
    if known.sum() > 1:
        strict = others * difference(rest, own, z_score(int(known.sum())))[1]
        gap = Gap(*(max(float(part[known].max()), 0.0) for part in (value, strict, high)))
    judged = judge(view, gap, missing_from([view], [ACCURACY]), max_gap)
    return mind_blanks(judged, [view], [ACCURACY], max_gap)


def _against(view: View, rate: Rate, reference: int | None) -> list[Json]:
    """Compare each group with the `reference`, or else with the group whose rate is highest.

    The data then pick that group, so the intervals are made to hold for all pairs together.
    """
    tally = view.groups[rate]
    z = z_score(pairs_in([tally]) if reference is None else 1)
    if not len(tally.total):
        return []
    if reference is None:
        reference = int(np.argmax(np.fmax(tally.value, -1.0)))
    base = tally[np.array([reference])]
    apart, times = difference(tally, base, z), ratio(tally, base, z)
    for figure in (apart, times):
        figure[1][reference] = figure[2][reference] = figure[0][reference]
    reason = f"{view.lacking(rate)} in the group or in its reference."
    why = "The reference's rate is 0." if base.value[0] == 0 else reason
    name = view.grouping.names[reference]
    return [
        {"reference": name, "difference": first, "ratio": second}
        for first, second in zip(written(*apart, reason), written(*times, why), strict=True)
    ]


def _least_ratio(view: View, rates: tuple[Rate, ...]) -> Figure:
    """Return the smallest ratio of two groups' rates, with an interval made as for a gap."""
    if reason := missing_from([view], rates):
        return undefined(reason)
    tallies = [tally[tally.defined] for tally in map(view.groups.__getitem__, rates)]
    if len(tallies[0].total) < 2:
        return undefined("There are fewer than two groups to compare.")
    for rate, tally in zip(rates, tallies, strict=True):
        if not tally.value.any():
            return undefined(f"The {rate.name.replace('_', ' ')} is 0 in every group.")
    least = least_ratio(tallies)
    assert least is not None
    return least.figure
