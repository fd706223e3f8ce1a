"""Merge a scorecard's fine intervals into bands that a person can read. Post-processing.

A turn in a curve stays only if it stands well clear of the noise, and a step only if it is about as
large as the noise. A monotone column is held to its direction whatever the noise.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy.optimize import isotonic_regression

from evenveil._base import Floats, Ints, Mask
from evenveil.scorecard.card import Axis, Scorecard, Term

SLIGHT = 0.02
"""A term with less of the card's spread is hardly worth reading."""
_UNSEEN = 1e-3  # the share of rows taken to lie in intervals that look empty
_EMPTY = 1.5e-3  # an outer band with less of the rows joins its neighbour
_THIN = 0.03  # and so does one with less than this, if it sags
_MOST_TIED, _FLAT = 0.005, 0.05  # of the rows on one score; a term that spreads less breaks no tie
_NEGLIGIBLE = 1e-5  # in squared log-odds, averaged over the rows
_OF_TERM, _OF_CARD = 1e-4, 4e-6  # and with it, these parts of their variances
_CLEAR_TURN, _CLEAR_STEP = 4.0, 0.6  # in standard errors; a curve has a hundred places to turn at
_VISIBLE = 2.0  # a term that spreads less than so many times its error may be all noise
_EXCESS, _LIKELY_TURN = 1.3, 2.0
"""A curve is jagged if smoothing takes out more than its errors explain, by this over the root of
its intervals. It then keeps its likely turns too."""


def in_bands(
    card: Scorecard, errors: Sequence[Floats], spikes: Sequence[Sequence[int]]
) -> Scorecard:
    """A row of a column's `errors` says how independent sources of error move one bin's points.

    The intervals at its `spikes` keep their own points, and are no part of its curve.

    No cut-off can split rows that have one score. So where the other columns leave many such ties,
    the strongest column keeps its bands narrow.
    """
    terms, ordered = list(card.terms), [p for p, c in enumerate(card.columns) if c.intervals]
    for place in ordered:
        terms[place] = _banded(card, place, errors[place], spikes[place], 1.0)
    if ordered:
        place = max(ordered, key=lambda place: terms[place].spread)
        others = (term for other, term in enumerate(terms[: len(card.columns)]) if other != place)
        tied = math.prod(float(term.shares @ term.shares) for term in others if term.spread > _FLAT)
        if tied * terms[place].shares.max() > _MOST_TIED:
            terms[place] = _banded(card, place, errors[place], spikes[place], _MOST_TIED / tied)
    return Scorecard(card.columns, card.base, tuple(terms))


def _banded(
    card: Scorecard, place: int, errors: Floats, spikes: Sequence[int], widest: float
) -> Term:
    term, column = card.terms[place], card.columns[place]
    weights, curved = (
        term.shares + _UNSEEN / column.intervals,
        np.setdiff1d(range(column.intervals), spikes).astype(np.intp),
    )
    curve, own = np.column_stack([term.points, errors])[curved], weights[curved]

    def means(bands: Ints) -> Floats:
        return np.asarray((np.bincount(bands, own * curve[:, 0]) / np.bincount(bands, own))[bands])

    least = _NEGLIGIBLE + _OF_TERM * term.spread**2 + _OF_CARD * card.spread**2
    removed = curve[:, 0] - means(_bands(curve, own, _CLEAR_TURN, 1.0, 0.0, _NEGLIGIBLE))
    excess = np.mean(_standard_scores(np.column_stack([removed, curve[:, 1:]])) ** 2) - 1
    error = math.sqrt(term.shares @ np.square(errors).sum(axis=1))
    visible = term.spread > max(_VISIBLE * error, SLIGHT * card.spread)
    jagged = visible and excess > _EXCESS / math.sqrt(len(curve))
    bands = _bands(
        curve, own, _LIKELY_TURN if jagged else _CLEAR_TURN, widest, _THIN * (not jagged), least
    )
    points, names = term.points.copy(), -1 - np.arange(len(column))
    points[curved], names[curved] = means(bands), bands
    starts = np.append(True, np.diff(names) != 0)
    levels = (np.cumsum(starts) - 1).astype(np.int32)
    return Term(
        (Axis(place, levels),), points[starts], np.bincount(levels, term.shares).astype(np.float64)
    )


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


def _bands(
    curve: Floats, weights: Floats, clear: float, widest: float, thin: float, least: float
) -> Ints:
    """Join neighbours, the least distinct first, until every turn and then every step is clear.

    A line of `curve` holds an interval's points, and then their errors. A step must also explain
    the variance `least`.
    """
    starts, weighted = np.arange(len(curve)), curve * weights[:, None]
    while len(starts) > 1:
        mass = np.add.reduceat(weights, starts)
        means = np.add.reduceat(weighted, starts) / mass[:, None]
        joined = _sagging(means[:, 0], mass, thin)
        if not joined.any():
            joined = _unclear_turns(means, clear)
        if not joined.any():
            both = mass[1:] + mass[:-1]
            cost = np.diff(means[:, 0]) ** 2 * mass[1:] * mass[:-1] / both
            clarity = _standard_scores(np.diff(means, axis=0)) / _CLEAR_STEP
            clarity = np.minimum(clarity, np.sqrt(cost / least))
            joined = _weakest(np.where((both > widest) & (cost > 1e-20), np.inf, clarity))
        if not joined.any():
            break
        starts = starts[np.append(True, ~joined)]
    return np.searchsorted(starts, np.arange(len(curve)), side="right") - 1


def _sagging(points: Floats, mass: Floats, thin: float) -> Mask:
    """Mark the step to each outer band that is empty, or is thin and sags towards 0.

    A thin tail learns slowly, so that is no turn.
    """
    ends, outer, inner = [0, -1], points[[0, -1]], points[[1, -2]]
    sags = (mass[ends] < thin) & (outer * inner >= 0) & (np.abs(outer) < np.abs(inner))
    joined = np.zeros(len(points) - 1, dtype=bool)
    np.logical_or.at(joined, ends, sags | (mass[ends] < _EMPTY))
    return joined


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
