"""What private clusterers of a table's rows share."""

from dataclasses import replace
from typing import Any, Self

from evenveil._base.errors import InputError
from evenveil._base.types import Ints
from evenveil.cluster.base import Placer
from evenveil.estimator.base import Sample
from evenveil.privacy.accountant.subsampling import Sampled
from evenveil.privacy.config import Terms
from evenveil.privacy.guarantee import Guarantee, NoGuarantee
from evenveil.tables.schema import Schema

_LABELS = (
    "The clusters and the rule that assigns rows to them are covered. The cluster of a row is not: "
    "it is worked out from that row's exact values."
)


class PrivatePlacer(Placer):
    """It releases a rule for placing rows, and keeps no row's label."""

    epsilon: float
    delta: float
    rows_per_person: int
    ledger: Any
    noise: Any

    def fit_predict(self, X: Any, y: Any = None, **arguments: Any) -> Ints:
        """Fit, then label the same rows. A label reads its row exactly, so it is not private."""
        self.fit(X, **arguments)
        return self._place(X, arguments.get("sensitive_features"))

    def _adopt(self, state: Any) -> Self:
        self.columns_ = list(state.space.columns)
        return super()._adopt(state)

    def _open(self, sample: Sample, schema: Schema, purpose: str, rate: float = 1.0) -> Sampled:
        if not sample.inputs.features:
            raise InputError("No column is left to cluster by.")
        terms = Terms(
            self.epsilon, self.delta, sample.person, self.rows_per_person, self.ledger, self.noise
        )
        return Sampled(terms, float(rate), purpose, schema)

    def _promise(self, sampled: Sampled, sample: Sample) -> Guarantee | NoGuarantee:
        promise = sampled.guarantee([*sample.inputs.features, *sample.inputs.sensitive])
        if isinstance(promise, NoGuarantee):
            return promise
        return replace(promise, assumptions=(_LABELS, *promise.assumptions))
