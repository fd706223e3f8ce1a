"""An attack, on the terminal."""

from collections.abc import Iterator

from rich.console import RenderableType
from rich.text import Text

from evenveil._base import Result
from evenveil.report.terminal import plain, verdict
from evenveil.report.text import attack as leaks
from evenveil.report.text import words
from evenveil.report.views.audit import notes, tables


def summary(result: Result) -> Iterator[RenderableType]:
    yield plain(words.privacy_line(result), "bold")
    yield plain(
        f"{result['members']:,} training rows and {result['non_members']:,} others. "
        f"{leaks.promise_line(result)}"
    )
    yield from tables([*leaks.membership(result), *leaks.others(result)])
    yield ""
    yield Text.assemble(verdict(result["verdict"].upper()), ". ", leaks.verdict_line(result))
    yield from notes(result)
