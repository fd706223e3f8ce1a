"""A search for less discriminatory alternatives, on the terminal."""

from collections.abc import Iterator

from rich.console import RenderableType

from evenveil._base import Result
from evenveil.report.terminal import plain
from evenveil.report.text import alternatives, words
from evenveil.report.views.audit import tables


def summary(result: Result) -> Iterator[RenderableType]:
    yield plain(words.privacy_line(result), "bold")
    yield from tables(alternatives.sections(result))
