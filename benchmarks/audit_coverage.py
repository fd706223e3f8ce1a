"""How often the 95% intervals of `evenveil.audit` hold the truth. The target is 93%."""

import argparse
import itertools

import numpy as np

import evenveil as ev

RATES = ("selection_rate", "true_positive_rate", "false_positive_rate")
GAPS = {"demographic_parity": [0], "equal_opportunity": [1], "equalized_odds": [1, 2]}
BASE_RATE = 0.4


def trial(seed, groups, gap, epsilon):
    """Return whether each gap's interval, and what share of the rates', held the truth.

    Groups run from 1,500 rows down to 500. A private audit finds them for itself.
    """
    rng = np.random.default_rng(seed)
    caught, alarms = (start + np.linspace(0, gap, groups) for start in (0.6, 0.2))
    truth = np.array([BASE_RATE * caught + (1 - BASE_RATE) * alarms, caught, alarms])
    group = np.repeat(np.arange(groups), np.linspace(1500, 500, groups).astype(int))
    y = rng.random(len(group)) < BASE_RATE
    decided = rng.random(len(group)) < np.where(y, caught[group], alarms[group])
    privacy = {"epsilon": epsilon, "noise": ev.InsecureSeed(seed)} if epsilon else {}
    (found,) = ev.audit(y, decided, sensitive_features=group, **privacy).to_dict()["attributes"]

    def holds(figure, value):  # an undefined figure counts as a miss
        return figure["value"] is not None and figure["low"] <= value <= figure["high"]

    rates = [
        holds(entry["rates"][name], truth[place, int(entry["group"][0])])
        for entry in found["groups"]
        for place, name in enumerate(RATES)
    ]
    gaps = (holds(found["gaps"][n], np.ptp(truth[at], axis=1).max()) for n, at in GAPS.items())
    return [*gaps, sum(rates) / truth.size]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1_000)
    trials, least = parser.parse_args().trials, 1.0
    print("epsilon", "groups", "gap", *GAPS, "rates", sep="\t")
    for epsilon, groups, gap in itertools.product((None, 1.0), (2, 10), (0.0, 0.15)):
        shares = np.mean([trial(seed, groups, gap, epsilon) for seed in range(trials)], axis=0)
        least = min(least, shares.min())
        print(epsilon, groups, gap, *(f"{share:.1%}" for share in shares), sep="\t", flush=True)
    return bool(least < 0.93)


if __name__ == "__main__":
    raise SystemExit(main())
