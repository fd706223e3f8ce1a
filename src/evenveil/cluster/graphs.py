"""Read a graph from its square matrix."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array

from evenveil._base import InputError
from evenveil.store.interface import Inputs

NO_COLUMNS = Inputs((), False, ())


def read_graph(matrix: Any) -> csr_array:
    """Return an undirected graph, each edge with the larger of its two weights.

    A weight that is negative or NaN is no edge, so no edge can make this fail.
    """
    try:
        graph = csr_array(matrix, dtype=np.float64, copy=True)
    except (TypeError, ValueError) as error:
        raise InputError("X must be a graph's square matrix of numbers.") from error
    if graph.ndim != 2 or graph.shape[0] != graph.shape[1] or not graph.shape[0]:
        raise InputError(f"X must be a graph's square matrix, but its shape is {graph.shape}.")
    graph.data = np.nan_to_num(graph.data).clip(0, 1e100)
    return graph.maximum(graph.T)
