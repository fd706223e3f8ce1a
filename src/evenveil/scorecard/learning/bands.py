"""Merge a scorecard's fine intervals into bands that a person can read. Post-processing.

A turn in a curve stays only if it stands well clear of the noise, and a step only if it is about as
large as the noise. A monotone column is held to its direction whatever the noise.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy.optimize import isotonic_regression

from evenveil._base import Floats, Ints, Mask
from evenveil.scorecard.card import Axis, Scorecard, Term

_UNSEEN = 1e-3  # the share of rows taken to lie in intervals that look empty
_EMPTY = 1e-3  # an outer band with less of the rows joins its neighbour
_NEGLIGIBLE = 1e-5  # in squared log-odds, averaged over the rows
_CLEAR_TURN, _CLEAR_STEP = 3.2, 0.6  # in standard errors; empirical
_JAGGED, _LIKELY_TURN = 3, 1.8  # a curve with so many clear turns is granted likely ones too


def in_bands(card: Scorecard, errors: Sequence[Floats]) -> Scorecard:
    """A row of a column's `errors` says how independent sources of error move one bin's points."""
    terms = list(card.terms)
    for place, column in enumerate(card.columns):
        term, ordered = terms[place], column.intervals
        if ordered:
            weights = term.shares + _UNSEEN / ordered
            own = term.points[:ordered], weights[:ordered], errors[place][:ordered]
            bands = _bands(*own, term.shares[:ordered], _CLEAR_TURN)
            means = np.bincount(bands, own[0] * own[1]) / np.bincount(bands, own[1])
            if np.count_nonzero(np.diff(np.diff(means) > 0)) >= _JAGGED:
                bands = _bands(*own, term.shares[:ordered], _LIKELY_TURN)
            levels = np.append(bands, bands[-1] + 1 + np.arange(len(column) - ordered))
            points = np.bincount(levels, weights * term.points) / np.bincount(levels, weights)
            shares = np.bincount(levels, term.shares).astype(np.float64)
            terms[place] = Term((Axis(place, levels.astype(np.int32)),), points, shares)
    return Scorecard(card.columns, card.base, tuple(terms))


def shrunk(card: Scorecard, errors: Sequence[Floats]) -> Scorecard:
    """Keep of each term the part of its variance that is not error (James and Stein 1961)."""
    terms = []
    for term, own in zip(card.terms, errors, strict=True):
        error = float(term.shares @ np.square(own).sum(axis=1))
        terms.append(
            replace(term, points=term.points * max(1 - error / (term.spread**2 + 1e-300), 0.0))
        )
    return replace(card, terms=tuple(terms))


def monotone(card: Scorecard, rising: Mapping[int, bool]) -> Scorecard:
    """Give the columns at these places the nearest points that only rise, or only fall."""
    terms = list(card.terms)
    for place, upwards in rising.items():
        term = terms[place]
        ordered = int(term.axes[0].levels[card.columns[place].intervals - 1]) + 1
        weights, points = term.shares[:ordered] + _UNSEEN / ordered, term.points.copy()
        points[:ordered] = isotonic_regression(
            points[:ordered], weights=weights, increasing=upwards
        ).x
        terms[place] = replace(term, points=points)
    return replace(card, terms=tuple(terms))


def _bands(points: Floats, weights: Floats, errors: Floats, shares: Floats, clear: float) -> Ints:
    """Join neighbours, the least distinct first, until every turn and then every step is clear."""
    starts = np.arange(len(points))
    weighted = np.column_stack([points, errors]) * weights[:, None]
    while len(starts) > 1:
        mass = np.add.reduceat(weights, starts)
        means = np.add.reduceat(weighted, starts) / mass[:, None]
        joined = _unclear_turns(means, clear)
        if not joined.any():
            cost = np.diff(means[:, 0]) ** 2 * mass[1:] * mass[:-1] / (mass[1:] + mass[:-1])
            clarity = _standard_scores(np.diff(means, axis=0)) / _CLEAR_STEP
            joined = _weakest(np.minimum(clarity, np.sqrt(cost / _NEGLIGIBLE)))
            joined[[0, -1]] |= np.add.reduceat(shares, starts)[[0, -1]] < _EMPTY
        if not joined.any():
            break
        starts = starts[np.append(True, ~joined)]
    return np.searchsorted(starts, np.arange(len(points)), side="right") - 1


def _unclear_turns(means: Floats, clear: float) -> Mask:
    """Mark the steps of those runs in one direction that noise could explain."""
    rises = np.diff(means[:, 0]) > 0
    ends = np.concatenate([[0], np.flatnonzero(np.diff(rises)) + 1, [len(rises)]])
    clarity = _standard_scores(np.diff(means[ends], axis=0)) / clear
    return np.repeat(_weakest(clarity) & (len(clarity) > 1), np.diff(ends))


def _standard_scores(changes: Floats) -> Floats:
    return np.asarray(np.abs(changes[:, 0]) / (np.linalg.norm(changes[:, 1:], axis=1) + 1e-12))


def _weakest(clarity: Floats) -> Mask:
    """Mark what is under 1, and less than both of its neighbours."""
    padded = np.concatenate([[np.inf], clarity, [np.inf]])
    return np.asarray((clarity < 1) & (clarity < padded[:-2]) & (clarity <= padded[2:]))
