"""What holds for every method in the catalogue. docs/contributing.md states the contract."""

import functools
import inspect
import json
import pickle
import zipfile

import numpy as np
import polars as pl
import pytest
import sklearn
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import check_estimator

import evenveil as ev
from evenveil.catalogue import KINDS, METHODS
from evenveil.catalogue.method import Protects
from evenveil.estimator.base import Estimator
from evenveil.estimator.pinning import pinned
from evenveil.store.archive import FORMAT
from evenveil.store.stateful import Stateful
from evenveil.tables.notation import Notation
from tests.contract import (
    ESTIMATORS,
    EXAMPLES,
    EXCUSED,
    SAMPLES,
    call,
    example,
    fit,
    make,
    resolved,
    results,
    rows,
    same,
)
from tests.people import applicants


def each(methods):
    return pytest.mark.parametrize("method", methods, ids=lambda method: method.name)


def first_of_each_class(methods):
    return list({method.object: method for method in reversed(methods)}.values())[::-1]


@functools.cache
def fitted(method):
    return fit(make(method))


def test_names_and_kinds_are_unique():
    assert len({method.name for method in METHODS}) == len(METHODS)
    assert {(m.kind, m.object) for m in METHODS if m.kind} == set(KINDS.items())
    assert len(set(KINDS.values())) == len(KINDS)


@each(METHODS)
def test_an_entry_is_complete(method):
    made = resolved(method)
    assert made.__doc__
    assert method.fidelity in ("reproduces", "after")
    assert json.dumps(method.to_dict())
    if method.kind or method.trainable:
        assert method.kind
        assert issubclass(made, Stateful)
        assert method in ESTIMATORS or method.name in EXAMPLES


@each(first_of_each_class(ESTIMATORS))
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_scikit_learns_checks(method):
    fitted(method)  # skips without its extra
    model = make(method)
    excused = EXCUSED.get(method.name, {})
    if type(model) in (ev.PrivateFairClassifier, ev.PrivateFairRegressor):
        model.set_params(fairness=None, max_weight=1.0)  # the checks give no groups
        weighted = (
            "check_sample_weight_equivalence_on_dense_data",
            "check_all_zero_sample_weights_error",
            "check_classifiers_one_label_sample_weights",
        )
        excused = dict.fromkeys(weighted, "Weights sample the rows, and none may stop a fit.")
    if getattr(model, "epsilon", None) is not None:
        refusals = ("check_classifiers_regression_target", "check_supervised_y_no_nan")
        excused = excused | dict.fromkeys(
            refusals, "No cell may decide whether a private fit fails."
        )
    outcomes = check_estimator(model, expected_failed_checks=excused, on_fail=None, on_skip=None)
    assert {o["check_name"]: o["exception"] for o in outcomes if o["status"] == "failed"} == {}


@each(ESTIMATORS)
def test_clone_refit_and_pickle(method):
    model = fitted(method)
    copy = clone(model)
    with pytest.raises((NotFittedError, AttributeError)):
        results(copy)
    fit(copy, 400, seed=2)
    assert same(results(fit(copy)), results(model))
    assert same(results(pickle.loads(pickle.dumps(model))), results(model))


@each(ESTIMATORS)
def test_a_fit_states_its_guarantee(method):
    promise = fitted(method).guarantee_
    assert isinstance(promise, ev.NoGuarantee)  # seeded, or not private at all
    assert promise.reason
    assert promise.fix


@each([method for method in ESTIMATORS if method.guarantee != "none"])
def test_a_private_fit_charges_the_ledger_what_it_states(method, tmp_path):
    resolved(method)
    if "epsilon" not in method.defaults():
        pytest.skip("it has no budget of its own")
    ledger = ev.Ledger(tmp_path / "ledger", epsilon=1000)
    model = fit(make(method, epsilon=50.0, noise=None, ledger=ledger), 2000)
    promise = model.guarantee_
    assert promise.epsilon == pytest.approx(50.0)
    assert ledger.spent == pytest.approx((promise.epsilon, promise.delta))
    if method.kind:
        ev.save(model, tmp_path / "model")
        assert ev.load(tmp_path / "model").guarantee_ == promise
        assert b"ledger" not in zipfile.ZipFile(tmp_path / "model").read("manifest.json")


@each(ESTIMATORS)
def test_a_rows_result_depends_on_that_row_alone(method):
    """Other rows that settle how 1,234 is read must not change it, or a private step after this
    one would see one row move them all."""
    model = fitted(method)
    if not (hasattr(model, "predict") or hasattr(model, "transform")):
        pytest.skip("it labels only the rows that it is fitted on")
    X, _, groups = rows(model, 60, seed=1)
    if get_tags(model).input_tags.string:
        income = [f"{n:,}" for n in X["income"][:20]] + [f"{n},5" for n in X["income"][20:]]
        X = X.with_columns(income=pl.Series(income))
    told = pinned(model, Notation())
    part = results(told, X[:20].reverse(), groups[:20].reverse())
    assert same(results(told, X, groups)[:20], part[::-1], 1e-6)
    if hasattr(model, "transform"):
        whole = np.asarray(call(model.transform, X, groups=groups))
        assert same(whole[:20], call(model.transform, X[:20], groups=groups[:20]), 1e-6)


