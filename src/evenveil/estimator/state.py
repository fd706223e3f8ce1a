"""What every fitted model of labels keeps."""

from dataclasses import dataclass
from typing import TypedDict

from evenveil.privacy.guarantee import Guarantee, NoGuarantee
from evenveil.store.interface import Inputs, typed_labels


@dataclass(frozen=True)
class FittedState:
    """`labels` are kept as text, and are returned as `label_type`: bool, int, float or str."""

    inputs: Inputs
    guarantee: Guarantee | NoGuarantee
    labels: tuple[str, ...]
    label_type: str
    notes: tuple[str, ...]

    def __post_init__(self) -> None:
        typed_labels(self.labels, self.label_type)
        if not self.is_valid():
            raise ValueError("the parts of the model do not fit together")

    def is_valid(self) -> bool:
        """Say whether the fields that a subclass adds have the right shapes and ranges."""
        return True


class StateFields(TypedDict):
    """The fields of `FittedState`, to build a subclass from."""

    inputs: Inputs
    guarantee: Guarantee | NoGuarantee
    labels: tuple[str, ...]
    label_type: str
    notes: tuple[str, ...]
