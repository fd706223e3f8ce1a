"""Results as text. Users' text is never read as markup or as terminal codes."""

import importlib
import io
from collections.abc import Iterable
from typing import Any

from rich import box
from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from evenveil._base import Result
from evenveil._base.printable import printable

_COLOURS = {"pass": "green", "fail": "red", "inconclusive": "yellow"}


def plain(text: str, style: str = "") -> Text:
    return Text("\n".join(map(printable, text.split("\n"))), style)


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


def view_of(result: Result) -> Any:
    """Return the module that shows this kind of result."""
    return importlib.import_module(f"evenveil.report.views.{result['kind']}")


def as_text(result: Result) -> str:
    console = Console(file=(text := io.StringIO()), width=110, force_jupyter=False)
    show(console, view_of(result).summary(result))
    return text.getvalue()


def verdict(word: str) -> Text:
    return Text(word, f"bold {_COLOURS[word.lower()]}")
