"""What is decided from noisy counts, and who gains and loses by the noise."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from evenveil._base import Floats, InputError, Ints, Json, check_choice, check_number
from evenveil.privacy.config import PrivacyConfig
from evenveil.privacy.guarantee import NoGuarantee, guarantee_json
from evenveil.release.counts import flat
from evenveil.release.populations import (
    largest_remainders,
    mechanism_for,
    read_counts,
    rehearsal,
    split_budget,
)

_SIMULATED = NoGuarantee(
    "study",
    "The study compares simulated noise with the exact counts.",
    "Run it on public counts, such as last year's.",
)
_BANDS = 5


@dataclass(frozen=True)
class AllocationRule:
    """`amount` is the funds or the seats to share, or the count from which a benefit is due."""

    name: str
    amount: float

    def __post_init__(self) -> None:
        check_choice("rule", self.name, ("funds", "seats", "threshold"))
        check_number("amount", self.amount, 1e-9, 1e18)
        if self.name == "seats" and self.amount != int(self.amount):
            raise InputError("The amount of seats must be a whole number.")

    def due(self, counts: Floats) -> Floats:
        """Return what each place deserves, before any rounding."""
        if self.name == "threshold":
            return (counts >= self.amount).astype(np.float64)
        held = counts.clip(0) if counts.max() > 0 else np.ones(len(counts))
        return np.asarray(self.amount * held / held.sum())

    def decide(self, counts: Floats) -> Floats:
        due = self.due(counts)
        return largest_remainders(due, int(self.amount)) if self.name == "seats" else due

    def safely(self, counts: Floats, epsilon: float, risk: float) -> Floats:
        """Give each place at least what it deserves, except with probability `risk`.

        Discrete Laplace noise is below -m with probability exp(-ε(m + 1))/(1 + exp(-ε)). The total
        of n draws exceeds t with probability at most exp(-λt) times their moment function at λ.
        """
        if self.name == "seats":
            raise InputError("Seats cannot be made safe, since their number is fixed.")
        each = risk if self.name == "threshold" else 0.9 * risk
        margin = max(math.ceil(-math.log(each * (1 + math.exp(-epsilon))) / epsilon) - 1, 0)
        if self.name == "threshold":
            return self.due(counts + margin)
        tilts = epsilon * np.geomspace(1e-5, 0.99, 200)
        excess = (math.log(10 / risk) - len(counts) * np.log1p(-((tilts / epsilon) ** 2))) / tilts
        least = max(counts.sum() - excess.min(), 1.0)
        return np.asarray(self.amount * ((counts + margin) / least).clip(0, 1))


def allocate(
    counts: Any,
    *,
    rule: str = "funds",
    amount: float = 1.0,
    epsilon: float | None = None,
    risk: float | None = None,
) -> Floats:
    """Decide from counts, noisy or not. From released counts this costs no privacy.

    Parameters
    ----------
    rule
        "funds" shares `amount` in proportion, "seats" does so in whole seats by largest remainders,
        and "threshold" gives 1 to each place whose count is at least `amount`.
    epsilon, risk
        For counts from `release_counts` at this ε with its defaults: give each place so much more
        that it falls short with at most this probability (after Pujol and others 2020). More than
        `amount` is then paid out, or more places benefit.
    """
    values, chosen = np.asarray(counts, dtype=np.float64), AllocationRule(rule, amount)
    if values.ndim != 1 or not len(values) or not np.isfinite(values).all():
        raise InputError("counts must be a list of finite numbers.")
    if risk is None:
        return chosen.decide(values)
    return chosen.safely(
        values, check_number("epsilon", epsilon, 1e-4, 1e9), check_number("risk", risk, 1e-9, 0.5)
    )


def study_allocation(
    counts: Any,
    *,
    epsilon: float,
    rule: str = "funds",
    amount: float = 1.0,
    risk: float = 0.05,
    regions: Any = None,
    trials: int = 200,
) -> Json:
    """Simulate the noise on exact `counts`, and say what it does to places of each size (Pujol,
    McKenna, Kuppam, Hay, Machanavajjhala and Miklau 2020; O'Hare 2019). Not private.

    With each place's region, it also compares two ways to split ε between places and regions.
    `rule`, `amount` and `risk` are as for `allocate`. `regions` names each place's region, and
    `trials` is how often the noise is drawn.
    """
    exact, chosen, privacy = (
        read_counts(counts),
        AllocationRule(rule, amount),
        PrivacyConfig(epsilon, 0.0),
    )
    mechanism_for("merged", exact.shape)
    check_number("risk", risk, 1e-9, 0.5)
    check_number("trials", trials, 1, 10**8 // len(exact))
    truth = exact.astype(np.float64)
    due, decided = chosen.due(truth), chosen.decide(truth)
    plans = {"plain": chosen.decide} | (
        {} if rule == "seats" else {"safe": lambda c: chosen.safely(c, epsilon, risk)}
    )
    paid, short, lost = ({name: np.zeros(len(exact)) for name in plans} for _ in range(3))
    error = np.zeros(len(exact))
    for seed in range(trials):
        noisy = flat(rehearsal(privacy, seed), exact)
        error += np.abs(noisy - truth) / trials
        for name, plan in plans.items():
            given = plan(noisy)
            paid[name] += given / trials
            short[name] += (given < decided * (1 - 1e-9)) / trials
            lost[name] += (decided - given).clip(0) / trials

    def band(places: Ints) -> Json:
        total, owed = truth[places].sum(), decided[places].sum()
        outcomes = {
            name: {
                "mean": float(paid[name][places].mean()),
                "gain": float(paid[name][places].sum() / owed - 1) if owed else None,
                "shortfall_chance": float(short[name][places].mean()),
                "shortfall": float(lost[name][places].sum() / owed) if owed else None,
            }
            for name in plans
        }
        return {
            "from": int(exact[places].min()),
            "to": int(exact[places].max()),
            "places": len(places),
            "relative_error": float(error[places].sum() / total) if total else None,
            "exact": float(decided[places].mean()),
            **outcomes,
        }

    bands = np.array_split(np.argsort(exact, kind="stable"), min(_BANDS, len(exact)))
    return {
        "format": 1,
        "kind": "allocation",
        **guarantee_json(_SIMULATED),
        "epsilon": privacy.epsilon,
        "rule": rule,
        "amount": amount,
        "risk": risk,
        "trials": trials,
        "bands": [band(places) for places in bands],
        "remedy_cost": float(paid["safe"].sum() / decided.sum() - 1)
        if "safe" in paid and decided.any()
        else None,
        "distance_from_quotas": {
            name: float(np.abs(given - due).sum())
            for name, given in (("exact", decided), ("expected", paid["plain"]))
        },
        "split": None if regions is None else _split(exact, regions, privacy.epsilon),
    }


def _split(exact: Ints, regions: Any, epsilon: float) -> list[Json]:
    """Give the mean error of a count, over the median count, on each level under both splits."""
    if len(regions) != len(exact):
        raise InputError("regions must name one region for each count.")
    totals = np.bincount(np.unique(np.asarray(regions, dtype=str), return_inverse=True)[1], exact)
    sizes = [max(float(np.median(level)), 1.0) for level in (exact, totals)]

    def outcome(size: float, part: float) -> Json:
        return {"epsilon": part, "relative_error": 1 / math.sinh(min(part, 700)) / size}

    parts = zip(
        ("places", "regions"), sizes, split_budget(sizes, epsilon=epsilon).tolist(), strict=True
    )
    return [
        {
            "level": level,
            "median": size,
            "equal": outcome(size, epsilon / 2),
            "evened": outcome(size, part),
        }
        for level, size, part in parts
    ]
