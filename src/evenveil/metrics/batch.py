"""Counts from arrays, for those who bring their own batches, and scorers made from them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from evenveil._base import InputError
from evenveil.metrics.counts import UNLABELLED, Counts, Observations
from evenveil.metrics.disparities import COUNTED_NOTIONS, audited_entry
from evenveil.metrics.gaps import NOTIONS, check_max_gap, notion_named
from evenveil.metrics.rates import AUDITED_RATES
from evenveil.metrics.results import Summary
from evenveil.metrics.summary import conclude, overall
from evenveil.metrics.views import views_of
from evenveil.tables.frames import as_column, as_columns, as_table, check_aligned, spell_label
from evenveil.tables.groups import check_intersections, exact_attribute, exact_values, group_ids_of
from evenveil.tables.labels import positive_values, positives


def count(y_true: Any, y_pred: Any, *, sensitive_features: Any, pos_label: Any = None) -> Counts:
    """Count a batch of rows by group, label and decision, exactly and so not privately.

    Add up the batches with `+` or `sum`, and give the total to `measure`. `y_true` may be None.
    """
    check_aligned(y_true=y_true, y_pred=y_pred, sensitive_features=sensitive_features)
    groups = as_columns(sensitive_features, "sensitive_features").frame.get_columns()
    attributes = tuple(map(exact_attribute, groups))
    check_intersections(attributes)
    decided = as_column(y_pred, "y_pred")
    truth = None if y_true is None else as_column(y_true, "y_true")
    known = None if truth is None else exact_values(truth)
    positive, approval = positive_values(
        known, exact_values(decided), spell_label(pos_label), ("y_true", "y_pred")
    )
    rows = len(decided)
    labels = np.full(rows, UNLABELLED) if truth is None else positives(truth, positive, UNLABELLED)
    group_ids = group_ids_of(attributes, groups, rows)
    return Observations(attributes, group_ids, labels, positives(decided, approval, -1)).exact()


def measure(counts: Counts, *, max_gap: float | None = None) -> Summary:
    """Return the `verdict`, the `overall` rates and the `attributes`, as `evenveil.audit` would.

    `counts` come from `count`.
    """
    check_max_gap(max_gap)
    if counts.values.shape[-1] != 2:
        raise InputError("These are counts of score bins, not of decisions.")
    whole, *views = views_of(counts, None, AUDITED_RATES)
    judged = list(NOTIONS)[: None if counts.values[:, :UNLABELLED].any() else 1]
    attributes = [audited_entry(view, max_gap, {}) for view in views]
    return conclude(whole, overall(whole), attributes, max_gap, judged)


@dataclass(frozen=True)
class _Scorer:
    fairness: str
    sensitive: str | list[str] | None
    pos_label: Any

    def __call__(
        self, estimator: Any, X: Any, y: Any = None, sensitive_features: Any = None
    ) -> float:
        groups = sensitive_features
        if self.sensitive is not None:
            names = [self.sensitive] if isinstance(self.sensitive, str) else self.sensitive
            table = as_table(X, "X")
            groups = table.frame[[table.header.find(name) for name in names]]
        if groups is None:
            raise InputError(
                "The scorer got no groups. Name their column with sensitive=, or pass "
                "sensitive_features with scikit-learn's metadata routing enabled."
            )
        options = {"sensitive_features": groups} if _reads_groups(estimator) else {}
        decisions = estimator.predict(X, **options)
        counts = count(y, decisions, sensitive_features=groups, pos_label=self.pos_label)
        gap = measure(counts)["attributes"][-1]["gaps"][self.fairness]["value"]
        return np.nan if gap is None else -float(gap)

    def get_metadata_routing(self) -> Any:
        from sklearn.utils.metadata_routing import MetadataRequest

        request = MetadataRequest(owner="fairness_scorer")
        request.score.add_request(param="sensitive_features", alias=self.sensitive is None)
        return request


def _reads_groups(estimator: Any) -> bool:
    from evenveil.estimator.wrapped import takes_groups  # counting alone needs no scikit-learn

    while hasattr(estimator, "steps") or hasattr(estimator, "best_estimator_"):
        wraps_steps = hasattr(estimator, "steps")
        estimator = estimator.steps[-1][1] if wraps_steps else estimator.best_estimator_
    return takes_groups(estimator, "predict")


def fairness_scorer(
    fairness: str = "demographic_parity",
    *,
    sensitive: str | list[str] | None = None,
    pos_label: Any = None,
) -> Any:
    """Return a scikit-learn scorer: minus the gap, so that greater is fairer; NaN if undefined.

    The groups are the column or columns of `X` named by `sensitive`, or else `sensitive_features`
    passed through metadata routing. Several columns are intersected. The score is exact, so a
    model chosen by it on private rows is not covered by that model's guarantee.
    """
    notion = notion_named(fairness, COUNTED_NOTIONS)
    if notion is None:
        raise InputError("A scorer needs a notion of fairness.")
    return _Scorer(notion, sensitive, pos_label)
