"""Gaussian noise in parts: each site adds some, and only the sum over sites is ever opened.

Privacy argument. A sum that needs noise σ is opened only if at least h honest sites are in it, and
each of them adds σ/√h. What others add can be subtracted by them, so it counts for nothing. A unit
lies with one site, so it moves the sum as it would on one machine.

Each site rounds its noisy part to a grid, so the total is not simply a rounded Gaussian. But a part
gets at least 16 grid steps of noise. Given the unrounded total, what h - 1 parts lose to rounding
is then uniform, to within a factor 1 ± h·10⁻¹⁰⁰ by Poisson summation, and with the total it fixes
what the last part loses. So the opened sum is post-processing of one Gaussian release with noise σ,
and so is its remainder modulo 2⁶⁴. The margin in `gaussian_mu` absorbs the factor.

Each site holds the shares that it has answered for to a total of 1. Whoever picks them, and however
that depends on earlier sums, they compose as in `GaussianAccountant`.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from evenveil._base import BudgetError, Floats, Ints
from evenveil.privacy.accountant.base import clip_rows, finite
from evenveil.privacy.accountant.gaussian import GaussianAccountant, RowVectors, clipped
from evenveil.privacy.config import PrivacyConfig
from evenveil.privacy.guarantee import Guarantee, NoGuarantee
from evenveil.tables.schema import Schema
from evenveil.tables.table import Table

ONE = 1 << 20
"""Parts travel as whole numbers, of which this many make 1."""

SHARED = "A sum over sites"

_COUNT_STEPS = 1 << 10  # the exact sampler has room for no finer grid
_LEAST_STEPS = 16.0
_MOST_NOISE = 2.0**28
_LARGEST = 2.0**41


@dataclass(frozen=True)
class SiteConfig(PrivacyConfig):
    """Terms whose unit has this `name`. A "site" is protected as one person with all its rows."""

    name: str = "row"

    @property
    def unit(self) -> str:
        return self.name


def whole_numbers(values: Floats) -> Ints:
    """Write released or noisy values as they travel."""
    return np.rint(np.clip(finite(values), -_LARGEST, _LARGEST) * ONE).astype(np.int64)


class SiteAccountant(GaussianAccountant):
    """The budget of one site. What it inherits adds all of the noise, and can be published.

    A `part_of` a sum is not private by itself: it may leave the site only sealed, so that nothing
    but a sum over at least `honest` honest sites can be opened.
    """

    def kept(self, table: Table) -> Ints:
        """Return the rows that `bound_contributions` keeps, so that the choice can be held between
        messages."""
        privacy, places = self._privacy, pl.int_range(len(table), eager=True).alias("row")
        if privacy.person is None:
            return np.arange(len(table))
        if privacy.unit == "site":
            return np.sort(self._noise.shuffled(len(table))[: privacy.rows_per_person])
        owners = table[privacy.person].alias(privacy.person)
        admitted = self.bound_contributions(
            Table.of([owners, places.alias(f"{privacy.person} row")])
        )
        return admitted.frame.to_series(1).to_numpy()

    def part_of_counts(
        self, share: float, honest: int, columns: Sequence[tuple[Ints, int]]
    ) -> Ints:
        """Return this site's part of `histograms`."""
        sigma = self._part(share, math.sqrt(len(columns)), honest)
        exact = [self._tally(codes, size) * _COUNT_STEPS for codes, size in columns]
        noisy = self._noisy_counts(exact, max(sigma * _COUNT_STEPS, _LEAST_STEPS))
        return whole_numbers(np.concatenate(noisy) / _COUNT_STEPS)

    def part_of_sum(
        self, share: float, honest: int, vectors: RowVectors, weights: Floats, clip: float
    ) -> Ints:
        """Return this site's part of `clipped_sum`."""
        return self._blurred(clipped(vectors, weights, clip), self._part(share, clip, honest))

    def part_of_update(self, share: float, honest: int, update: Floats, clip: float) -> Ints:
        """Return this site's part of a sum of updates, each shrunk to length `clip` (Geyer 2017).

        The update may be any function of the site's rows that is 0 for no rows, so this protects
        a whole site, and no smaller unit.
        """
        if self._privacy.unit != "site":
            raise BudgetError("A clipped update protects a site, and that is not the unit here.")
        sigma = self._part(share, clip / self._privacy.max_contributions, honest)
        return self._blurred(clip_rows(update[None], clip)[0], sigma)

    def _part(self, share: float, sensitivity: float, honest: int) -> float:
        return self._spend(SHARED, "", share, sensitivity) / math.sqrt(honest)

    def _blurred(self, exact: Floats, sigma: float) -> Ints:
        return whole_numbers(self._noise.add_float_gaussian(exact, max(sigma, _LEAST_STEPS / ONE)))

    def _spend(
        self, name: str, mechanism: str, share: float, sensitivity: float, delta: float = 0.0
    ) -> float:
        """The share comes from the server, so too large a one is a refusal and no bug."""
        if not 0 < share <= self.left + 1e-12:
            raise BudgetError("It was asked for more of its budget than is left.")
        if not 0 < self._scale(share, sensitivity) < _MOST_NOISE:
            raise BudgetError("It was asked for more noise than a sum can hold.")
        return super()._spend(name, mechanism, share, sensitivity, delta)


