"""A model, on the terminal."""

from collections.abc import Iterator

from rich.console import RenderableType

from evenveil._base import Result
from evenveil.report.terminal import grid, plain, verdict
from evenveil.report.text import performance, words
from evenveil.report.views.audit import fairness, notes, tables

_MOST_SITES = 30


def summary(result: Result) -> Iterator[RenderableType]:
    yield plain(words.privacy_line(result), "bold")
    yield plain(words.kind_line(result))
    yield from (plain(line, "yellow") for line in performance.cautions(result))
    yield plain("Estimated from noisy counts of the training rows:")
    if "performance" in result:
        yield plain(performance.lead(result), "bold")
    yield from fairness(result)
    yield from tables(performance.sections(result))
    yield from _sites(result)
    yield from _pooling(result)
    yield from notes(result)
    yield from held_out(result)


def details(result: Result) -> Iterator[RenderableType]:
    """A model's spend, rule, columns and scorecard."""
    yield from spending(result)
    if "rules" in result:
        yield from _rule(result)
    yield plain("\nColumns", "bold")
    columns = ((c["name"], c["type"], words.column_line(c)) for c in result["columns"])
    yield grid(["Column", "Type", "How it is read"], columns)
    for card in result.get("scorecards") or [result["scorecard"]]:
        whose = f" for {card['label']}" if "label" in card else ""
        yield plain(f"\nScorecard{whose}: start at {card['base']:+.2f} and add", "bold")
        yield grid(["Column", "Value", "Points"], (r for t in card["terms"] for r in _points(t)))


def _rule(result: Result) -> Iterator[RenderableType]:
    yield plain("\nDecision rule", "bold")
    others = "everyone" if result["group_blind"] else "anyone else"
    rules = ((words.title(rule["group"] or [others]), rule["text"]) for rule in result["rules"])
    yield grid(["For", "Decision"], rules)
    yield plain(f"Drawn at random: {words.percent(result['randomised_share'])} of decisions.")


def spending(result: Result) -> Iterator[RenderableType]:
    if promise := result["guarantee"]:
        yield plain("\nPrivacy", "bold")
        yield plain(words.privacy_meaning(promise))
        steps = ((s["name"], f"{s['share']:.1%}", s["mechanism"]) for s in promise["steps"])
        yield grid(["Step", "Budget", "How"], steps)
        yield from (plain(f"Assumes: {assumption}") for assumption in promise["assumptions"])


def held_out(result: Result) -> Iterator[RenderableType]:
    if "test" in result:
        yield plain("\nOn the test rows (exact figures, not private)", "bold underline")
        yield from fairness(result["test"])
        yield from notes(result["test"])


def _sites(result: Result) -> Iterator[RenderableType]:
    if sites := result.get("sites"):
        yield plain("\nAt each site, from its own noisy counts", "bold")
        yield grid(
            ["Site", "Rows", "Accuracy", "Largest judged gap", "Verdict"],
            ([*words.site_cells(s, result), verdict(s["verdict"])] for s in sites[:_MOST_SITES]),
        )
        if len(sites) > _MOST_SITES:
            yield plain(f"The report and --json have all {len(sites):,} sites.")


def _pooling(result: Result) -> Iterator[RenderableType]:
    """One line on what a model's discovery pooled or clipped."""
    columns = result["columns"]
    pooled = [f"{c['name']} {c['other_share']:.0%}" for c in columns if c["other_share"] >= 0.005]
    clipped = [column["name"] for column in columns if column["outer_bands"]]
    if pooled:
        yield plain(f"Rare values pooled as “other”, by share of rows: {', '.join(pooled)}.")
    if clipped:
        yield plain(f"Extreme values clipped into the outer bands: {', '.join(clipped)}.")


def _points(term: Result) -> Iterator[tuple[str, str, str]]:
    name = " with ".join(term["columns"])
    if len(term["columns"]) == 2:
        cells = [points for row in term["points"] for points in row]
        yield name, "a table; see the report or --json", f"{min(cells):+.2f} to {max(cells):+.2f}"
        return
    for label, points in zip(term["levels"][0], term["points"], strict=True):
        yield name, label, f"{points:+.2f}"
        name = ""
