"""Results as text. Users' text is never read as markup or as terminal codes."""

import io
import re
from collections.abc import Iterable, Iterator

from rich import box
from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from evenveil._base.types import Json
from evenveil.report import words

_COLOURS = {"pass": "green", "fail": "red", "inconclusive": "yellow"}


def plain(text: str, style: str = "") -> Text:
    return Text(re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", "\ufffd", text), style)


def grid(head: Iterable[str], rows: Iterable[Iterable[str | Text]]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for name in head:
        table.add_column(plain(name), overflow="fold")
    for row in rows:
        table.add_row(*(plain(cell) if isinstance(cell, str) else cell for cell in row))
    return table


def show(console: Console, parts: Iterable[RenderableType]) -> None:
    for part in parts:
        console.print(part, soft_wrap=isinstance(part, Text) and not console.is_terminal)


def as_text(result: Json) -> str:
    console = Console(file=(text := io.StringIO()), width=110, force_jupyter=False)
    show(console, summary(result))
    return text.getvalue()


def summary(result: Json) -> Iterator[RenderableType]:
    """The guarantee, the verdict and the rates, of a model or of an audit."""
    yield plain(words.privacy_line(result), "bold")
    if result["kind"] == "model":
        yield plain(words.kind_line(result))
        yield plain("Estimated from noisy counts of the training rows:")
    yield plain(
        f"Rows: {words.count_text(result['rows'], result)}. {words.performance_line(result)}"
    )
    for attribute in result["attributes"]:
        yield from _attribute(attribute, result)
    yield ""
    yield Text.assemble(_verdict(result["verdict"].upper()), ". ", words.verdict_line(result))
    if result["kind"] == "model":
        yield from _pooling(result)
    for note in result["notes"]:
        yield plain(f"Note: {note}")
    if "test" in result:
        yield plain("\nOn the test rows (exact figures, not private)", "bold underline")
        yield from list(summary(result["test"]))[1:]


def _pooling(result: Json) -> Iterator[RenderableType]:
    """One line on what a model's discovery pooled or clipped."""
    columns = result["columns"]
    pooled = [f"{c['name']} {c['other_share']:.0%}" for c in columns if c["other_share"] >= 0.005]
    clipped = [column["name"] for column in columns if column["outer_bands"]]
    if pooled:
        yield plain(f"Rare values pooled as “other”, by share of rows: {', '.join(pooled)}.")
    if clipped:
        yield plain(f"Extreme values clipped into the outer bands: {', '.join(clipped)}.")


def details(result: Json) -> Iterator[RenderableType]:
    """A model's spend, rule, columns and scorecard."""
    if promise := result["guarantee"]:
        yield plain("\nPrivacy", "bold")
        yield plain(words.privacy_meaning(promise))
        steps = ((s["name"], f"{s['share']:.1%}", s["mechanism"]) for s in promise["steps"])
        yield grid(["Step", "Budget", "How"], steps)
        yield from (plain(f"Assumes: {assumption}") for assumption in promise["assumptions"])
    yield plain("\nDecision rule", "bold")
    others = "everyone" if result["group_blind"] else "anyone else"
    rules = ((words.title(rule["group"] or [others]), rule["text"]) for rule in result["rules"])
    yield grid(["For", "Decision"], rules)
    yield plain(f"Drawn at random: {words.percent(result['randomised_share'])} of decisions.")
    yield plain("\nColumns", "bold")
    columns = ((c["name"], c["type"], words.column_line(c)) for c in result["columns"])
    yield grid(["Column", "Type", "How it is read"], columns)
    card = result["scorecard"]
    yield plain(f"\nScorecard: start at {card['base']:+.2f} and add", "bold")
    yield grid(["Column", "Value", "Points"], (row for t in card["terms"] for row in _points(t)))


def ledger_view(account: Json) -> Iterator[RenderableType]:
    def cost(amounts: Json) -> list[str]:
        return [f"{amounts['epsilon']:g}", f"{amounts['delta']:g}"]

    totals = ([name.capitalize(), *cost(account[name])] for name in ("cap", "spent", "remaining"))
    yield grid(["", "ε", "δ"], totals)
    if account["charges"]:
        charges = ([c["time"], c["purpose"], c["unit"], *cost(c)] for c in account["charges"])
        yield ""
        yield grid(["Time", "Purpose", "For each", "ε", "δ"], charges)


def _points(term: Json) -> Iterator[tuple[str, str, str]]:
    name = " with ".join(term["columns"])
    if len(term["columns"]) == 2:
        cells = [points for row in term["points"] for points in row]
        yield name, "a table; see the report or --json", f"{min(cells):+.2f} to {max(cells):+.2f}"
        return
    for label, points in zip(term["levels"][0], term["points"], strict=True):
        yield name, label, f"{points:+.2f}"
        name = ""


def _verdict(verdict: str) -> Text:
    return Text(verdict, f"bold {_COLOURS[verdict.lower()]}")


def _attribute(attribute: Json, result: Json) -> Iterator[RenderableType]:
    rates = words.shown_rates(result)[:3]
    yield ""
    yield grid(
        [words.title(attribute["columns"]), "Rows", *(words.RATES[name] for name in rates)],
        (
            [
                words.title(group["group"]) + (" (small)" if group["small"] else ""),
                f"{max(group['count'], 0):,}",
                *(words.rate_text(group["rates"][name]) for name in rates),
            ]
            for group in attribute["groups"]
        ),
    )
    if attribute["unknown"]:
        yield plain(
            f"Rows with an unknown group: {words.count_text(attribute['unknown'], result)}."
        )
    gaps = {name: attribute["gaps"][name] for name in words.shown_notions(result)}
    yield ""
    yield grid(
        ["Notion", "Gap (95% interval)", "Verdict", ""],
        (
            [
                words.NOTIONS[name],
                words.gap_text(gap),
                _verdict(gap["verdict"]),
                "" if name in result["judged"] else "not enforced" if "rules" in result else "",
            ]
            for name, gap in gaps.items()
        ),
    )
    yield from map(plain, dict.fromkeys(gap["reason"] for gap in gaps.values() if "reason" in gap))
