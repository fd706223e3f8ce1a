"""The secret side of a model: whole-number weights that cannot overflow their `Shape`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evenveil._base import Floats, InputError
from evenveil.encrypted.audit.form import ENTRY_BITS, MAX_UNITS, MAX_WIDTH, TICKETS, Shape, Tables
from evenveil.scorecard.card import Scorecard

Whole = NDArray[Any]
"""Python integers, which have no limit."""
_SAFE = 0.99  # leaves room for rounding


@dataclass(frozen=True)
class Circuit:
    """A row is approved if the last layer gives at least its threshold.

    That is `rule[group, 0]`. For each step k of s, it rises by `rule[group, 1 + s + k]` if the
    row's ticket is above `rule[group, 1 + k]`.
    """

    shape: Shape
    layers: tuple[Whole, ...]
    rule: Whole


def of_scorecard(
    card: Scorecard, edges: Floats, approval: Floats, strict: bool = False
) -> tuple[Tables, Circuit]:
    """`approval[group, bin]` is the chance between `edges`, each of which starts its bin.

    If `strict`, an edge ends the bin before it instead.
    """
    singles, pairs = card.terms[: len(card.columns)], card.terms[len(card.columns) :]
    tables = Tables(card.columns, tuple(term.axes for term in pairs))
    chances = np.rint(approval * TICKETS)
    if np.any(np.diff(chances) < 0) or np.any(chances / TICKETS != approval):
        raise InputError("The chances of this model's rule must be millionths that never fall.")
    levels = [np.unique(row[(row > 0) & (row < TICKETS)]) for row in chances]
    steps = max(map(len, levels))
    shape = _shape(tables.width, len(approval), False, (), steps)

    reach = 1 + abs(card.base) + sum(np.abs(term.points).max() for term in card.terms)
    unit = _SAFE * 2.0 ** (shape.bits[0] - 2) / reach
    starts = np.clip([-reach, *edges, reach], -reach, reach)
    # Rounding moves a total by less than this, so a score that equals an edge falls on its side.
    tie = (len(card.terms) // 2 + 2) * (1 if strict else -1)
    rule = []
    for row, own in zip(chances, levels, strict=True):
        padded = np.append(own, [TICKETS] * (steps + 1 - len(own)))
        cuts = _whole(starts[np.searchsorted(row, padded)] * unit)
        rule.append([cuts[0] + tie, *_whole(padded[:-1]), *np.diff(cuts)])
    points = [term.points[term.axes[0].levels] for term in singles]
    points += [*(term.points for term in pairs), np.full(len(approval), card.base)]
    weights = _whole(np.concatenate(points)[:, None] * unit)
    return tables, Circuit(shape, (weights,), np.array(rule, dtype=object))


def of_network(layers: Sequence[Floats], n_groups: int, strict: bool) -> Circuit:
    """Each of `layers` ends with a row of biases for each group. Between two of them is a ReLU.

    A result above 0 approves and, unless `strict`, so does 0.
    """
    hidden = tuple(layer.shape[1] for layer in layers[:-1])
    shape = _shape(len(layers[0]) - n_groups, n_groups, True, hidden, 0)
    scaled, scale, largest = [], 1.0, 2.0**ENTRY_BITS
    for layer, bits in zip(layers, shape.bits, strict=True):
        weights, biases = layer[:-n_groups], layer[-n_groups:] * scale
        reach = largest * np.abs(weights).sum(axis=0) + 2.0**ENTRY_BITS * np.abs(biases).max(axis=0)
        largest = 2.0 ** (bits - 1)
        gain = _SAFE * largest / (reach.max() or largest)
        scaled.append(_whole(np.vstack([weights, biases]) * gain))
        scale *= gain
    return Circuit(shape, tuple(scaled), _whole(np.full((n_groups, 1), strict)))


def _shape(width: int, n_groups: int, real: bool, hidden: tuple[int, ...], steps: int) -> Shape:
    try:
        return Shape(width, n_groups, real, hidden, steps)
    except ValueError:
        raise InputError(
            f"The model is too large for three-party computation. The limits are {MAX_WIDTH:,} "
            f"inputs, and {MAX_UNITS} hidden units in 3 layers. Use the counting protocol."
        ) from None


def _whole(values: Any) -> Whole:
    return np.asarray(np.frompyfunc(round, 1, 1)(np.asarray(values, dtype=np.float64)))
