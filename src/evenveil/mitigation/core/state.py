"""What every fitted mitigation keeps."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from evenveil._base.types import ABSENT, Floats, Ints
from evenveil.metrics.counts import known_slots
from evenveil.mitigation.core.features import Features
from evenveil.privacy.guarantee import Guarantee, NoGuarantee
from evenveil.store.interface import Inputs, typed_labels
from evenveil.tables.groups import Attribute
from evenveil.tables.notation import EDITION


@dataclass(frozen=True)
class Outline:
    """What every fitted mitigation knows. Binary `labels` are the negative and the positive one.

    `features` is None where rows go to a wrapped model as they come. Their draws then read
    the cells by this `edition` of `Notation`.
    """

    inputs: Inputs
    guarantee: Guarantee | NoGuarantee
    labels: tuple[str, ...]
    label_type: str
    attributes: tuple[Attribute, ...]
    features: Features | None
    lottery: int
    notes: tuple[str, ...]
    iterations: int
    edition: int = field(default=EDITION, metadata={ABSENT: 1}, kw_only=True)

    def __post_init__(self) -> None:
        typed_labels(self.labels, self.label_type)
        read = set(self.features.spans) if self.features else set()
        if not (0 <= self.lottery < 2**64 and read <= set(self.inputs.features) and self.sound()):
            raise ValueError("the parts of the model do not fit together")

    def sound(self) -> bool:
        """Say whether the fields that a subclass adds have the right shapes and ranges."""
        return True

    @property
    def slots(self) -> int:
        return math.prod(attribute.slots for attribute in self.attributes)

    @property
    def known(self) -> Ints:
        return known_slots([attribute.slots for attribute in self.attributes])

    @property
    def groups(self) -> int:
        """How many slots have a known group."""
        return math.prod(len(attribute.groups) for attribute in self.attributes)

    @property
    def width(self) -> int:
        return self.features.width if self.features else -1


@dataclass(frozen=True)
class Wrapped(Outline):
    """`model` was fitted on encoded rows if `encoded`, and else on rows as they come."""

    model: Any
    encoded: bool

    def __post_init__(self) -> None:
        if not is_model(self.model) or (self.encoded and self.features is None):
            raise ValueError("there is no wrapped model")
        super().__post_init__()


def is_model(model: Any) -> bool:
    """Say whether a stored value can predict, which one of scikit-learn's must be fitted for."""
    if not hasattr(model, "predict"):
        return False
    try:
        if type(model).__module__.startswith("sklearn."):
            check_is_fitted(model)
    except NotFittedError:
        return False
    return True


def indicators(attributes: Sequence[Attribute], slots: Ints) -> Floats:
    """Return a 0/1 column for each known group. A row of no known group has only zeros."""
    known = known_slots([attribute.slots for attribute in attributes])
    return np.asarray(slots[:, None] == known, dtype=np.float64)


def group_names(attributes: Sequence[Attribute]) -> list[str]:
    """Name each known slot."""
    return [" & ".join(group) for group in itertools.product(*(a.groups for a in attributes))]


def are_chances(values: Floats, *shape: int) -> bool:
    return values.shape == shape and bool(np.all((values >= 0) & (values <= 1)))
