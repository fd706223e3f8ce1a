"""The record of a search for less discriminatory alternatives, as sentences and tables."""

from collections.abc import Iterator

from evenveil._base import Result
from evenveil.metrics.summary import SYNTHETIC
from evenveil.report.text import words as w
from evenveil.report.text.findings import Section

_HEAD = ["Model", "Accuracy", "Change", "Gap", "Change (95% interval)", "Impact ratio", "Finding"]


def sections(result: Result) -> Iterator[Section]:
    notion, limits = w.NOTIONS[result["fairness"]].lower(), result["criteria"]
    yield Section("Conclusion", _conclusion(result))
    yield Section(
        "Every model that was tried",
        f"Gaps are in {notion} by {w.title(result['sensitive'])}, and changes are in points.",
        _HEAD,
        [_row(each) for each in [result["baseline"], *result["alternatives"]]],
    )
    point = "is cut for accuracy" if result["select"] is None else f"selects {result['select']:.1%}"
    yield Section(
        "Method",
        f"The baseline is a scorecard at ε = {result['epsilon']:g} that reads no group, "
        f"enforces no fairness and {point}. Each model was fitted on the same {result['repeats']} "
        f"random splits, and measured on the {result['test_share']:.0%} of rows held out. "
        "An alternative is less "
        f"discriminatory if its gap is at least {w.points(limits['material_gap'])} points smaller, "
        f"the interval of that change lies below 0, and it loses at most "
        f"{w.points(limits['comparable_accuracy'])} points of accuracy. Each interval holds by "
        "itself, so confirm the one that you adopt on new rows. Cut-offs by group are unlawful in "
        "some uses, and are never recommended.",
    )
    data = result["data"]
    yield Section(
        "Record",
        f"Searched on {result['date']} with evenveil {result['version']}, over {data['rows']:,} "
        f"rows whose file has the fingerprint {data['fingerprint']}. The features were "
        f"{', '.join(result['features'])}.",
    )


def _conclusion(result: Result) -> str:
    if result["synthetic"]:
        return SYNTHETIC
    if best := result["recommendation"]:
        return (
            f"A less discriminatory alternative was found: {best['name']}. It narrows the gap by "
            f"{w.points(-best['gap_change']['value'])} points, and changes accuracy by "
            f"{_signed(best['accuracy_change']['value'])}. To train it: {best['command']}"
        )
    blind = [each for each in result["alternatives"] if each["group_blind"]]
    others = [each["name"] for each in blind if each["finding"] in ("unclear", "fairer, at a cost")]
    said = "No group-blind alternative was shown to be fairer at about the same accuracy."
    return f"{said} These still need your judgement: {'; '.join(others)}." if others else said


def _row(each: Result) -> list[str]:
    if "reason" in each:
        return [each["name"], *[""] * (len(_HEAD) - 2), f"{each['finding']}: {each['reason']}"]
    change, compared = each["gap_change"], each["finding"] != "baseline"
    value, low, high = (_signed(change[part]) for part in ("value", "low", "high"))
    return [
        each["name"],
        w.percent(each["accuracy"]["value"]),
        _signed(each["accuracy_change"]["value"]) * compared,
        w.points(each["gap"]["value"]),
        f"{value} ({low} to {high})" * compared,
        f"{each['impact_ratio']:.2f}",
        each["finding"],
    ]


def _signed(change: float) -> str:
    return f"{100 * change:+.1f}"
