"""Agreement with Fairlearn, AIF360, scikit-learn and SciPy, wherever they define a value."""

import numpy as np
import pandas as pd
import pytest
from aif360.datasets import BinaryLabelDataset
from aif360.metrics import ClassificationMetric
from fairlearn import metrics as fairlearn
from scipy.stats import ks_2samp
from scipy.stats.contingency import association
from sklearn import metrics as sklearn
from sklearn.calibration import calibration_curve

import evenveil as ev
from evenveil.metrics import consistency

ROWS = 1500
RATES = {
    "selection_rate": fairlearn.selection_rate,
    "true_positive_rate": fairlearn.true_positive_rate,
    "false_positive_rate": fairlearn.false_positive_rate,
    "false_negative_rate": fairlearn.false_negative_rate,
    "accuracy": sklearn.accuracy_score,
    "precision": sklearn.precision_score,
}
weighting = pytest.mark.parametrize("weighted", [False, True])


def sample(groups, weighted=False):
    rng = np.random.default_rng(groups)
    group = rng.integers(groups, size=ROWS)
    score = rng.beta(2 + group, 3)
    weights = rng.gamma(2, size=ROWS) if weighted else None
    return (rng.random(ROWS) < score).astype(int), score, group, weights


def attribute(*arguments, **options):
    return ev.audit(*arguments, **options).to_dict()["attributes"][-1]


def values(found, *path):
    def value(entry):
        for key in path:
            entry = entry[key]
        return entry["value"]

    return pytest.approx([value(group) for group in found["groups"]])


@weighting
@pytest.mark.parametrize("groups", [2, 5])
def test_fairlearn(groups, weighted):
    y, score, group, weights = sample(groups, weighted)
    data, options = (y, 1 * (score >= 0.5)), {"sensitive_features": group, "sample_weight": weights}
    found = attribute(*data, **options)
    for name, metric in RATES.items():
        frame = fairlearn.MetricFrame(
            metrics=metric,
            y_true=y,
            y_pred=data[1],
            sensitive_features=group,
            sample_params={"sample_weight": weights},
        )
        best = frame.group_max()
        assert list(frame.by_group) == values(found, "rates", name)
        assert list(frame.by_group - best) == values(found, "versus", name, "difference")
        assert list(frame.by_group / best) == values(found, "versus", name, "ratio")
    assert found["gaps"]["predictive_parity"]["value"] == pytest.approx(frame.difference())
    for notion in ("demographic_parity", "equal_opportunity", "equalized_odds"):
        for kind, key in (("difference", "gaps"), ("ratio", "ratios")):
            theirs = getattr(fairlearn, f"{notion}_{kind}")(*data, **options)
            assert found[key][notion]["value"] == pytest.approx(theirs)
    mean = fairlearn.equalized_odds_difference(*data, **options, agg="mean")
    assert found["gaps"]["equalized_odds_mean"]["value"] == pytest.approx(mean)


@weighting
def test_aif360(weighted):
    y, score, group, weights = sample(2, weighted)
    decided, columns = 1 * (score >= 0.5), {"group": group, "w": weights if weighted else 1.0}
    truth, predicted = (
        BinaryLabelDataset(
            df=pd.DataFrame({"y": labels, **columns}),
            label_names=["y"],
            protected_attribute_names=["group"],
            instance_weights_name="w",
        )
        for labels in (y, decided)
    )
    theirs = ClassificationMetric(truth, predicted, [{"group": 0}], [{"group": 1}])
    found = attribute(y, decided, sensitive_features=group, sample_weight=weights, reference=1)
    first = found["groups"][0]
    pairs = [
        (first["versus"]["selection_rate"]["difference"], theirs.statistical_parity_difference()),
        (first["versus"]["selection_rate"]["ratio"], theirs.disparate_impact()),
        (
            first["versus"]["true_positive_rate"]["difference"],
            theirs.equal_opportunity_difference(),
        ),
        (first["versus"]["false_omission_rate"]["ratio"], theirs.false_omission_rate_ratio()),
        (first["rates"]["base_rate"], theirs.base_rate(False)),
        (first["accuracy_discrepancy"], theirs.error_rate(False) - theirs.error_rate()),
        (found["gaps"]["equalized_odds_mean"], theirs.average_abs_odds_difference()),
    ]
    assert [own["value"] for own, _ in pairs] == pytest.approx([value for _, value in pairs])


