"""Whether the rows of a period are spread over some cells as a model's training rows were.

A test is a weight for each cell, whose mean is compared between the two. The weights mark one cell,
or all cells below an edge, or they are the cells' ranks, which best show a shift of the whole
column (Wilcoxon 1945). They follow from the reference alone, and never from the period.

If both are samples of one population, the two means differ by the sampling error of each, the noise
on each, and a bias. The random parts are independent sums of bounded or Gaussian terms, so
Bernstein's inequality bounds them, with the variance estimated from the one that shows more.
The most that the bias can be is added to that bound. The chance of a false alarm is divided among
the tests (Bonferroni), which needs no independence between them.
"""

import math
from dataclasses import dataclass, replace
from typing import TypedDict

import numpy as np

from evenveil._base import Floats, Ints

_MARKS = (0.01, 0.05, 0.15, 0.3, 0.5, 0.7, 0.85, 0.95, 0.99)  # shares at which edges are kept
_CLIPPING = 0.4  # noises by which clipping at 0 lifts an empty count on average: 1/√(2π)
_RANK_SHIFT, _SHARE_SHIFT = 0.138, 0.25
"""What half a standard deviation does to the mean rank of a normal column, and to an even share."""


class Drift(TypedDict):
    """`ratio` is the largest difference over what chance and noise allow; above 1 it has `drifted`.

    The `values` that tell most had the share `expected` in training, and have `seen` now, where a
    difference up to `allowed` means nothing. If it is `faint`, a large shift could go unseen.
    """

    drifted: bool
    ratio: float
    values: str
    expected: float
    seen: float
    allowed: float
    faint: bool


@dataclass(frozen=True)
class Reference:
    """The estimated `shares` of `rows` training rows in each cell, and how wrong they may be.

    The first cells are in order, and `below` describes what lies under each edge between them.
    `others` describes the rest. `variance` is that of the noise on each cell's rows.

    Where counts were clipped at 0 and brought to a total that has `total_noise`, the cells hold
    `thin` counts, which the clipping biases, and `full` ones, which make up for it. Each has the
    noise `sigma`. A share of the rows up to `crossing` may be on the wrong side of each edge, and
    up to `slack` in any wrong cell.
    """

    shares: Floats
    rows: float
    below: tuple[str, ...]
    others: tuple[str, ...]
    variance: Floats
    design_effect: float = 1.0
    sigma: float = 0.0
    thin: Floats | None = None
    full: Floats | None = None
    total_noise: float = 0.0
    crossing: Floats | None = None
    slack: float = 0.0

    @property
    def ordered(self) -> int:
        return len(self.shares) - len(self.others)

    def coarse(self) -> tuple["Reference", Ints]:
        """Keep a few edges, since each cell of a private period gets noise. Also return the new
        cell of each old one."""
        ordered, reached = self.ordered, np.cumsum(self.shares[: self.ordered])
        if ordered <= len(_MARKS) + 1:
            return self, np.arange(len(self.shares))
        marks, inner = np.array(_MARKS)[:, None] * reached[-1], reached[:-1]
        heavy = np.flatnonzero(self.shares[:ordered] > _MARKS[2] * reached[-1])
        kept = np.concatenate([np.abs(inner - marks).argmin(axis=1), heavy, heavy - 1])
        edges = np.unique(kept.clip(0, ordered - 2))
        starts = np.concatenate([[0], edges + 1, np.arange(ordered, len(self.shares))])

        def merged(part: Floats) -> Floats:
            return np.add.reduceat(part, starts)

        return replace(
            self,
            shares=merged(self.shares),
            below=tuple(self.below[edge] for edge in edges),
            variance=merged(self.variance),
            thin=None if self.thin is None else merged(self.thin),
            full=None if self.full is None else merged(self.full),
            crossing=None if self.crossing is None else self.crossing[edges],
        ), np.searchsorted(starts, np.arange(len(self.shares)), side="right") - 1

    def compare(
        self, counts: Floats, sigma: float, rows: float, design_effect: float, chance: float
    ) -> Drift:
        """Compare a period's `counts`, each with noise `sigma`, which are of about so many `rows`.

        If nothing has changed, it is said to have drifted with at most this `chance`.
        """
        weights, parts = self._tests()
        centred = weights - (weights @ self.shares)[:, None]
        seen = np.maximum(counts, 1e-9) / np.maximum(counts, 1e-9).sum()
        spread = np.maximum(_variance(weights, self.shares.clip(0)), _variance(weights, seen))
        each = np.array([self.design_effect / self.rows, design_effect / rows])
        noise, bias = self._errors(weights)
        variance = spread * each.sum() + noise + np.square(centred * sigma / rows).sum(axis=1)
        logs = np.log(2 / (chance * parts))
        linear = np.abs(centred).max(axis=1) * each.max() * logs / 3
        allowed = bias + linear + np.sqrt(linear**2 + 2 * variance * logs) + 1e-12
        change = centred @ counts / rows
        ratios, names = np.abs(change) / allowed, (*self.below, *self.others)
        most = int(np.argmax(ratios[: len(names)]))
        expected = float(weights[most] @ self.shares)
        ranked = len(ratios) > len(names)
        commonest = (
            len(self.below) + int(np.argmax(self.shares[self.ordered :])) if not ranked else 0
        )
        return {
            "drifted": bool(ratios.max() > 1),
            "ratio": float(ratios.max()),
            "values": names[most],
            "expected": min(max(expected, 0.0), 1.0),
            "seen": min(max(expected + float(change[most]), 0.0), 1.0),
            "allowed": min(float(allowed[most]), 1.0),
            "faint": bool(
                allowed[-1] > _RANK_SHIFT if ranked else allowed[commonest] > _SHARE_SHIFT
            ),
        }

    def _tests(self) -> tuple[Floats, Floats]:
        """Return the weights of each test, the ranks last, and its part of the chance."""
        cells, ordered = np.arange(len(self.shares)), self.ordered
        weights = np.vstack(
            [cells <= np.arange(ordered - 1)[:, None], np.eye(len(cells))[ordered:]]
        )
        parts = np.full(len(weights), 1 / len(weights))
        if ordered < 2:
            return weights, parts
        own = self.shares[:ordered].clip(1e-12)
        ranks = np.append((np.cumsum(own) - own / 2) / own.sum(), np.full(len(self.others), 0.5))
        return np.vstack([weights, ranks]), np.append(parts, 1.0) / 2

    def _errors(self, weights: Floats) -> tuple[Floats, Floats]:
        """Return for each test the variance that noise gives its mean here, and the largest bias.

        Counts that were brought to a total err against each other. So what one gains, the full
        counts lose in equal parts, and weights count from their mean over those.
        """
        mean = centre = weights @ self.shares
        if self.full is not None and self.full.any():
            centre = weights @ self.full / self.full.sum()
        apart = (weights - centre[:, None]) / self.rows
        noise = apart**2 @ self.variance + ((centre - mean) * self.total_noise / self.rows) ** 2
        bias = self.slack * np.ptp(weights, axis=1)
        if self.thin is not None:
            sides = np.maximum(apart.clip(0) @ self.thin, (-apart).clip(0) @ self.thin)
            bias += _CLIPPING * self.sigma * sides
        if self.crossing is not None:
            bias += np.abs(np.diff(weights[:, : self.ordered])) @ self.crossing
        return noise, bias


def _variance(weights: Floats, shares: Floats) -> Floats:
    shares = shares / max(shares.sum(), math.ulp(0))
    return np.asarray(np.maximum(weights**2 @ shares - (weights @ shares) ** 2, 0.0))
