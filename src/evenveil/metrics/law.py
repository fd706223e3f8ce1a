"""Screens and tables that US rules ask for. None of this is legal advice."""

import re
from collections.abc import Iterable
from fractions import Fraction

import numpy as np

from evenveil._base import Floats, Json
from evenveil.metrics.gaps import FOUR_FIFTHS
from evenveil.metrics.rates import SELECTION
from evenveil.metrics.results import Figure
from evenveil.metrics.views import View

DISCLAIMER = (
    "This is a statistical screen, not legal advice. It covers US federal law and New York City's "
    "Local Law 144 only, and the rules change: have counsel check what applies."
)
_HOUSING, _WORK, _CREDIT = _ALL = ("housing", "employment", "credit")
PROTECTED: dict[str, tuple[tuple[str, ...], str]] = {
    "race": (_ALL, "race|racial|racepct.*|ethnic.*|hispanic|latin[oax]"),
    "color": (_ALL, "skin|complexion"),
    "religion": (_ALL, "religio.*|creed|faith"),
    "national origin": (
        _ALL,
        "nationality|national origin|native country|country of (birth|origin)"
        "|birth ?(place|country)|ancestry|foreign|citizen.*|immigra.*",
    ),
    "sex": (_ALL, "sex|gender|male|female"),
    "sexual orientation or gender identity": ((_WORK,), "sexual.*|gender identity|transgender"),
    "pregnancy": (_ALL, "pregnan.*|maternity"),
    "familial status": ((_HOUSING,), "familial|family status|children|kids|dependa?e?nts"),
    "disability": ((_HOUSING, _WORK), "disab.*|handicap.*"),
    "age": ((_WORK, _CREDIT), "age|dob|birth ?(date|day|year)|(date|year) of birth"),
    "genetic information": ((_WORK,), "genetic.*|genotype|dna"),
    "marital status": ((_CREDIT,), "marital|married|marriage|spouse|divorced"),
    "public assistance income": ((_CREDIT,), "welfare|public assistance|snap|tanf|food stamps"),
    "exercise of consumer credit rights": ((_CREDIT,), "credit disputes?|billing disputes?"),
}
"""Each protected basis, the areas in which it is one, and words that suggest it in a name.

Housing is the Fair Housing Act. Employment joins Title VII, the Age Discrimination in Employment
Act (40 and over), the Americans with Disabilities Act and the Genetic Information
Nondiscrimination Act. Credit is the Equal Credit Opportunity Act.
"""
_PATTERNS = {basis: re.compile(rf"\b({words})\b") for basis, (_, words) in PROTECTED.items()}


def protected_columns(names: Iterable[str]) -> list[Json]:
    """Flag the columns whose names suggest a protected attribute. No row is read."""
    flagged = []
    for name in names:
        words = re.sub(r"[\W_\d]+|(?<=[a-z])(?=[A-Z])", " ", name).casefold()
        flagged += [
            {"column": name, "basis": basis, "areas": list(PROTECTED[basis][0])}
            for basis, pattern in _PATTERNS.items()
            if pattern.search(words)
        ]
    return flagged


def _impact_ratios(hits: Floats, total: Floats) -> list[Fraction | None]:
    """Divide each rate by the highest, in exact arithmetic: in floats, 0.6/0.75 is below 0.8."""
    rates = [
        min(Fraction(max(top, 0.0)) / Fraction(bottom), Fraction(1)) if bottom > 0 else None
        for top, bottom in zip(hits.tolist(), total.tolist(), strict=True)
    ]
    highest = max(filter(None, rates), default=None)
    return [None if rate is None or highest is None else rate / highest for rate in rates]


def four_fifths(view: View, least: Figure) -> Json:
    """Flag the groups selected at less than four fifths of the highest rate (29 CFR 1607.4).

    `least` is the smallest ratio with its interval, which says whether the result is `clear`.
    """
    tally = view.groups[SELECTION]
    ratios = _impact_ratios(tally.hits, tally.total * tally.defined)
    known = [ratio for ratio in ratios if ratio is not None]
    below = [
        name
        for name, ratio in zip(view.grouping.names, ratios, strict=True)
        if ratio is not None and ratio < Fraction(4, 5)
    ]
    if len(known) < 2:
        reason = "Nobody is selected, or there are fewer than two groups to compare."
        return {"ratio": None, "flagged": None, "groups": [], "clear": False, "reason": reason}
    low, high = least["low"], least["high"]
    clear = low is not None and high is not None and not low < FOUR_FIFTHS <= high
    return {"ratio": float(min(known)), "flagged": bool(below), "groups": below, "clear": clear}


def local_law_144(view: View, above_median: tuple[Floats, Floats] | None) -> Json:
    """Make one table of a New York City bias audit.

    `above_median` counts each group's rows that score above the sample's median, and all that
    have a score. A category under 2% of the data may be left out of the impact ratios; it is
    marked, and kept.
    """
    tally = view.groups[SELECTION]
    measures = {"selection": (tally.hits, tally.total)}
    if above_median is not None:
        measures["scoring"] = above_median
    rows: list[Json] = [
        {"group": name, "count": round(total), "under_2_percent": bool(50 * total < view.rows)}
        for name, total in zip(view.grouping.names, tally.total, strict=True)
    ]
    for measure, (hits, total) in measures.items():
        ratios = _impact_ratios(hits, total)
        for row, top, bottom, ratio in zip(rows, np.rint(hits), total, ratios, strict=True):
            row[measure] = {
                "count": int(top),
                "rate": float(top / bottom) if bottom else None,
                "impact_ratio": None if ratio is None else float(ratio),
            }
    outside = {k: v for k, v in view.entry([], {}).items() if k not in ("groups", "gaps")}
    return {**outside, "categories": rows}
