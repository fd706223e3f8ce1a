"""The classifier's interface, and what its fair options do on real data."""

import pickle
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import torch
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from torch import nn

import evenveil as ev
from evenveil.deep import PrivateNetworkClassifier, privacy_cost
from evenveil.deep.private.terms import Fermi
from evenveil.privacy.noise import Noise
from tests.contract.deep import CLASSIFIERS, GROUPS, X, Y, used
from tests.deep.digits import RARE, fitted, thinned

SEEDED = {"noise": ev.InsecureSeed(0)}
SAMPLE = Path(__file__).parents[1] / "samples" / "networks" / "classifier-1.safetensors"
PRIVATE = [method for method in CLASSIFIERS if method.guarantee != "none"]


def quick(module=None, **settings):
    torch.manual_seed(0)
    chosen = {"epsilon": 8.0, "size": 400, "learning_rate": 0.1} | SEEDED | settings
    return PrivateNetworkClassifier(module or nn.Linear(4, 2), **chosen)


@pytest.mark.parametrize("method", CLASSIFIERS, ids=lambda method: method.name)
def test_it_learns_clones_and_pickles(method):
    model = used(method)
    assert model.score(X, Y) > 0.8
    assert not model.guarantee_
    with pytest.raises(NotFittedError):
        clone(model).predict(X)
    chances = model.predict_proba(X)
    again = clone(model).fit(X, Y, sensitive_features=GROUPS)
    assert again.predict_proba(X) == pytest.approx(chances)
    assert pickle.loads(pickle.dumps(model)).predict_proba(X[:5]) == pytest.approx(
        chances[:5], abs=1e-6
    )


@pytest.mark.parametrize("method", PRIVATE, ids=lambda method: method.name)
def test_the_ledger_is_charged_what_is_stated_and_saved(method, tmp_path):
    ledger = ev.Ledger(tmp_path / "ledger", epsilon=10)
    model = used(method, noise=None, ledger=ledger)
    assert ledger.spent == (model.guarantee_.epsilon, model.guarantee_.delta) == (8.0, 1e-6)
    model.save(tmp_path / "model")
    loaded = PrivateNetworkClassifier(nn.Linear(4, 2)).load(tmp_path / "model")
    assert loaded.guarantee_ == model.guarantee_
    assert loaded.predict_proba(X) == pytest.approx(model.predict_proba(X))
    with pytest.raises(ev.InputError, match="another module"):
        PrivateNetworkClassifier(nn.Linear(5, 2)).load(tmp_path / "model")


def test_a_stored_classifier_opens():
    loaded = PrivateNetworkClassifier(nn.Linear(4, 2)).load(SAMPLE)
    assert loaded.guarantee_.epsilon == 8.0
    assert loaded.score(X, Y) > 0.85


def test_the_users_module_and_torchs_generator_are_left_alone():
    model = quick(nn.Sequential(nn.Dropout(0.1), nn.Linear(4, 1)))
    weight, state = model.module[1].weight.clone(), torch.get_rng_state()
    assert model.fit(pl.DataFrame(X), torch.tensor(Y) > 0).score(X, Y > 0) > 0.85
    assert torch.equal(model.module[1].weight, weight)
    assert torch.equal(torch.get_rng_state(), state)


