"""What model files, reports and pickles hold."""

import dataclasses
import io
import json
import pickle
import zipfile

import numpy as np
import polars as pl
import pytest

import evenveil as ev
from tests.people import FEATURES, applicants
from tests.privacy.oracle import has_spread

SIZE = 4321
PLANTED = {"income": 987_654_321_123, "age": 40, "job": "zookeeper", "sex": "xenogender"}
PLANTED |= {"repaid": "quashed"}
SECRETS = ["zookeeper", "xenogender", "quashed", "987654321", "9.87654", "987,654"]


def fitted(rows, epsilon=1.0, person=None, **settings):
    model = ev.PrivateFairClassifier(epsilon, pos_label="yes", **settings)
    return model.fit(rows[FEATURES], rows["repaid"], sensitive_features=rows["sex"], person=person)


def members(model, folder):
    ev.save(model, folder / "model")
    with zipfile.ZipFile(folder / "model") as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def leaves(value):
    """Every array and plain value that can be reached from `value`."""
    if isinstance(value, dict):
        value = [*value, *value.values()]
    elif dataclasses.is_dataclass(value):
        value = list(vars(value).values())
    if isinstance(value, list | tuple):
        return [leaf for part in value for leaf in leaves(part)]
    return [value]


def assert_no_secret(texts, values):
    for text in texts:
        assert not [secret for secret in SECRETS if secret in text.lower()]
    for value in map(np.asarray, values):
        if value.dtype.kind in "if":
            assert np.all(np.abs(value) < 1e11)


@pytest.mark.parametrize("copies", [1, 50], ids=["row", "person"])
@pytest.mark.parametrize("epsilon", [1.0, 1e6])
def test_one_units_values_appear_nowhere(tmp_path, epsilon, copies):
    # The names could pass the threshold with chance δ, and this δ makes that negligible.
    rows = pl.concat([pl.DataFrame([PLANTED] * copies), applicants(SIZE)])
    ids = None if copies == 1 else np.maximum(np.arange(len(rows)), copies - 1)
    terms = {"delta": 1e-12, "rows_per_person": 1 if ids is None else 2}
    model = fitted(rows, epsilon, ids, **terms)
    audit = ev.audit(
        rows["repaid"],
        rows["repaid"],
        sensitive_features=rows["sex", "job"],
        pos_label="yes",
        epsilon=epsilon,
        person=ids,
        **terms,
    )
    stored, pickled = members(model, tmp_path), pickle.dumps(model)
    texts = [content.decode("latin-1") for content in [*stored.values(), pickled]]
    for report in (ev.inspect(model), audit):
        texts += [json.dumps(report.to_dict()), report.to_html(), repr(report)]
    assert all("female" in text for text in texts[-7:])
    arrays = [np.load(io.BytesIO(data)) for name, data in stored.items() if name.endswith(".npy")]
    assert_no_secret(texts, arrays + leaves(vars(pickle.loads(pickled))))


def test_the_same_values_are_found_once_many_rows_hold_them(tmp_path):
    rows = pl.concat([pl.DataFrame([PLANTED] * 500), applicants(SIZE)])
    manifest = members(fitted(rows, 10, noise=ev.InsecureSeed(0)), tmp_path)["manifest.json"]
    assert b"zookeeper" in manifest
    assert b"xenogender" in manifest


def test_two_runs_differ_whatever_the_random_state(tmp_path):
    rows = applicants(SIZE)
    first, second = (members(fitted(rows, random_state=0), tmp_path) for _ in range(2))
    assert first != second


def test_a_model_holds_no_seed_and_no_exact_row_count(tmp_path):
    model = fitted(applicants(SIZE), 0.5, noise=ev.InsecureSeed(918_273_645))
    stored = members(model, tmp_path)
    assert not {SIZE, 918_273_645} & set(leaves(json.loads(stored["manifest.json"])))
    assert ev.inspect(model).to_dict()["rows"] != SIZE
    loaded = ev.load(tmp_path / "model")
    assert loaded.noise is None
    assert isinstance(loaded.guarantee_, ev.NoGuarantee)


def test_a_pickle_holds_only_plain_values_and_nothing_for_each_row():
    model = fitted(applicants(SIZE), group_blind=True)
    for leaf in leaves(vars(pickle.loads(pickle.dumps(model)))):
        assert isinstance(leaf, str | int | float | np.ndarray | None)
        assert np.size(leaf) < SIZE / 2


def test_the_stored_counts_carry_the_noise_that_they_state():
    rows, errors = applicants(SIZE), []
    for seed in range(8):
        model = fitted(rows, noise=ev.InsecureSeed(seed))._state.model
        counts = model.counts
        nobody = counts.variance[-1] > 0  # no row's group is unknown, so this is pure noise
        errors.append(counts.values[-1][nobody] / np.sqrt(counts.variance[-1][nobody]))
    assert has_spread(np.concatenate(errors), 1.0)
