"""Clusters, in words and on the terminal."""

from collections.abc import Iterator

from rich.console import RenderableType

from evenveil._base import Result
from evenveil.report.terminal import grid, plain
from evenveil.report.text import words


def summary(result: Result) -> Iterator[RenderableType]:
    yield plain(words.privacy_line(result), "bold")
    scale = "in standard deviations" if result["scaled"] else "unscaled"
    yield plain(f"{result['method']} by {', '.join(result['columns'])}, {scale}.")
    groups = result["groups"]
    rows = [["all", f"{result['rows']:,}", *(words.percent(g["share"]) for g in groups)]]
    if result["tolerance"] is not None:
        rows.append(["allowed", "", *(f"{100 * g['lower']:.1f}-{g['upper']:.1%}" for g in groups)])
    for cluster in result["clusters"]:
        shares = (words.percent(group["share"]) for group in cluster["groups"])
        rows.append([str(cluster["cluster"]), f"{cluster['rows']:,}", *shares])
    yield grid(["Cluster", "Rows", *(f"{g['column']}: {g['group']}" for g in groups)], rows)
    if result["guarantee"]:
        yield plain("Rows and shares are noisy estimates.")
    yield plain(_figures(result))
    if "group_blind" in result:
        yield plain(f"Ignoring the groups: {_figures(result['group_blind'])}")
    if result.get("cost_ratio") is not None:
        yield plain(f"The cost is {result['cost_ratio']:.3f} times that of ignoring the groups.")
    yield from (plain(f"Note: {note}", "yellow") for note in result["notes"])


def _figures(figures: Result) -> str:
    missed = figures["violation"]
    ending = f"; the worst bound is missed by {missed:,.1f} rows" if missed else "; all bounds hold"
    if not missed and figures.get("verdict") == "inconclusive":
        ending = "; this cannot show that all bounds hold"
    return f"Balance {figures['balance']:.2f}{'' if missed is None else ending}."
