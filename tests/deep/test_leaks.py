"""Ways round the trainer's guarantee that lie outside a step's arithmetic."""

import warnings

import numpy as np
import polars as pl
import pytest
import torch
from torch import nn

import evenveil as ev
from evenveil.deep import PrivateNetworkClassifier, PrivateTrainer
from evenveil.mitigation import Reweighing

X = np.random.default_rng(0).normal(size=(300, 2))
Y = (X[:, 0] > 0) * 1


class Calling(nn.Module):
    def __init__(self, call):
        super().__init__()
        self.call, self.log = call, []

    def forward(self, x):
        found = self.call(self, x)
        return x if found is None else found


def trainer(*layers, module=None, epsilon=1.0):
    module = module or nn.Sequential(*layers, nn.Linear(2, 1))
    settings = {"epsilon": epsilon, "size": 300, "batch_size": 300, "epochs": 1}
    return PrivateTrainer(module, lambda module, x: module(x)[:, 0], **settings)


def classifier():
    return PrivateNetworkClassifier(nn.Linear(2, 2), size=300, batch_size=300, epochs=1)


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        (nn.BatchNorm1d(2, affine=False), "BatchNorm"),
        (Calling(lambda layer, x: x + layer.training * x.mean(0)), "changes with the others"),
    ],
)
def test_a_layer_that_is_woken_after_the_checks_is_checked_again(layer, message):
    started = trainer(layer.eval()).start(X)
    started.module.train()
    with pytest.raises(ev.InputError, match=message):
        started.train()
    assert started.steps_done == 0
    layer.eval()
    assert started.train().steps_done == 1


@pytest.mark.parametrize(
    "keep",
    [
        lambda layer, x: setattr(layer, "last", x),
        lambda layer, x: setattr(layer, "last", {"rows": x.numpy()}),
        lambda layer, x: layer.log.append(x.sum().item()),
    ],
)
def test_a_layer_that_keeps_its_input_in_an_attribute_is_refused(keep):
    with pytest.raises(ev.InputError, match=r"writes to '0\.l"):
        trainer(Calling(keep)).start(X)


def test_an_attribute_that_no_example_shapes_is_allowed():
    cached = Calling(lambda layer, x: setattr(layer, "mask", torch.ones(x.shape[1])))
    assert trainer(cached).fit(X).guarantee_.epsilon == 1


def test_no_warning_tells_of_an_odd_row():
    wary = Calling(lambda _, x: warnings.warn(f"{x}", stacklevel=1) if x.max() > 1e6 else None)
    with warnings.catch_warnings(record=True, action="always") as told:
        trainer(wary).fit(np.vstack([X, [1e9, 0]]))
    assert not told


def test_a_trainer_counts_what_another_did_to_its_module():
    first = trainer().fit(X)
    trainer(module=first.module, epsilon=2.0).fit(X)
    assert first.guarantee_.epsilon == 3


@pytest.mark.parametrize("holder", [list, pl.Series])
def test_one_blank_label_changes_neither_the_classes_nor_whether_a_fit_succeeds(holder):
    labels = (Y == 1).tolist()
    whole, blank = (classifier().fit(X, holder(y)) for y in (labels, [None, *labels[1:]]))
    assert repr(whole.classes_) == repr(blank.classes_)


def test_a_network_taken_out_of_its_wrapper_claims_no_less():
    search = ev.PrivateSearch(classifier(), {}, epsilon=2.0).fit(X, Y)
    assert search.best_estimator_.guarantee_ == search.guarantee_
    exact = Reweighing(classifier()).fit(X, Y, sensitive_features=X[:, 1] > 0)
    assert not exact.estimator_.guarantee_
