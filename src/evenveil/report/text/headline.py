"""The verdict in plain words: on what, about whom, and what it does not say."""

from collections.abc import Iterator, Sequence

from evenveil._base import Result
from evenveil.metrics.gaps import DEFAULT_MAX_GAP, FOUR_FIFTHS
from evenveil.report.text import words

_MOST_GROUPS = 6
_UNJUDGED = {"pass": "within limit", "fail": "over limit", "inconclusive": "unclear"}


def judged_notions(result: Result) -> str:
    return _joined([_notion(name) for name in result["judged"]])


def title(result: Result) -> str:
    said = judged_notions(result)
    return said[0].upper() + said[1:]


def status(name: str, gap: Result, result: Result) -> str:
    """Only a notion that is judged gets the words of a verdict."""
    if name in result["judged"]:
        return str(gap["verdict"])
    if gap["verdict"] == "fail" and gap["value"] is not None and gap["low"] <= result["max_gap"]:
        return "ratio too low"
    return _UNJUDGED[gap["verdict"]]


def lines(result: Result) -> list[str]:
    """The verdict and its reasons, then whom it is about and what else a reader must know."""
    if not result["attributes"]:
        return ["No sensitive column was given, so fairness was not measured."]
    said = [" ".join([_verdict(result), *result["reasons"]]), _compared(result)]
    return [*said, *_far_off(result), *_cutoffs(result)]


def _verdict(result: Result) -> str:
    limit, on = f"{100 * result['max_gap']:g} points", f"on {judged_notions(result)}"
    on += " at every threshold" * ("thresholds" in result and result["verdict"] != "fail")
    if result["verdict"] == "pass":
        among = f" of {_counted(result)}" * (_counted(result) == "persons")
        said = f"With 95% confidence, the gap between groups{among} {on} is within {limit}"
        if _asks_ratio(result):
            said += f", and the ratio of their selection rates is at least {result['min_ratio']:g}"
        return f"{said}."
    gaps = [
        attribute["gaps"][name]
        for part in [result, *result.get("thresholds", ())]
        for attribute in part["attributes"]
        for name in part["judged"]
    ]
    decisive = [gap for gap in gaps if gap["verdict"] == result["verdict"]]
    if result["verdict"] == "fail":
        if all("objections" in gap and (gap["low"] or 0) <= result["max_gap"] for gap in decisive):
            return f"The groups are not level, judged {on}."
        return f"With 95% confidence, a gap between groups is over {limit}, judged {on}."
    if all("objections" in gap for gap in decisive):
        return f"This is not a pass {on}."
    return (
        f"The data cannot show whether the gap between groups {on} is within {limit}. "
        "This is not a pass."
    )


def _asks_ratio(result: Result) -> bool:
    """The four-fifths rule that goes with the usual limit is only estimated to hold."""
    limits = (result.get("min_ratio"), result["max_gap"])
    return limits[0] is not None and limits != (FOUR_FIFTHS, DEFAULT_MAX_GAP)


def _compared(result: Result) -> str:
    parts = []
    for attribute in result["attributes"]:
        names = [words.title(group["group"]) for group in attribute["groups"]]
        few = 0 < len(names) <= _MOST_GROUPS and len(attribute["columns"]) == 1
        listed = _joined(names) if few else f"{len(names):,} groups"
        parts.append(f"{listed} by {words.title(attribute['columns'])}")
    missed = "No group was missed."
    if most := result["could_miss"]:
        missed = f"A group of up to {most:,} {_counted(result)} could have been missed."
    if cap := result.get("weight_cap"):
        missed += f" Each row counts for its weight, but for no more than {cap:g}."
    if _unit(result) != "row":
        missed += " Rows past the cap of each person or site are in no figure."
    return f"Compared: {'; '.join(parts)}. {missed}"


def _unit(result: Result) -> str:
    unit = str((result.get("guarantee") or {}).get("unit"))
    return next((each for each in ("person", "site") if unit.startswith(each)), "row")


def _counted(result: Result) -> str:
    return "persons" if _unit(result) == "person" else "rows"


def _far_off(result: Result) -> Iterator[str]:
    """Name the notions that were not judged, and would have failed."""
    found = []
    for name in words.shown_notions(result):
        gaps = [attribute["gaps"][name] for attribute in result["attributes"]]
        failed = [gap["value"] for gap in gaps if gap["verdict"] == "fail"]
        if failed and name not in result["judged"]:
            widest = max(filter(None, failed), default=0.0)
            size = f" by {words.points(widest)} points" * (widest > result["max_gap"])
            found.append(f"{_notion(name)}{size}")
    if found:
        yield f"Not judged, and far from level: {_joined(found)}."


def _cutoffs(result: Result) -> Iterator[str]:
    if result.get("cutoffs_differ"):
        yield "Cut-offs differ by group, so two people with the same score can fare differently."


def _notion(name: str) -> str:
    return words.NOTIONS[name].lower().replace("auc", "AUC")


def _joined(names: Sequence[str]) -> str:
    *others, last = names
    return f"{', '.join(others)}{' and ' * bool(others)}{last}"
