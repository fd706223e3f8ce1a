"""An audit, on the terminal."""

from collections.abc import Iterable, Iterator

from rich.console import RenderableType
from rich.text import Text

from evenveil._base import Result
from evenveil.report.terminal import grid, plain, verdict
from evenveil.report.text import findings, headline, words


def summary(result: Result) -> Iterator[RenderableType]:
    yield plain(words.privacy_line(result), "bold")
    yield from fairness(result, further=True)
    yield from notes(result)
    if secrecy := result.get("encryption"):
        yield ""
        yield plain(f"{secrecy['protocol']}, with {secrecy['cipher']}.", "bold")
        yield from map(
            plain, [secrecy["threat_model"], *secrecy["learns"], *secrecy["assumptions"]]
        )


def fairness(result: Result, further: bool = False) -> Iterator[RenderableType]:
    """The rates, the gaps, if wanted the `further` findings of an audit, and the verdict."""
    yield plain(
        f"Rows: {words.count_text(result['rows'], result)}. {words.performance_line(result)}"
    )
    for attribute in result["attributes"]:
        yield from _attribute(attribute, result)
        if further:
            yield from tables(findings.of_attribute(attribute, result))
    if further:
        yield from tables(findings.of_table(result))
    yield ""
    first, *rest = headline.lines(result)
    yield Text.assemble(verdict(result["verdict"].upper()), ". ", plain(first))
    yield from map(plain, rest)


def notes(result: Result) -> Iterator[RenderableType]:
    return (plain(f"Note: {note}") for note in result["notes"])


def tables(found: Iterable[findings.Section]) -> Iterator[RenderableType]:
    for finding in found:
        if finding.on_terminal:
            yield ""
            yield Text.assemble(plain(f"{finding.title}. ", "bold"), plain(finding.text))
            if finding.rows:
                yield grid(finding.head, finding.rows)


def _attribute(attribute: Result, result: Result) -> Iterator[RenderableType]:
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
    yield from map(plain, words.outside_lines(attribute, result))
    gaps = {name: attribute["gaps"][name] for name in words.shown_notions(result)}
    yield ""
    yield grid(
        ["Notion", "Gap (95% interval)", "Verdict", ""],
        (
            [
                words.NOTIONS[name],
                words.gap_text(gap),
                verdict(gap["verdict"])
                if name in result["judged"]
                else headline.status(name, gap, result),
                _remark(name, gap, result),
            ]
            for name, gap in gaps.items()
        ),
    )
    reasons = dict.fromkeys(gap["reason"] for gap in gaps.values() if "reason" in gap)
    yield from (plain(reason) for reason in reasons if reason not in result["reasons"])


def _remark(name: str, gap: Result, result: Result) -> str:
    unjudged = "not enforced" if result["kind"] == "model" else "not judged"
    remarks = ["" if name in result["judged"] else unjudged, words.needed_text(gap)]
    return "; ".join(filter(None, remarks))
