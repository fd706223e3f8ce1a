"""The search for the worst-treated subgroup."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from evenveil._base import Floats, Ints, Json, Mask
from evenveil.metrics.counts import Counts
from evenveil.metrics.figures import difference, entries, written
from evenveil.metrics.rates import (
    ERROR,
    FALSE_NEGATIVE,
    FALSE_POSITIVE,
    SELECTION,
    Rate,
    Tally,
    z_score,
)
from evenveil.metrics.views import Grouping
from evenveil.tables.headcount import SMALL_GROUP

_SHOWN = 3


def combinations(group_ids: Sequence[int], tables: int, cells: int) -> list[tuple[int, ...]]:
    """Choose the sets of columns to cross, from the number of `group_ids` of each.

    Single columns come first, then pairs, then triples, and among them those with early columns,
    until there are this many `tables` or `cells`.
    """
    every = (itertools.combinations(range(len(group_ids)), size) for size in (1, 2, 3))
    chosen = []
    for columns in itertools.islice(itertools.chain(*every), tables):
        if (size := math.prod(group_ids[column] for column in columns)) <= cells:
            chosen.append(columns)
            cells -= size
    return chosen


@dataclass(frozen=True)
class _Cautious:
    """Rates whose intervals are at least as wide as Clopper and Pearson's (1934).

    Among thousands of subgroups, the far tail matters, and there Wilson's is too narrow.
    """

    tally: Tally

    @property
    def value(self) -> Floats:
        return self.tally.value

    @property
    def defined(self) -> Mask:
        return self.tally.defined

    def __getitem__(self, places: Ints | Mask) -> "_Cautious":
        return _Cautious(self.tally[places])

    def interval(self, z: float) -> tuple[Floats, Floats]:
        from scipy.special import betaincinv, ndtr

        hits, misses = self.tally.total * [self.value, 1 - self.value]
        low, high = self.tally.interval(z)
        exact_low, exact_short = betaincinv([hits, misses], [misses + 1, hits + 1], ndtr(-z))
        return np.fmin(low, exact_low), np.fmax(high, 1 - exact_short)


def search(tables: Sequence[Counts], sensitive: Sequence[str], labelled: bool) -> Json:
    """Rank the cells of `tables` by how much worse they surely fare than all other rows.

    Every interval holds together with all the others (Bonferroni), so a subgroup is significant
    at 5% for the search as a whole. Selection is compared among `sensitive` columns only, since
    it is meant to differ by the others.
    """
    rates = [SELECTION, ERROR, FALSE_NEGATIVE, FALSE_POSITIVE] if labelled else [SELECTION]
    protected = [t for t in tables if all(a.column in sensitive for a in t.attributes)]
    found = {rate: _candidates(protected if rate is SELECTION else tables, rate) for rate in rates}
    comparisons = sum(len(names) for names, _, _ in found.values())
    z = z_score(max(comparisons, 1))
    worst = {
        rate.name: _worst(*candidates, z, rate is SELECTION) for rate, candidates in found.items()
    }
    return {"comparisons": comparisons, "worst": worst}


def _candidates(tables: Sequence[Counts], rate: Rate) -> tuple[list[Json], Tally, Tally]:
    names, own, rest = [], [Tally(np.empty((5, 0)))], [Tally(np.empty((5, 0)))]
    for table in tables:
        tally = Tally.of(rate, table, np.tile([0.0, 1.0], (len(table.values), 1)))
        cells = tally[table.known]
        others = cells.rest_of(tally.merged(table.shape, ()))
        large = np.minimum(cells.total, others.total) >= SMALL_GROUP
        large &= cells.defined & others.defined
        grouping = Grouping(table.attributes, tuple(range(len(table.shape))))
        for name in itertools.compress(grouping.names, large):
            names += [{"columns": grouping.columns, "group": name}]
        own.append(cells[large])
        rest.append(others[large])
    return names, Tally.joined(own), Tally.joined(rest)


def _worst(names: list[Json], own: Tally, rest: Tally, z: float, low_is_bad: bool) -> list[Json]:
    first, second = (rest, own) if low_is_bad else (own, rest)
    value, low, high = difference(_Cautious(first), _Cautious(second), z)
    top = np.argsort(-low, kind="stable")
    # A column that adds nothing gives the same rows again, under a longer name.
    firsts = np.unique(own.sums[:2, top], axis=1, return_index=True)[1]
    top = top[np.sort(firsts)]
    top = top[value[top] > 0][:_SHOWN]
    gaps = written(value[top], low[top], high[top], "")
    figures = zip(top, gaps, entries(own[top], ""), entries(rest[top], ""), strict=True)
    return [
        {
            **names[place],
            "count": round(own.total[place]),
            "rate": rate["value"],
            "others": others["value"],
            "gap": gap,
            "significant": (gap["low"] or 0.0) > 0,
        }
        for place, gap, rate, others in figures
    ]
