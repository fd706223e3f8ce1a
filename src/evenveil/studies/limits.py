"""Findings on what keeps a model from being fair, and on what fairness gives away."""

import itertools
from dataclasses import replace

import numpy as np
import polars as pl
from sklearn.tree import DecisionTreeClassifier

from evenveil._base import Ints, Mask
from evenveil.metrics import benefit_ratio
from evenveil.mitigation import (
    FairLogisticRegression,
    FairReduction,
    FairThresholds,
    SemiPrivateClassifier,
)
from evenveil.privacy import exponential, randomized_response
from evenveil.scorecard.classifier import PrivateFairClassifier
from evenveil.scorecard.roles import ColumnRoles
from evenveil.semisupervised import FairSemiSupervisedLogistic
from evenveil.studies.design import Arms, Claim, Study, Trial, at
from evenveil.studies.people import ACCURACY, OPPORTUNITY, PARITY, People, member_attack
from evenveil.tables.schema import Schema
from evenveil.tables.table import Table

_CONSTANT, _EXACT, _BOTH = "Constant classifier", "Exactly fair, no privacy", "Exactly fair, ε = 1"
_NEARLY, _CORRECTED = "Nearly fair, ε = 1", "Corrected, ε = 0.5"
_EXPOSED, _OTHERS = "Attack on the unprivileged", "Attack on everyone"
_BENEFIT, _BEST, _WORST = "Benefit ratio", "Best served group", "Worst served group"


def always_fair(positives: Ints) -> tuple[Ints, Mask]:
    """List every classifier of (group, grade), given the positive rows in each such cell.

    Mark those whose true positive rates are equal on this table and on each with one more row.
    Under pure DP, what one of these tables can give, all can, so no other may ever be given.
    """
    rules = np.array(list(itertools.product((0, 1), repeat=positives.size)))
    rules = rules.reshape(-1, *positives.shape)
    added = np.eye(positives.size + 1, positives.size, dtype=int).reshape(-1, *positives.shape)
    tables = positives + added
    found, sizes = np.einsum("rgx,tgx->rtg", rules, tables), tables.sum(axis=2)
    return rules, (found[..., 0] * sizes[:, 1] == found[..., 1] * sizes[:, 0]).all(axis=1)


def _exact_fairness(trial: Trial) -> Arms:
    groups = trial.rng.integers(2, size=10_000)
    grades = trial.rng.binomial(3, 0.45 + 0.15 * groups)
    labels = 1 * (trial.rng.random(len(groups)) < np.array([0.1, 0.3, 0.7, 0.9])[grades])
    table = Table.of([pl.Series("grade", grades), pl.Series("y", labels), pl.Series("g", groups)])
    people = People.of(
        table, ColumnRoles(("grade",), "y", "1", ("g",)), Schema(), trial.notes.append
    )
    train, test = people.split(trial.rng, len(people))
    seen, asked = ((p.groups.cast(int).to_numpy(), p.X["grade"].to_numpy()) for p in (train, test))

    positives = np.zeros((2, 4), dtype=int)
    np.add.at(positives, seen, train.labels)
    rules, allowed = always_fair(positives)
    right = [int(np.sum(rule[seen] == train.labels)) for rule in rules[allowed]]
    picked = exponential(right, sensitivity=1, epsilon=1.0, noise=trial.noise()).value
    exact = FairThresholds(fairness="equal_opportunity", random_state=trial.seed)
    nearly = PrivateFairClassifier(
        fairness="equal_opportunity", max_gap=0.05, noise=trial.noise(), random_state=trial.seed
    )
    decided = {
        _CONSTANT: np.full(len(test), round(train.labels.mean())),
        _EXACT: test.decisions(train.fit(exact)),
        _BOTH: rules[allowed][picked][asked],
        _NEARLY: test.decisions(train.fit(nearly)),
    }
    return {name: test.judge(decisions, OPPORTUNITY) for name, decisions in decided.items()}


EXACT_FAIRNESS = Study(
    _exact_fairness,
    (
        Claim("Both together gain under half a point", ACCURACY, _BOTH, "below", _CONSTANT, 0.005),
        Claim("Exact fairness alone is useful", ACCURACY, _EXACT, "above", _CONSTANT),
        Claim("So is near fairness with privacy", ACCURACY, _NEARLY, "above", _CONSTANT),
    ),
    "10,000 people in two groups have one of four grades. Of all 256 classifiers, the exponential "
    "mechanism picks among those with exactly equal opportunity on the training rows and on every "
    "table with one more row, as pure DP requires.",
    "The paper proves this for distributions. This walks through its argument on one table, and "
    "proves nothing. The nearly fair learner is evenveil's scorecard, which has a δ.",
)


