"""Batches of any shape: a tensor, or tuples and dicts of them."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch.utils import data as torch_data

from evenveil._base import InputError, Ints


def mapped(change: Callable[[Any], Any], batch: Any) -> Any:
    if isinstance(batch, tuple | list):
        return tuple(mapped(change, part) for part in batch)
    if isinstance(batch, Mapping):
        return {key: mapped(change, part) for key, part in batch.items()}
    return change(batch)


def as_tensor(values: Any, dtype: Any = torch.float32) -> Any:
    """Return `values` as a tensor, of `dtype` if they are floating point."""
    if not torch.is_tensor(values):
        array = np.asarray(values)
        if array.dtype.kind not in "biuf":
            raise InputError(
                "A network takes numbers only. For a table with text in it, use "
                "evenveil.PrivateFairClassifier."
            )
        values = torch.from_numpy(np.require(array, requirements=["C", "W"]))
    return values.detach().to(dtype) if values.is_floating_point() else values


class Examples:
    """Arrays whose first axis is the example, or a map-style data set, as batches for `like`."""

    def __init__(self, data: Any, like: Any) -> None:
        if isinstance(data, torch_data.DataLoader | torch_data.IterableDataset):
            raise InputError(
                "The guarantee needs Poisson sampling, which the trainer does itself, so it takes "
                "no loader, sampler or stream. Pass loader.dataset, or the tensors."
            )
        if type(data) is torch_data.TensorDataset:
            data = data.tensors
        self._device, self._dtype = like.device, like.dtype
        self._whole = not isinstance(data, torch_data.Dataset)
        self._data = mapped(lambda x: as_tensor(x, like.dtype), data) if self._whole else data
        sizes: set[int] = set()
        if self._whole:
            mapped(lambda x: sizes.add(len(x) if x.ndim else 0), self._data)
        else:
            sizes.add(len(data))
        if len(sizes) != 1 or not min(sizes):
            raise InputError("The data must be arrays with the same number of rows, and not empty.")
        self.rows = sizes.pop()

    def __call__(self, rows: Ints) -> Any:
        if not self._whole:
            return self.placed(torch_data.default_collate([self._data[r] for r in rows.tolist()]))
        index = torch.from_numpy(rows)
        return mapped(lambda x: x.index_select(0, index.to(x.device)).to(self._device), self._data)

    def placed(self, batch: Any) -> Any:
        return mapped(lambda x: as_tensor(x, self._dtype).to(self._device), batch)

    def made_up(self, count: int) -> Any:
        """Return examples that share only their shape and type with the real ones."""
        generator = torch.Generator().manual_seed(0)

        def like(x: Any) -> Any:
            values = torch.rand(count, *x.shape[1:], generator=generator)
            return (values if x.is_floating_point() else as_flags(values)).to(x)

        for row in range(self.rows - 1):  # one that fails to load must not stop the run
            with suppress(Exception):
                return mapped(like, self(np.array([row])))
        return mapped(like, self(np.array([self.rows - 1])))


def as_flags(values: Any) -> Any:
    """Turn made-up values into 0 and 1, so that no example is the same as the one before it."""
    flags = (values > 0.5).reshape(len(values), -1)
    flags[:, :1] = torch.arange(len(values), device=values.device)[:, None] % 2 == 0
    return flags.reshape(values.shape).to(values)
