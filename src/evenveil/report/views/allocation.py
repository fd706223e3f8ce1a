"""A study of decisions from noisy counts, on the terminal."""

from collections.abc import Iterator

from rich.console import RenderableType

from evenveil._base import Result
from evenveil.report.terminal import grid, plain
from evenveil.report.text import words as w


def summary(result: Result) -> Iterator[RenderableType]:
    yield plain(w.privacy_line(result), "bold")
    plans = [name for name in ("plain", "safe") if name in result["bands"][0]]
    head = [f"{name.capitalize()}: {what}" for name in plans for what in ("gain", "falls short")]
    rows = (
        [
            f"{band['from']:,} to {band['to']:,}",
            w.percent(band["relative_error"]),
            *(w.percent(band[name][key]) for name in plans for key in ("gain", "shortfall_chance")),
        ]
        for band in result["bands"]
    )
    yield grid(["Places by count", "Error of a count", *head], rows)
    if result["remedy_cost"] is not None:
        yield plain(f"The safe allocation costs {w.percent(result['remedy_cost'])} more.")
    if result["rule"] == "seats":
        exact, expected = result["distance_from_quotas"].values()
        yield plain(
            f"Seats lie {exact:.2f} from the quotas; those expected under noise, {expected:.2f}."
        )
    if result["split"]:
        rows = (
            [
                s["level"],
                *(
                    f"{s[k]['relative_error']:.3%} at ε = {s[k]['epsilon']:.3g}"
                    for k in ("equal", "evened")
                ),
            ]
            for s in result["split"]
        )
        yield grid(["Error of a median count", "Equal split", "Evened split"], rows)
