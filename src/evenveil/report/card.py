"""A model card as a page or as Markdown."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from evenveil._base import InputError, PathLike, Result, write_atomically
from evenveil._base.printable import printable
from evenveil.report.page import render_page
from evenveil.report.text import card

_MARKUP = re.compile(r"[\\`*_\[\]<>|&#~$!@]|^[-+=]|:(?=//)|(?<=www)\.")


def write_card(result: Result, path: PathLike) -> None:
    suffix = Path(path).suffix.lower()
    if suffix in (".pdf", ".doc", ".docx", ".json", ".csv", ".xlsx"):
        raise InputError(f"Cannot write {path}. A card is .html or .md.")
    if suffix in (".md", ".markdown"):
        text = "\n\n".join(_markdown(result)) + "\n"
    else:
        text = render_page({**result, "kind": "card"})
    write_atomically(path, text.encode(errors="replace"))


def _markdown(result: Result) -> Iterator[str]:
    yield f"# Model card: {_plain(card.heading(result))}"
    for title, sections in card.chapters(result).items():
        yield f"## {title}"
        for section in sections:
            yield f"### {_plain(section.title)}"
            if section.text:
                yield _plain(section.text)
            if section.rows:
                rule = "|" + "---|" * len(section.head)
                yield "\n".join([_line(section.head), rule, *map(_line, section.rows)])


def _line(cells: Iterable[str]) -> str:
    return f"| {' | '.join(map(_plain, cells))} |"


def _plain(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", printable(text, " ").strip())
