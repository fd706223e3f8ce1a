"""Released counts, on the terminal."""

from collections.abc import Iterator

from rich.console import RenderableType

from evenveil._base import Result
from evenveil.report.terminal import grid, plain
from evenveil.report.text.words import privacy_line


def summary(result: Result) -> Iterator[RenderableType]:
    yield plain(privacy_line(result), "bold")
    cells = " × ".join(f"{size:,}" for size in result["shape"])
    yield plain(
        f"{cells} counts add up to {result['total']:,.0f}; {result['negative']:,} are negative."
    )
    yield from (plain(f"Note: {note}", "yellow") for note in result["notes"])
    if result["bias"]:
        rows = (
            [f"{b['from']:,} to {b['to']:,}", f"{b['cells']:,}", f"{b['mean']:+.2f}"]
            for b in result["bias"]
        )
        yield grid(["Count", "Cells", "Bias from making them whole"], rows)
