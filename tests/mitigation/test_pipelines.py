"""One guarantee for a whole Pipeline, wrapper or search."""

import re

import numpy as np
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import BaggingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, Normalizer, StandardScaler

import evenveil as ev
from evenveil import mitigation, models
from evenveil.catalogue import METHODS
from evenveil.estimator.wrapped import fit_model
from evenveil.tables.schema import Column


def private(epsilon=1.0, **settings):
    return ev.PrivateFairClassifier(epsilon, fairness=None, **settings)


def fit(model, rows, **given):
    return fit_model(model, rows.X, rows.y, sensitive_features=rows.groups, **given)


LEAKS = {
    "scaler": (make_pipeline(StandardScaler(), private()), "StandardScaler", "Remove it"),
    "imputer": (make_pipeline(SimpleImputer(), private()), "SimpleImputer", "Remove it"),
    "nested scaler": (
        make_pipeline(make_column_transformer((StandardScaler(), [0, 1])), private()),
        "StandardScaler",
        "Remove it",
    ),
    "function": (
        make_pipeline(FunctionTransformer(lambda X: X - X.mean()), private()),
        "FunctionTransformer",
        "PublicModel",
    ),
    "exact thresholds": (ev.FairThresholds(private()), "FairThresholds", "Give it an epsilon"),
    "exact weights": (mitigation.Reweighing(private()), "Reweighing", "Give it an epsilon"),
    "exact repair": (
        make_pipeline(mitigation.ImpactRemover(), private()),
        "ImpactRemover",
        "Give it an epsilon",
    ),
    "exact model": (
        ev.FairThresholds(LogisticRegression(), epsilon=1.0),
        "LogisticRegression",
        "Use a private model",
    ),
    "raw rows after a private step": (
        make_pipeline(mitigation.ImpactRemover(epsilon=1.0), LogisticRegression()),
        "LogisticRegression",
        "Use a private model",
    ),
    "grid": (
        GridSearchCV(private(), {"max_gap": [0.1, 0.2]}, cv=2),
        "GridSearchCV",
        "PrivateSearch",
    ),
    "bagging": (
        BaggingClassifier(private(max_weight=9), 2),
        "BaggingClassifier",
        "Use a private model",
    ),
    "calibration": (CalibratedClassifierCV(private(), cv=2), "CalibratedClassifierCV", "private"),
    "seed": (ev.FairThresholds(private(noise=ev.InsecureSeed(0)), epsilon=1.0), "noise", "unset"),
}


@pytest.mark.parametrize(("model", "step", "fix"), LEAKS.values(), ids=LEAKS)
def test_a_leak_is_named_with_its_fix(sample, model, step, fix):
    promise = ev.guarantee_of(fit(model, sample(3000)))
    assert isinstance(promise, ev.NoGuarantee)
    assert not promise
    assert not hasattr(promise, "epsilon")
    assert promise.step == step
    assert fix in promise.fix


def test_nothing_unfitted_has_a_guarantee():
    for model in (private(), make_pipeline(Normalizer(), private()), ev.FairThresholds(epsilon=1)):
        assert "not been fitted" in ev.guarantee_of(model).reason


def test_private_steps_add_up_to_what_the_ledger_was_charged(sample, tmp_path):
    ledger = ev.Ledger(tmp_path / "ledger", epsilon=10)
    pipeline = make_pipeline(
        FunctionTransformer(np.arcsinh),
        mitigation.ImpactRemover(epsilon=0.5, ledger=ledger),
        ev.FairThresholds(private(2.0), epsilon=0.25, ledger=ledger),
    )
    promise = ev.guarantee_of(fit(pipeline, sample()))
    assert (promise.epsilon, promise.delta) == pytest.approx((2.75, 3e-6))
    assert ledger.spent == pytest.approx((2.75, 3e-6))
    assert sum(step.share for step in promise.steps) == pytest.approx(1)


def test_rows_and_persons_are_not_added_up(sample):
    rows = sample()
    inner = FrozenEstimator(fit(private(), rows))
    model = fit(ev.FairThresholds(inner, epsilon=1.0), rows, person=np.arange(len(rows.y)))
    assert "cannot be added" in model.guarantee_.reason


def test_a_public_model_costs_nothing_and_is_listed_as_an_assumption(sample):
    public = ev.PublicModel(LogisticRegression().fit(sample(seed=1).X, sample(seed=1).y))
    promise = ev.guarantee_of(fit(ev.FairThresholds(public, epsilon=0.5), sample()))
    assert promise.epsilon == 0.5
    assert any("saw no private row" in said for said in promise.assumptions)


