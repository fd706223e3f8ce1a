"""Findings that privacy costs the few more than the many."""

import numpy as np

from evenveil._base import Floats, Ints, Mask
from evenveil.mitigation import FairLogisticRegression
from evenveil.models import PrivateLogisticRegression
from evenveil.release import release_counts, study_allocation
from evenveil.studies.design import Arms, Claim, Study, Trial, at
from evenveil.studies.people import ACCURACY, Figures

_LOST, _DISCREPANCY = "Accuracy lost", "Tail's extra error"
_GAIN, _DENIED, _OFF = "Funds gained", "Benefit denied", "Distance from the quotas"


def _minorities(trial: Trial) -> Arms:
    train, test = trial.split()
    models = FairLogisticRegression(fairness=None), PrivateLogisticRegression(noise=trial.noise())
    plain, private = (test.decisions(train.fit(model)) == test.labels for model in models)

    def cost(rows: Mask) -> Figures:
        if not rows.any():
            return {}
        before, after = plain[rows].mean(), private[rows].mean()
        return {"Accuracy with no privacy": before, f"At {at(1)}": after, _LOST: before - after}

    rare = int(train.labels.mean() < 0.5)
    smallest, *_, largest = sorted(train.names, key=lambda group: train.members(group).sum())
    trial.notes.append(
        f"The rarer class is the {'positive' if rare else 'negative'} one. The smallest group is "
        f"{smallest}, and the largest {largest}."
    )
    return {
        "Rarer class": cost(test.labels == rare),
        "Commoner class": cost(test.labels != rare),
        "Smallest group": cost(test.members(smallest)),
        "Largest group": cost(test.members(largest)),
    }


MINORITIES = Study(
    _minorities,
    (
        Claim("The rarer class loses more", _LOST, "Rarer class", "above", "Commoner class"),
        Claim("The smallest group loses more", _LOST, "Smallest group", "above", "Largest group"),
    ),
    "Logistic regression, plain and by clipped, noisy descent at ε = 1.",
    "The paper trains deep networks by DP-SGD on images and text, and thins out a class or a "
    "group. Here the model is linear, each step sees all rows, and nothing is thinned.",
    rows=20_000,
    seeds=20,
)


def _long_tail(trial: Trial) -> Arms:
    shares = np.repeat([0.8 / 10, 0.2 / 500], [10, 500])
    labels, tail = trial.rng.integers(2, size=len(shares)), np.arange(len(shares)) >= 10
    counts: Ints = (trial.rng.multinomial(10_000, shares)[:, None] * np.eye(2)[labels]).astype(int)
    arms: Arms = {}
    for epsilon in (None, 1.0, 0.1, 0.001):
        seen: Floats | Ints = counts.ravel()
        if epsilon is not None:
            seen = release_counts(seen, epsilon=epsilon, noise=trial.noise()).counts
        votes = np.reshape(seen, (-1, 2))
        right = 0.5 + np.sign(votes[:, 1] - votes[:, 0]) * (labels - 0.5)  # a tie is a coin
        everyone, few = float(right @ shares), float(right[tail].mean())
        arms[at(epsilon)] = {
            ACCURACY: everyone,
            "Tail's accuracy": few,
            _DISCREPANCY: everyone - few,
        }
    return arms


LONG_TAIL = Study(
    _long_tail,
    (
        Claim(
            "An accurate private learner fails the tail", _DISCREPANCY, at(0.1), "above", at(None)
        ),
        Claim("Giving up accuracy evens it out", _DISCREPANCY, at(0.001), "below", at(0.1)),
    ),
    "Of 10,000 people, 80% are of 10 common kinds and 20% of 500 rare ones. Each kind has a random "
    "label, which is learned by a vote of noisy counts. The tail's extra error is its error less "
    "everyone's.",
    "The paper proves a bound for every private learner, and tests networks on images. This shows "
    "one learner on a distribution of that shape, and proves nothing.",
    seeds=20,
)


def _allocation(trial: Trial) -> Arms:
    places = np.ceil(trial.rng.lognormal(5.0, 1.5, 500))
    states = np.ceil(54_300 * trial.rng.dirichlet(np.full(35, 0.5)))
    funds = study_allocation(places, epsilon=0.05)["bands"]
    line = float(np.sort(places)[300])
    benefits = study_allocation(places, epsilon=0.05, rule="threshold", amount=line)["bands"]
    seats = study_allocation(states, epsilon=0.05, rule="seats", amount=543)["distance_from_quotas"]
    return {
        "Smallest fifth": {_GAIN: funds[0]["plain"]["gain"]},
        "Largest fifth": {_GAIN: funds[4]["plain"]["gain"]},
        "Fifth just over the line": {_DENIED: benefits[3]["plain"]["shortfall_chance"]},
        "Fifth far over the line": {_DENIED: benefits[4]["plain"]["shortfall_chance"]},
        "Seats from exact counts": {_OFF: seats["exact"] / 543},
        "Seats expected under noise": {_OFF: seats["expected"] / 543},
    }


ALLOCATION = Study(
    _allocation,
    (
        Claim("Funds shift to small places", _GAIN, "Smallest fifth", "above", "Largest fifth"),
        Claim(
            "Places near the line lose a benefit more often",
            _DENIED,
            "Fifth just over the line",
            "above",
            "Fifth far over the line",
        ),
        Claim(
            "Noise can apportion seats more fairly than rounding",
            _OFF,
            "Seats expected under noise",
            "below",
            "Seats from exact counts",
        ),
    ),
    "500 places with log-normal counts share funds, and the largest 200 are due a benefit. 35 "
    "states share 543 seats, one to 100 people. The counts are released 200 times at ε = 0.05.",
    "The paper uses real counts from the United States and India, its own rules and many budgets. "
    "For your own counts, run evenveil release study.",
)
