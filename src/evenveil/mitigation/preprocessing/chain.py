"""Make a classifier of a transformer, for the commands."""

from typing import Any

from sklearn.pipeline import Pipeline

from evenveil.estimator.lineage import fresh_clone
from evenveil.mitigation.inprocessing.logistic import FairLogisticRegression
from evenveil.privacy import allocation
from evenveil.scorecard.classifier import PrivateFairClassifier


def with_classifier(transformer: Any) -> Pipeline:
    """Follow it with logistic regression, or share its budget with a private scorecard."""
    epsilon = getattr(transformer, "epsilon", None)
    if epsilon is None:
        return Pipeline([("repair", transformer), ("model", FairLogisticRegression(fairness=None))])
    first = fresh_clone(transformer).set_params(
        epsilon=epsilon * allocation.BEFORE_DEFAULT_MODEL, delta=transformer.delta / 2
    )
    shared = {key: getattr(first, key) for key in ("delta", "schema", "ledger", "rows_per_person")}
    model = PrivateFairClassifier(epsilon - first.epsilon, fairness=None, **shared)
    return Pipeline([("repair", first), ("model", model)])