def test_aif360s_consistency():
    X = np.random.default_rng(0).normal(size=(300, 3))
    decided = 1 * (X[:, 0] > 0)
    frame = pd.DataFrame(X, columns=list("abc")).assign(y=decided)
    data = BinaryLabelDataset(df=frame, label_names=["y"], protected_attribute_names=[])
    assert consistency(X, decided) == pytest.approx(
        ClassificationMetric(data, data).consistency()[0]
    )


@weighting
def test_auc(weighted):
    y, score, group, weights = sample(3, weighted)
    score = score.round(2)  # with ties
    found = attribute(y, score, sensitive_features=group, threshold=0.5, sample_weight=weights)
    masks = [group == place for place in range(3)]
    theirs = [
        sklearn.roc_auc_score(y[m], score[m], sample_weight=weights[m] if weighted else None)
        for m in masks
    ]
    assert theirs == values(found, "auc")
    assert found["gaps"]["auc"]["value"] == pytest.approx(np.ptp(theirs))


def test_reliability_curves():
    y, score, group, _ = sample(2)
    for place, own in enumerate(
        attribute(y, score, sensitive_features=group, threshold=0.5)["groups"]
    ):
        rates, means = calibration_curve(y[group == place], score[group == place], n_bins=10)
        assert [band["positive_rate"]["value"] for band in own["reliability"]] == pytest.approx(
            rates
        )
        assert [band["score"] for band in own["reliability"]] == pytest.approx(means)


def test_fairlearns_control_features():
    y, score, group, _ = sample(3)
    options = {"sensitive_features": group, "control_features": np.arange(ROWS) % 4}
    decided = 1 * (score >= 0.5)
    frame = fairlearn.MetricFrame(
        metrics=RATES["selection_rate"], y_true=y, y_pred=decided, **options
    )
    found = attribute(y, decided, **options)
    gaps = [stratum["gap"]["value"] for stratum in found["conditional"]["strata"]]
    assert gaps == pytest.approx(list(frame.difference()))
    assert found["gaps"]["conditional_parity"]["value"] == pytest.approx(max(gaps))


@weighting
def test_regression_and_any_callable(weighted):
    _, score, group, weights = sample(2, weighted)
    truth = score + np.random.default_rng(0).normal(0, 0.1 + 0.1 * group)
    named = {
        "mean_absolute_error": sklearn.mean_absolute_error,
        "mean_squared_error": sklearn.mean_squared_error,
    }
    own = {"r2": sklearn.r2_score}
    options = {"sensitive_features": group, "sample_weight": weights, "metrics": own}
    found = attribute(truth, score, regression=True, **options)
    masks = [group == 0, group == 1]
    for name, metric in (named | own).items():
        theirs = [
            metric(truth[m], score[m], sample_weight=weights[m] if weighted else None)
            for m in masks
        ]
        assert theirs == values(found, "measures", name)
        assert found["differences"][name]["low"] > 0
    if not weighted:
        distance = ks_2samp(*(score[m] for m in masks)).statistic
        assert found["gaps"]["demographic_parity"]["value"] == pytest.approx(distance)


@weighting
def test_each_of_several_classes(weighted):
    _, score, group, weights = sample(3, weighted)
    y = np.random.default_rng(0).binomial(3, score)
    decided, options = np.rint(3 * score), {"sensitive_features": group, "sample_weight": weights}
    result = ev.audit(y, decided, **options).to_dict()
    theirs = [
        fairlearn.demographic_parity_difference(y == k, decided == k, **options) for k in range(4)
    ]
    gaps = [
        part["attributes"][0]["gaps"]["demographic_parity"]["value"]
        for part in [result, *result["classes"]]
    ]
    assert gaps == pytest.approx([max(theirs), *theirs])
    accuracy = sklearn.accuracy_score(y, decided, sample_weight=weights)
    assert result["overall"]["accuracy"]["value"] == pytest.approx(accuracy)


def test_a_proxys_strength_is_cramers_v():
    y, score, group, _ = sample(3)
    town = np.where(score < 0.3, "a", np.array(["b", "c", "d"])[group])
    result = ev.audit(y, y, sensitive_features=group, X={"town": town}).to_dict()
    theirs = association(pd.crosstab(group, town))
    assert result["diagnosis"]["proxies"][0]["association"] == pytest.approx(theirs, abs=0.005)
