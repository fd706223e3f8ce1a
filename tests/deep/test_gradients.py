"""Clipped gradients against Opacus, and against one backward pass for each example."""

import copy

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from evenveil.deep.private.engines import Layered, Objective, OneByOne, Totals, Vectorised
from evenveil.deep.private.inspection import choose_engine

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(6, 6), nn.Linear(6, 6)
        self.second.weight = self.first.weight

    def forward(self, x):
        return self.second(self.first(x).tanh())


class Language(nn.Module):
    """Its head shares the embedding's weight."""

    def __init__(self):
        super().__init__()
        self.words, self.head = nn.Embedding(9, 4), nn.Linear(4, 9, bias=False)
        self.head.weight = self.words.weight

    def forward(self, x):
        return self.head(self.words(x).cumsum(1).tanh())


def after_linear(width, layer):
    return nn.Sequential(nn.Linear(width, width), layer)


CASES = {
    "linear": (lambda: after_linear(5, nn.Linear(5, 3, bias=False)), (5,)),
    "short sequence": (lambda: nn.Linear(30, 20), (2, 30)),
    "long sequence": (lambda: nn.Linear(3, 2), (4, 5, 3)),
    "conv1d": (lambda: nn.Conv1d(4, 6, 3, stride=2, padding=1, groups=2), (4, 9)),
    "conv2d": (lambda: nn.Conv2d(2, 3, (3, 2), stride=(2, 1), dilation=(1, 2)), (2, 7, 7)),
    "same conv2d": (lambda: nn.Conv2d(2, 3, 3, padding="same"), (2, 5, 5)),
    "wide conv2d": (lambda: nn.Conv2d(16, 32, 3), (16, 4, 4)),
    "conv3d": (lambda: nn.Conv3d(2, 2, 2, padding=1), (2, 3, 3, 3)),
    "embedding": (lambda: nn.Embedding(9, 4), None),
    "layer norm": (lambda: after_linear(5, nn.LayerNorm((3, 5))), (3, 5)),
    "rms norm": (lambda: after_linear(5, nn.RMSNorm(5)), (3, 5)),
    "group norm": (lambda: after_linear(5, nn.GroupNorm(2, 4)), (4, 5)),
    "instance norm": (lambda: after_linear(5, nn.InstanceNorm2d(3, affine=True)), (3, 4, 5)),
    "tied": (Tied, (6,)),
    "tied embedding": (Language, None),
}


def loss(module, x):
    return (module(x).flatten(1) - 0.3).sin().sum(1)


def inputs(shape, rows=8):
    return torch.randint(9, (rows, 6)) if shape is None else torch.randn(rows, *shape)


def clipped(engine, x, clip):
    with engine.attached():
        found = engine(x, len(x))
    totals = Totals(engine.parameters)
    found.add_to(totals.views, np.minimum(clip / found.norms(), 1.0))
    return found.norms(), totals.flat.numpy()


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("kind", [Layered, Vectorised, OneByOne])
def test_clipped_gradients_equal_those_of_opacus(case, kind):
    opacus = pytest.importorskip("opacus")
    torch.manual_seed(0)
    module, x = CASES[case][0](), inputs(CASES[case][1])
    peer = opacus.GradSampleModule(copy.deepcopy(module), loss_reduction="sum")
    loss(peer, x).sum().backward()
    norms = torch.cat([p.grad_sample.flatten(1) for p in peer.parameters()], 1).norm(dim=1)
    clip = float(norms.median())
    optimizer = opacus.optimizers.DPOptimizer(
        torch.optim.SGD(peer.parameters(), 0.1),
        noise_multiplier=0,
        max_grad_norm=clip,
        expected_batch_size=1,
    )
    optimizer.clip_and_accumulate()
    wanted = torch.cat([p.summed_grad.flatten() for p in peer.parameters()]).numpy()
    lengths, total = clipped(kind(Objective(module, loss)), x, clip)
    assert lengths == pytest.approx(norms.numpy(), rel=1e-5)
    assert total / clip == pytest.approx(wanted / clip, abs=1e-5)


@given(
    size=st.integers(1, 3),
    stride=st.integers(1, 3),
    gap=st.integers(1, 2),
    padding=st.integers(0, 2),
    groups=st.sampled_from([1, 2, 4]),
    mode=st.sampled_from(["zeros", "reflect", "circular", "replicate"]),
)
def test_any_convolution_matches_a_pass_for_each_example(size, stride, gap, padding, groups, mode):
    torch.manual_seed(0)
    layer = nn.Conv2d(4, 8, size, stride, padding, gap, groups, padding_mode=mode)
    objective, x = Objective(layer, loss), inputs((4, 6, 5), 3)
    for fast, slow in zip(*(clipped(k(objective), x, 1) for k in (Layered, OneByOne)), strict=True):
        assert fast == pytest.approx(slow, rel=1e-4, abs=1e-5)


class Forward(nn.Module):
    def __init__(self, forward, **layers):
        super().__init__()
        self.run, self.layers = forward, nn.ModuleDict(layers)

    def forward(self, x):
        return self.run(self.layers, x)


def linear(forward):
    return Forward(forward, a=nn.Linear(4, 4))


ODD = {
    "in place": (lambda: after_linear(4, nn.ReLU(inplace=True)), "layers"),
    "dropout": (lambda: after_linear(4, nn.Dropout()), "layers"),
    "used twice": (lambda: linear(lambda m, x: m.a(m.a(x).tanh())), "layers"),
    "flattened": (lambda: linear(lambda m, x: m.a(x.flatten(0, 1)).view(x.shape)), "layers"),
    "positions": (
        lambda: Forward(lambda m, x: x * m.a(torch.arange(3)[None]), a=nn.Embedding(3, 4, 0)),
        "layers",
    ),
    "bare positions": (
        lambda: Forward(lambda m, x: x * m.a(torch.arange(3)), a=nn.Embedding(3, 4)),
        "layers",
    ),
    "time first": (
        lambda: linear(lambda m, x: m.a(x.transpose(0, 1)).transpose(0, 1)),
        "layers",
    ),
    "borrowed weight": (lambda: linear(lambda m, x: m.a(x) @ m.a.weight), "torch.func"),
    "prelu": (lambda: after_linear(4, nn.PReLU()), "torch.func"),
    "attention": (lambda: nn.TransformerEncoderLayer(4, 2, 8, batch_first=True), None),
    "recurrent": (lambda: Forward(lambda m, x: m.a(x)[0], a=nn.LSTM(4, 3, batch_first=True)), None),
}


@pytest.mark.parametrize("case", ODD)
def test_the_engine_that_is_chosen_is_exact(case):
    torch.manual_seed(0)
    make, name = ODD[case]
    objective = Objective(make(), loss)
    before = copy.deepcopy(objective.state_dict())
    engine, _ = choose_engine(objective, torch.rand(3, 3, 4))
    assert name in (engine.name, None)
    assert all(torch.equal(before[key], value) for key, value in objective.state_dict().items())
    x = inputs((3, 4), 5)
    objective.eval()
    for fast, slow in zip(clipped(engine, x, 1), clipped(OneByOne(objective), x, 1), strict=True):
        assert fast == pytest.approx(slow, rel=1e-4, abs=1e-5)
