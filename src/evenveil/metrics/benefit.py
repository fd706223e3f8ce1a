"""Who gains from unlabelled data. Exact, so not private."""

from typing import Any

import numpy as np

from evenveil._base import Json
from evenveil.metrics.membership import Membership
from evenveil.tables.cells import BLANK, keys
from evenveil.tables.frames import as_column, as_columns, check_aligned


def benefit_ratio(
    y_true: Any, y_pred: Any, *, baseline_pred: Any, ideal_pred: Any, sensitive_features: Any
) -> list[Json]:
    """Return each group's gain in accuracy over a baseline, as a share of an ideal's (Zhu, Luo and
    Liu 2021). The baseline is trained on the labelled rows alone, and the ideal with every label.

    Below 0, the unlabelled rows did harm. The 95% interval is Fieller's (1954). The ratio is None
    where the ideal is not clearly better than the baseline. `baseline_pred` and `ideal_pred` are
    the decisions of those two.
    """
    guesses = {"y_pred": y_pred, "baseline_pred": baseline_pred, "ideal_pred": ideal_pred}
    check_aligned(y_true=y_true, **guesses, sensitive_features=sensitive_features)
    truth = keys(as_column(y_true, "y_true"))
    right = [
        keys(as_column(g, name)).positions(truth.names.to_list()) == truth.codes
        for name, g in guesses.items()
    ]
    columns = as_columns(sensitive_features, "sensitive_features").frame.get_columns()
    members, found = Membership.of_columns(columns, len(truth.codes)), []
    named = [(a.column, group) for a in members.attributes for group in a.groups]
    for (column, group), held in zip(named, members.incidence.T, strict=True):
        own, base, ideal = np.array(right, dtype=float)[
            :, (held[members.kinds] > 0) & (truth.codes != BLANK)
        ]
        ratio: Json = {
            "value": None,
            "reason": "The ideal is not clearly better than the baseline.",
        }
        if len(own) > 1:
            gain, room = np.mean([own - base, ideal - base], axis=1)
            doubt = 1.96**2 * np.cov(own - base, ideal - base) / len(own)
            if room > doubt[1, 1] ** 0.5:
                ends = np.roots(
                    [room**2 - doubt[1, 1], 2 * (doubt[0, 1] - gain * room), gain**2 - doubt[0, 0]]
                ).real
                ratio = {
                    "value": float(gain / room),
                    "low": float(ends.min()),
                    "high": float(ends.max()),
                }
        found.append(
            {"columns": [column], "group": [group], "count": len(own), "benefit_ratio": ratio}
        )
    return found