def _noisy_groups(trial: Trial) -> Arms:
    train, test = trial.split()
    arms: Arms = {}

    def learn(name: str, told: People, clean: Mask) -> None:
        model = SemiPrivateClassifier(epsilon=0.5, randomized=True, categories=train.names)
        model = told.reading(model).fit(told.X, told.y, sensitive_features=told.groups, clean=clean)
        arms[name] = test.judge(test.decisions(model))

    believed, clean = np.ones(len(train), dtype=bool), trial.rng.random(len(train)) < 0.01
    learn("True groups", train, believed)
    for epsilon in (2.0, 0.5):
        answers = randomized_response(
            train.groups, categories=train.names, epsilon=epsilon, noise=trial.noise()
        ).value
        learn(at(epsilon), train.answering(answers), believed)
    learn(_CORRECTED, train.answering(np.where(clean, train.groups, answers)), clean)
    return arms


NOISY_GROUPS = Study(
    _noisy_groups,
    (
        Claim("Noisier groups leave a wider gap", PARITY, at(0.5), "above", at(2)),
        Claim("Correcting for the noise narrows it", PARITY, _CORRECTED, "below", at(0.5)),
    ),
    "One fair linear learner is given the true groups, or takes randomised answers for true, or "
    "corrects the answers with the help of 1% that are true.",
    "The paper trains networks against adversaries, and estimates the noise. Here the model is "
    "linear, and the correction knows ε.",
    rows=10_000,
)


def _membership_risk(trial: Trial) -> Arms:
    train, test = (replace(rows, X=pl.DataFrame(rows.matrix)) for rows in trial.split())
    unprivileged = train.ranked(train.labels)[0]
    trial.notes.append(f"The unprivileged are the positive rows of the group {unprivileged}.")
    arms: Arms = {}
    tree = DecisionTreeClassifier(max_depth=10, random_state=trial.seed)
    for name, notion in (("No fairness", None), ("Equalized odds", "equalized_odds")):
        model = train.fit(FairReduction(tree, fairness=notion, random_state=trial.seed))
        attack = member_attack(train, test, lambda rows: rows.scores(model))  # noqa: B023
        risks = {g["group"][0]: g["accuracy"]["value"] for g in attack["attributes"][0]["groups"]}
        arms[name] = {
            _EXPOSED: risks.get(f"{unprivileged}/1"),
            _OTHERS: attack["overall"]["accuracy"]["value"],
            **test.judge(test.decisions(model), OPPORTUNITY),
        }
    return arms


MEMBERSHIP_RISK = Study(
    _membership_risk,
    (Claim("Fairness exposes them more", _EXPOSED, "Equalized odds", "above", "No fairness"),),
    "Trees of depth 10, plain or made fair by exponentiated gradient. An attacker guesses who "
    "trained them, with a loss threshold for each group and label. The figure is its balanced "
    "accuracy. The unprivileged are the positive rows of the group with the fewest, by share.",
    "The paper uses other tables and made-up data, and several models. Here the attacker's "
    "thresholds are scored on rows that did not choose them.",
    rows=10_000,
    seeds=20,
)


def _few_labels(trial: Trial) -> Arms:
    train, test = trial.split()
    known = np.arange(len(train)) < min(200, len(train) // 5)
    baseline, ideal = (
        rows.fit(FairLogisticRegression(fairness=None)) for rows in (train[known], train)
    )
    model = FairSemiSupervisedLogistic(fairness=None, random_state=trial.seed)
    model = train.reading(model).fit(train.X, np.where(known, train.labels, -1))
    hidden = train[~known]  # the test rows must not pick the groups, or chance would favour one
    ranked = hidden.ranked(hidden.decisions(baseline) == hidden.labels)
    trial.notes.append(f"The best served group is {ranked[-1]}, and the worst {ranked[0]}.")
    before, after, best = (test.decisions(fitted) for fitted in (baseline, model, ideal))
    found = benefit_ratio(
        test.y, after, baseline_pred=before, ideal_pred=best, sensitive_features=test.groups
    )
    ratios = {entry["group"][0]: entry["benefit_ratio"]["value"] for entry in found}
    stages = {"Accuracy with few labels": before, "With unlabelled rows": after, "With all": best}
    return {
        name: {stage: (d == test.labels)[rows].mean() for stage, d in stages.items()}
        | {_BENEFIT: ratios[group]}
        for name, group in ((_BEST, ranked[-1]), (_WORST, ranked[0]))
        if (rows := test.members(group)).any()
    }


FEW_LABELS = Study(
    _few_labels,
    (Claim("The best served group benefits more", _BENEFIT, _BEST, "above", _WORST),),
    "Logistic regression on 200 labels, or a fifth of a small table's, with and without entropy "
    "regularisation on the other rows. The benefit ratio is a group's gain in accuracy over its "
    "gain from all labels, and is undefined where that is not clearly positive.",
    "The paper trains deep networks on images and text, with pseudo-labels and consistency losses.",
    rows=20_000,
    seeds=20,
)
