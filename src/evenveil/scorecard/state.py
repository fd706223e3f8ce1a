"""The private and fair scorecard as it is stored."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from numpy.typing import NDArray

from evenveil._base import InputError, Json, PathLike
from evenveil.privacy.guarantee import Guarantee, NoGuarantee
from evenveil.privacy.sidecar import any_synthetic
from evenveil.scorecard.adjusting import adjusted
from evenveil.scorecard.model import FairScorecard
from evenveil.scorecard.outcomes.models import AmountScorecard, ClassScorecard
from evenveil.store.archive import write_archive
from evenveil.store.interface import Inputs, label_type_of, typed_labels
from evenveil.store.records import Reader, flatten

KIND, REGRESSOR = KINDS = ("private_fair_classifier", "private_fair_regressor")
Model = FairScorecard | ClassScorecard | AmountScorecard


@dataclass(frozen=True)
class ScorecardState:
    """The model, with the settings and input layout that the estimator needs to be whole again.

    `label_type` is the Python type that labels are returned as: bool, int, float or str.
    """

    model: Model
    epsilon: float
    delta: float
    rows_per_person: int
    inputs: Inputs
    label_type: str

    def __post_init__(self) -> None:
        if not set(self.model.features) <= set(self.inputs.names):
            raise ValueError("the model reads a column that it was not fitted on")
        typed_labels(self.labels, self.label_type)

    @classmethod
    def trained(
        cls, model: Model, epsilon: float, delta: float, rows_per_person: int
    ) -> "ScorecardState":
        """Return the state of a model that was trained on named columns of text."""
        inputs = Inputs(model.features, True, model.features, tuple(model.sensitive), model.target)
        label_type = "float" if isinstance(model, AmountScorecard) else label_type_of(model.labels)
        return cls(model, epsilon, delta, rows_per_person, inputs, label_type)

    @property
    def labels(self) -> tuple[str, ...]:
        return () if isinstance(self.model, AmountScorecard) else self.model.labels

    @property
    def kind(self) -> str:
        return REGRESSOR if isinstance(self.model, AmountScorecard) else KIND

    def of_files(self, paths: Iterable[PathLike]) -> "ScorecardState":
        """Record it if any of the files that the model learned from is synthetic."""
        if not any_synthetic(paths):
            return self
        counts = self.model.counts
        counts = replace(counts, scope=replace(counts.scope, synthetic=True))
        return replace(self, model=replace(self.model, counts=counts))

    def restated(self, guarantee: Guarantee | NoGuarantee) -> "ScorecardState":
        return replace(self, model=replace(self.model, guarantee=guarantee))

    def adjusted(self, **asked: Any) -> "ScorecardState":
        """Solve the rule again, with whatever is `asked` and not None changed."""
        if not isinstance(self.model, FairScorecard):
            raise InputError("Only a model of a yes-or-no label has a cut-off to adjust.")
        return replace(self, model=adjusted(self.model, self.model.goal.changed(**asked)))

    def write(self, path: PathLike, settings: Json | None = None) -> None:
        """`settings` are those of the estimator that the state does not hold."""
        arrays: list[NDArray[Any]] = []
        manifest = {"kind": self.kind, "content": flatten(self, arrays)}
        write_archive(path, manifest | ({"settings": settings} if settings else {}), arrays)

    @classmethod
    def of(cls, manifest: Json, arrays: list[NDArray[Any]]) -> "ScorecardState":
        saved: ScorecardState = Reader(arrays).rebuild(cls, manifest["content"])
        if saved.kind != manifest["kind"]:
            raise ValueError("the model is not of the kind that the file says")
        return saved

    @property
    def guarantee(self) -> Guarantee | NoGuarantee:
        return self.model.guarantee
