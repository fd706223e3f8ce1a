"""The distribution that agrees best with some noisy marginals, and rows drawn from it."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import logsumexp, softmax

from evenveil._base import Floats, Ints, require
from evenveil.release.levels import cross

Clique = tuple[int, ...]
"""Columns, in rising order."""


@dataclass(frozen=True)
class Marginal:
    clique: Clique
    counts: Floats
    sigma: float


def elimination(sizes: Sequence[int], cliques: Sequence[Clique]) -> tuple[list[int], float]:
    """Return an order in which to sum out the columns, and the cells that all its tables hold."""
    near = {column: {column} for column in range(len(sizes))}
    for clique in cliques:
        for column in clique:
            near[column].update(clique)
    order, cells = [], 0.0
    while near:
        size, column = min((np.prod([sizes[c] for c in near[k]], dtype=float), k) for k in near)
        joined = near.pop(column) - {column}
        for other in joined:
            near[other] = (near[other] | joined) - {column}
        order.append(column)
        cells += size
    return order, cells


class Graphical:
    """A graphical model, estimated by `mbi` (McKenna, Sheldon and Miklau 2019)."""

    def __init__(self, sizes: Sequence[int], rows: float) -> None:
        require("mbi", "synth")
        self._sizes, self._rows = list(sizes), rows
        self._model: Any = None
        self._factors: list[tuple[Clique, Floats]] = []

    def fit(self, marginals: Sequence[Marginal], steps: int) -> None:
        import jax

        with jax.enable_x64(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "JAX")
            import mbi

            domain = mbi.Domain([str(c) for c in range(len(self._sizes))], self._sizes)
            seen = [
                mbi.LinearMeasurement(m.counts, tuple(map(str, m.clique)), m.sigma)
                for m in marginals
            ]
            self._model = mbi.estimation.MirrorDescent().estimate(
                domain, seen, self._rows, iters=steps, warm_start=self._model
            )
            self._factors = []
            for clique in self._model.potentials.cliques:
                factor = self._model.potentials[clique]
                columns = [int(name) for name in factor.domain.attributes]
                table = np.asarray(factor.values).transpose(np.argsort(columns))
                self._factors.append((tuple(sorted(columns)), table))

    def sample(self, rows: int, random: np.random.Generator) -> list[Ints]:
        """Sum the columns out one by one, then draw them in the reverse order.

        Rows that agree so far share out the next column's levels evenly, not independently.
        """
        factors, conditionals = self._factors, []
        for column in elimination(self._sizes, [clique for clique, _ in factors])[0]:
            touching = [factor for factor in factors if column in factor[0]]
            scope = sorted({column}.union(*(clique for clique, _ in touching)))
            table = np.zeros([self._sizes[c] for c in scope])
            for clique, logs in touching:
                table += logs.reshape([self._sizes[c] if c in clique else 1 for c in scope])
            given = tuple(c for c in scope if c != column)
            table = np.moveaxis(table, scope.index(column), -1)
            factors = [f for f in factors if column not in f[0]] + [
                (given, logsumexp(table, axis=-1))
            ]
            conditionals.append(
                (column, given, softmax(table, axis=-1).reshape(-1, table.shape[-1]))
            )

        codes: list[Ints] = [np.zeros(rows, dtype=np.int64)] * len(self._sizes)
        for column, given, chances in reversed(conditionals):
            cells, count = cross(codes, self._sizes, given)
            order, held = (
                np.lexsort((random.random(rows), cells)),
                np.bincount(cells, minlength=count),
            )
            ranks = np.empty(rows)
            ranks[order] = np.arange(rows) - (np.cumsum(held) - held)[cells[order]]
            spots = cells + (ranks + random.random(count)[cells]) / held[cells]
            ends = (chances.cumsum(axis=1).clip(0, 1) + np.arange(count)[:, None]).ravel()
            width = chances.shape[1]
            codes[column] = (np.searchsorted(ends, spots, "right") - cells * width).clip(
                0, width - 1
            )
        return codes
