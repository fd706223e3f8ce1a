"""Rows that got no decision. No rate includes them, so only a few can go with a pass."""

from dataclasses import replace

import numpy as np

from evenveil._base.errors import listing
from evenveil.metrics.counts import Counts, Observations
from evenveil.metrics.rates import FALSE_POSITIVE, SELECTION, TRUE_POSITIVE, z_score
from evenveil.metrics.views import views_of
from evenveil.tables.headcount import NEGLIGIBLE_SHARE

_RATES = (SELECTION, TRUE_POSITIVE, FALSE_POSITIVE)
_RARITY = 20  # noise alone raises an objection this many times less often than it does at 95%


def with_undecided(seen: Observations) -> Observations:
    """Give the rows that are in no bin one more, which costs no privacy."""
    bins = np.where(seen.bins < 0, seen.bin_count, seen.bins)
    return replace(seen, bins=bins, bin_count=seen.bin_count + 1)


def decided(counts: Counts) -> Counts:
    """Take that bin off again, and note any objection that it raises."""
    kept = counts.merged(lambda part: part[..., :-1])
    return replace(kept, scope=kept.scope.doubting(_objection(counts)))


def _objection(counts: Counts) -> str | None:
    """Object if their decisions could clearly move some rate by more than a negligible share."""
    split = counts.merged(lambda part: np.stack([part[..., :-1].sum(-1), part[..., -1]], axis=-1))
    views = views_of(split, None, _RATES)
    z = z_score(_RARITY * len(_RATES) * sum(len(view.grouping) for view in views))
    touched = []
    for view in views:
        tallies = [view.groups[rate] for rate in _RATES]
        least = [np.maximum(z * np.sqrt(t.sums[2]), NEGLIGIBLE_SHARE * t.total) for t in tallies]
        over = np.any([t.hits > bound for t, bound in zip(tallies, least, strict=True)], axis=0)
        touched += [" & ".join(view.grouping.names[place]) for place in np.flatnonzero(over)]
    if not touched:
        return None
    groups = listing(filter(None, touched), 3) or "the table"
    return (
        f"Over {NEGLIGIBLE_SHARE:.0%} of the rows that a rate is about got no decision in "
        f"{groups}. Their cell is blank or unreadable, or the model refused them."
    )
