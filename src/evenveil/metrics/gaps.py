"""Fairness notions as gaps between groups, with intervals and verdicts."""

import functools
import math
import numbers
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from evenveil._base import Floats, InputError, near_match
from evenveil.metrics.figures import Figures, ratio
from evenveil.metrics.rates import FALSE_POSITIVE, SELECTION, TRUE_POSITIVE, Rate, Tally, z_score
from evenveil.metrics.results import Figure

DEFAULT_MAX_GAP = 0.05
FOUR_FIFTHS = 0.8
"""Unless a tolerance is set, parity also needs this ratio of selection rates (29 CFR 1607.4)."""
_DRAWS = 4_096
_RANGE_MISSES = 0.04  # under 5%, since the lower end can miss too, though far less often
PASS, INCONCLUSIVE, FAIL = VERDICTS = ("pass", "inconclusive", "fail")

NOTIONS: dict[str, tuple[Rate, ...]] = {
    "demographic_parity": (SELECTION,),
    "equal_opportunity": (TRUE_POSITIVE,),
    "equalized_odds": (TRUE_POSITIVE, FALSE_POSITIVE),
}
"""The rates that each notion wants equal across groups."""


def notion_named(fairness: str | None, among: Collection[str] = NOTIONS) -> str | None:
    """Return the notion's name as used in results, or None for no notion."""
    name = str(fairness).strip().lower().replace("-", "_").replace(" ", "_")
    name = name.replace("equalised", "equalized")
    if name != "none" and name not in among:
        hint = near_match(name, among) or f" Use {', '.join(among)} or none."
        raise InputError(f"The fairness notion {fairness!r} is not known.{hint}")
    return None if name == "none" else name


def check_max_gap(max_gap: float | None) -> None:
    if max_gap is not None and not (isinstance(max_gap, numbers.Real) and 0 <= max_gap <= 1):
        raise InputError(f"max_gap must be a number from 0 to 1, such as 0.05, not {max_gap!r}.")


def tolerance(max_gap: float | None) -> float:
    return DEFAULT_MAX_GAP if max_gap is None else float(max_gap)


@dataclass(frozen=True)
class _Interval:
    value: float
    low: float
    high: float

    @property
    def figure(self) -> Figure:
        return {"value": self.value, "low": self.low, "high": self.high}


class Ratio(_Interval):
    """The smallest ratio of two groups' rates, and its 95% interval."""

    def verdict(self, least: float, asked: bool = False) -> str:
        """A ratio that the user `asked` for must be shown to hold. Otherwise one that is estimated
        to be high enough is not held against the groups."""
        least -= 1e-12  # in floats, 0.6/0.75 is below 0.8
        return (
            FAIL
            if self.high < least
            else INCONCLUSIVE
            if (self.low if asked else self.value) < least
            else PASS
        )


class Gap(_Interval):
    """The largest difference between two groups, and its 95% interval."""

    def verdict(self, max_gap: float) -> str:
        return FAIL if self.low > max_gap else PASS if self.high <= max_gap else INCONCLUSIVE

    def growth(self, max_gap: float) -> float:
        """Return roughly how many times more rows would bring a verdict, four times in five."""
        reach = self.value - self.low if self.value > max_gap else self.high - self.value
        distance = abs(self.value - max_gap)
        return (1.5 * reach / distance) ** 2 if distance > 1e-9 else math.inf


def pairs_in(tallies: Sequence[Figures]) -> int:
    return max(sum(math.comb(int(tally.defined.sum()), 2) for tally in tallies), 1)


def largest_gap(tallies: Sequence[Figures], family: int = 1, most: float = 1.0) -> Gap | None:
    """Compare the groups whose rates are defined, on each rate; None if no two can be compared.

    Each pair gets Newcombe's (1998) interval for a difference. The largest gap is at least every
    pair's lower end, so those must hold together (Bonferroni). It is at most the upper end of the
    one pair that truly is largest. But where decisions were fitted to even out these very figures,
    their errors decide which pair that is, so the upper end also allows for all groups at once.
    The intervals of a `family` of gaps hold together.
    """
    tallies = [tally[tally.defined] for tally in tallies if tally.defined.sum() > 1]
    if not tallies:
        return None
    strict = z_score(family * pairs_in(tallies))
    value = low = high = 0.0
    for tally in tallies:
        rates = tally.value
        ahead = rates[:, None] - rates
        below, above = (end - rates for end in tally.interval(z_score(family)))
        reach = ahead + np.hypot(above[:, None], below)
        np.fill_diagonal(reach, 0.0)
        below, above = (end - rates for end in tally.interval(strict))
        value, high = max(value, ahead.max()), max(high, reach.max())
        low = max(low, (ahead - np.hypot(below[:, None], above)).max())
    if pairs_in(tallies) > 1:
        high = max(high, _widest_range(tallies, 1 - _RANGE_MISSES / family))
    return Gap(float(value), float(low), min(float(high), most))


