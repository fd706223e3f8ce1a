"""How far each training row pulled its own score towards its own label.

With little noise, a scorecard fits chance in its labels, and looks better on its own rows than it
will on new ones. Taking that pull off gives each row nearly the score that it would have had if it
had been left out (Rad and Maleki 2020), which is the one to count.

Privacy argument. The leverage of a cell is worked out from released values alone. A row's score is
then moved by an amount that depends on those, on the cells and labels of its own unit, and on
a coin of its own.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from evenveil._base import Floats, Ints
from evenveil.scorecard.card import Scorecard, Term, cells_of
from evenveil.scorecard.learning.basis import Block
from evenveil.scorecard.learning.descent import CLIP, MOMENTUM, StepSchedule, logistic

_AVERAGED = 0.75  # descent returns the mean of the second half of its path
_SURVIVING = 0.95
"""Blocks overlap. This part of the pull is left, on made-up tables."""
_NORMAL = np.linspace(-3, 3, 61)  # where a normal density is summed
_LEAST_CURVATURE = 0.01
_STEP = 0.2  # in log-odds; small enough that rounding a pull to it hardly blurs the scores


def travelled(schedule: StepSchedule) -> float:
    """Return the time for which plain gradient flow would have to run to get as far."""
    return _AVERAGED * schedule.steps * schedule.rate / (1 - MOMENTUM)


def leverage(
    card: Scorecard, blocks: Sequence[Block], times: Sequence[float], rows: float
) -> tuple[Term, ...]:
    """Return, as tables of points, how far a gradient of 1 moves the score of its own row.

    Each block has flowed for one of `times`, and is taken to be independent of the others. A
    row's pull is shared with all of its band in `card`.
    """
    curvature, terms = _curvature(card), []
    for block, time, term in zip(blocks, times, card.terms, strict=True):
        vectors, _, gains = _response(block, time, curvature)
        bands = term.axes[0].levels if len(term.axes) == 1 else np.arange(len(vectors))
        members = (bands == np.arange(bands.max() + 1)[:, None]) * (block.shares + 1e-12)
        merged = (members @ vectors / members.sum(axis=1, keepdims=True))[bands]
        terms.append(Term(block.axes, _SURVIVING * (merged * vectors) @ gains / rows, block.shares))
    return tuple(terms)


def errors_of(
    card: Scorecard,
    blocks: Sequence[Block],
    times: Sequence[float],
    noises: Sequence[float],
    rows: float,
) -> list[Floats]:
    """Return for each block how independent sources of error move the points of its cells.

    They are chance in the labels, and noise of these deviations on each block's mean gradient.
    """
    curvature, found = _curvature(card), []
    for block, time, noise in zip(blocks, times, noises, strict=False):
        vectors, bends, gains = _response(block, time, curvature)
        found.append(vectors * gains * np.sqrt(noise**2 + bends / rows))
    return found


def _response(block: Block, time: float, curvature: float) -> tuple[Floats, Floats, Floats]:
    """Return the cells' vectors along the block's main directions, the loss's curvature along
    each, and how far a steady gradient of 1 moves each."""
    variances, directions = np.linalg.eigh((block.basis.T * block.shares) @ block.basis)
    bends = np.maximum(curvature * variances, 1e-12)
    return block.basis @ directions, bends, -np.expm1(-time * bends) / bends


def left_out(
    points: Floats,
    levers: Iterable[tuple[Floats, Ints]],
    gradients: Floats,
    people: Ints | None,
    coins: Floats | None = None,
) -> Floats:
    """Take each row's own pull off its `points`, and that of its person's rows in the same cell.

    `gradients` are those of the loss that was descended, any penalty for unfairness included: that
    too can fit chance. `levers` holds each term's leverage by cell, and each row's cell. However
    slight, a pull would sort equal scores by label, and a cut-off between them would seem to split
    rows that it cannot. With `coins`, pulls are therefore rounded at random to a coarse step, which
    leaves most at 0.
    """
    gradients, pull = np.clip(-gradients, -CLIP, CLIP), np.zeros(len(points))
    for table, cells in levers:
        own = gradients
        if people is not None:
            shared = np.unique(people.astype(np.int64) * len(table) + cells, return_inverse=True)[1]
            own = np.bincount(shared, gradients).astype(np.float64)[shared]
        pull += table[cells] * own
    return points - (pull if coins is None else _STEP * np.floor(pull / _STEP + coins))


def levers_of(terms: Sequence[Term], bins: Sequence[Ints]) -> Iterator[tuple[Floats, Ints]]:
    return ((term.points, cells_of(term.axes, bins)) for term in terms)


def left_out_points(
    card: Scorecard, terms: Sequence[Term], bins: Sequence[Ints], labels: Ints, people: Ints | None
) -> Floats:
    """Do so under the logistic loss for the training rows of `card`, whose leverage is `terms`."""
    points = card.points(bins, len(labels))
    return left_out(points, levers_of(terms, bins), logistic(points) - labels, people)


def rescaled(terms: tuple[Term, ...], gradient: float) -> tuple[Term, ...]:
    return tuple(replace(term, points=term.points * gradient) for term in terms)


def _curvature(card: Scorecard) -> float:
    """Average the curvature of the clipped loss over the scores that the card gives."""
    chances, density = logistic(card.base + card.spread * _NORMAL), np.exp(-(_NORMAL**2) / 2)
    unclipped = (1 - chances) * (chances < CLIP) + chances * (1 - chances < CLIP)
    return max(
        float(np.average(unclipped * chances * (1 - chances), weights=density)), _LEAST_CURVATURE
    )
