"""What a decision rule is asked to do."""

import math
import numbers
from dataclasses import dataclass, replace
from typing import Any

from evenveil._base import InputError
from evenveil.metrics.gaps import NOTIONS, check_max_gap, notion_named

EVEN_COST = 0.5
EQUAL_MEANS = "equal_means"
"""For amounts only: every group gets the same amount on average."""


@dataclass(frozen=True)
class FairnessConstraint:
    """Which notion of fairness to enforce, how closely, and at which operating point.

    The share `select` gets the positive decision. Or else a false positive has this `cost`, and a
    false negative 1 - `cost`. The lowest selection rate is at least `min_ratio` of the highest.
    A draw decides for some only if there is a `lottery`.
    """

    fairness: str | None
    max_gap: float | None
    group_blind: bool
    select: float | None = None
    cost: float | None = None
    min_ratio: float | None = None
    lottery: bool = False

    def __post_init__(self) -> None:
        check_max_gap(self.max_gap)
        if self.fairness not in (None, *NOTIONS, EQUAL_MEANS):
            raise ValueError("the fairness notion is not known")
        for name, example in (("select", 0.1), ("cost", 0.2), ("min_ratio", 0.8)):
            check_share(name, getattr(self, name), example)
        if self.select is not None and self.cost is not None:
            raise InputError("Give select or cost, not both: each sets the cut-off by itself.")
        if self.min_ratio is not None and self.fairness != "demographic_parity":
            raise InputError("min_ratio compares selection rates, so it needs demographic parity.")

    @property
    def reads_groups(self) -> bool:
        return self.fairness is not None and not self.group_blind

    @property
    def judged_gap(self) -> float | None:
        """A ratio by itself allows any gap that goes with it."""
        if self.max_gap is None and self.min_ratio is not None:
            return round(1 - self.min_ratio, 12)
        return self.max_gap

    @property
    def break_even(self) -> float:
        """The log-odds from which a positive decision costs less than a negative one."""
        cost = EVEN_COST if self.cost is None else self.cost
        return math.log(cost / (1 - cost))

    @property
    def needs_counts(self) -> bool:
        """Whether the cut-offs depend on how the scores are spread."""
        return self.fairness is not None or self.select is not None

    def changed(self, **asked: Any) -> "FairnessConstraint":
        """Change what is `asked` and not None, and drop whatever that takes the place of."""
        given = {name: value for name, value in asked.items() if value is not None}
        dropped: dict[str, Any] = {}
        if given.keys() & {"select", "cost"}:
            dropped |= {"select": None, "cost": None}
        if "fairness" in given:
            given["fairness"] = notion_named(given["fairness"])
            dropped |= {} if given["fairness"] == self.fairness else {"min_ratio": None}
        return replace(self, **dropped | given)


def goal_named(fairness: str | None) -> str | None:
    return notion_named(fairness, [*NOTIONS, EQUAL_MEANS])


def check_share(name: str, share: Any, example: float) -> None:
    if share is not None and not (isinstance(share, numbers.Real) and 0 < float(share) < 1):
        raise InputError(f"{name} must lie between 0 and 1, such as {example}, not {share!r}.")
