"""The one way to touch private rows: each call adds noise and records what it spent."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from evenveil._base import Floats, Ints
from evenveil.privacy.accounting.filter import Gaussian
from evenveil.privacy.config import PrivacyConfig
from evenveil.privacy.guarantee import Guarantee, NoGuarantee, Step
from evenveil.tables.cells import BLANK, Keys, identities
from evenveil.tables.schema import Schema
from evenveil.tables.table import Table

CHOICE = "exponential mechanism"
CHANGE = 0.5  # where only some columns are protected, a changed value counts as two rows
_LARGEST = 1e100


@dataclass(frozen=True)
class Noisy:
    """Released arrays, and the standard deviation of the noise on each of their entries."""

    arrays: list[Floats]
    sigma: float


@dataclass(frozen=True)
class SelectedPartitions:
    """For each column, the noisy count of every code that reached `threshold`."""

    found: list[dict[int, float]]
    sigma: float
    threshold: float


class Accountant(ABC):
    """The (ε, δ) of one release, spent in shares that add up to at most 1.

    Making one charges the ledger. `bound_contributions` then bounds what one unit contributes: at
    most k rows. Every sensitivity is stated for one row added or removed, and multiplied by k here.
    Where only some columns are protected, a change to them is a removal and an addition, so k is
    doubled.

    Callers must see to it that whatever they pass for a row depends only on that row and on
    released or public values. Code written against this class runs on `GaussianAccountant`, whose
    noise is Gaussian, and on `PureAccountant`, whose noise is Laplace.
    """

    order: ClassVar[int]
    """Sensitivity is measured in the L2 norm or the L1 norm. A share s buys 1/s^(1/order) noise."""

    _NAMING: ClassVar[float]  # the part of δ that pays for naming values that were not declared
    _COUNTS: ClassVar[str]
    _SUMS: ClassVar[str]
    _PER_LOG_ODDS: ClassVar[float]

    def __init__(self, privacy: PrivacyConfig, purpose: str, schema: Schema) -> None:
        self._privacy = privacy
        self._schema = schema
        self._noise = privacy.charge(purpose, schema, self.gaussian_cost(privacy))
        self.receipt = self._noise.receipt
        self._spent: dict[tuple[str, str], list[float]] = {}
        self._caveats: dict[str, None] = {}
        self._delta_left = 1.0
        self.left = 1.0
        self.anonymous: int | None = None
        """How many rows `bound_contributions` found with no id. Exact, so only a mechanism may read
        it."""

    @classmethod
    def gaussian_cost(cls, privacy: PrivacyConfig) -> Gaussian | None:
        """Return the Gaussian guarantee that this kind of budget holds a release to, if any."""
        return None

    @property
    def rows_per_unit(self) -> int:
        return self._privacy.rows_per_person

    @property
    def by_person(self) -> bool:
        return self._privacy.person is not None

    @property
    def has_delta(self) -> bool:
        """Whether `select_partitions` can be used, which takes a δ."""
        return self._privacy.delta > 0

    @abstractmethod
    def deviation(self, share: float, histograms: int = 1) -> float:
        """Return the standard deviation of the noise that `share` buys for these histograms."""

    def margin(self, sigma: float, deviations: float) -> float:
        """Return what noise of deviation `sigma` on a count exceeds no more often than a normal
        variable exceeds so many of its `deviations`."""
        return deviations * sigma + 0.5  # the noise is rounded

    def share_for(self, deviation: float, histograms: int = 1) -> float:
        """Return the share at which these histograms get this much noise. It may be over 1."""
        return float((self.deviation(1.0, histograms) / deviation) ** self.order)

    def bound_contributions(self, table: Table) -> Table:
        """Keep a random few rows of each person. Rows that name nobody cannot be capped, and go."""
        if self._privacy.person is None:
            return table
        people = identities(table[self._privacy.person]).codes
        self.anonymous = int(np.count_nonzero(people == BLANK))
        order = self._noise.shuffled(len(table))
        order = order[np.argsort(people[order], kind="stable")]
        owners = people[order]
        rank = np.arange(len(order)) - np.searchsorted(owners, owners)
        return table.rows(
            np.sort(order[(rank < self._privacy.rows_per_person) & (owners != BLANK)])
        )

    def people(self, table: Table) -> Ints | None:
        """Number each admitted row's person; None unless one can have several rows."""
        person = self._privacy.person
        if person is None or self.rows_per_unit == 1 or not table.header.copies(person):
            return None
        return identities(table[person]).codes

    def random_partition(self, rows: int, parts: int) -> Ints:
        """Give each row one of `parts`, secretly and whatever the other rows get. Free."""
        return (self.coins(rows) * parts).astype(np.intp)

    def coins(self, rows: int) -> Floats:
        """Give each row a number from 0 to 1, secretly and whatever the other rows get. Free."""
        return self._noise.uniform(rows)

    def histograms(self, name: str, share: float, columns: Sequence[tuple[Ints, int]]) -> Noisy:
        """Count the rows of each code from 0 up to a public size, for several (codes, size).

        A row adds 1 to at most one entry of each of the h histograms, so Δ is √h in the L2 norm
        and h in the L1 norm. Codes out of range count nowhere.
        """
        scale = self._spend(name, self._COUNTS, share, len(columns) ** (1 / self.order))
        exact = [self._tally(codes, size) for codes, size in columns]
        return Noisy(self._noisy_counts(exact, scale), self._count_deviation(scale))

    def select_partitions(
        self, name: str, share: float, delta_share: float, columns: Sequence[Ints], floor: int = 1
    ) -> SelectedPartitions:
        """Name the codes that many rows hold, where the possible codes are not public.

        This is the sparse histogram of Wilkins, Kifer, Zhang and Karrer (2022). Codes with
        fewer than `floor` rows get no noise and are never named; negative codes count nowhere.
        Those at or over the floor in both neighbours are ordinary `histograms`. A unit
        lifts at most k codes a column over the floor, each to at most floor - 1 + k, and the
        threshold lies so far above this that any passes with probability at most this call's δ.

        The codes themselves may be ranks among the rows' values: callers must turn them back into
        values and use neither their size nor their order.
        """
        if not (0 < delta_share <= self._delta_left + 1e-12 and self.has_delta):
            raise RuntimeError("This step would overspend delta.")
        self._delta_left -= delta_share
        delta = self._privacy.delta * self._NAMING * delta_share * (1 - 1e-9)
        scale = self._spend(name, self._COUNTS, share, len(columns) ** (1 / self.order), delta)
        rows = self._privacy.max_contributions
        threshold = floor - 1 + rows + self._tail(scale, delta / (rows * len(columns)))
        counts = [self._tally(codes) for codes in columns]
        present = [np.flatnonzero(count >= max(floor, 1)) for count in counts]
        noisy = self._noisy_counts([c[p] for c, p in zip(counts, present, strict=True)], scale)
        found = [
            {int(code): float(n) for code, n in zip(codes, values, strict=True) if n >= threshold}
            for codes, values in zip(present, noisy, strict=True)
        ]
        return SelectedPartitions(found, self.deviation(share, len(columns)), threshold)

    def align_codes(self, read: Keys, floor: int) -> Keys:
        """Number names for `select_partitions` as all who hold rows do. Here, one holds them
        all."""
        return read

    def perturb(
        self, name: str, share: float, values: Floats, l2: float, l1: float | None = None
    ) -> Noisy:
        """Release `values`, which one row moves by at most `l2` and `l1` in those norms.

        The caller proves these bounds. By Cauchy-Schwarz, `l1` is at most √(entries) times `l2`.
        """
        return self._perturbed(name, share, values, l2, l1)

    def _perturbed(
        self, name: str, share: float, values: Floats, l2: float, l1: float | None
    ) -> Noisy:
        widest = math.sqrt(values.size) * l2
        sensitivity = l2 if self.order == 2 else min(widest, l1 or widest)
        scale = self._spend(name, self._SUMS, share, sensitivity)
        noisy = self._noisy_floats(finite(values), scale, sensitivity)
        return Noisy([noisy], self.deviation(share) * sensitivity)

    def sums(
        self,
        name: str,
        share: float,
        matrix: Floats,
        clip: float,
        groups: tuple[Ints, int] | None = None,
    ) -> Noisy:
        """Add up the rows of `matrix`, each first shrunk to length `clip` = Δ in the norm `order`.

        With `groups`, which is (codes, size), there is a sum for each code, and codes out of range
        count nowhere. A row joins one sum, so the cost is the same. NaN counts as 0.
        """
        rows = clip_rows(matrix, clip, self.order)
        if groups is None:
            return self._perturbed(name, share, rows.sum(axis=0), clip, clip)
        from scipy.sparse import csr_array  # slow to import, and audits never get here

        codes, size = groups
        kept = np.flatnonzero((codes >= 0) & (codes < size))
        members = csr_array((np.ones(len(kept)), (codes[kept], kept)), shape=(size, len(codes)))
        return self._perturbed(name, share, members @ rows, clip, clip)

    def exponential_mechanism(
        self, name: str, share: float, scores: Floats, score_range: float
    ) -> int:
        """Pick one of a public list of candidates; a higher score makes it likelier.

        `score_range` bounds how far one row moves the difference between any two scores. That is
        twice their sensitivity, or just once if an added row moves all scores the same way.
        """
        return self.exponential_mechanisms(name, share, [scores], score_range)[0]

    def exponential_mechanisms(
        self, name: str, share: float, lists: Sequence[Floats], score_range: float
    ) -> list[int]:
        """Pick from each of several lists of scores, of which a row affects at most one.

        This is the exponential mechanism (McSherry and Talwar 2007). At temperature T a unit
        changes the log-odds of any event by at most k·swing/T, which makes it that many ε-DP. The
        probit moves by at most √(π/8) times as much, and a bound of μ on the change in every
        event's probit is the definition of μ-GDP. Spreading k rows over lists costs no more.
        """
        temperature = self._spend(name, CHOICE, share, self._PER_LOG_ODDS * score_range)
        return [self._noise.gumbel_max(finite(scores).tolist(), temperature) for scores in lists]

    def guarantee(self, protected: Sequence[str]) -> Guarantee | NoGuarantee:
        """State what covers everything released so far."""
        if not self._noise.secure:
            return NoGuarantee(
                "noise",
                "The noise came from InsecureSeed, so anyone who knows the seed can remove it.",
                "Leave noise unset.",
            )
        privacy = self._privacy
        return Guarantee(
            privacy.epsilon,
            privacy.delta,
            privacy.unit,
            privacy.neighbours,
            privacy.protected_columns or tuple(protected),
            "whoever holds the table and runs evenveil",
            tuple(self._step(*step, *cost) for step, cost in self._spent.items()),
            self._assumptions(),
        )

    def _assumptions(self) -> tuple[str, ...]:
        privacy = self._privacy
        said = [
            "Column names and all settings are public, and were not tuned on these rows.",
            "No row had a say in how the others were prepared, or in the type that a column is "
            "stored as in a data frame or a typed file, or in the keys that all other records of "
            "JSON Lines have.",
        ]
        if self._schema.reading.multiline:
            said[1] += " In a text file, a row closes every quote that it opens."
        if privacy.protected_columns:
            said.insert(0, privacy.limits)
        if privacy.person is None:
            said.append("Someone with several rows is protected less than someone with one.")
        else:
            said.append(
                f"Each person has one value of {privacy.person!r}, and nobody else has it, even if "
                "letter case and shape, stray spaces and a final . or .0 are ignored. At most "
                f"{privacy.rows_per_person} of their rows, picked at random, are used. Rows with "
                "no such value are left out, except that one count may take each for a person."
            )
        if self._schema.columns:
            said.append("The schema is public knowledge, as its owner declared.")
        last = "Running time, and the refusal of an empty or damaged file, are not covered."
        return (*said, *self._caveats, last)

    def _spend(
        self, name: str, mechanism: str, share: float, sensitivity: float, delta: float = 0.0
    ) -> float:
        """Record a step, and return the scale of the noise that it must get."""
        if not 0 < share <= self.left + 1e-12:  # each budget keeps a margin that covers this
            raise RuntimeError(f"The step {name!r} would overspend the budget.")
        if not 0 < sensitivity < math.inf:
            raise RuntimeError(f"The step {name!r} has no usable sensitivity.")
        self.left -= share
        spent = self._spent.setdefault((name, mechanism), [0.0, 0.0])
        spent[0] += share
        spent[1] += delta
        return self._scale(share, sensitivity)

    def _tally(self, codes: Ints, size: int | None = None) -> Ints:
        """Count the rows of each code from 0 up to `size`, or else up to the largest."""
        kept = codes >= 0 if size is None else (codes >= 0) & (codes < size)
        return np.bincount(codes[kept], minlength=size or 0)

    def _noisy_counts(self, exact: Sequence[Ints], scale: float) -> list[Floats]:
        noisy = self._noisy_integers(np.concatenate(exact), scale)
        return np.split(noisy, np.cumsum([len(counts) for counts in exact])[:-1])

    @abstractmethod
    def _scale(self, share: float, sensitivity: float) -> float: ...

    @abstractmethod
    def _step(self, name: str, mechanism: str, share: float, delta: float) -> Step: ...

    @abstractmethod
    def _tail(self, scale: float, chance: float) -> int:
        """Return a level that the noise on a count reaches with at most this `chance`."""

    @abstractmethod
    def _count_deviation(self, scale: float) -> float: ...

    @abstractmethod
    def _noisy_integers(self, exact: Ints, scale: float) -> Floats: ...

    @abstractmethod
    def _noisy_floats(self, exact: Floats, scale: float, sensitivity: float) -> Floats: ...


def finite(values: Floats) -> Floats:
    """Turn NaN into 0, and clamp the rest so that squares and sums cannot overflow."""
    clamped = np.clip(np.asarray(values, dtype=np.float64), -_LARGEST, _LARGEST)
    return np.nan_to_num(clamped, copy=False)


def clip_rows(matrix: Floats, length: float, order: int = 2) -> Floats:
    """Return a finite copy of `matrix` in which no row is longer than `length`."""
    rows = finite(matrix)
    sizes = np.abs(rows).sum(axis=1) if order == 1 else np.sqrt(np.einsum("ij,ij->i", rows, rows))
    rows *= (length / np.maximum(sizes, length))[:, None]
    return rows


def clamp(weights: Floats, limit: Floats | float) -> Floats:
    """Clamp `weights` to ±`limit`. NaN becomes the limit, so it too is bounded."""
    return np.fmax(np.fmin(weights, limit), -limit)
