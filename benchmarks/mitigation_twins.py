"""Each mitigation beside its twin in Fairlearn or AIF360, at the same gap, on held-out rows.

    python benchmarks/mitigation_twins.py [METHOD...]

The twin runs first. Where ours takes a tolerance, it is given the twin's gap on the training rows.
Ours is "behind" if it has less accuracy or a wider gap on the test rows, by over twice the standard
error of the difference. Needs EVENVEIL_DATA; AIF360's impact remover needs BlackBoxAuditing.
"""

import logging
import os
import sys
import time
import warnings
from importlib.util import find_spec

import numpy as np
from mitigation_effects import chances, logistic
from mitigation_tables import Rows, accuracy, gap, split

from evenveil.catalogue import check_trainable
from evenveil.estimator.wrapped import fit_model

PARITY, ODDS = "demographic_parity", "equalized_odds"
GROUPS = {"unprivileged_groups": [{"group": 0}], "privileged_groups": [{"group": 1}]}
SPLITS = {"Adult": 1, "COMPAS": 3, "law school": 1}
SLOW_ROWS = 4_000  # for twins that would take hours on more; ours then gets the same rows


def dataset(rows, scores=None):
    from aif360.datasets import BinaryLabelDataset

    frame = rows.X.assign(group=rows.groups, y=rows.y)
    made = BinaryLabelDataset(df=frame, label_names=["y"], protected_attribute_names=["group"])
    if scores is not None:
        made.scores, made.labels = scores[:, None], (scores[:, None] > 0.5) * 1.0
    return made


def reweighing(train):
    from aif360.algorithms.preprocessing import Reweighing

    weights = Reweighing(**GROUPS).fit_transform(dataset(train)).instance_weights
    model = logistic().fit(train.X, train.y, sample_weight=weights)
    return lambda rows: model.predict(rows.X)


def after_repair(train, repaired):
    model = logistic().fit(repaired(train), train.y)
    return lambda rows: model.predict(repaired(rows))


def impact_remover(train):
    from aif360.algorithms.preprocessing import DisparateImpactRemover

    remover = DisparateImpactRemover(sensitive_attribute="group")  # it cannot transform new rows
    return after_repair(train, lambda rows: remover.fit_transform(dataset(rows)).features[:, :-1])


def correlation_remover(train):
    from fairlearn.preprocessing import CorrelationRemover

    remover = CorrelationRemover(sensitive_feature_ids=["group"])
    remover.fit(train.X.assign(group=train.groups))
    return after_repair(train, lambda rows: remover.transform(rows.X.assign(group=rows.groups)))


def representations(train):
    from aif360.algorithms.preprocessing import LFR

    model = LFR(**GROUPS, k=10, Ax=0.1, Ay=1.0, Az=2.0, seed=0)
    model.fit(dataset(train), maxiter=5_000, maxfun=15_000)
    return lambda rows: model.transform(dataset(rows)).labels.ravel()


def prejudice_remover(train):
    from aif360.algorithms.inprocessing import PrejudiceRemover

    model = PrejudiceRemover(eta=25.0, sensitive_attr="group").fit(dataset(train))
    return lambda rows: model.predict(dataset(rows)).labels.ravel()


def reduction(train):
    from fairlearn.reductions import DemographicParity, ExponentiatedGradient

    model = ExponentiatedGradient(logistic(), DemographicParity())
    model.fit(train.X, train.y, sensitive_features=train.groups)
    return lambda rows: model._pmf_predict(rows.X)[:, 1]