def gap_between(tallies: Sequence[Tally]) -> Gap | None:
    """Return the `largest_gap`, widened by all that wrong guesses at split bins could add to it.

    That is no chance error, so it is added in full.
    """
    gap = largest_gap([tally.firm for tally in tallies])
    if gap is None or all(tally.slack is None for tally in tallies):
        return gap
    reach = 0.0
    for below, above in (tally.reach for tally in tallies):
        both = above[:, None] + below
        np.fill_diagonal(both, 0.0)
        reach = max(reach, float(both.max(initial=0.0)))
    return Gap(gap.value, max(gap.low - reach, 0.0), min(gap.high + reach, 1.0))


def _widest_range(tallies: Sequence[Figures], level: float) -> float:
    """Return this quantile of the largest gap that the estimates less their errors can have.

    If fitting has pinned the estimates, the true gap has just this distribution. For groups that
    are alike it is the studentised range (Tukey 1953); where the estimates differ, it is tighter
    than Tukey's or Bonferroni's bound on every pair. The draws are fixed, so a result repeats.
    """
    widest = np.zeros(_DRAWS)
    for place, tally in enumerate(tallies):
        below, above = (np.abs(end - tally.value) / z_score() for end in tally.interval(z_score()))
        ranks = np.argsort(np.lexsort((below, above, tally.value)))  # whatever the groups' order
        errors = _normal_draws(place, len(below))[ranks]
        truths = np.maximum(errors, 0) * above[:, None] + np.minimum(errors, 0) * below[:, None]
        truths += tally.value[:, None]
        widest = np.maximum(widest, np.ptp(truths, axis=0))
    return float(np.quantile(widest, level))


@functools.lru_cache(maxsize=4)
def _normal_draws(seed: int, groups: int) -> Floats:
    half = np.random.RandomState(seed).standard_normal((groups, _DRAWS // 2))
    return np.hstack([half, -half])


def least_ratio(tallies: Sequence[Tally], together: bool = False) -> Ratio | None:
    """Do for the smallest ratio as `gap_between` does; None if no two rates can be divided.

    Where the rule was fitted to these figures, the lower ends too must hold `together`.
    """
    tallies = [tally[tally.defined] for tally in tallies]
    tallies = [tally for tally in tallies if len(tally.total) > 1 and tally.value.any()]
    if not tallies:
        return None
    ends = np.ones(3)
    for tally in tallies:
        first, second = (tally[part] for part in np.nonzero(~np.eye(len(tally.total), dtype=bool)))
        strict, firm = z_score(pairs_in(tallies)), (first.firm, second.firm)
        times, least, _ = ratio(*firm, strict if together else z_score())
        most = ratio(*firm, strict)[2]
        if tally.slack is not None:
            (top_below, top_above), (below, above) = first.reach, second.reach
            with np.errstate(divide="ignore", invalid="ignore"):
                least = np.maximum(least * second.value - top_below, 0) / (second.value + above)
                most = (most * second.value + top_above) / np.maximum(second.value - below, 0)
        ends = np.fmin(ends, np.fmin.reduce([times, least, most], axis=1))
    return Ratio(*ends.tolist())


def growth(tallies: Sequence[Tally], max_gap: float) -> float:
    """Return how many times more rows would bring a verdict, at least four times in five.

    The true rates are taken to be the estimated ones. With f times the rows, the variance due to
    sampling falls by f and that due to noise by f². One pair of groups is enough for a failure,
    and a pass needs them all.
    """
    pairs, parts = pairs_in(tallies), []
    for tally in (tally[tally.defined] for tally in tallies):
        first, second = np.triu_indices(len(tally.total), 1)
        sampling, noise = (part[first] + part[second] for part in tally.variances())
        parts.append([np.abs(tally.value[first] - tally.value[second]), sampling, noise])
    apart, sampling, noise = np.concatenate(parts, axis=1)
    over = apart > max_gap
    normal = NormalDist().inv_cdf
    z = z_score(pairs) + normal(0.8) if over.any() else z_score() + normal(1 - 0.1 / pairs)
    allowed = np.where(np.abs(apart - max_gap) > 1e-9, ((apart - max_gap) / z) ** 2, 0.0)
    with np.errstate(divide="ignore"):
        factors = (sampling + np.sqrt(sampling**2 + 4 * noise * allowed)) / (2 * allowed)
    return float(factors[over].min() if over.any() else factors.max())


def rounded_up(rows: float) -> int | None:
    """Keep two digits of a number of rows; None if no table could have so many."""
    if not 0 < rows < 1e13:
        return None
    unit = 10 ** max(math.floor(math.log10(rows)) - 1, 0)
    return int(math.ceil(rows / unit) * unit)


def worst(verdicts: Iterable[str]) -> str:
    return max(verdicts, key=VERDICTS.index, default=INCONCLUSIVE)
