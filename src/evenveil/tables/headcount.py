"""A number of rows that may hold noise, and whether so many could matter to a verdict."""

import math
from dataclasses import dataclass

SMALL_GROUP = 30
"""With fewer rows than this, the rate of a group says almost nothing."""
NEGLIGIBLE_SHARE = 0.01
"""Half of the share under which New York City's Local Law 144 lets an audit leave a group out."""
_CLEAR = 2.8  # noise alone reaches this many deviations once in 400 counts
_UPPER = 1.645  # a one-sided 95% bound


@dataclass(frozen=True)
class Headcount:
    """`rows`, with noise of deviation `sigma`."""

    rows: float
    sigma: float = 0.0

    def __post_init__(self) -> None:
        if not (abs(self.rows) < 1e100 and 0 <= self.sigma < 1e100):
            raise ValueError("a count or its noise is out of range")

    @property
    def shown(self) -> bool:
        """Whether there clearly are such rows."""
        return self.rows > _CLEAR * self.sigma

    @property
    def most(self) -> int:
        """An upper bound on the rows, with 95% confidence."""
        return math.ceil(max(self.rows, 0.0) + _UPPER * self.sigma - 1e-9)

    def matters(self, whole: float) -> bool:
        """Whether there clearly are such rows, and perhaps enough of the `whole` for a group."""
        return self.shown and self.most >= min(SMALL_GROUP, NEGLIGIBLE_SHARE * whole)

    def could_matter(self, whole: float) -> bool:
        """Whether the noise leaves room for more than a negligible share of the `whole`."""
        return self.most > max(SMALL_GROUP, NEGLIGIBLE_SHARE * whole)

    def __str__(self) -> str:
        return f"{'About ' if self.sigma else ''}{self.rows:,.0f} rows"