def adversary(train):
    from fairlearn.adversarial import AdversarialFairnessClassifier

    model = AdversarialFairnessClassifier(
        backend="torch",
        predictor_model=[64, "relu"],
        adversary_model=[3, "leaky_relu"],
        batch_size=256,
        epochs=max(2_000 * 256 // len(train.y), 1),
        shuffle=True,
        random_state=0,
    )
    model.fit(train.X.to_numpy(), train.y, sensitive_features=train.groups)
    return lambda rows: model.predict(rows.X.to_numpy())


def thresholds(notion):
    def twin(train):
        from fairlearn.postprocessing import ThresholdOptimizer

        model = ThresholdOptimizer(estimator=logistic(), constraints=notion)
        model.fit(train.X, train.y, sensitive_features=train.groups)
        return lambda rows: model._pmf_predict(rows.X, sensitive_features=rows.groups)[:, 1]

    return twin


def post_processed(train, processor):
    model = logistic().fit(train.X, train.y)

    def scored(rows):
        return dataset(rows, model.predict_proba(rows.X)[:, 1])

    processor.fit(dataset(train), scored(train))
    return lambda rows: processor.predict(scored(rows)).labels.ravel()


def reject_option(train):
    from aif360.algorithms.postprocessing import RejectOptionClassification

    grid = {"num_class_thresh": 25, "num_ROC_margin": 25}
    return post_processed(train, RejectOptionClassification(**GROUPS, **grid))


def calibrated_odds(train):
    from aif360.algorithms.postprocessing import CalibratedEqOddsPostprocessing

    processor = CalibratedEqOddsPostprocessing(**GROUPS, cost_constraint="fnr", seed=0)
    return post_processed(train, processor)


# method, notion, the twin's library, the twin, whether it is slow
TWINS = [
    ("reweighing", PARITY, "AIF360", reweighing, False),
    ("impact-remover", PARITY, "AIF360", impact_remover, True),
    ("correlation-remover", PARITY, "Fairlearn", correlation_remover, False),
    ("fair-representations", PARITY, "AIF360", representations, True),
    ("prejudice-remover", PARITY, "AIF360", prejudice_remover, True),
    ("exponentiated-gradient", PARITY, "Fairlearn", reduction, False),
    ("adversarial-debiasing", PARITY, "Fairlearn", adversary, False),
    ("fair-thresholds", PARITY, "Fairlearn", thresholds(PARITY), False),
    ("fair-thresholds", ODDS, "Fairlearn", thresholds(ODDS), False),
    ("reject-option", PARITY, "AIF360", reject_option, False),
    ("calibrated-odds", ODDS, "AIF360", calibrated_odds, False),
]


def ours(method, notion, train, tolerance):
    """With no tolerance to set, take the weakest strength that matches the twin in training."""

    def fit(**settings):
        start, model = time.perf_counter(), method.classifier(**settings)
        fit_model(model, train.X, train.y, sensitive_features=train.groups)
        return model, time.perf_counter() - start

    takes = method.defaults()
    if "max_gap" in takes:
        return fit(fairness=notion, max_gap=tolerance)
    best, low, high = fit(), 0.0, 1.0
    for _ in range(7 if "strength" in takes else 0):
        middle = (low + high) / 2
        tried = fit(strength=middle)
        if gap(chances(tried[0], train), train, notion) <= tolerance:
            best, high = tried, middle
        else:
            low = middle
    return best


def behind(runs, notion):
    """`runs` holds our chances, the twin's and the test rows, for each split."""
    rng = np.random.default_rng(0)

    def lead(mine, theirs, test, rows):
        mine, theirs, test = mine[rows], theirs[rows], Rows(None, test.y[rows], test.groups[rows])
        narrower = gap(theirs, test, notion) - gap(mine, test, notion)
        return accuracy(mine, test) - accuracy(theirs, test), narrower

    leads = np.array([lead(*run, slice(None)) for run in runs])
    size = len(runs[0][0])
    errors = np.std([lead(*runs[0], rng.integers(size, size=size)) for _ in range(200)], axis=0)
    if len(runs) > 1:
        errors = np.maximum(errors, leads.std(axis=0, ddof=1) / len(runs) ** 0.5)
    return bool(np.any(leads.mean(axis=0) < -2 * errors - 1e-3))


def contest(name, notion, twin, slow, table):
    runs, figures = [], []
    for seed in range(SPLITS[table]):
        train, test = split(table, seed)
        train = train[np.arange(len(train.y))[: SLOW_ROWS if slow else None]]
        start = time.perf_counter()  # one twin works in another process
        decide = twin(train)
        taken, tolerance = time.perf_counter() - start, gap(decide(train), train, notion)
        model, seconds = ours(check_trainable(name), notion, train, tolerance)
        theirs, mine = decide(test) * 1.0, chances(model, test)
        runs.append((mine, theirs, test))
        pairs = ((theirs, taken), (mine, seconds))
        figures.append([[accuracy(c, test), gap(c, test, notion), spent] for c, spent in pairs])
    cells = ["{:.3f}, {:.3f}, {:.1f}".format(*row) for row in np.mean(figures, axis=0)]
    return [*cells, "behind" if behind(runs, notion) else ""]


def main():
    warnings.simplefilter("ignore")
    os.environ["PYTHONWARNINGS"] = "ignore"
    logging.disable(logging.WARNING)
    print("| Method | Twin | Table | Twin: accuracy, gap, s | Ours | |\n|---|---|---|---|---|---|")
    for name, notion, library, twin, slow in TWINS:
        missing = twin is impact_remover and not find_spec("BlackBoxAuditing")
        for table in () if missing or name not in (sys.argv[1:] or [name]) else SPLITS:
            shown = f"`{name}`" + (", odds" if notion == ODDS else "")
            cells = [shown, library, table, *contest(name, notion, twin, slow, table)]
            print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
