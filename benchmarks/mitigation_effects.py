"""Does each mitigation improve what it aims at, on held-out rows?

    python benchmarks/mitigation_effects.py [METHOD...]

Prints a table of means over five random splits: the measure without and with the method, and the
accuracy without and with it. Settings are the defaults. Needs EVENVEIL_DATA.
"""

import sys
import warnings

import numpy as np
import polars as pl
from mitigation_tables import MEASURES, accuracy, gap, split
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import NearestNeighbors
from sklearn.tree import DecisionTreeRegressor

from evenveil import deep, mitigation
from evenveil.catalogue import methods_in
from evenveil.estimator.wrapped import ask, fit_model
from evenveil.metrics.causal import CausalModel
from evenveil.tables.frames import as_table
from evenveil.tables.notation import Notation
from evenveil.tasks.model_files.adapter import notion_of

METHODS = methods_in("pre-processing", "in-processing", "post-processing")

SPLITS = 5


def scores(model, rows, X=None):
    X = rows.X if X is None else X
    if not hasattr(model, "predict_proba"):
        return model.predict(X)
    return ask(model, "predict_proba", X, rows.groups)[:, 1]


def chances(model, rows):
    if hasattr(model, "decide"):
        return model.decide(rows.X, sensitive_features=rows.groups)["probability"].to_numpy()
    return (scores(model, rows) > 0.5) * 1.0


def miscalibration(parts, residuals):
    return np.abs(np.bincount(parts, residuals)).sum() / len(parts)


def worst_calibration(model, rows, **_):
    own = scores(model, rows)
    bins = np.minimum(own * 10, 9).astype(int)
    members = [rows.groups == group for group in (0, 1)]
    return max(miscalibration(bins[m], (own - rows.y)[m]) for m in members)


def regional_calibration(model, rows, fitted, **_):
    return miscalibration(fitted.regions(rows.X), scores(model, rows) - rows.y)


def subgroup_calibration(model, rows, **_):
    """In the 16 subgroups where a tree finds the residuals largest."""
    residuals = scores(model, rows) - rows.y
    tree = DecisionTreeRegressor(max_depth=4, min_samples_leaf=100, random_state=0)
    return miscalibration(tree.fit(rows.X, residuals).apply(rows.X), residuals)


def shortfall_gap(model, rows, **_):
    return np.ptp([scores(model, rows)[(rows.y == 1) & (rows.groups == g)].mean() for g in (0, 1)])


def prediction_gap(model, rows, **_):
    return gap(scores(model, rows), rows, "equalized_odds")


def worst_error(model, rows, **_):
    wrong = np.abs(chances(model, rows) - rows.y)
    return max(wrong[(rows.y == y) & (rows.groups == g)].mean() for y in (0, 1) for g in (0, 1))


def steep_pairs(model, rows, table, **_):
    points, own = rows.X[MEASURES[table]].to_numpy(), scores(model, rows)
    first, second = np.random.default_rng(0).integers(len(own), size=(2, 200_000))
    apart = np.linalg.norm(points[first] - points[second], axis=1) / np.ptp(points, axis=0).max()
    return np.mean(np.abs(own[first] - own[second]) > apart + 1e-9)


def roughness(model, rows, **_):
    nearest, own = NearestNeighbors(n_neighbors=5).fit(rows.X).kneighbors()[1], scores(model, rows)
    return np.abs(own[:, None] - own[nearest]).mean()


def counterfactual_shift(model, rows, table, **_):
    """How far the score moves had the row been in the other group."""
    seen = as_table(rows.X.assign(group=rows.groups), "X")
    causal = CausalModel(seen, "group", dict.fromkeys(MEASURES[table], ("group",)), Notation())
    worlds = []
    for group in (0, 1):
        changes = causal.had_all_been_like(int(np.argmax(rows.groups == group)))
        X = rows.X.assign(**{name: changes[name].values for name in MEASURES[table]})
        worlds.append(ask(model, "predict_proba", X, pl.Series("group", [group] * len(X)))[:, 1])
    return np.abs(worlds[0] - worlds[1]).mean()


def logistic():
    return LogisticRegression(solver="newton-cholesky")


def plain_network():
    return deep.FairNetwork(fairness=None)


# The methods that aim at something other than a gap in decisions.
AIMS = {
    "platt-calibration": ("calibration error in the worst group", worst_calibration),
    "binning-calibration": ("calibration error in the worst group", worst_calibration),
    "isotonic-calibration": ("calibration error in the worst group", worst_calibration),
    "multiaccuracy-boost": ("calibration error in subgroups", subgroup_calibration),
    "fair-regions": ("calibration error by region", regional_calibration),
    "calibrated-odds": ("gap in the positives' mean score", shortfall_gap),
    "fair-regression": ("gap in mean prediction, by target", prediction_gap),
    "adversarial-reweighting": ("error of the worst group and label", worst_error),
    "fair-polynomial": ("pairs over the Lipschitz bound", steep_pairs),
    "laplacian-smoothing": ("score difference between neighbours", roughness),
    "counterfactual-classifier": ("counterfactual shift in score", counterfactual_shift),
}
# Logistic regression is calibrated already, so the calibrators are given naive Bayes to mend.
MENDERS = {name for name, (aim, _) in AIMS.items() if aim.startswith("calibration")}
BASELINES = {
    **dict.fromkeys(MENDERS, GaussianNB),
    **dict.fromkeys(
        ["adversarial-debiasing", "adversarial-reweighting", "fair-batch"], plain_network
    ),
    "fair-autoencoder": plain_network,
    "fair-tree": lambda: mitigation.FairTree(fairness=None),
    "adafair": lambda: mitigation.FairBoosting(fairness=None),
    "fair-regression": lambda: mitigation.FairRegression(strength=0.0),
}


def trial(method, table, seed, fitted_baselines):
    train, test = split(table, seed)
    settings = {"estimator": GaussianNB()} if method.name in MENDERS else {}
    if "locations" in method.defaults():
        settings["locations"] = MEASURES[table]
    if "causes" in method.defaults():
        settings["causes"] = dict.fromkeys(MEASURES[table], ("group",))
    groups = pl.Series("group", train.groups)
    model = fit_model(method.classifier(**settings), train.X, train.y, sensitive_features=groups)
    key = (BASELINES.get(method.name, logistic), table, seed)
    if key not in fitted_baselines:
        fitted_baselines[key] = key[0]().fit(train.X, train.y)
    notion = notion_of(model)
    aim, measure = AIMS.get(method.name) or (
        f"{notion.replace('_', ' ')} gap",
        lambda model, rows, **_: gap(chances(model, rows), rows, notion),
    )
    pair = (fitted_baselines[key], model)
    found = [measure(each, test, table=table, fitted=model) for each in pair]
    return aim, found + [accuracy(chances(each, test), test) for each in pair]


def main():
    warnings.simplefilter("ignore")
    print("| Method | Measure |", " | ".join(MEASURES), "|\n|---|---|---|---|---|")
    fitted_baselines = {}
    for method in METHODS:
        if method.area == "pipelines" or method.name not in (sys.argv[1:] or [method.name]):
            continue
        cells = []
        for table in MEASURES:
            trials = [trial(method, table, seed, fitted_baselines) for seed in range(SPLITS)]
            means = [f"{x:.3f}".lstrip("0") for x in np.mean([t[1] for t in trials], axis=0)]
            cells.append("{} → **{}** ({} → {})".format(*means))
        print(f"| `{method.name}` | {trials[0][0]} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
