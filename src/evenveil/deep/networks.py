"""Small dense networks: trained with torch, and then kept and run as plain arrays."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from evenveil._base import Floats, InputError, Ints, check_number, require, settings
from evenveil.mitigation.core.base import Mitigation


@dataclass(frozen=True)
class Layers:
    """Each of `weights` ends with a row of biases. Between two of them is a ReLU."""

    weights: tuple[Floats, ...]

    def __post_init__(self) -> None:
        flat = all(layer.ndim == 2 for layer in self.weights)
        if not (self.weights and flat) or any(
            first.shape[1] + 1 != len(second) for first, second in pairwise(self.weights)
        ):
            raise ValueError("the layers do not fit together")

    @property
    def ends(self) -> tuple[int, int]:
        """How many numbers go in, and how many come out."""
        return len(self.weights[0]) - 1, self.weights[-1].shape[1]

    def __call__(self, rows: Floats) -> Floats:
        return np.asarray(_forward(self.weights, rows))


def _forward(weights: Sequence[Any], rows: Any) -> Any:
    for place, layer in enumerate(weights):
        rows = (rows.clip(min=0) if place else rows) @ layer[:-1] + layer[-1]
    return rows


class Network:
    """Layers in training. They start from `rng`, so torch's global generator is left alone."""

    def __init__(self, sizes: Sequence[int], rng: np.random.Generator) -> None:
        self.weights = [
            tensor(rng.uniform(-1, 1, (wide + 1, narrow)) / np.sqrt(wide + 1)).requires_grad_()
            for wide, narrow in pairwise(sizes)
        ]

    def __call__(self, rows: Any) -> Any:
        return _forward(self.weights, rows)

    def kept(self) -> Layers:
        return Layers(tuple(layer.detach().numpy().astype(np.float64) for layer in self.weights))


def tensor(array: Any) -> Any:
    require("torch", "torch")
    import torch

    return torch.from_numpy(np.array(array, dtype=np.float32, order="C"))


class Adam:
    """Adam (Kingma and Ba 2015) with weight decay, at a rate that falls to 0 over the `steps`."""

    def __init__(self, networks: Sequence[Network], rate: float, steps: int, decay: float = 0.0):
        import torch

        self.weights = [layer for network in networks for layer in network.weights]
        self._inner = torch.optim.AdamW(self.weights, rate, weight_decay=decay, fused=True)
        self._rates = iter(np.linspace(rate, 0, steps, endpoint=False))

    def gradients(self, loss: Any) -> list[Any]:
        import torch

        return list(torch.autograd.grad(loss, self.weights, retain_graph=True))

    def step(self, gradients: Sequence[Any]) -> None:
        for layer, gradient in zip(self.weights, gradients, strict=True):
            layer.grad = gradient.contiguous()
        self._inner.param_groups[0]["lr"] = float(next(self._rates))
        self._inner.step()


def check_training(model: Any) -> None:
    require("torch", "torch")
    if not isinstance(model.hidden, tuple | list):
        raise InputError("hidden must list the width of each hidden layer, such as (64,).")
    for width in model.hidden:
        check_number("Each of hidden", width, 1, 10_000)
    check_number("steps", model.steps, 1)
    check_number("batch_size", model.batch_size, 2)
    check_number("learning_rate", model.learning_rate, 1e-9, 10.0)


@settings
class Trained(Mitigation):
    """The settings of any network."""

    hidden: Sequence[int] = (64,)
    steps: int = 2_000
    batch_size: int = 256
    learning_rate: float = 0.005

    def _check(self) -> None:
        check_training(self)

    def _batches(self, rows: int, rng: np.random.Generator) -> Iterator[Ints]:
        return (rng.integers(rows, size=self.batch_size) for _ in range(self.steps))


def finite(layers: Layers) -> Layers:
    if not all(np.isfinite(layer).all() for layer in layers.weights):
        raise InputError("The training diverged. Lower learning_rate or strength.")
    return layers
