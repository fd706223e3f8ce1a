"""Audits and models of made-up people whose true rates are known."""

import warnings
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.special import expit, ndtri
from scipy.stats import qmc

import evenveil as ev

NOTIONS = {"demographic_parity": [0], "equal_opportunity": [1], "equalized_odds": [1, 2]}
RATES = ("selection_rate", "true_positive_rate", "false_positive_rate")
MAX_GAP, BASE_RATE = 0.05, 0.4
LEAST_COVERAGE, MOST_WRONG = 0.93, 0.05
POINTS = ndtri(qmc.Sobol(2, seed=1).random(4096))


def skewed(groups, largest, smallest):
    return tuple(np.geomspace(largest, smallest, groups).astype(int).tolist())


@dataclass(frozen=True)
class Scenario:
    """`sizes` count persons, each of whom has `repeats` equal rows. No `epsilon` means exact.

    An audit's smallest group lies `gap` under the others. A model enforces `notion`.
    """

    kind: str
    sizes: tuple[int, ...]
    epsilon: float | None
    notion: str = "demographic_parity"
    repeats: int = 1
    gap: float = 0.0

    def __str__(self):
        sizes = f"{len(self.sizes)} groups of {self.sizes[0]}"
        sizes += f" to {self.sizes[-1]}" * (self.sizes[0] != self.sizes[-1])
        what = f"gap {self.gap:g}" if self.kind == "audit" else self.notion
        return f"{self.kind}\t{sizes}\t{self.repeats}\t{self.epsilon or 'exact'}\t{what}"

    def rows(self):
        """Return each person's group, and each row's person."""
        group = np.repeat(np.arange(len(self.sizes)), self.sizes)
        return group, np.repeat(np.arange(len(group)), self.repeats)

    def privacy(self, seed):
        if self.epsilon is None:
            return {}
        noise = ev.InsecureSeed(seed)
        return {"epsilon": self.epsilon, "noise": noise, "rows_per_person": self.repeats}


def audited(scenario, seed):
    """Return the report, and the true rates as [rate, group]."""
    rng, (group, person) = np.random.default_rng([1, seed]), scenario.rows()
    lower = scenario.gap * (np.arange(len(scenario.sizes)) == len(scenario.sizes) - 1)
    caught, alarms = 0.7 - lower, 0.35 - lower
    y = rng.random(len(group)) < BASE_RATE
    decided = rng.random(len(group)) < np.where(y, caught[group], alarms[group])
    report = ev.audit(
        y[person],
        decided[person],
        sensitive_features=group[person],
        person=person if scenario.repeats > 1 else None,
        **scenario.privacy(seed),
    )
    return report, np.array([BASE_RATE * caught + (1 - BASE_RATE) * alarms, caught, alarms])


def trained(scenario, seed):
    """The groups differ in one feature. The true rates are integrals over Sobol points."""
    rng, (group, person) = np.random.default_rng([2, seed]), scenario.rows()
    means = np.linspace(0.5, -0.5, len(scenario.sizes))
    a, b = rng.normal(means[group]), rng.normal(size=len(group))
    y = rng.random(len(group)) < expit(1.5 * a + b)
    kind = ev.FairThresholds if scenario.epsilon is None else ev.PrivateFairClassifier
    model = kind(fairness=scenario.notion, **scenario.privacy(seed)).fit(
        pl.DataFrame({"a": a, "b": b})[person],
        y[person],
        sensitive_features=group[person],
        person=person if scenario.repeats > 1 else None,
    )
    fresh = np.repeat(np.arange(len(means)), len(POINTS))
    a, b = np.tile(POINTS, (len(means), 1)).T
    new = pl.DataFrame({"a": a + means[fresh], "b": b})
    chances = model.decide(new, sensitive_features=fresh)["probability"].to_numpy()
    positive = expit(1.5 * new["a"].to_numpy() + b)
    weights = (np.ones(len(fresh)), positive, 1 - positive)
    truth = [np.bincount(fresh, chances * w) / np.bincount(fresh, w) for w in weights]
    return ev.inspect(model), np.array(truth)


def trial(scenario, seed):
    """Return, for each notion, whether its interval missed, it passed, and it passed wrongly.

    Last comes the share of the named groups' rates whose intervals missed.
    """
    with warnings.catch_warnings(action="ignore", category=ev.EvenveilWarning):
        report, truth = (audited if scenario.kind == "audit" else trained)(scenario, seed)
    (found,) = report.to_dict()["attributes"]

    def missed(figure, value):
        return figure["value"] is not None and not figure["low"] <= value <= figure["high"]

    outcomes = []
    for notion, rates in NOTIONS.items():
        gap, true = found["gaps"][notion], np.ptp(truth[rates], axis=1).max()
        passed = gap["verdict"] == "pass"
        outcomes += [missed(gap, true), passed, passed and true > MAX_GAP]
    rates = [
        missed(entry["rates"][name], truth[place, int(entry["group"][0])])
        for entry in found["groups"]
        for place, name in enumerate(RATES)
        if entry["group"][0].isdigit()
    ]
    return [*outcomes, np.mean(rates) if rates else 0.0]


def measure(scenario, runs):
    """Return the worst coverage of a gap, that of the rates, and the shares of passes.

    `passes` is for the scenario's own notion, and `wrong` is the worst over all three.
    """
    *by_notion, rates = np.mean([trial(scenario, seed) for seed in range(runs)], axis=0)
    missed, passes, wrong = np.reshape(by_notion, (len(NOTIONS), 3)).T
    return {
        "gaps": 1 - missed.max(),
        "rates": 1 - rates,
        "passes": passes[list(NOTIONS).index(scenario.notion)],
        "wrong": wrong.max(),
    }
