"""Decisions among more than two classes, each class judged against the rest."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from evenveil._base import Floats
from evenveil.metrics.counts import Counts
from evenveil.metrics.disparities import EQUAL_RATES, audited_entry
from evenveil.metrics.figures import undefined
from evenveil.metrics.rates import ACCURACY, AUDITED_RATES, BASE, SELECTION
from evenveil.metrics.results import AttributeEntry, Summary
from evenveil.metrics.summary import conclude, overall
from evenveil.metrics.verdicts import gap_over
from evenveil.metrics.views import View, views_of

MAX_CLASSES = 50


def class_bins(classes: int, labelled: bool) -> int:
    """The bins of a confusion table: decision by label, where either may be "other"."""
    return (classes + 1) * (classes + 1 if labelled else 1)


def summarise_classes(
    classes: Sequence[str],
    confusion: Counts,
    squares: Counts | None,
    rows: float | None,
    max_gap: float,
    judged: Sequence[str],
    references: Mapping[str, str],
) -> Summary:
    """Report each class, and over all classes the largest gaps, with intervals that allow for that.

    The bins of `confusion` are label × decision. A row with a label counts under POSITIVE, and one
    without under UNLABELLED. No class is known to be the favourable one, so no ratio is judged.
    """
    labels, decisions = np.divmod(np.arange(confusion.values.shape[-1]), len(classes) + 1)

    def seen(positive: Floats, approved: Floats) -> list[View]:
        fold = _folding(positive, approved)
        weights = None if squares is None else fold(squares)
        return views_of(fold(confusion), None, AUDITED_RATES, weights, rows)

    each = [seen(1.0 * (labels == k), 1.0 * (decisions == k)) for k in range(len(classes))]
    reports: list[Summary] = [
        {
            "label": name,
            **conclude(
                whole,
                overall(whole),
                [audited_entry(view, max_gap, references) for view in views],
                max_gap,
                judged,
            ),
        }
        for name, (whole, *views) in zip(classes, each, strict=True)
    ]
    whole, *views = seen(
        np.ones(len(labels)), 1.0 * (labels == decisions) * (labels < len(classes))
    )
    attributes: list[AttributeEntry] = [
        view.entry(
            view.entries({ACCURACY: view.groups[ACCURACY]}),
            {name: gap_over(by_class, rates, max_gap) for name, rates in EQUAL_RATES.items()},
        )
        for view, by_class in zip(views, list(zip(*each, strict=True))[1:], strict=True)
    ]
    shares = np.array([views[0].groups[BASE].value[0] for views in each])
    baseline = {"accuracy": None if np.isnan(shares).any() else float(shares.max())}
    totals = {
        **whole.rates({ACCURACY: whole.groups[ACCURACY]})[0],
        SELECTION.name: undefined("Each class has its own."),
        "majority_baseline": {**baseline, "selection_rate": None},
    }
    commonest = max(report["overall"][SELECTION.name]["value"] or 0.0 for report in reports)
    return {**conclude(whole, totals, attributes, max_gap, judged, commonest), "classes": reports}


def _folding(positive: Floats, approved: Floats) -> Callable[[Counts], Counts]:
    """Return what merges a confusion table's bins into two labels and two decisions."""
    by_decision = np.stack([1 - approved, approved], axis=1)

    def merge(array: Floats) -> Floats:
        _, labelled, unlabelled = array.transpose(1, 0, 2)
        parts = [labelled * (1 - positive), labelled * positive, unlabelled]
        return np.asarray(np.stack(parts, axis=1) @ by_decision)

    return lambda counts: counts.merged(merge)
