"""The one way to touch private rows: each call adds noise and records what it spent."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import Protocol

import numpy as np

from evenveil._base.types import Floats, Ints
from evenveil.privacy.accounting import gaussian_mu
from evenveil.privacy.guarantee import Guarantee, NoGuarantee, Step
from evenveil.privacy.terms import Terms
from evenveil.tables.cells import BLANK, identities
from evenveil.tables.schema import Schema
from evenveil.tables.table import Table

_THRESHOLD_DELTA = 0.25
"""The part of δ that pays for naming values that were not declared."""

_COUNTS = "counts with exact discrete Gaussian noise"
_SUMS = "clipped sums with floating-point Gaussian noise"
_CHOICE = "exponential mechanism"
_PROBIT = math.sqrt(math.pi / 8)  # the steepest slope of the probit against the log-odds


class RowVectors(Protocol):
    """A finite vector for each row, computed from that row and public values alone."""

    @property
    def norms(self) -> Floats:
        """The Euclidean norm of each row's vector, or an upper bound on it."""

    def weighted_sum(self, weights: Floats) -> Floats: ...


@dataclass(frozen=True)
class Noisy:
    """Released arrays, and the standard deviation of the noise on each of their entries."""

    arrays: list[Floats]
    sigma: float


@dataclass(frozen=True)
class Frequent:
    """For each column, the noisy count of every code that reached `threshold`."""

    found: list[dict[int, float]]
    sigma: float
    threshold: float


