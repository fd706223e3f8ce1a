"""What every fitted mitigation keeps."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from evenveil._base import ABSENT, Floats, Ints
from evenveil.estimator.state import FittedState, StateFields
from evenveil.metrics.counts import known_groups
from evenveil.mitigation.core.features import Features
from evenveil.tables.groups import Attribute
from evenveil.tables.notation import EDITION


@dataclass(frozen=True)
class MitigationState(FittedState):
    """What every fitted mitigation knows. Binary `labels` are the negative and the positive one.

    `features` is None where rows go to a wrapped model as they come. Their draws then read
    the cells by this `edition` of `Notation`.
    """

    attributes: tuple[Attribute, ...]
    features: Features | None
    lottery: int
    iterations: int
    edition: int = field(default=EDITION, metadata={ABSENT: 1}, kw_only=True)

    def __post_init__(self) -> None:
        read = set(self.features.spans) if self.features else set()
        if not (0 <= self.lottery < 2**64 and read <= set(self.inputs.features)):
            raise ValueError("the features or the lottery do not fit the model")
        super().__post_init__()

    @property
    def n_groups(self) -> int:
        return math.prod(attribute.n_groups for attribute in self.attributes)

    @property
    def known(self) -> Ints:
        return known_groups([attribute.n_groups for attribute in self.attributes])

    @property
    def groups(self) -> int:
        """How many groups are known."""
        return math.prod(len(attribute.groups) for attribute in self.attributes)

    @property
    def width(self) -> int:
        return self.features.width if self.features else -1


@dataclass(frozen=True)
class Wrapped(MitigationState):
    """`model` was fitted on encoded rows if `encoded`, and else on rows as they come."""

    model: Any
    encoded: bool

    def __post_init__(self) -> None:
        if not is_model(self.model) or (self.encoded and self.features is None):
            raise ValueError("there is no wrapped model")
        super().__post_init__()


class MitigationFields(StateFields):
    attributes: tuple[Attribute, ...]
    features: Features | None
    lottery: int
    iterations: int


class WrappedFields(MitigationFields):
    model: Any
    encoded: bool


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


def indicators(attributes: Sequence[Attribute], group_ids: Ints) -> Floats:
    """Return a 0/1 column for each known group. A row of no known group has only zeros."""
    known = known_groups([attribute.n_groups for attribute in attributes])
    return np.asarray(group_ids[:, None] == known, dtype=np.float64)


def group_names(attributes: Sequence[Attribute]) -> list[str]:
    """Name each known group."""
    return [" & ".join(group) for group in itertools.product(*(a.groups for a in attributes))]


def are_chances(values: Floats, *shape: int) -> bool:
    return values.shape == shape and bool(np.all((values >= 0) & (values <= 1)))
