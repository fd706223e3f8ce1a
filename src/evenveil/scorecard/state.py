"""The private and fair scorecard as it is stored."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from numpy.typing import NDArray

from evenveil._base import Json, PathLike
from evenveil.privacy.guarantee import Guarantee, NoGuarantee
from evenveil.privacy.sidecar import any_synthetic
from evenveil.scorecard.model import FairScorecard
from evenveil.store.archive import write_archive
from evenveil.store.interface import Inputs, label_type_of, typed_labels
from evenveil.store.records import Reader, flatten

KIND = "private_fair_classifier"


@dataclass(frozen=True)
class ScorecardState:
    """The model, with the settings and input layout that the estimator needs to be whole again.

    `label_type` is the Python type that labels are returned as: bool, int, float or str.
    """

    model: FairScorecard
    epsilon: float
    delta: float
    rows_per_person: int
    inputs: Inputs
    label_type: str

    def __post_init__(self) -> None:
        if not set(self.model.features) <= set(self.inputs.names):
            raise ValueError("the model reads a column that it was not fitted on")
        typed_labels(self.model.labels, self.label_type)

    @classmethod
    def trained(
        cls, model: FairScorecard, epsilon: float, delta: float, rows_per_person: int
    ) -> "ScorecardState":
        """Return the state of a model that was trained on named columns of text."""
        inputs = Inputs(model.features, True, model.features, tuple(model.sensitive), model.target)
        return cls(model, epsilon, delta, rows_per_person, inputs, label_type_of(model.labels))

    @property
    def labels(self) -> tuple[str, ...]:
        return self.model.labels

    def of_files(self, paths: Iterable[PathLike]) -> "ScorecardState":
        """Record it if any of the files that the model learned from is synthetic."""
        if not any_synthetic(paths):
            return self
        counts = self.model.counts
        counts = replace(counts, scope=replace(counts.scope, synthetic=True))
        return replace(self, model=replace(self.model, counts=counts))

    def restated(self, guarantee: Guarantee | NoGuarantee) -> "ScorecardState":
        return replace(self, model=replace(self.model, guarantee=guarantee))

    def write(self, path: PathLike) -> None:
        arrays: list[NDArray[Any]] = []
        write_archive(path, {"kind": KIND, "content": flatten(self, arrays)}, arrays)

    @classmethod
    def of(cls, manifest: Json, arrays: list[NDArray[Any]]) -> "ScorecardState":
        saved: ScorecardState = Reader(arrays).rebuild(
            {KIND: cls}[manifest["kind"]], manifest["content"]
        )
        return saved

    @property
    def guarantee(self) -> Guarantee | NoGuarantee:
        return self.model.guarantee
