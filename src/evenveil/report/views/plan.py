"""The plan of an audit, on the terminal."""

from collections.abc import Iterator

from rich.console import RenderableType

from evenveil._base import Result
from evenveil.report.terminal import grid, plain
from evenveil.report.text import words
from evenveil.report.views.audit import notes


def summary(result: Result) -> Iterator[RenderableType]:
    gap, private = f"{100 * result['gap']:g}", result["private"]
    audits = {"Exact": result["exact"]} | (
        {f"ε = {private['epsilon']:g}": private} if private else {}
    )
    yield plain(
        f"{'Yes' if result['can_show'] else 'No'}: {'this private' if private else 'an exact'} "
        f"audit of {sum(result['sizes']):,} rows can{'' if result['can_show'] else 'not'} be "
        f"relied on to show that a {gap}-point gap in {words.NOTIONS[result['fairness']].lower()} "
        f"is over {100 * result['max_gap']:g}.",
        "bold",
    )
    rows = []
    for key, name in (("shows_gap", f"fail a gap of {gap}"), ("passes_if_fair", "pass a gap of 0")):
        cases = [audit[key] for audit in audits.values()]
        rows.append([f"Chance to {name}", *(f"{case['chance']:.0%}" for case in cases)])
        needed = (f"{n:,}" if (n := case["rows_needed"]) else "far more" for case in cases)
        rows.append(["Rows for a chance of 80%", *needed])
    least = (audit["smallest_gap_shown"] for audit in audits.values())
    rows.append(["Smallest gap that it shows", *(words.points(g) if g else "none" for g in least)])
    yield grid(["", *audits], rows)
    needed_epsilon = result["epsilon_needed"]
    yield plain(
        f"With these rows, showing the gap takes an ε of about {needed_epsilon:g}."
        if needed_epsilon
        else "These rows are too few at any ε."
    )
    yield from notes(result)
