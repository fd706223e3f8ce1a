"""Fairness notions as gaps between groups, with intervals and verdicts."""

import math
import numbers
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from evenveil._base.errors import InputError, near_match
from evenveil.metrics.rates import FALSE_POSITIVE, SELECTION, TRUE_POSITIVE, Rate, Tally, z_score

DEFAULT_MAX_GAP = 0.05
PASS, INCONCLUSIVE, FAIL = VERDICTS = ("pass", "inconclusive", "fail")

NOTIONS: dict[str, tuple[Rate, ...]] = {
    "demographic_parity": (SELECTION,),
    "equal_opportunity": (TRUE_POSITIVE,),
    "equalized_odds": (TRUE_POSITIVE, FALSE_POSITIVE),
}
"""The rates that each notion wants equal across groups."""


def notion_named(fairness: str | None) -> str | None:
    """Return the notion's name as used in results, or None for no notion."""
    name = str(fairness).strip().lower().replace("-", "_").replace(" ", "_")
    name = name.replace("equalised", "equalized")
    if name != "none" and name not in NOTIONS:
        hint = near_match(name, NOTIONS) or f" Use {', '.join(NOTIONS)} or none."
        raise InputError(f"The fairness notion {fairness!r} is not known.{hint}")
    return None if name == "none" else name


def check_max_gap(max_gap: float | None) -> None:
    if max_gap is not None and not (isinstance(max_gap, numbers.Real) and 0 <= max_gap <= 1):
        raise InputError(f"max_gap must be a number from 0 to 1, such as 0.05, not {max_gap!r}.")


@dataclass(frozen=True)
class Gap:
    """The largest difference between two groups, and its 95% interval."""

    value: float
    low: float
    high: float

    def verdict(self, max_gap: float) -> str:
        return FAIL if self.low > max_gap else PASS if self.high <= max_gap else INCONCLUSIVE


def largest_gap(tallies: Sequence[Tally]) -> Gap | None:
    """Compare the groups whose rates are defined, on each rate; None if no two can be compared.

    Each pair gets Newcombe's (1998) interval for a difference. The largest gap is at least every
    pair's lower end, so those must hold together (Bonferroni). It is at most the upper end of the
    one pair that truly is largest, which needs no correction.
    """
    tallies = [tally[tally.defined] for tally in tallies if tally.defined.sum() > 1]
    if not tallies:
        return None
    strict = z_score(sum(math.comb(len(tally.total), 2) for tally in tallies))
    value = low = high = 0.0
    for tally in tallies:
        rates = tally.value
        ahead = rates[:, None] - rates
        below, above = (end - rates for end in tally.interval(z_score()))
        reach = ahead + np.hypot(above[:, None], below)
        np.fill_diagonal(reach, 0.0)
        below, above = (end - rates for end in tally.interval(strict))
        value, high = max(value, ahead.max()), max(high, reach.max())
        low = max(low, (ahead - np.hypot(below[:, None], above)).max())
    return Gap(float(value), float(low), min(float(high), 1.0))


def worst(verdicts: Iterable[str]) -> str:
    return max(verdicts, key=VERDICTS.index, default=INCONCLUSIVE)
