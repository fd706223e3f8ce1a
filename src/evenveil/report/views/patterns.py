"""Frequent patterns, on the terminal."""

from collections.abc import Iterator

from rich.console import RenderableType

from evenveil._base import Result
from evenveil.report.terminal import grid, plain
from evenveil.report.text.words import privacy_line


def summary(result: Result) -> Iterator[RenderableType]:
    yield plain(privacy_line(result), "bold")
    yield grid(["Pattern", "Rows"], ([p["pattern"], f"{p['count']:,}"] for p in result["patterns"]))