def test_labels_are_declared_and_a_rare_one_changes_nothing():
    words = np.array(["no", "yes"], dtype=object)[Y]
    with pytest.raises(ev.InputError, match="classes="):
        quick().fit(X, words)
    words[0], words[1] = "rare", None
    model = quick(classes=["no", "yes"]).fit(X, words)
    assert set(model.predict(X)) == set(model.classes_) == {"no", "yes"}
    for size in (None, len(X)):
        with pytest.raises(ev.InputError, match="teach nothing"):
            quick(size=size, epsilon=8.0).fit(X, Y + 1)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"clipping": "klass"}, "Did you mean 'class'"),
        ({"clipping": "group"}, "groups="),
        ({"fairness": "demographic_parity"}, "groups="),
        ({"classes": [0, 1, 2]}, "2 classes"),
        ({"delta": 0}, "delta"),
        ({"epochs": 0}, "epochs"),
        ({"rows_per_person": 2}, "each person"),
        ({"module": nn.Linear(3, 2)}, "shaped like X"),
        ({"module": nn.Sequential(nn.BatchNorm1d(4), nn.Linear(4, 2))}, "GroupNorm"),
        ({"module": "resnet"}, "torch.nn.Module"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(ev.InputError, match=message):
        quick(**settings).fit(X, Y, sensitive_features=GROUPS)


@pytest.mark.parametrize("method", ["fermi", "adversary"])
def test_with_a_fairness_term_a_row_moves_a_step_by_at_most_one_sigma(method, monkeypatch):
    seen = []
    monkeypatch.setattr(
        Noise, "add_float_gaussian", lambda _, x, sigma: seen.append(x / sigma) or x
    )
    settings = {"fairness": "equalized_odds", "groups": ["a", "b"], "clipping": "class"}
    rows, moves = np.vstack([X[:30], [[1e3, -1e3, 1e3, 1e3]]]), []
    for label in (0, 1):
        for count in (30, 31):
            model = quick(method=method, epochs=1, size=1, strength=100.0, **settings)
            model.fit(rows[:count], [*Y[:30], label][:count], sensitive_features=GROUPS[:count])
        first, second = np.split(np.concatenate(seen), 2)
        moves.append(np.linalg.norm(first - second) * model.plan_.noise_multiplier)
        seen.clear()
    assert max(moves) == pytest.approx(1, abs=1e-3)


def test_fermi_settles_at_the_ratios_that_give_the_chi_squared_dependence():
    term, counts = Fermi(2, 2, "demographic_parity", 1, 1.0), np.array([[30.0, 10], [20, 40]])
    for _ in range(600):
        term.update(counts.ravel())
    expected = np.outer(counts.sum(1), counts.sum(0)) / counts.sum()
    assert 1 + term.state[0, 0] == pytest.approx(counts / expected, abs=1e-3)


def test_fairness_terms_narrow_the_gap_on_adult(adult):
    both, n = pl.concat(adult), len(adult[0])
    numbers = both.select(
        pl.col("age").cast(float) / 20 - 2, pl.col("^hours.*$").cast(float) / 20 - 2
    )
    words = both.select(pl.col("^(marital.*|relationship|education|occupation)$")).to_dummies()
    rows, male = np.hstack([numbers, words]), (both["sex"] == "Male").to_numpy()
    y = (both["income"] == ">50K").to_numpy()

    def gap(**settings):
        fixed = {"epsilon": 1.0, "size": 32_000, "batch_size": 1024, "learning_rate": 0.03}
        model = quick(nn.Linear(rows.shape[1], 2), groups=[False, True], **fixed | settings)
        decided = model.fit(rows[:n], y[:n], sensitive_features=male[:n]).predict(rows[n:])
        assert (decided == y[n:]).mean() > 0.795  # approving nobody scores .764
        return abs(decided[male[n:]].mean() - decided[~male[n:]].mean())

    assert gap() > 0.15
    assert gap(fairness="demographic_parity") < 0.06
    assert gap(fairness="demographic_parity", method="adversary") < 0.11


def test_flat_clipping_hurts_a_rare_digit_most_and_class_clipping_gives_it_back(data):
    rows, y, *test = thinned(data)
    plain = fitted(rows, y, 0, epsilon=None)
    costs = {
        rule: privacy_cost(fitted(rows, y, 0, clipping=rule, size=9000, **SEEDED), plain, *test)
        for rule in ("flat", "class")
    }
    assert costs["flat"]["group"][0] == str(RARE)
    assert costs["flat"]["low"][0] > costs["flat"]["high"][1:].max()
    added = {
        rule: cost.filter(group=str(RARE))["cost"][0]
        - cost.filter(pl.col("group") != str(RARE))["cost"].mean()
        for rule, cost in costs.items()
    }
    assert added["class"] < 0.7 * added["flat"]  # one run; the benchmark averages several


def test_privacy_cost_by_hand():
    class Says:
        def __init__(self, *labels):
            self.predict = lambda _: np.array(labels)

    y, groups = [1, 1, 0, 0, 1], ["a", "a", "b", "b", None]
    cost = privacy_cost(
        Says(0, 1, 0, 0, 1), Says(1, 1, 0, 1, 1), X[:5], y, sensitive_features=groups
    )
    assert cost[:, :5].rows() == [("a", 2, 1, 0.5, 0.5), (None, 1, 1, 1, 0), ("b", 2, 0.5, 1, -0.5)]
    assert ((cost["low"] < cost["cost"]) & (cost["cost"] < cost["high"])).all()