class Budget:
    """The (ε, δ) of one release, spent in shares that add up to at most 1.

    Making one charges the ledger. `admit` then bounds what one unit contributes: at most k rows.

    Privacy argument. Three quarters of δ buy a total μ. A call with share s adds Gaussian noise
    of σ = kΔ/(μ√s), where Δ bounds how far one row moves its result, so it is μ√s-GDP. Shares may
    depend on earlier results; their sum is held to 1, so the whole is μ-GDP. `frequent` can also
    name a value that only the added unit brought over its floor. Whatever the other noise, all
    such events together have probability at most d = δ/4. So a set of results with probability P
    in the μ-GDP run has between (1 - d)P and P + d here, which adds d to δ in either direction.

    Callers must see to it that whatever they pass for a row depends only on that row and on
    released or public values.
    """

    def __init__(self, terms: Terms, purpose: str, schema: Schema) -> None:
        self._noise = terms.pay(purpose, schema)
        self._terms = terms
        self._schema = schema
        self._total_mu = gaussian_mu(terms.epsilon, terms.delta * (1 - _THRESHOLD_DELTA))
        self._spent: dict[tuple[str, str], list[float]] = {}
        self._delta_left = 1.0
        self.left = 1.0

    @property
    def strength(self) -> float:
        """The μ that one row's worth of sensitivity can buy. Public."""
        return self._total_mu / self._terms.rows_per_person

    def sigma(self, share: float, sensitivity: float = 1.0) -> float:
        """Return the noise that `share` buys for a result that one row moves by `sensitivity`."""
        return sensitivity / (self.strength * math.sqrt(share))

    def admit(self, table: Table) -> Table:
        """Keep a random few rows of each person. Rows that name nobody cannot be capped, and go."""
        if self._terms.person is None:
            return table
        people = identities(table[self._terms.person]).codes
        order = self._noise.shuffled(len(table))
        order = order[np.argsort(people[order], kind="stable")]
        owners = people[order]
        rank = np.arange(len(order)) - np.searchsorted(owners, owners)
        return table.rows(np.sort(order[(rank < self._terms.rows_per_person) & (owners != BLANK)]))

    def histograms(self, name: str, share: float, columns: Sequence[tuple[Ints, int]]) -> Noisy:
        """Count the rows of each code from 0 up to a public size, for several (codes, size).

        A row adds 1 to at most one entry of each histogram, so Δ = √(number of histograms).
        Codes out of range count nowhere.
        """
        sigma = self._spend(name, _COUNTS, share, math.sqrt(len(columns)))
        exact = [
            np.bincount(codes[(codes >= 0) & (codes < size)], minlength=size)
            for codes, size in columns
        ]
        noisy = self._blur_counts(exact, sigma)
        return Noisy(noisy, math.hypot(sigma, min(sigma, 12**-0.5)))  # rounding adds variance

    def frequent(
        self, name: str, share: float, delta_share: float, columns: Sequence[Ints], floor: int = 1
    ) -> Frequent:
        """Name the codes that many rows hold, where the possible codes are not public.

        This is the Gaussian sparse histogram (Wilkins, Kifer, Zhang and Karrer 2022). Codes with
        fewer than `floor` rows get no noise and are never named; negative codes count nowhere.
        Those at or over the floor in both neighbours are a histogram, with Δ = √(columns). A unit
        lifts at most k codes a column over the floor, each to at most floor - 1 + k, and the
        threshold lies so far above this that any passes with probability at most this call's δ.

        The codes themselves may be ranks among the rows' values: callers must turn them back into
        values and use neither their size nor their order.
        """
        if not 0 < delta_share <= self._delta_left + 1e-12:
            raise RuntimeError("This step would overspend delta.")
        self._delta_left -= delta_share
        delta = self._terms.delta * _THRESHOLD_DELTA * delta_share * (1 - 1e-9)
        sigma = self._spend(name, _COUNTS, share, math.sqrt(len(columns)), delta)
        rows = self._terms.rows_per_person
        tail = -NormalDist().inv_cdf(delta / (rows * len(columns)))
        threshold = floor - 1 + rows + math.ceil(tail * sigma + 0.5 + 1e-3)
        counts = [np.bincount(codes[codes >= 0]) for codes in columns]
        present = [np.flatnonzero(count >= max(floor, 1)) for count in counts]
        noisy = self._blur_counts([c[p] for c, p in zip(counts, present, strict=True)], sigma)
        found = [
            {int(code): float(n) for code, n in zip(codes, values, strict=True) if n >= threshold}
            for codes, values in zip(present, noisy, strict=True)
        ]
        return Frequent(found, sigma, threshold)

    def clipped_sum(
        self, name: str, share: float, vectors: RowVectors, weights: Floats, clip: float
    ) -> Floats:
        """Sum weight times vector over the rows, each term first shrunk to norm `clip` = Δ.

        A row whose norm is 0, infinite or NaN gets no weight.
        """
        sigma = self._spend(name, _SUMS, share, clip)
        norms = vectors.norms
        limits = np.divide(clip, norms, out=np.zeros(len(norms)), where=norms > 1e-150)
        bounded = _bounded(weights, limits)
        return self._noise.blur(vectors.weighted_sum(bounded), sigma)

    def worst_pairs(
        self,
        name: str,
        share: float,
        columns: Sequence[Ints],
        handicaps: Mapping[tuple[int, int], float],
        weights: Floats,
        clip: float,
        most: int,
    ) -> list[tuple[int, int]]:
        """Pick up to `most` pairs of columns in whose cross table the weights cancel out least.

        A pair scores the sizes of its cells' sums, added up, less its public handicap. A row moves
        one cell by at most `clip`. Each pick is the exponential mechanism (McSherry and Talwar
        2007) among the pairs left and "stop", which scores 0. At temperature T a unit changes the
        log-odds of any event by at most 2k·clip/T, and so its probit by at most √(π/8) times that.
        A bound of μ on the change in every event's probit is the definition of μ-GDP.
        """
        bounded = _bounded(weights, clip)
        scores = {}
        for (first, second), handicap in handicaps.items():
            cells = columns[first].astype(np.intp) * (int(columns[second].max(initial=0)) + 1)
            sums = np.bincount(cells + columns[second], bounded)
            scores[first, second] = float(np.abs(sums).sum()) - handicap
        picked: list[tuple[int, int]] = []
        while scores and len(picked) < most:
            temperature = self._spend(name, _CHOICE, share / most, _PROBIT * 2 * clip)
            winner = self._noise.softmax([*scores.values(), 0.0], temperature)
            if winner == len(scores):
                break
            picked.append(list(scores)[winner])
            del scores[picked[-1]]
        return picked

    def guarantee(self, protected: Sequence[str]) -> Guarantee | NoGuarantee:
        """State what covers everything released so far."""
        if not self._noise.secure:
            return NoGuarantee(
                "noise",
                "The noise came from InsecureSeed, so anyone who knows the seed can remove it.",
                "Leave noise unset.",
            )
        terms = self._terms
        steps = tuple(
            Step(name, mechanism, share, self._total_mu * math.sqrt(share), delta)
            for (name, mechanism), (share, delta) in self._spent.items()
        )
        return Guarantee(
            terms.epsilon,
            terms.delta,
            terms.unit,
            f"add or remove one {terms.unit}",
            tuple(protected),
            "whoever holds the table and runs evenveil",
            steps,
            self._assumptions(),
        )

    def _assumptions(self) -> tuple[str, ...]:
        terms = self._terms
        said = [
            "Column names and all settings are public, and were not tuned on these rows.",
            "No row had a say in how the others were prepared, or in the type that a column is "
            "stored as in a data frame or a Parquet file. In a text file, a row closes every "
            "quote that it opens.",
        ]
        if terms.person is None:
            said.append("Someone with several rows is protected less than someone with one.")
        else:
            said.append(
                f"Each person has one value of {terms.person!r}, and nobody else has it, even if "
                "letter case, stray spaces and a final .0 are ignored. At most "
                f"{terms.rows_per_person} of their rows, picked at random, are used; rows with no "
                "such value are left out."
            )
        if self._schema.columns:
            said.append("The schema is public knowledge, as its owner declared.")
        if any(mechanism == _SUMS for _, mechanism in self._spent):
            said.append(
                "Sums get floating-point noise from a secure generator, with the low bits rounded "
                "away; it is treated as an ideal Gaussian."
            )
        said.append("Running time, and the refusal of an empty or damaged file, are not covered.")
        return tuple(said)

    def _spend(
        self, name: str, mechanism: str, share: float, sensitivity: float, delta: float = 0.0
    ) -> float:
        if not 0 < share <= self.left + 1e-12:  # the margin in `gaussian_mu` covers the rounding
            raise RuntimeError(f"The step {name!r} would overspend the budget.")
        self.left -= share
        spent = self._spent.setdefault((name, mechanism), [0.0, 0.0])
        spent[0] += share
        spent[1] += delta
        return self.sigma(share, sensitivity)

    def _blur_counts(self, exact: Sequence[Ints], sigma: float) -> list[Floats]:
        flat = np.concatenate(exact)
        noisy = (flat + self._noise.whole(sigma, len(flat))).astype(np.float64)
        return np.split(noisy, np.cumsum([len(counts) for counts in exact])[:-1])


def _bounded(weights: Floats, limit: Floats | float) -> Floats:
    """Clamp `weights` to ±`limit`. NaN becomes the limit, so it too is bounded."""
    return np.fmax(np.fmin(weights, limit), -limit)
