"""Test accuracy and gap of the private scorecard, beside non-private boosting with Fairlearn."""

import warnings

import numpy as np
from fairlearn.metrics import demographic_parity_difference, equalized_odds_difference
from fairlearn.postprocessing import ThresholdOptimizer
from real_tables import adult, others
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder

import evenveil as ev

RUNS = 5
GOALS = {
    "none": {"fairness": None},
    "parity": {"fairness": "demographic_parity"},
    "odds": {"fairness": "equalized_odds"},
    "blind parity": {"fairness": "demographic_parity", "group_blind": True},
}


def ours(train, test, epsilon, goal):
    for _ in range(RUNS):
        model = ev.PrivateFairClassifier(epsilon, delta=1e-5, **GOALS[goal])
        model.fit(train.X, train.y, sensitive_features=train.groups)
        yield model.predict(test.X, sensitive_features=test.groups)


def peer(train, test, goal):
    codes = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
    text = make_column_selector(dtype_exclude="number")
    encoder = make_column_transformer((codes, text), remainder="passthrough")
    model = make_pipeline(encoder, HistGradientBoostingClassifier(random_state=0))
    model.fit(train.X, train.y)
    if goal == "none":
        return [model.predict(test.X)]
    rule = ThresholdOptimizer(estimator=model, constraints=GOALS[goal]["fairness"], prefit=True)
    rule.fit(train.X, train.y, sensitive_features=train.groups)
    return [
        rule.predict(test.X, sensitive_features=test.groups, random_state=run)
        for run in range(RUNS)
    ]


def show(table, method, goal, test, runs):
    gap = equalized_odds_difference if goal == "odds" else demographic_parity_difference
    scores = np.array(
        [(np.mean(run == test.y), gap(test.y, run, sensitive_features=test.groups)) for run in runs]
    )
    accuracy, width = scores.mean(axis=0)
    print(
        f"{table:11} {goal:13} {method:22} accuracy {accuracy:.4f} ± {scores[:, 0].std():.4f}"
        f"  gap {width:.4f}",
        flush=True,
    )


def main():
    warnings.simplefilter("ignore", ev.EvenveilWarning)
    train, test = adult()
    for goal in GOALS:
        for epsilon in (1.0, 0.1):
            show("adult", f"evenveil ε={epsilon:g}", goal, test, ours(train, test, epsilon, goal))
        if goal != "blind parity":
            show("adult", "boosting + Fairlearn", goal, test, peer(train, test, goal))
    for name, (train, test) in others():
        show(name, "evenveil ε=1", "parity", test, ours(train, test, 1.0, "parity"))
        show(name, "boosting + Fairlearn", "parity", test, peer(train, test, "parity"))
        print(f"{name:11} one decision for everyone: {max(test.y.mean(), 1 - test.y.mean()):.4f}")


if __name__ == "__main__":
    main()
