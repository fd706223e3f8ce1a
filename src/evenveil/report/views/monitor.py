"""Monitored periods, on the terminal."""

from collections.abc import Iterator

from rich.console import RenderableType
from rich.text import Text

from evenveil._base import Result
from evenveil.report.terminal import grid, plain, verdict
from evenveil.report.text import monitor as watching
from evenveil.report.text import words
from evenveil.report.views.audit import notes


def summary(result: Result) -> Iterator[RenderableType]:
    yield plain(words.privacy_line(result), "bold")
    yield ""
    yield grid(
        ["Period", *watching.head(result), "Fairness", "Drifted"],
        (
            [
                period["period"],
                *watching.cells(period, result),
                verdict(period["verdict"]),
                plain(", ".join(watching.drifted(period)), "red"),
            ]
            for period in result["periods"]
        ),
    )
    if changes := list(watching.changes(result)):
        yield ""
        yield grid(["Drifted", "When", "Clearest change"], changes)
    yield ""
    first = plain(watching.drift_line(result))
    yield Text.assemble(verdict(result["verdict"].upper()), ". ", first)
    yield from map(plain, [*watching.fairness_lines(result), *result["reasons"]])
    yield from notes(result)