class ServerAccountant(GaussianAccountant):
    """The server's copy of what each site spends. It plans and records, and protects nothing.

    A sum now holds the parts of `sites`, of which `honest` must bring all the noise by themselves.
    """

    SHARED_COUNTS = "counts summed in secret, each site adding part of the exact discrete noise"
    SHARED_SUMS = "clipped sums added in secret, each site adding part of the Gaussian noise"
    LOCAL_COUNTS = "counts to which each site adds all of the exact discrete noise"
    LOCAL_SUMS = "clipped sums to which each site adds all of the Gaussian noise"

    def __init__(self, privacy: PrivacyConfig, purpose: str, schema: Schema) -> None:
        super().__init__(privacy, purpose, schema)
        self.sites = self.honest = 1

    def sigma(self, share: float, sensitivity: float = 1.0) -> float:
        """Return the noise on an opened sum, which is more than privacy needs."""
        return super().sigma(share, sensitivity) * math.sqrt(self.sites / self.honest)

    def deviation(self, share: float, histograms: int = 1) -> float:
        least = _LEAST_STEPS / _COUNT_STEPS * math.sqrt(self.sites)
        return max(super().deviation(share, histograms), least)

    def local_deviation(self, share: float) -> float:
        """Return the noise on a histogram that a site publishes by itself."""
        return self._count_deviation(super().sigma(share))

    def record(self, name: str, mechanism: str, share: float, naming: float = 0.0) -> None:
        """Note that the sites were asked for `share`, and the part `naming` of the δ for names."""
        self._spend(name, mechanism, share, 1.0, self._privacy.delta * self._NAMING * naming)

    def stated(
        self, protected: Sequence[str], trusted: str, assumptions: Sequence[str]
    ) -> Guarantee | NoGuarantee:
        """State what covers all that the sites have sent, under these further `assumptions`."""
        if any(mechanism in (self.SHARED_SUMS, self.LOCAL_SUMS) for _, mechanism in self._spent):
            self._noisy_floats(np.zeros(0), 1.0, 1.0)  # lists the assumption of floating point
        promise, privacy = self.guarantee(protected), self._privacy
        if isinstance(promise, NoGuarantee):
            return promise
        said = list(promise.assumptions)
        if privacy.unit == "site":
            said[2] = (
                "Which sites take part is public, and one with an empty table is refused. To "
                "remove a site is to have it send its noise alone; to give it other rows is a "
                "removal and an addition. Someone with rows at several sites is protected less."
            )
        elif privacy.person is not None:
            said.insert(
                3,
                "Sites cannot match their persons, so each caps its own. Someone with rows at m "
                "sites counts as m persons: for them epsilon is m times as large, and delta "
                "m·exp((m - 1)·epsilon) times.",
            )
        return replace(promise, trusted=trusted, assumptions=(*assumptions, *said))
