"""What privacy cost each group."""

from typing import Any

import numpy as np
import polars as pl
from scipy.stats import beta

from evenveil.tables.frames import as_column, check_aligned
from evenveil.tables.groups import exact_attribute


def privacy_cost(
    private: Any, baseline: Any, X: Any, y: Any, *, sensitive_features: Any = None
) -> pl.DataFrame:
    """Compare two fitted classifiers on held-out rows (Bagdasaryan, Poursaeed and Shmatikov 2019).

    There is a row for each group, or for each class if no groups are given, dearest first. `cost`
    is the baseline's accuracy less the private model's. `low` and `high` bound it with 95%
    confidence over the sampling of these rows. The figures are exact, and so not private. `private`
    and `baseline` are the two classifiers.
    """
    check_aligned(X=X, y=y, sensitive_features=sensitive_features)
    given = y if sensitive_features is None else sensitive_features
    groups = as_column(np.asarray(given) if hasattr(given, "detach") else given, "group")
    attribute = exact_attribute(groups)
    group_ids = attribute.place(groups)
    right = [np.asarray(model.predict(X)) == np.asarray(y) for model in (baseline, private)]

    def count(rows: Any) -> Any:
        return np.bincount(group_ids[rows], minlength=attribute.n_groups)

    sizes, lost, won = (
        count(group_ids >= 0),
        count(right[0] & ~right[1]),
        count(right[1] & ~right[0]),
    )

    def ends(hits: Any) -> tuple[Any, Any]:
        """Clopper and Pearson's interval. Two of them share the 5%."""
        low = np.nan_to_num(beta.ppf(0.0125, hits, sizes - hits + 1), nan=0.0)
        return low, np.nan_to_num(beta.ppf(0.9875, hits + 1, sizes - hits), nan=1.0)

    (least_lost, most_lost), (least_won, most_won), each = ends(lost), ends(won), sizes.clip(1)
    table = {
        "group": [*attribute.groups, None],
        "rows": sizes,
        "baseline_accuracy": count(right[0]) / each,
        "private_accuracy": count(right[1]) / each,
        "cost": (lost - won) / each,
        "low": least_lost - most_won,
        "high": most_lost - least_won,
    }
    return pl.DataFrame(table).filter(pl.col("rows") > 0).sort("cost", descending=True)
