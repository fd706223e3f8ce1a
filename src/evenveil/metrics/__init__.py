"""Fairness notions. `evenveil.audit` reports those of groups; these are the rest, and its parts."""

from typing import TYPE_CHECKING

from evenveil._base.exports import lazy

if TYPE_CHECKING:
    from evenveil.metrics.batch import count, fairness_scorer, measure
    from evenveil.metrics.benefit import benefit_ratio
    from evenveil.metrics.clustering import (
        average_distance_violations,
        cluster_balance,
        fuzzy_violations,
        max_fairness_cost,
        proportionality,
        representation_violation,
        social_cost,
    )
    from evenveil.metrics.counterfactual import attribute_flip, counterfactual_fairness
    from evenveil.metrics.individual import consistency, lipschitz_violations
    from evenveil.metrics.spatial import spatial_fairness

__all__ = [
    "attribute_flip",
    "average_distance_violations",
    "benefit_ratio",
    "cluster_balance",
    "consistency",
    "count",
    "counterfactual_fairness",
    "fairness_scorer",
    "fuzzy_violations",
    "lipschitz_violations",
    "max_fairness_cost",
    "measure",
    "proportionality",
    "representation_violation",
    "social_cost",
    "spatial_fairness",
]

_HOMES = {
    "benefit": ("benefit_ratio",),
    "batch": ("count", "fairness_scorer", "measure"),
    "clustering": (
        "average_distance_violations",
        "cluster_balance",
        "fuzzy_violations",
        "max_fairness_cost",
        "proportionality",
        "representation_violation",
        "social_cost",
    ),
    "counterfactual": ("attribute_flip", "counterfactual_fairness"),
    "individual": ("consistency", "lipschitz_violations"),
    "spatial": ("spatial_fairness",),
}
__getattr__ = lazy(__name__, _HOMES)
