"""scikit-learn models inside a model file."""

import contextlib
import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import compose, decomposition, ensemble, impute, linear_model, preprocessing
from sklearn.base import clone
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

import evenveil as ev
from evenveil import mitigation
from evenveil.tasks.compare.checkpoint import Checkpoint
from tests.people import FEATURES, applicants

SAMPLES = Path(__file__).parents[1] / "samples"
PEOPLE = applicants(400).to_pandas()
NUMBERS = PEOPLE[["income", "age"]] / [1e4, 10]
LOGISTIC = linear_model.LogisticRegression()
MODELS = [
    LOGISTIC,
    LinearSVC(),
    GaussianNB(),
    DecisionTreeClassifier(max_depth=4),
    ensemble.RandomForestClassifier(5, random_state=0),
    ensemble.GradientBoostingClassifier(n_estimators=5),
    ensemble.HistGradientBoostingClassifier(max_iter=5),
    make_pipeline(
        impute.SimpleImputer(), preprocessing.RobustScaler(), decomposition.PCA(), LOGISTIC
    ),
]


def decided(model, X):
    return model.decide(X, sensitive_features=PEOPLE["sex"])


@pytest.mark.parametrize("target", ["repaid", "job"])
@pytest.mark.parametrize("inner", MODELS, ids=lambda model: type(model).__name__)
def test_a_wrapped_model_comes_back_and_can_be_refitted(inner, target, tmp_path):
    model = ev.FairThresholds(inner).fit(NUMBERS, PEOPLE[target], sensitive_features=PEOPLE["sex"])
    ev.save(model, tmp_path / "model")
    loaded = ev.load(tmp_path / "model")
    before, after = decided(model, NUMBERS), decided(loaded, NUMBERS)
    assert after["score"].to_list() == pytest.approx(before["score"].to_list())
    assert after["decision"].equals(before["decision"])
    assert repr(clone(loaded)) == repr(model)


def test_a_column_transformer_comes_back(tmp_path):
    columns = compose.make_column_transformer(
        (preprocessing.OneHotEncoder(), ["job"]),
        (preprocessing.StandardScaler(), ["income", "age"]),
    )
    model = mitigation.Reweighing(make_pipeline(columns, LOGISTIC))
    model.fit(PEOPLE[FEATURES], PEOPLE["repaid"], sensitive_features=PEOPLE["sex"])
    ev.save(model, tmp_path / "model")
    assert ev.load(tmp_path / "model").predict_proba(PEOPLE) == pytest.approx(
        model.predict_proba(PEOPLE)
    )


def test_another_class_is_refused_and_nothing_is_written(tmp_path):
    model = ev.FairThresholds(KNeighborsClassifier()).fit(NUMBERS, PEOPLE["repaid"])
    with pytest.raises(ev.InputError, match="KNeighborsClassifier cannot go in a model file"):
        ev.save(model, tmp_path / "model")
    assert not list(tmp_path.iterdir())


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, members = tmp_path_factory.mktemp("models"), []
    forest = ensemble.RandomForestClassifier(2, max_depth=2, random_state=0)
    makers = [
        mitigation.GroupCalibrator,
        mitigation.FairTree,
        mitigation.FairRegions,
        mitigation.FairReduction,
    ]
    for model in (ev.FairThresholds(forest), *(make() for make in makers)):
        ev.save(
            model.fit(NUMBERS, PEOPLE["repaid"], sensitive_features=PEOPLE["sex"]), folder / "m"
        )
        with zipfile.ZipFile(folder / "m") as archive:
            members.append({name: archive.read(name) for name in archive.namelist()})
    return folder, members


def places(node):
    keys = node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ()
    for key in keys:
        yield node, key
        yield from places(node[key])


@given(data=st.data())
def test_an_edited_state_is_refused_or_works(files, data):
    folder, members = files[0], data.draw(st.sampled_from(files[1]))
    manifest = json.loads(members["manifest.json"])
    spots = list(places(manifest["content"]))
    node, key = spots[data.draw(st.integers(0, len(spots) - 1))]
    node[key] = data.draw(st.sampled_from([None, -1, 7, "os.system", [], {"array": 0}, True]))
    with zipfile.ZipFile(folder / "edited", "w") as archive:
        for name, content in {**members, "manifest.json": json.dumps(manifest)}.items():
            archive.writestr(name, content)
    with contextlib.suppress(ev.InputError):
        chances = decided(ev.load(folder / "edited"), NUMBERS)["probability"].to_numpy()
        assert np.all((chances >= 0) & (chances <= 1))


@pytest.mark.parametrize("name", ["wrapped-1", "trained-1"])
def test_a_stored_pipeline_gives_the_scores_it_gave(name):
    stored = json.loads((SAMPLES / "pipelines-1.json").read_text())
    scores = ev.load(SAMPLES / f"{name}.evenveil").predict_proba(pd.DataFrame(stored["rows"]))
    assert scores[:, 1] == pytest.approx(stored[name])


def test_a_model_of_the_second_version_gives_the_decisions_it_gave():
    stored = json.loads((SAMPLES / "scorecard-2.json").read_text())
    decided = ev.load(SAMPLES / "scorecard-2.evenveil").decide(stored["rows"])
    assert decided["score"].to_list() == pytest.approx(stored["score"])
    assert decided["decision"].to_list() == stored["decision"]


@pytest.mark.parametrize("name", ["cutoffs-2", "classes-2"])
def test_a_model_with_cut_offs_or_classes_gives_the_decisions_it_gave(name):
    stored, model = (
        json.loads((SAMPLES / f"{name}.json").read_text()),
        ev.load(SAMPLES / f"{name}.evenveil"),
    )
    decided = model.decide(stored["rows"])
    assert decided["score"].to_list() == pytest.approx(stored["score"])
    assert decided["decision"].to_list() == stored["decision"]
    assert ev.inspect(model).verdict == stored["verdict"]


def test_what_train_keeps_beside_a_model_opens(cli):
    result = cli("inspect", SAMPLES / "trained-1.evenveil", "--json").json
    assert (result["method"]["name"], result["guarantee"]["epsilon"]) == ("impact-remover", 20)


def test_a_stored_checkpoint_opens():
    stored = json.loads((SAMPLES / "checkpoint-1.json").read_text())
    assert len(Checkpoint(SAMPLES / "checkpoint-1.json", stored["question"]).trials) == 4
