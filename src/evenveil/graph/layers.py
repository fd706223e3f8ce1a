"""Graph convolutions, and penalties for what a code says of the groups."""

import warnings
from typing import Any

import numpy as np
from scipy import sparse

from evenveil._base import require
from evenveil.deep.networks import Adam, Network, tensor


def spreader(matrix: sparse.csr_array) -> Any:
    """Return the function that multiplies nodes' codes by `matrix`, in PyTorch Geometric."""
    require("torch_geometric", "graph")
    import torch

    with warnings.catch_warnings(action="ignore"):  # sparse tensors say that they are in beta
        from torch_geometric.utils import spmm

        parts = (
            torch.from_numpy(part.astype(np.int64)) for part in (matrix.indptr, matrix.indices)
        )
        held = torch.sparse_csr_tensor(*parts, tensor(matrix.data), matrix.shape)
    return lambda codes: spmm(held, codes)


class CodeAdversary:
    """It learns to guess the groups from codes, and says how much of their variance it explains."""

    def __init__(self, width: int, groups: int, steps: int, rng: np.random.Generator) -> None:
        self._network = Network([width, 32, groups], rng)
        self._optimiser = Adam([self._network], 0.02, steps)

    def explained(self, codes: Any, held: Any) -> Any:
        centred, codes = held - held.mean(dim=0), (codes - codes.mean(dim=0)) / (codes.std() + 1e-6)
        guess = self._network(codes.detach())
        self._optimiser.step(self._optimiser.gradients((guess - centred).square().mean()))
        return (centred.square() - (self._network(codes) - centred).square()).mean().clamp(min=0)


def group_gaps(values: Any, held: Any) -> Any:
    """Return how far each group's mean of each column of `values` is from everyone's."""
    return held.T @ (values - values.mean(dim=0)) / (held.sum(dim=0)[:, None] + 1e-6)