@each(ESTIMATORS)
def test_predict_proba_agrees_with_predict(method):
    model = fitted(method)
    if not (is_classifier(model) and hasattr(model, "predict_proba")):
        return
    X, _, groups = rows(model, 500, seed=1)
    proba = call(model.predict_proba, X, groups=groups)
    assert same(model.classes_[proba.argmax(axis=1)], call(model.predict, X, groups=groups))


@each(first_of_each_class(METHODS))
def test_an_estimator_declares_the_metadata_that_it_takes(method):
    if not (isinstance(made := resolved(method), type) and issubclass(made, Estimator)):
        return
    model, routed = make(method), {"sensitive_features", "person"}
    for name in ("fit", "transform", "predict", "predict_proba", "decision_function", "score"):
        if hasattr(model, name):
            taken = routed & set(inspect.signature(getattr(model, name)).parameters)
            assert model.get_metadata_routing().consumes(name, routed) == taken, name


@each(first_of_each_class(ESTIMATORS))
def test_groups_are_routed_through_a_pipeline(method):
    model = make(method)
    requests = model.get_metadata_routing()
    if not requests.consumes("fit", ["sensitive_features"]):
        assert call(model.fit, *rows(model)[:2], groups=object()) is model  # it takes none
        return
    X, y, groups = rows(model)
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline("passthrough", model).fit(X, y, sensitive_features=groups)
        assert same(results(pipeline[-1]), results(fitted(method)))
        for name in ("predict", "transform"):
            if hasattr(model, name) and requests.consumes(name, ["sensitive_features"]):
                routed = getattr(pipeline, name)(X, sensitive_features=groups)
                assert same(routed, getattr(model, name)(X, sensitive_features=groups))


@each([method for method in METHODS if method.kind])
def test_save_and_load(method, tmp_path):
    model, probe = (fitted(method), results) if method in ESTIMATORS else example(method)
    ev.save(model, tmp_path / "model")
    loaded = ev.load(tmp_path / "model")
    ev.save(loaded, tmp_path / "again")
    assert type(loaded) is type(model)
    assert (tmp_path / "again").read_bytes() == (tmp_path / "model").read_bytes()
    assert getattr(loaded, "noise", None) is None
    assert same(probe(loaded), probe(model))
    if method in ESTIMATORS:
        assert loaded.guarantee_ == model.guarantee_


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_has_a_sample_file(kind):
    assert (SAMPLES / f"{kind}-{FORMAT}.evenveil").exists(), "run python -m tests.contract"


@pytest.mark.parametrize("path", sorted(SAMPLES.glob("*.evenveil")), ids=lambda path: path.stem)
def test_a_stored_sample_gives_the_results_it_gave(path):
    stored = json.loads(path.with_suffix(".json").read_text())
    method = next(method for method in METHODS if method.name == stored["method"])
    resolved(method)
    probe = EXAMPLES[method.name][1] if method.name in EXAMPLES else results
    assert same(probe(ev.load(path)), stored["results"], 1e-6)


@each([method for method in METHODS if method.trainable])
def test_a_trainable_method_runs_from_the_command_line(method, cli):
    fitted(method)  # skips without its extra
    people = applicants(1500)
    people.with_columns(age=people["age"].cast(pl.String).scatter([3, 5], ["", "n/a"])).write_csv(
        "people.csv"
    )
    private = "epsilon" in method.defaults()
    roles = ["--target", "repaid", "--positive", "yes", "--sensitive", "sex"]
    budget = ["--epsilon", 100] if private else ["--no-privacy"]
    trained = cli(
        "train", "people.csv", *roles, *budget, "--method", method.name, "--out", "m", "--json"
    )
    assert trained.status == 0, trained.err
    assert (trained.json["guarantee"] or {}).get("epsilon") == (100 if private else None)
    assert cli("inspect", "m", "--json").json["guarantee"] == trained.json["guarantee"]

    assert cli("predict", "m", "people.csv", "--out", "decided.csv").status == 0
    decided = pl.read_csv("decided.csv")
    assert decided.columns == ["score", "probability", "decision", "flags"]
    assert set(decided["decision"]) <= {"yes", "no"}
    audit = cli("audit", "people.csv", *roles, "--model", "m", "--json").json
    right = (decided["decision"] == people["repaid"]).mean()
    assert audit["overall"]["accuracy"]["value"] == pytest.approx(right)
    assert is_classifier(ev.load("m"))


@pytest.mark.parametrize("method", [m for m in METHODS if m.trainable], ids=lambda m: m.name)
def test_the_unit_that_is_charged_is_the_one_that_is_shown(method):
    assert (method.protects is Protects.SENSITIVE) == ("sensitive column" in method.guarantee)
