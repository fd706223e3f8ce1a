"""A comparison, on the terminal."""

from collections.abc import Iterator

from rich.console import RenderableType

from evenveil._base import Result
from evenveil.report.terminal import grid, plain, verdict
from evenveil.report.text import compare as comparing
from evenveil.report.text import words


def summary(result: Result) -> Iterator[RenderableType]:
    yield plain(words.privacy_line(result), "bold")
    yield plain(comparing.method_line(result))
    yield ""
    yield grid(
        ["", "ε", "Method", "Max gap", "Accuracy", "Gap", "Verdict"],
        (
            [
                "*" * point["frontier"],
                "none" if point["epsilon"] is None else f"{point['epsilon']:g}",
                point["method"],
                comparing.tolerance(point),
                words.rate_text(point["accuracy"]),
                words.gap_text(point["gap"]),
                verdict(point["gap"]["verdict"]),
            ]
            for point in comparing.ranked(result)
        ),
    )
    yield plain("* On the frontier: no other setting is as private, as fair and as accurate.\n")
    yield from (plain(f"Note: {remark}") for remark in comparing.remarks(result))
    yield plain(comparing.advice(result), "bold")
    if result["recommendation"] and "command" in result["recommendation"]:
        yield plain(result["recommendation"]["command"])
