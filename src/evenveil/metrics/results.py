"""The keys of the results that carry a verdict on fairness. They are plain JSON."""

from typing import NotRequired, TypedDict

from evenveil._base import Json


class Figure(TypedDict):
    """An estimate and its 95% interval, or the `reason` that there is none."""

    value: float | None
    low: float | None
    high: float | None
    reason: NotRequired[str]


class JudgedGap(Figure):
    """`objections` say what, besides the gap, made its verdict worse."""

    verdict: str
    rows_needed: NotRequired[int | None]
    objections: NotRequired[list[str]]


class GroupEntry(TypedDict, total=False):
    """A group's size, and whichever of the figures its audit has."""

    group: list[str]
    count: float
    small: bool
    tp: float
    fp: float
    fn: float
    tn: float
    rates: dict[str, Figure]
    measures: dict[str, Figure]
    versus: dict[str, Json]
    accuracy_discrepancy: Figure
    auc: Figure
    calibration_error: float | None
    reliability: list[Json]


class Stratum(TypedDict):
    stratum: list[str]
    count: float
    gap: JudgedGap
    groups: list[GroupEntry]


class Conditional(TypedDict):
    columns: list[str]
    adjusted_gap: Figure
    strata: list[Stratum]


class AttributeEntry(TypedDict):
    """The groups of some sensitive `columns`, and how many rows lie outside the named ones."""

    columns: list[str]
    unknown: float
    unnamed: int
    could_miss: int
    groups: list[GroupEntry]
    gaps: dict[str, JudgedGap]
    ratios: NotRequired[dict[str, Figure]]
    differences: NotRequired[dict[str, Figure]]
    four_fifths: NotRequired[Json]
    conditional: NotRequired[Conditional]


class Summary(TypedDict):
    """The verdict on one table of counts, and on any `thresholds`, `classes` or `sites` in it."""

    rows: int
    max_gap: float
    min_ratio: float | None
    judged: list[str]
    verdict: str
    reasons: list[str]
    could_miss: int
    overall: Json
    attributes: list[AttributeEntry]
    weight_cap: NotRequired[float]
    task: NotRequired[str]
    threshold: NotRequired[float | None]
    label: NotRequired[str]
    name: NotRequired[str]
    thresholds: NotRequired[list["Summary"]]
    classes: NotRequired[list["Summary"]]
    sites: NotRequired[list["Summary"]]
