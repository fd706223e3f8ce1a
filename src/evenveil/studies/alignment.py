"""Findings that privacy and fairness help each other."""

import numpy as np

from evenveil._base import Floats, Ints, Mask
from evenveil.federated import simulate
from evenveil.mitigation import FairLogisticRegression, FairReduction, RejectOption, plan_selection
from evenveil.mitigation.private.selection import inclusion
from evenveil.scorecard.classifier import PrivateFairClassifier
from evenveil.studies.design import Arms, Claim, Study, Trial, at
from evenveil.studies.people import ACCURACY, OPPORTUNITY, PARITY, People

_ALONE, _PLANNED, _GUESSED = "Fairness alone", "Exponential mechanism", "Group guessed"


def _reject_option(trial: Trial) -> Arms:
    train, test = trial.split()
    models = {"Neither": FairLogisticRegression(fairness=None), _ALONE: RejectOption(max_gap=0.05)}
    for epsilon in (1.0, 0.1):
        both = RejectOption(max_gap=0.05, epsilon=epsilon, noise=trial.noise())
        models[f"Both, {at(epsilon)}"] = both
    return {name: test.judge(test.decisions(train.fit(model))) for name, model in models.items()}


REJECT_OPTION = Study(
    _reject_option,
    (
        Claim("With privacy the gap is smaller", PARITY, "Both, ε = 0.1", "below", _ALONE),
        Claim("It costs under 2 points", ACCURACY, "Both, ε = 0.1", "above", _ALONE, -0.02),
    ),
    "The reject option with a tolerance of 0.05, on logistic regression and on a private "
    "scorecard.",
    "The paper trains a network of three layers by DP-Adam. Here the private and the plain model "
    "differ in form, and ε also pays for the reject option's band.",
    rows=50_000,
)


def _applicants(rng: np.random.Generator, *shape: int) -> tuple[Floats, Mask, Ints]:
    groups, qualified = rng.integers(2, size=shape), rng.random(shape) < 0.4
    scores = np.where(groups, rng.beta(1.3, 0.7, shape), rng.beta(14, 6, shape))
    return np.where(qualified, scores, rng.beta(2, 5, shape)), qualified, groups


def _selection(trial: Trial) -> Arms:
    scores, qualified, groups = _applicants(trial.rng, 20_000)
    epsilon = plan_selection(
        scores,
        qualified,
        sensitive_features=groups,
        applicants=10,
        max_epsilon=10.0,
        max_gap=0.005,
        random_state=trial.seed,
    ).epsilon
    scores, qualified, groups = _applicants(trial.rng, 10, 20_000)
    chances = {
        "Best score": 1.0 * (scores == scores.max(axis=0)),
        _PLANNED: inclusion(epsilon * scores, 1),
        "Lottery": inclusion(0 * scores, 1),
    }
    return {
        name: {
            ACCURACY: chance[qualified].sum() / chance.sum(),
            OPPORTUNITY: np.ptp([chance[qualified & (groups == group)].mean() for group in (0, 1)]),
        }
        for name, chance in chances.items()
    }


SELECTION = Study(
    _selection,
    (
        Claim("It is fairer than taking the best", OPPORTUNITY, _PLANNED, "below", "Best score"),
        Claim("Its gap is under 1 point", OPPORTUNITY, _PLANNED, "below", "Lottery", 0.01),
        Claim("It is more accurate than a lottery", ACCURACY, _PLANNED, "above", "Lottery"),
    ),
    "One of 10 applicants is picked. One group's qualified members score higher on average, and "
    "the other's more often at the top. ε is planned on one sample and tested on another.",
    "The scores are built to meet the paper's condition for a fair ε. Where one group leads both "
    "on average and at the top, there need be none.",
)


def federate(
    trial: Trial, train: People, epsilon: float | None, method: str
) -> PrivateFairClassifier:
    """Train over five sites, each with a random fifth of the rows."""
    return simulate(
        [train.frame.gather_every(5, site) for site in range(5)],
        target=train.y.name,
        pos_label=1,
        sensitive=train.groups.name,
        epsilon=epsilon,
        schema=train.schema,
        by_site=False,
        method=method,
        noise=trial.noise(),
    )


def _federated(trial: Trial) -> Arms:
    train, test = trial.split()
    return {
        at(epsilon): test.judge(test.decisions(federate(trial, train, epsilon, "fedavg")))
        for epsilon in (None, 1.0, 0.1)
    }


FEDERATED = Study(
    _federated,
    (
        Claim("Privacy narrows the gap", PARITY, at(1), "below", at(None)),
        Claim("A strict budget widens it again", PARITY, at(0.1), "above", at(1)),
    ),
    "FedAvg over five sites that each add noise to their own steps, with no fairness rule.",
    "The model is linear, and the arm with no privacy still clips its gradients. The paper's "
    "other mode, in which the server adds the noise, and its other notions are left out.",
    rows=20_000,
)


def _attribute_inference(trial: Trial) -> Arms:
    train, test = trial.split()
    models = {
        "No fairness": FairLogisticRegression(fairness=None),
        "Demographic parity": FairReduction(random_state=trial.seed),
        "Equalized odds": FairReduction(fairness="equalized_odds", random_state=trial.seed),
    }
    decided = {name: test.decisions(train.fit(model)) for name, model in models.items()}
    decided["Chance"] = np.full(len(test), round(train.labels.mean()))
    return {name: {_GUESSED: test.group_attack(d), **test.judge(d)} for name, d in decided.items()}


ATTRIBUTE_INFERENCE = Study(
    _attribute_inference,
    (
        Claim("Parity blunts the attack", _GUESSED, "Demographic parity", "below", "No fairness"),
        Claim(
            "To within 2 points of chance", _GUESSED, "Demographic parity", "below", "Chance", 0.02
        ),
        Claim("Equalized odds stays above chance", _GUESSED, "Equalized odds", "above", "Chance"),
    ),
    "An attacker guesses each test row's group from the decision of logistic regression, plain or "
    "made fair by exponentiated gradient. The figure is its balanced accuracy. For chance, "
    "everyone gets the same decision.",
    "The paper also attacks scores, and tries adversarial debiasing. Fair decisions say nothing of "
    "what a model's scores or a person's features give away.",
    rows=10_000,
)
