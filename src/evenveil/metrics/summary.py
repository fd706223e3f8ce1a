"""Everything that one table of counts says about fairness, as the JSON of a result."""

from collections.abc import Sequence

import numpy as np

from evenveil._base.types import Floats, Json
from evenveil.metrics.counts import Counts
from evenveil.metrics.gaps import NOTIONS, worst
from evenveil.metrics.rates import ACCURACY, FALSE_POSITIVE, TRUE_POSITIVE
from evenveil.metrics.views import Tallies, View, gap_over, views_of


def summarise(
    counts: Counts, approval: Floats | None, max_gap: float, judged: Sequence[str]
) -> Json:
    """Report each attribute alone and, if there are several, their intersection.

    `approval[slot, bin]` is the chance of a positive decision; None if the two bins are the
    decisions themselves. The overall verdict is the worst among the `judged` notions.
    """
    whole, *views = views_of(counts, approval)
    attributes = [attribute_entry(view, max_gap) for view in views]
    return conclude(whole, overall(whole), attributes, max_gap, judged)


def conclude(
    whole: View, totals: Json, attributes: list[Json], max_gap: float, judged: Sequence[str]
) -> Json:
    return {
        "rows": round(whole.rows),
        "max_gap": max_gap,
        "judged": list(judged),
        "verdict": worst(view["gaps"][name]["verdict"] for view in attributes for name in judged),
        "overall": totals,
        "attributes": attributes,
    }


def overall(whole: View) -> Json:
    return {**whole.rates(whole.groups)[0], "majority_baseline": _baseline(whole.groups)}


def attribute_entry(view: View, max_gap: float) -> Json:
    positive, negative = view.groups[TRUE_POSITIVE], view.groups[FALSE_POSITIVE]
    cells = {
        "tp": positive.hits,
        "fp": negative.hits,
        "fn": positive.total - positive.hits,
        "tn": negative.total - negative.hits,
    }
    groups = [
        {**size, **{name: view.amount(cell[place]) for name, cell in cells.items()}, "rates": rates}
        for place, (size, rates) in enumerate(
            zip(view.sizes(), view.rates(view.groups), strict=True)
        )
    ]
    gaps = {notion: gap_over([view], rates, max_gap) for notion, rates in NOTIONS.items()}
    return {**view.heading(), "groups": groups, "gaps": gaps}


def _baseline(whole: Tallies) -> Json:
    """Score the rule that gives everyone the commoner label."""
    if not whole[ACCURACY].defined[0]:
        return {"accuracy": None, "selection_rate": None}
    share = float(np.clip(whole[TRUE_POSITIVE].total[0] / whole[ACCURACY].total[0], 0, 1))
    return {"accuracy": max(share, 1 - share), "selection_rate": float(share > 0.5)}
