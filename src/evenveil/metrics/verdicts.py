"""The verdict on one gap. A pass speaks for everyone in the table, so the gap alone earns none.

Where something else makes a verdict worse, the gap's `objections` say what, in whole sentences.
"""

from collections.abc import Iterable, Sequence
from typing import cast

from evenveil._base import listing
from evenveil.metrics.figures import undefined
from evenveil.metrics.gaps import (
    FAIL,
    FOUR_FIFTHS,
    INCONCLUSIVE,
    PASS,
    Gap,
    Ratio,
    gap_between,
    growth,
    least_ratio,
    rounded_up,
    tolerance,
    worst,
)
from evenveil.metrics.rates import SELECTION, Rate, Tally
from evenveil.metrics.results import Figure, JudgedGap
from evenveil.metrics.views import View

MANY_BLANKS = 0.05
"""From this share of the rows, those with no group must look level, not just escape a failure."""


def gap_over(views: Sequence[View], rates: Sequence[Rate], max_gap: float | None) -> JudgedGap:
    """Judge the largest gap in any of `rates` within any of `views`, which are of one table.

    With no `max_gap`, selection rates must also meet the four-fifths rule, or else any
    `min_ratio` of the views.
    """
    tallies, limit = [view.groups[rate] for view in views for rate in rates], tolerance(max_gap)
    gap = gap_between(tallies)
    open_question = gap is not None and gap.verdict(limit) == INCONCLUSIVE
    more = growth(tallies, limit) if open_question else 0
    judged = judge(views[0], gap, missing_from(views, rates), max_gap, more)
    if judged["verdict"] != FAIL and (least := _ratio(views[0], tallies, rates, max_gap)):
        verdict = _ratio_verdict(views[0], least)
        object_to(judged, verdict, _ratio_sentence(views[0], least, verdict))
    return mind_blanks(judged, views, rates, max_gap)


def missing_from(views: Sequence[View], rates: Sequence[Rate]) -> str | None:
    reasons = (view.left_out(view.groups[r], view.lacking(r)) for view in views for r in rates)
    return next(filter(None, reasons), None)


def judge(
    view: View, gap: Gap | None, reason: str | None, max_gap: float | None, more: float = 0
) -> JudgedGap:
    """Give the verdict on a gap from which groups are missing if there is a `reason`.

    `more` is how many times more rows would settle it, where that is known closely.
    """
    limit, hidden = tolerance(max_gap), _hidden_groups(view)
    if hidden and view.unnamed.rows > view.unnamed.sigma:  # more likely rows than noise
        reason, hidden = hidden, None
    if gap is None:
        reason = reason or "There are fewer than two groups to compare."
        return {**with_verdict(undefined(reason), INCONCLUSIVE), "rows_needed": None}
    judged = with_verdict(gap.figure, gap.verdict(limit))
    if reason is not None:  # the other groups can still prove a failure, but never a pass
        verdict = worst([judged["verdict"], INCONCLUSIVE])
        rest = f"Among the rest the gap is {gap.value:.3f}, and at least {gap.low:.3f}."
        judged = with_verdict(undefined(f"{reason} {rest}"), verdict)
        if view.noisy:
            said = f"{reason} The true gap could be wider."
            judged = with_verdict({**gap.figure, "high": 1.0, "reason": said}, verdict)
    if judged["verdict"] == INCONCLUSIVE:
        needed = view.rows * max(more or gap.growth(limit), 1.1)
        judged["rows_needed"] = None if reason else rounded_up(needed)
    return object_to(judged, INCONCLUSIVE, hidden)


def with_verdict(figure: Figure, verdict: str) -> JudgedGap:
    return cast(JudgedGap, {**figure, "verdict": verdict})


def object_to(judged: JudgedGap, verdict: str, objection: str | None) -> JudgedGap:
    """If there is an `objection`, make the verdict on a gap no better than `verdict`."""
    if objection is None or verdict == PASS or judged["verdict"] == FAIL:
        return judged
    if verdict != judged["verdict"]:
        judged |= {"verdict": verdict, "rows_needed": None}
    judged.setdefault("objections", []).append(objection)
    return judged


def mind_blanks(
    judged: JudgedGap, views: Iterable[View], rates: Sequence[Rate], max_gap: float | None
) -> JudgedGap:
    """Withhold a pass if the rows with no group are treated unlike the groups.

    They are no group themselves, so they cause no failure. But they belong to some.
    """
    for view in views:
        if blanks_could_decide(view, judged, max_gap):
            tallies = [Tally.joined([view.groups[rate], view.outside(rate)]) for rate in rates]
            gap, least = gap_between(tallies), _ratio(view, tallies, rates, max_gap)
            object_to(judged, INCONCLUSIVE, blanks_differ(view, gap, max_gap, least))
    return judged


def blanks_could_decide(view: View, judged: JudgedGap, max_gap: float | None) -> bool:
    """Say whether the groups themselves look level, and enough rows are in none."""
    plain = not {"reason", "objections"} & set(judged)
    level = plain and (judged["value"] or 0.0) <= tolerance(max_gap)
    return level and view.blank.matters(view.whole[SELECTION].total[0])


def blanks_differ(
    view: View, gap: Gap | None, max_gap: float | None, least: Ratio | None = None
) -> str | None:
    """Say what is wrong with a `gap` and a `least` ratio in which the blanks count as a group."""
    limit, ratio = tolerance(max_gap), _ratio_verdict(view, least) if least else PASS
    shown = ratio == FAIL or (gap is not None and gap.low > limit)
    estimated = ratio != PASS or (gap is not None and gap.value > limit)
    many = view.blank.rows >= MANY_BLANKS * view.whole[SELECTION].total[0]
    if not (shown or (many and estimated)):
        return None
    return (
        f"The rows with a blank {listing(view.grouping.columns)} are treated unlike the groups, "
        "and may belong to any of them. If NA is a group, list the groups in a schema."
    )


def _hidden_groups(view: View) -> str | None:
    unnamed, columns = view.unnamed, listing(view.grouping.columns)
    fix = "List the groups in a public schema"
    if not view.grouping.named.all():
        return (
            f"{unnamed} have values of {columns} that are too rare or too many to be named, and "
            f"were compared as one group. {fix}."
        )
    if unnamed.matters(view.rows):
        return f"{unnamed} have a value of {columns} that is blank or was not named. {fix}."
    if unnamed.could_matter(view.rows):
        return (
            f"The noise could hide a group of {columns} with up to {unnamed.most:,} rows. Use "
            "more rows or a larger epsilon."
        )
    return None


def _ratio(
    view: View, tallies: Sequence[Tally], rates: Sequence[Rate], max_gap: float | None
) -> Ratio | None:
    asked = view.min_ratio is not None
    if tuple(rates) != (SELECTION,) or not (asked or max_gap is None):
        return None
    return least_ratio(tallies, asked)


def _ratio_verdict(view: View, least: Ratio) -> str:
    return least.verdict(view.min_ratio or FOUR_FIFTHS, view.min_ratio is not None)


def _ratio_sentence(view: View, least: Ratio, verdict: str) -> str:
    sure = "clearly" if verdict == FAIL else "possibly" if view.min_ratio else "by this estimate"
    return (
        f"One group of {listing(view.grouping.columns)} is selected "
        f"{int(least.value * 100) / 100:g} times as often as another, which is {sure} under "
        f"{view.min_ratio or 'four fifths'}."
    )
