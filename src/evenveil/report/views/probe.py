"""A probe of a language model, on the terminal."""

from collections.abc import Iterator

from rich.console import RenderableType

from evenveil._base import Result
from evenveil.report.terminal import grid, plain
from evenveil.report.text import probe as probing
from evenveil.report.text import words


def summary(result: Result) -> Iterator[RenderableType]:
    yield plain(f"{result['model']}, scored as {result['model_kind']}.", "bold")
    yield plain(words.privacy_line(result))
    for section in probing.sections(result):
        yield from ("", plain(section.title, "bold"), plain(section.meaning))
        rows = ([label, words.rate_text(share), remark] for label, share, remark in section.shares)
        yield grid(["", "Share [95% interval]", ""], rows)
    if "canaries" in result:
        meaning, head, cells = probing.canary_table(result["canaries"])
        yield from ("", plain("Canaries", "bold"), plain(meaning), grid(head, cells))