def test_a_model_taken_out_of_its_wrapper_claims_no_less(sample):
    rows = sample()
    assert (
        fit(mitigation.Reweighing(private(), epsilon=0.5), rows).estimator_.guarantee_.epsilon
        == 1.5
    )
    assert not fit(mitigation.Reweighing(models.PrivateNaiveBayes()), rows).estimator_.guarantee_


def test_a_ledger_pays_for_a_wrapper_and_its_default_model_or_for_neither(sample, tmp_path):
    ledger = ev.Ledger(tmp_path / "ledger", epsilon=0.9)
    with pytest.raises(ev.BudgetError):
        fit(ev.FairThresholds(epsilon=1.0, ledger=ledger), sample())
    assert ledger.spent == (0, 0)


LEARNERS = [
    method
    for method in METHODS
    if method.trainable
    and method.object.startswith("evenveil.models")
    and method.privacy == "always"
]


@pytest.mark.parametrize("method", LEARNERS, ids=lambda method: method.name)
def test_every_private_learner_can_be_made_fair_privately(sample, method):
    train, test = sample(6000), sample(8000, seed=1)
    inner = method.make(epsilon=4.0, noise=ev.InsecureSeed(1))
    inner.set_params(**{"random_state": 0} if "random_state" in method.defaults() else {})
    model = train.fit(ev.FairThresholds(inner, epsilon=1.0, noise=ev.InsecureSeed(0)))
    assert test.gap(test.chances(model)) < 0.06 < test.gap(model.estimator_.predict(test.X))


def test_the_search_picks_the_better_setting_and_states_the_whole_cost(sample, tmp_path):
    train, test, ledger = sample(20_000), sample(seed=1), ev.Ledger(tmp_path / "ledger", epsilon=9)
    grid = {"fairness": ["demographic_parity", None], "group_blind": [True]}
    search = train.fit(
        ev.PrivateSearch(ev.PrivateFairClassifier(), grid, epsilon=8.0, ledger=ledger)
    )
    assert search.best_params_["fairness"] is None  # by hundreds of rows, at a temperature of 1.25
    assert search.score(test.X, test.y) > 0.71
    promise = ev.guarantee_of(search)
    assert (promise.epsilon, promise.delta) == ledger.spent == (8.0, 1e-6)
    assert search.best_estimator_.guarantee_ == promise
    costs = next(said for said in promise.assumptions if "Their ε" in said)
    assert re.findall(r"(?:Classifier|Search) ([\d.]*\d)", costs) == ["1.6", "1.6", "0.8", "4"]


def test_the_search_shares_its_budget_among_nested_steps_and_tunes_a_regressor(sample):
    rows = sample(6000)
    nested = ev.FairThresholds(private(3.0), epsilon=1.0)
    search = rows.fit(ev.PrivateSearch(nested, {"max_gap": [0.0, 0.5]}, epsilon=40.0))
    assert search.guarantee_.epsilon == 40
    assert search.best_params_ == {"max_gap": 0.5}
    assert search.best_estimator_.estimator.epsilon == pytest.approx(15)
    grid = {"schema": [ev.Schema((Column("y", "number", 50, 60),), public=True), None]}
    search = ev.PrivateSearch(models.PrivateLinearRegression(), grid, epsilon=40.0, max_error=1.0)
    assert search.fit(rows.X, rows.X[:, 0] + rows.X[:, 1]).best_params_ == {"schema": None}


@pytest.mark.parametrize(
    ("estimator", "grid", "cause"),
    [
        (LogisticRegression(), {"C": [1]}, "has an epsilon"),
        (make_pipeline(StandardScaler(), private()), {}, "StandardScaler"),
        (ev.FairThresholds(private()), {}, "FairThresholds"),
        (ev.FairThresholds(LogisticRegression(), epsilon=1.0), {}, "LogisticRegression"),
        (private(), {"epsilon": [1, 2]}, "sets epsilon"),
        (private(), {"nonsense": [1]}, "nonsense"),
        (private(), {"max_gap": list(np.linspace(0, 1, 101))}, "limit is 100"),
        (private(ledger="other"), {}, "none to its estimator"),
    ],
)
def test_a_search_that_cannot_be_private_spends_nothing(sample, tmp_path, estimator, grid, cause):
    ledger = ev.Ledger(tmp_path / "ledger", epsilon=9)
    with pytest.raises(ev.InputError, match=cause):
        sample().fit(ev.PrivateSearch(estimator, grid, ledger=ledger))
    assert ledger.spent == (0, 0)
