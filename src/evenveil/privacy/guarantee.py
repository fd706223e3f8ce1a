"""What a fitted or released thing promises."""

from dataclasses import asdict, dataclass
from typing import Literal, NotRequired, TypedDict

from evenveil._base import Json


@dataclass(frozen=True)
class Step:
    """One use of the private rows.

    It is `mu`-Gaussian-DP except with probability `delta`. `share` is its part of the total μ².
    Where `mu` is 0, it is (`epsilon`, `delta`)-DP instead, and `share` is its part of the total ε.
    """

    name: str
    mechanism: str
    share: float
    mu: float
    delta: float
    epsilon: float = 0.0


@dataclass(frozen=True)
class Guarantee:
    """(ε, δ)-differential privacy for each `unit`, over all `steps` together.

    `neighbours` is the change that is hidden, `protected` the columns that it covers, and `trusted`
    whoever may see the rows. It holds under its `assumptions`.
    """

    epsilon: float
    delta: float
    unit: str
    neighbours: str
    protected: tuple[str, ...]
    trusted: str
    steps: tuple[Step, ...]
    assumptions: tuple[str, ...]

    def to_dict(self) -> Json:
        return {k: list(v) if isinstance(v, tuple) else v for k, v in asdict(self).items()}


@dataclass(frozen=True)
class NoGuarantee:
    """There is no ε: `step` read the data in a way that nothing covers. False in a condition.

    `reason` says how, and `fix` what to do about it.
    """

    step: str
    reason: str
    fix: str

    def __bool__(self) -> Literal[False]:
        return False

    def to_dict(self) -> Json:
        return asdict(self)


class Stated(TypedDict):
    guarantee: Json | None
    not_private: NotRequired[Json]


def guarantee_json(guarantee: Guarantee | NoGuarantee) -> Stated:
    """Return the keys that a result's JSON holds: `guarantee`, and if that is null, why."""
    if isinstance(guarantee, Guarantee):
        return {"guarantee": guarantee.to_dict()}
    return {"guarantee": None, "not_private": guarantee.to_dict()}
