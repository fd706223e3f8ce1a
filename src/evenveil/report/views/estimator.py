"""Any fitted estimator, on the terminal."""

from collections.abc import Iterator

from rich.console import RenderableType

from evenveil._base import Result
from evenveil.report.terminal import grid, plain
from evenveil.report.text import words
from evenveil.report.views.audit import fairness, notes
from evenveil.report.views.model import held_out, spending


def summary(result: Result) -> Iterator[RenderableType]:
    yield plain(words.privacy_line(result), "bold")
    yield plain(words.method_line(result))
    if "attributes" in result:
        noisy = words.is_noisy(result)
        yield plain(f"{'Estimated from noisy counts of' if noisy else 'On'} the training rows:")
        yield from fairness(result)
    elif "test" not in result and result["labels"]:
        yield plain("It keeps no fairness figures. Measure them with evenveil audit --model.")
    yield from notes(result)
    yield from held_out(result)


def details(result: Result) -> Iterator[RenderableType]:
    yield from spending(result)
    for step in result["steps"]:
        yield plain(f"\n{step['class']}", "bold")
        yield grid(["Setting", "Value"], step["settings"].items())
    yield plain(f"\nFeatures: {', '.join(result['features'])}")
