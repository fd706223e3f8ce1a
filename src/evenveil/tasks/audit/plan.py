"""Whether an audit of groups of known size could reach a verdict. No row is read."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from evenveil._base import Floats, InputError, Json, check_number
from evenveil.metrics.counts import LABELS, Counts
from evenveil.metrics.gaps import FAIL, NOTIONS, PASS, growth, rounded_up, tolerance
from evenveil.metrics.summary import all_alike
from evenveil.metrics.verdicts import gap_over
from evenveil.metrics.views import View, views_of
from evenveil.privacy import allocation
from evenveil.privacy.accountant.condensed import CondensedAccountant
from evenveil.privacy.config import PrivacyConfig
from evenveil.privacy.discovery.domains import count_conditions, discover_domains
from evenveil.privacy.noise import InsecureSeed
from evenveil.tables.condition import USABLE
from evenveil.tables.groups import Attribute
from evenveil.tables.headcount import Headcount
from evenveil.tables.schema import as_schema
from evenveil.tables.table import Table
from evenveil.tasks.audit import FORMAT
from evenveil.tasks.audit.counters import audit_census

ENOUGH = 0.8
_TRIALS, _MOST_GROUPS = 400, 50


@dataclass(frozen=True)
class Guess:
    """The groups' `sizes`, their `rate` of positive decisions and `base_rate` of positive labels.

    Where there is a `gap`, it is the smallest group's, whose rate is the hardest to measure.
    """

    sizes: Sequence[int]
    notion: str
    gap: float
    max_gap: float | None
    rate: float
    base_rate: float

    def __post_init__(self) -> None:
        if not 2 <= len(self.sizes) <= _MOST_GROUPS:
            raise InputError(f"Give the size of each group, for 2 to {_MOST_GROUPS} groups.")
        for size in self.sizes:
            check_number("A group's size", size, 1, 1e11)
        check_number("max_gap", self.limit, 0.0, 1)
        check_number("rate", self.rate, 0.0, 1)
        check_number("base_rate", self.base_rate, 0.001, 0.999)
        check_number("gap", self.gap, 0.0, self.widest)
        if self.gap <= self.limit:
            raise InputError(f"Only a gap over max_gap, {self.limit:g}, can be shown to fail.")

    @property
    def limit(self) -> float:
        return tolerance(self.max_gap)

    @property
    def widest(self) -> float:
        return max(self.rate, 1 - self.rate)

    def chances(self, gap: float) -> Floats:
        """Return the chance of each (label, decision) within each group."""
        rates = np.full(len(self.sizes), self.rate)
        rates[np.argmin(self.sizes)] += gap if self.rate < 0.5 else -gap
        decisions = np.stack([1 - rates, rates], axis=1).clip(0, 1)
        return np.asarray(
            np.array([1 - self.base_rate, self.base_rate, 0])[:, None] * decisions[:, None]
        )

    def view(self, values: Floats, noise: float) -> View:
        groups = Attribute(
            "group",
            tuple(map(str, range(len(self.sizes)))),
            unnamed=Headcount(0.0),
            blank=Headcount(0.0),
        )
        values = np.pad(values, ((0, 1), (0, 0), (0, 0))).astype(np.float64)
        counts = Counts((groups,), values, np.full(values.shape, noise**2))
        return views_of(counts, None, [*NOTIONS["demographic_parity"], *NOTIONS[self.notion]])[1]

    def growth(self, gap: float, noise: float) -> float:
        """Return how many times these rows would bring a verdict four times in five."""
        view = self.view(self.chances(gap) * np.array(self.sizes)[:, None, None], noise)
        tallies = [view.groups[rate] for rate in NOTIONS[self.notion]]
        seen = all(tally.defined.all() for tally in tallies)
        return growth(tallies, self.limit) if seen else math.inf

    def power(self, gap: float, noise: float, verdict: str) -> float:
        """Simulate audits, and return the share that reach `verdict`."""
        if verdict == PASS and all_alike(self.widest, self.max_gap):
            return 0.0
        generator, reached = np.random.default_rng(0), 0
        chances = self.chances(gap).reshape(len(self.sizes), -1)
        for _ in range(_TRIALS):
            drawn = generator.multinomial(self.sizes, chances).reshape(-1, len(LABELS), 2)
            view = self.view(drawn + generator.normal(0, noise, drawn.shape), noise)
            reached += gap_over([view], NOTIONS[self.notion], self.max_gap)["verdict"] == verdict
        return reached / _TRIALS


def plan_audit(guess: Guess, epsilon: float | None, delta: float) -> Json:
    """Say how likely an audit is to show the gap, and to pass a model that has none."""
    exact, notes = _outlook(guess, 0.0), []
    private = None
    if epsilon is not None:
        noise, unnamed = _rehearse(guess.sizes, epsilon, delta)
        private = {"epsilon": epsilon, "delta": delta, "noise": noise, **_outlook(guess, noise)}
        if unnamed:
            notes.append(
                f"A group of {max(unnamed):,} is too small to be named at this ε. These figures "
                "assume that a public schema lists the groups."
            )

    def enough(log_epsilon: float) -> bool:
        return guess.growth(guess.gap, _rehearse(guess.sizes, 10**log_epsilon, delta)[0]) <= 1

    least = _least(enough, -3.0, 2.0)
    return {
        "format": FORMAT,
        "kind": "plan",
        "sizes": list(guess.sizes),
        "fairness": guess.notion,
        "gap": guess.gap,
        "max_gap": guess.limit,
        "rate": guess.rate,
        "base_rate": guess.base_rate,
        "can_show": (private or exact)["shows_gap"]["chance"] >= ENOUGH,
        "exact": exact,
        "private": private,
        "epsilon_needed": None if least is None else float(f"{10**least:.2g}"),
        "notes": notes,
    }


def _outlook(guess: Guess, noise: float) -> Json:
    def case(gap: float, verdict: str) -> Json:
        rows = rounded_up(guess.growth(gap, noise) * sum(guess.sizes))
        return {"chance": guess.power(gap, noise, verdict), "rows_needed": rows}

    least = _least(lambda gap: guess.growth(gap, noise) <= 1, guess.limit, guess.widest)
    return {
        "shows_gap": case(guess.gap, FAIL),
        "passes_if_fair": case(0.0, PASS),
        "smallest_gap_shown": None if least is None else round(least, 3),
    }


def _least(holds: Callable[[float], bool], low: float, high: float) -> float | None:
    if not holds(high):
        return None
    for _ in range(11):
        middle = (low + high) / 2
        low, high = (low, middle) if holds(middle) else (middle, high)
    return high


def _rehearse(sizes: Sequence[int], epsilon: float, delta: float) -> tuple[float, list[int]]:
    """Take an audit's first steps on made-up rows, with make-believe noise.

    Return the noise that is left for its counts, and the sizes of the groups it could not name.
    """
    schema, groups = as_schema(None), [f"group {place}" for place in range(len(sizes))]
    budget = CondensedAccountant(
        PrivacyConfig(epsilon, delta, noise=InsecureSeed(0)), "plan", schema
    )
    budget.repeats = np.array(sizes)
    table = Table.of([pl.Series(name, groups) for name in ("label", "decision", "group")])
    rows = count_conditions(budget, np.full(len(sizes), USABLE), lambda _: None, "")
    labelled = ["label", "decision"]
    (found,) = discover_domains(
        budget, table, labelled, ["group"], schema, rows, allocation.AUDIT_NAMING
    )[1]
    listed = Attribute("group", tuple(groups))
    audit_census(budget, [listed], [table["group"]], rows)
    unnamed = [size for size, name in zip(sizes, groups, strict=True) if name not in found.groups]
    return budget.deviation(budget.left), unnamed
