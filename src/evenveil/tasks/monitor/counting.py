"""Count the rows of all periods at once, exactly or through a budget.

Privacy argument. A row lies in one period, which it computes from its own cell and the released
periods. Each table of counts over all periods is therefore one histogram in which a row counts
once, and in each table of sums a row joins a single sum. So all periods together cost what one
would. A person's rows are capped over the whole table, before they are split into periods, so
someone who appears in several is protected like anyone else.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from evenveil._base import Floats, InputError, Ints
from evenveil.privacy.accountant.base import Noisy
from evenveil.privacy.accountant.gaussian import GaussianAccountant

_MOST_CELLS = 2_000_000


@dataclass(frozen=True)
class PeriodCounter:
    """`places` is each row's period, from 0 up to their `number`. Without a `budget` it is exact.

    A `part` is of the budget that is left.
    """

    places: Ints
    number: int
    budget: GaussianAccountant | None

    def histograms(self, name: str, part: float, columns: Sequence[tuple[Ints, int]]) -> Noisy:
        """Count each of several (codes, size) as `[period, code]`. Negative codes count nowhere."""
        coded = [self._coded(codes, size) for codes, size in columns]
        if self.budget is None:
            exact = [np.bincount(codes + 1, minlength=size + 1)[1:] for codes, size in coded]
            counted = Noisy([counts.astype(np.float64) for counts in exact], 0.0)
        else:
            counted = self.budget.histograms(name, part * self.budget.left, coded)
        return Noisy([counts.reshape(self.number, -1) for counts in counted.arrays], counted.sigma)

    def sums(self, name: str, part: float, values: Floats, codes: Ints, size: int) -> Noisy:
        """Add up the rows of `values` as `[period, code, column]`. A budget clamps each to ±1."""
        codes, cells = self._coded(codes, size)
        if self.budget is None:
            exact = [np.bincount(codes + 1, column, cells + 1)[1:] for column in values.T]
            summed = Noisy([np.column_stack(exact).astype(np.float64)], 0.0)
        else:
            share, length = part * self.budget.left, math.sqrt(values.shape[1])
            summed = self.budget.sums(name, share, values.clip(-1, 1), length, (codes, cells))
        return Noisy([summed.arrays[0].reshape(self.number, size, -1)], summed.sigma)

    def _coded(self, codes: Ints, size: int) -> tuple[Ints, int]:
        if self.number * size > _MOST_CELLS:
            raise InputError(
                f"{self.number:,} periods would need a table of over {_MOST_CELLS:,} counts. Use "
                "longer periods, or fewer of them at a time."
            )
        cells = self.places.astype(np.int64) * size + codes
        return np.where(codes >= 0, cells, -1), self.number * size
