"""Private naive Bayes."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.special import softmax

from evenveil._base import Floats, settings
from evenveil.models.base import PrivateClassifier, bins_of
from evenveil.models.context import LearnerContext, LearnerState
from evenveil.privacy.discovery.grid import plausible
from evenveil.scorecard.learning.basis import runs


@dataclass(frozen=True)
class Evidence(LearnerState):
    """`tables[field][bin, class]` and `priors[class]` are logarithms of probabilities."""

    priors: Floats
    tables: tuple[Floats, ...]

    def is_valid(self) -> bool:
        shapes = [(len(field.bins), len(self.labels)) for field in self.encoding.fields]
        return self.priors.shape == (len(self.labels),) and shapes == [t.shape for t in self.tables]


@settings
class PrivateNaiveBayes(PrivateClassifier):
    """Naive Bayes on a raw table. Numbers are cut into bands, so they need not be Gaussian.

    Privacy argument. After the encoding and the class sizes, the rows are read through one noisy
    histogram of (band, class) for each column. A row adds 1 to one cell of each.
    """

    _state: Evidence = field(init=False)

    def _learn(self, context: LearnerContext, y: Any) -> Evidence:
        labels, encoding = context.classes(y, self.pos_label), context.encode()
        shares, budget = context.class_shares(labels), context.budget
        classes, fields, tables = len(shares), encoding.fields, []
        if fields:
            noise = budget.deviation(budget.left, len(fields))
            levels = math.sqrt(context.rows / classes / max(noise, 4.0))
            bands, cells = [], []
            for column, bins in zip(fields, bins_of(encoding, context.table), strict=True):
                ordered = column.bins.intervals
                merged = runs(column.shares[:ordered], int(np.clip(levels, 3, 40)))
                first = int(merged.max(initial=-1)) + 1
                bands.append(np.append(merged, first + np.arange(len(column.bins) - ordered)))
                cells.append((bands[-1][bins] * classes + labels, (bands[-1][-1] + 1) * classes))
            noisy = budget.histograms("Count by band and label", budget.left, cells)
            for band, counts in zip(bands, noisy.arrays, strict=True):
                tables.append(_logs(counts.reshape(-1, classes), shares, context.rows, noise)[band])
        return Evidence(**context.done(), priors=np.log(shares), tables=tuple(tables))

    def _scores(self, X: Any) -> Floats:
        bins, state = self._bins(X), self._state
        total = np.tile(state.priors, (bins.shape[1], 1))
        for table, column in zip(state.tables, bins, strict=True):
            total += table[column]
        return total

    def _chances(self, scores: Floats) -> Floats:
        return np.asarray(softmax(scores, axis=1))


def _logs(counts: Floats, shares: Floats, rows: float, noise: float) -> Floats:
    """Smooth in proportion to the classes' sizes, so that an empty band favours none."""
    kept = [plausible(column, rows * share) for column, share in zip(counts.T, shares, strict=True)]
    smoothed = np.column_stack(kept) + (1 + noise) * len(shares) * shares
    return np.asarray(np.log(smoothed / smoothed.sum(axis=0)))
