"""Merge a scorecard's fine intervals into bands that a person can read. Post-processing."""

import numpy as np

from evenveil._base import Floats, Ints
from evenveil.scorecard.card import Axis, Scorecard, Term

_UNSEEN = 1e-3  # the share of rows taken to lie in intervals that look empty
_NEGLIGIBLE = 1e-5  # in squared log-odds, averaged over the rows


def in_bands(card: Scorecard) -> Scorecard:
    terms = list(card.terms)
    for place, column in enumerate(card.columns):
        term, ordered = terms[place], column.intervals
        if ordered:
            weights = term.shares + _UNSEEN / ordered
            bands = _bands(term.points[:ordered], weights[:ordered])
            levels = np.append(bands, bands[-1] + 1 + np.arange(len(column) - ordered))
            points = np.bincount(levels, weights * term.points) / np.bincount(levels, weights)
            axis = Axis(place, levels.astype(np.int32))
            terms[place] = Term(
                (axis,), points, np.bincount(levels, term.shares).astype(np.float64)
            )
    return Scorecard(card.columns, card.base, tuple(terms))


def _bands(points: Floats, weights: Floats) -> Ints:
    """Join neighbours, cheapest first, while a join adds next to no squared error."""
    bands = np.arange(len(points))
    while bands[-1]:
        mass = np.bincount(bands, weights)
        steps = np.diff(np.bincount(bands, weights * points) / mass)
        cost = steps**2 * mass[1:] * mass[:-1] / (mass[1:] + mass[:-1])
        padded = np.concatenate([[np.inf], cost, [np.inf]])
        joined = (cost < _NEGLIGIBLE) & (cost < padded[:-2]) & (cost <= padded[2:])
        if not joined.any():
            break
        bands = np.append(0, np.cumsum(~joined))[bands]
    return bands
