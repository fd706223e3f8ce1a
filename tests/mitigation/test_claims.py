"""What wrappers, searches and `train --method` claim and charge, in the corner cases."""

import warnings

import numpy as np
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import SGDClassifier
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import Normalizer, OneHotEncoder

import evenveil as ev
from evenveil import mitigation
from evenveil.estimator.wrapped import fit_model
from evenveil.models import PrivateNaiveBayes
from evenveil.scorecard.roles import ColumnSpec
from evenveil.tables.schema import as_schema
from evenveil.tasks.train.config import TrainConfig
from evenveil.tasks.train.run import train
from tests.people import applicants

pytestmark = pytest.mark.filterwarnings("ignore::evenveil.EvenveilWarning")


@pytest.mark.parametrize(
    ("method", "settings", "unit"),
    [
        ("dp-fermi-attribute", {}, "row's sensitive value"),
        ("dp-fermi", {"protect": "sensitive"}, "row's sensitive value"),
        ("dp-fermi-attribute", {"protect": "rows"}, "row"),
        ("response-thresholds", {}, "row's sensitive value"),
        ("semi-private-classifier", {}, "row's sensitive value"),
    ],
)
def test_train_charges_the_ledger_for_the_unit_that_is_protected(tmp_path, method, settings, unit):
    ledger, path = ev.Ledger(tmp_path / "ledger", epsilon=20), tmp_path / "rows.csv"
    applicants(300).select("age", "sex", "repaid").write_csv(path)
    columns = ColumnSpec("repaid", "yes", ["sex"], ())
    files = {"data": path, "columns": columns, "schema": as_schema(None), "out": tmp_path / "m"}
    config = TrainConfig(**files, epsilon=8.0, ledger=ledger, method=method, settings=settings)
    result = train(config, print).result
    assert result["guarantee"]["unit"] == unit
    ledger.charge(1.0, 0.0, "more", unit)  # a ledger holds one unit only


@pytest.mark.parametrize("last", [None, "yes"])
def test_labels_that_do_not_match_are_refused_whether_or_not_a_row_has_one(last):
    model = ev.FairThresholds(PrivateNaiveBayes(1.0), epsilon=1.0, pos_label="yes")
    with pytest.raises(ev.InputError, match="The wrapped model predicts"):
        model.fit(np.ones((3, 2)), [None, None, last], sensitive_features=[0, 1, 0])


def test_a_label_that_is_a_list_does_not_stop_a_private_fit(sample):
    rows = sample(200)
    y = [*rows.y.tolist()[1:], [1, 2]]
    model = mitigation.Reweighing(PrivateNaiveBayes(1.0), epsilon=1.0)
    assert model.fit(rows.X, y, sensitive_features=rows.groups).guarantee_.epsilon == 2


def test_another_kind_of_epsilon_does_not_pass_for_privacy(sample, tmp_path):
    ledger = ev.Ledger(tmp_path / "ledger", epsilon=5)
    steps = make_pipeline(mitigation.ImpactRemover(epsilon=1.0), SGDClassifier())
    with pytest.raises(ev.InputError, match="could not be private"):
        sample(200).fit(ev.PrivateSearch(steps, {}, ledger=ledger))
    assert ledger.spent == (0, 0)


def test_nested_steps_taken_out_of_a_wrapper_claim_no_less(sample):
    remover = mitigation.ImpactRemover(epsilon=1.0)
    nested = make_column_transformer((make_union(remover), [0, 1]))
    model = mitigation.Reweighing(make_pipeline(nested, PrivateNaiveBayes(1.0)))
    with warnings.catch_warnings(action="ignore"):
        union = sample(200).fit(model).estimator_[0].transformers_[0][1]
    assert not union.transformer_list[0][1].guarantee_


def test_a_protected_column_is_assumed_to_stay_out_of_the_others(sample):
    rows, model = sample(200), mitigation.ResponseThresholds(categories=[0, 1])
    steps = make_pipeline(Normalizer(), model)
    fit_model(steps, rows.X, rows.y, sensitive_features=rows.groups)
    assert any("protected column" in said for said in ev.guarantee_of(steps).assumptions)


def test_a_nested_encoder_lets_no_row_choose_between_sparse_and_dense():
    encoder = make_pipeline(OneHotEncoder(categories=[[0, 1]], handle_unknown="ignore"))
    steps = make_pipeline(make_column_transformer((encoder, [0])), PrivateNaiveBayes(1.0))
    steps.fit(np.eye(2)[[0, 1] * 50], [0, 1] * 50)
    assert ev.guarantee_of(steps).fix == "Set sparse_threshold=0."


def test_a_wrapped_search_charges_the_wrappers_ledger_once(sample, tmp_path):
    ledger = ev.Ledger(tmp_path / "ledger", epsilon=5)
    search = ev.PrivateSearch(PrivateNaiveBayes(1.0), {}, epsilon=2.0)
    model = sample(200).fit(mitigation.Reweighing(search, epsilon=1.0, ledger=ledger))
    assert model.guarantee_.epsilon == ledger.spent[0] == 3
