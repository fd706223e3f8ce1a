"""The words of a monitoring report, and its figures over time."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from evenveil._base import Result, listing
from evenveil.report.text import words

SCORE = "(score)"
_MOST_LINES = 6  # in one plot, each with a colour of its own


@dataclass(frozen=True)
class Plot:
    """`lines` hold a figure or None for each period. Values up to any `limit` are in order."""

    title: str
    lines: dict[str, list[Result | None]]
    percent: bool = True
    limit: float | None = None

    @property
    def span(self) -> tuple[float, float]:
        figures = [figure for line in self.lines.values() for figure in line if figure]
        ends = [
            f[end] for f in figures for end in ("value", "low", "high") if f.get(end) is not None
        ]
        ends += [] if self.limit is None else [0.0, self.limit]
        return min(ends), max(ends)


def drifts(period: Result) -> dict[str, Result]:
    """Return each column's comparison, and last that of the score."""
    found = {entry["column"]: entry for entry in period["columns"]}
    return found | ({SCORE: period["score"]} if period["score"] else {})


def drifts_by_period(result: Result) -> list[dict[str, Result]]:
    return list(map(drifts, result["periods"]))


def drifted(period: Result) -> list[str]:
    return [*period["drifted"], *[SCORE] * bool(period["score"] and period["score"]["drifted"])]


def change_text(drift: Result) -> str:
    return (
        f"{drift['values']}: {words.percent(drift['expected'])} in training, "
        f"{words.percent(drift['seen'])} now"
    )


def changes(result: Result) -> Iterator[tuple[str, str, str]]:
    """Name each column that drifted, the periods in which it did, and its clearest change."""
    found: dict[str, list[Result]] = {}
    for period in result["periods"]:
        for name in drifted(period):
            found.setdefault(name, []).append(period)
    for name, periods in found.items():
        worst = max(periods, key=lambda period: drifts(period)[name]["ratio"])
        where = f" ({worst['period']})" * (len(periods) > 1)
        names = [period["period"] for period in periods]
        when = ", ".join(names) if len(names) <= 4 else f"{len(names)} periods, from {names[0]}"
        yield name, when, change_text(drifts(worst)[name]) + where


def widest_gap(period: Result) -> Result | None:
    gaps = [entry["gaps"][name] for entry in period["attributes"] for name in period["judged"]]
    return max((g for g in gaps if g["value"] is not None), key=lambda g: g["value"], default=None)


def head(result: Result) -> list[str]:
    """The columns of the table of periods, between the period and its verdict."""
    own = {"binary": ["Selected"], "classes": [], "regression": ["Mean amount"]}[result["task"]]
    accuracy = {"binary": "AUC", "classes": "Accuracy", "regression": "Mean absolute error"}
    return ["Rows", *own, *[accuracy[result["task"]]] * bool(result["target"]), "Widest gap"]


def cells(period: Result, result: Result) -> list[str]:
    overall, gap = period["overall"], widest_gap(period)

    def number(key: str, style: str | None = None) -> str:
        """A noisy figure comes with its interval."""
        figure = (
            overall[key] if words.is_noisy(result) else {**overall[key], "low": None, "high": None}
        )
        return words.figure_text(figure, style or words.amount_style(figure["value"]))

    makers: dict[str, Callable[[], str]] = {
        "Rows": lambda: words.count_text(period["rows"], result),
        "Selected": lambda: number("selection_rate", ".1%"),
        "Mean amount": lambda: number("mean_prediction"),
        "AUC": lambda: number("auc", ".2f" if words.is_noisy(result) else ".3f"),
        "Accuracy": lambda: number("accuracy", ".1%"),
        "Mean absolute error": lambda: number("mean_absolute_error"),
        "Widest gap": lambda: words.gap_text(gap) if gap else "undefined",
    }
    return [makers[name]() for name in head(result)]


def drift_line(result: Result) -> str:
    names = [name for name, _, _ in changes(result)]
    count = sum(bool(drifted(period)) for period in result["periods"])
    if not names:
        return (
            "No column and no score differs from the training rows by more than chance and noise."
        )
    when = f", in {count} of {len(result['periods'])} periods" * (len(result["periods"]) > 1)
    return f"Drift in {listing(names, 8)}{when}."


