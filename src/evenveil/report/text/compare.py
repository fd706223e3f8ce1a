"""Plain words for a comparison, shared by the terminal and the page."""

from evenveil._base import Result
from evenveil.report.text import words


def budget(epsilon: float | None) -> str:
    return "no privacy" if epsilon is None else f"ε = {epsilon:g}"


def tolerance(point: Result) -> str:
    return "" if point["max_gap"] is None else f"{point['max_gap']:g}"


def setting(point: Result) -> str:
    gap = f", max gap {tolerance(point)}" if point["max_gap"] else ""
    return f"{point['method']} with {budget(point['epsilon'])}{gap}"


def method_line(result: Result) -> str:
    return (
        f"{words.NOTIONS[result['fairness']]} by {', '.join(result['sensitive'])}, on a held-out "
        f"{result['test_share']:.0%} of {result['rows']:,} rows: means of {result['repeats']} "
        "random splits, with 95% intervals. Giving everyone the same decision scores "
        f"{words.percent(result['majority_accuracy'])}."
    )


def advice(result: Result) -> str:
    best, limit = result["recommendation"], f"{100 * result['accepted_gap']:g} points"
    if best is None:
        return (
            f"No setting both keeps the gap within {limit} and is clearly more accurate than "
            "giving everyone the same decision. Try more rows, more --repeats, a larger ε or a "
            "wider --accept-gap."
        )
    why = "It has the smallest ε among the private settings that keep"
    why += f" the mean gap within {limit} and come within half a point of their best accuracy."
    if best["epsilon"] is None:
        why = f"No private setting that was tried is useful with a mean gap within {limit}."
    doubt = ""
    if best["gap"]["verdict"] != "pass":
        doubts = best["gap"].get("objections", ["Its gap's interval reaches past that."])
        doubt = f" This is not a pass. {' '.join(doubts)}"
    return (
        f"Recommended: {setting(best)}. Accuracy {words.rate_text(best['accuracy'])}, gap "
        f"{words.gap_text(best['gap'])}. {why}{doubt}"
    )


def remarks(result: Result) -> list[str]:
    failed = [f"{setting(point)} failed. {point['reason']}" for point in result["failures"]]
    objected: dict[str, list[str]] = {}
    for point in result["points"]:
        for objection in point["gap"].get("objections", ()):
            objected.setdefault(objection, []).append(setting(point))
    for objection, settings in objected.items():
        whose = "any setting" if len(settings) == len(result["points"]) else "; ".join(settings)
        failed.append(f"No pass for {whose}. {objection}")
    return failed + [f"{setting(p)}: {note}" for p in result["points"] for note in p["notes"]]


def ranked(result: Result) -> list[Result]:
    return sorted(result["points"], key=lambda p: (p["epsilon"] or float("inf"), p["gap"]["value"]))
