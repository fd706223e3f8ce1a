"""Where commands print: results on standard output, all else on standard error."""

import json
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from evenveil._base.database import without_passwords
from evenveil._base.printable import printable

if TYPE_CHECKING:
    from rich.console import RenderableType

    from evenveil._base import Progress, Result


def tell(message: str) -> None:
    print(printable(without_passwords(message), " "), file=sys.stderr)


def warn(message: str) -> None:
    tell(f"warning: {message}")


def emit(result: Any, as_json: bool, view: "Iterable[RenderableType]") -> None:
    """Print `result` as JSON, or else its `view`."""
    if as_json:
        print(json.dumps(result, indent=2, allow_nan=False))
        return
    from rich.console import Console

    from evenveil.report.terminal import show

    show(Console(width=None if sys.stdout.isatty() else 110), view)


def status_of(result: "Result", check: bool) -> int:
    return {"pass": 0, "fail": 1, "inconclusive": 3}[result["verdict"]] if check else 0


def write_report(result: "Result", path: Path | None) -> None:
    if path is not None:
        from evenveil.report.result import Report

        Report(result).to_html(path)
        tell(f"Wrote the report to {path}")


@contextmanager
def progress_bar(stage: str = "Starting") -> "Iterator[Progress]":
    """Show a bar while the work runs, if standard error is a terminal."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    columns = (TextColumn("{task.description}"), BarColumn(), TimeElapsedColumn())
    hidden = not sys.stderr.isatty()
    with Progress(*columns, console=Console(stderr=True), transient=True, disable=hidden) as bar:
        task = bar.add_task(stage, total=None)

        def update(stage: str, done: float) -> None:
            bar.update(task, description=stage, completed=done, total=1.01 if done else None)

        yield update