def fairness_lines(result: Result) -> Iterator[str]:
    """Count the periods' verdicts, and give the first reason for any that is no pass."""
    periods = result["periods"]
    if not periods[0]["attributes"]:
        yield "There are no groups to compare, so fairness was not judged."
        return
    notions = " and ".join(words.NOTIONS[name].lower() for name in periods[0]["judged"])
    verdicts = [period["verdict"] for period in periods]
    counted = [
        f"{verdicts.count(v)} {v}" for v in ("fail", "inconclusive", "pass") if v in verdicts
    ]
    yield (
        f"Periods judged on {notions}, with gaps up to {words.points(periods[0]['max_gap'])} "
        f"points allowed: {', '.join(counted)}."
    )
    for verdict in ("fail", "inconclusive"):
        if first := next((p for p in periods if p["verdict"] == verdict and p["reasons"]), None):
            yield f"In {first['period']}: {first['reasons'][0]}"


def fairness_plots(result: Result) -> Iterator[Plot]:
    periods = result["periods"]
    if result["task"] == "binary":
        yield from _by_group(periods, "Selection rate", lambda g: g["rates"]["selection_rate"])
    elif result["task"] == "regression":
        yield from _by_group(
            periods, "Mean amount", lambda g: g["measures"]["mean_prediction"], False
        )
    for place, own in enumerate(periods[0].get("classes", ())):
        parts = [period["classes"][place] for period in periods]
        title = f"Share given {own['label']}"
        yield from _by_group(parts, title, lambda group: group["rates"]["selection_rate"])
    for name in periods[0]["judged"]:
        lines = {
            words.title(entry["columns"]): [p["attributes"][place]["gaps"][name] for p in periods]
            for place, entry in enumerate(periods[0]["attributes"])
        }
        yield from _plot(
            f"Gap in {words.NOTIONS[name].lower()}", lines, True, periods[0]["max_gap"]
        )


def accuracy_plots(result: Result) -> Iterator[Plot]:
    periods = result["periods"]
    if result["task"] == "regression":
        yield from _by_group(periods, "Mean error", lambda g: g["measures"]["mean_error"], False)
        title, key = "Mean absolute error", "mean_absolute_error"
        yield from _by_group(periods, title, lambda group: group["measures"][key], False)
        return
    yield from _by_group(periods, "AUC", lambda group: group["auc"], False)
    yield from _by_group(periods, "Calibration error", lambda g: {"value": g["calibration_error"]})
    yield from _by_group(periods, "Accuracy", lambda group: group["rates"]["accuracy"])


def drift_plots(result: Result) -> Iterator[Plot]:
    """Plot the columns that have moved most, and the score."""
    each = drifts_by_period(result)
    ratios = {
        name: [own[name]["ratio"] if own else None for own in each] for name in max(each, key=len)
    }
    ranked = sorted(ratios, key=lambda name: (name != SCORE, -max(r or 0 for r in ratios[name])))
    lines = {name: [{"value": ratio} for ratio in ratios[name]] for name in ranked[:_MOST_LINES]}
    yield from _plot("Change, over what chance and noise allow", lines, False, 1.0)


def _by_group(
    periods: list[Result], title: str, figure: Callable[[Result], Result], percent: bool = True
) -> Iterator[Plot]:
    """Plot the largest groups of each single sensitive column."""
    for place, entry in enumerate(periods[0]["attributes"]):
        if len(entry["columns"]) == 1:
            groups = list(zip(*(p["attributes"][place]["groups"] for p in periods), strict=True))
            largest = sorted(groups, key=lambda own: -sum(group["count"] for group in own))
            lines = {own[0]["group"][0]: list(map(figure, own)) for own in largest[:_MOST_LINES]}
            some = f", for its {_MOST_LINES} largest groups" * (len(groups) > _MOST_LINES)
            yield from _plot(f"{title} by {entry['columns'][0]}{some}", lines, percent)


def _plot(
    title: str, lines: Mapping[str, Sequence[Result]], percent: bool, limit: float | None = None
) -> Iterator[Plot]:
    """Yield a plot if there is anything to draw."""
    known = {
        name: [None if f["value"] is None else f for f in line] for name, line in lines.items()
    }
    if any(map(any, known.values())):
        yield Plot(title, known, percent, limit)
