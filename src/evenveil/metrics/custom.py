"""Any function of labels and predictions as a metric. Nothing here is private."""

import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from evenveil._base import InputError, Ints
from evenveil.metrics.figures import Estimates, entries
from evenveil.metrics.regression import spread_of
from evenveil.metrics.results import AttributeEntry
from evenveil.tables.headcount import SMALL_GROUP

Metric = Callable[[Ints], Any]
"""A metric, bound to the data: it is given the positions of some rows."""
_RESAMPLES = 100


def bind(metrics: Any, y_true: Any, y_pred: Any, sample_weight: Any) -> dict[str, Metric]:
    """Accept a function, a list of them or a dict, each called as scikit-learn's metrics are."""
    if not isinstance(metrics, Mapping):
        listed = metrics if isinstance(metrics, list | tuple) else [metrics]
        metrics = {getattr(metric, "__name__", "metric"): metric for metric in listed}
        if len(metrics) < len(listed):
            raise InputError("Two metrics have the same name. Give metrics as a dict.")
    if not all(map(callable, metrics.values())):
        raise InputError("Each metric must be a function of (y_true, y_pred).")
    truths, predictions, weights = (
        None if data is None else np.asarray(data) for data in (y_true, y_pred, sample_weight)
    )

    def bound(metric: Callable[..., Any]) -> Metric:
        def call(rows: Ints) -> Any:
            options = {} if weights is None else {"sample_weight": weights[rows]}
            pair = (None if part is None else part[rows] for part in (truths, predictions))
            return metric(*pair, **options)

        return call

    return {str(name): bound(metric) for name, metric in metrics.items()}


def add_metrics(
    entry: AttributeEntry, groups: Ints, metrics: Mapping[str, Metric], people: Ints
) -> None:
    """Add each group's value to an attribute's `entry`, with a bootstrap interval.

    Whole `people` are resampled. A small group, or one whose resamples all agree, gets no interval:
    it would be far too narrow.
    """
    members = [np.flatnonzero(groups == group) for group in range(len(entry["groups"]))]
    for name, metric in metrics.items():
        found = Estimates(
            *np.reshape([_estimate(metric, rows, people[rows]) for rows in members], (-1, 2)).T
        )
        reason = "The metric is not defined for these rows."
        for group, figure in zip(entry["groups"], entries(found, reason), strict=True):
            group.setdefault("measures", {})[name] = figure
        entry.setdefault("differences", {})[name] = spread_of(found)


def _estimate(metric: Metric, rows: Ints, people: Ints) -> tuple[float, float]:
    value = _value(metric, rows) if len(rows) else np.nan
    distinct, owners = np.unique(people, return_inverse=True)
    if len(distinct) < SMALL_GROUP or np.isnan(value):
        return value, np.nan
    generator = np.random.default_rng(0)
    picks = (generator.choice(len(distinct), len(distinct)) for _ in range(_RESAMPLES))
    times = (np.bincount(picked, minlength=len(distinct))[owners] for picked in picks)
    again = [_value(metric, np.repeat(rows, each)) for each in times]
    return value, float(np.std(again, ddof=1)) if np.ptp(again) else np.nan


def _value(metric: Metric, rows: Ints) -> float:
    """Give NaN where scikit-learn would warn and put 0 for 0/0."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            value = metric(rows)
        except ZeroDivisionError:
            return np.nan
    if np.ndim(value):
        raise InputError("A metric must return one number.")
    vague = any(warning.category.__name__ == "UndefinedMetricWarning" for warning in caught)
    return np.nan if vague or not np.isfinite(value) else float(value)
