"""Learn a scorecard privately, with nothing to tune.

A first round of descent treats all columns alike. Later rounds give more of each row's limited
influence to the terms that proved useful and, if the budget is rich enough, add the pairs of
columns whose joint effect was missed most.

Privacy argument. The rows are read only by `descend` and by `GaussianAccountant.worst_pairs`.
Bases, the weights of terms and the final bands are post-processing of what those released.
"""

import functools
import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from evenveil._base import Floats, Ints, Progress
from evenveil.privacy import allocation
from evenveil.privacy.accountant.gaussian import GaussianAccountant
from evenveil.privacy.discovery.columns import ColumnHistogram
from evenveil.privacy.discovery.features import column_histograms, with_extent
from evenveil.privacy.discovery.spikes import discover_spikes, with_spikes
from evenveil.scorecard.card import Scorecard, Term, cells_of
from evenveil.scorecard.learning.bands import in_bands, monotone, shrunk
from evenveil.scorecard.learning.basis import Block, coarse_block, column_block, pair_block
from evenveil.scorecard.learning.descent import CLIP, STEP, Loss, descend, step_schedule
from evenveil.scorecard.learning.design import Design
from evenveil.scorecard.learning.leverage import errors_of, leverage, travelled
from evenveil.tables.cells import clean
from evenveil.tables.notation import Notation
from evenveil.tables.schema import Schema
from evenveil.tables.table import Table

# "Signal" is the number of rows over the noise that a share of the budget puts on a count.
# All of these are empirical, and benchmarks/training_accuracy.py shows their effect.
INTERCEPT = 0.2  # its entry in a row's vector, which is about 1 long
_RAREST = 0.01  # a noisy share of positive rows is kept this far from 0 and 1
_INTERVALS_PER_ROOT_SIGNAL, _INTERVALS = 2.5, (16, 160)
_SIGNAL_FOR_PAIRS = 2_500
_SIGNAL_FOR_THREE_ROUNDS = 3_000
_FIRST_DISTANCE, _PER_VARIANCE, _LEAST_DISTANCE = 650, 600, 400
"""The farthest that a round goes. After the first, it follows the variance of the scores so far:
where there is little to find, going far only fits noise."""
AMPLE_SIGNAL = 8_000  # from here, those limits grow with the signal
_IDLE_TERM, _NEW_TERM = 0.25, 2  # the emphasis that every term has, and a new one, in typical terms
_LARGEST_SCALE = 2  # of the most emphasised block, so that columns which hardly vary do not blow up
_CANDIDATE_COLUMNS, _LEAST_ENERGY = 24, 0.05  # which columns may pair
_ROOT_SIGNAL_PER_LEVEL, _LEVELS = 6, (4, 12)  # of each column of a pair
_ROOT_SIGNAL_PER_PAIR, _PAIRS = 8, (2, 10)  # to add after a round
_CHANCE_ERROR, _LUCK = 0.55, 4  # a pair's handicap for sampling error, and for the noise
_PAIR_CLIP, _PAIR_ENERGY = 0.65, 4  # on a row's error when pairs are chosen; of a new pair's basis


@dataclass(frozen=True)
class Binned:
    """Private rows as bins, with what has been released about them.

    `count` is their exact number, good only for sizing arrays; `rows` is its released estimate.
    `rising` has the direction of each monotone column, by its place.
    """

    bins: Sequence[Ints]
    count: int
    histograms: Sequence[ColumnHistogram]
    rows: float
    positive_share: float
    rising: Mapping[int, bool] = field(default_factory=dict)

    @property
    def variance(self) -> float:
        """The variance of the label."""
        return self.positive_share * (1 - self.positive_share)


def bounded_rate(rate: float) -> float:
    return float(np.clip(rate, _RAREST, 1 - _RAREST))


def intervals_affordable(signal: float) -> float:
    """Return how finely to cut a numeric column, given the ratio of rows to noise."""
    return float(np.clip(_INTERVALS_PER_ROOT_SIGNAL * math.sqrt(signal), *_INTERVALS))


def bin_rows(
    budget: GaussianAccountant,
    table: Table,
    features: Sequence[str],
    schema: Schema,
    notation: Notation,
    rows: float,
    positive_share: float,
    note: Callable[[str], None],
) -> Binned:
    """Discover the `features`, and cut them as finely as the rest of the budget affords."""
    cells = [clean(table[name], notation) for name in features]
    declared = [replace(schema.column(name), name=name) for name in features]
    found = column_histograms(budget, cells, declared, rows, note, 1.0, allocation.DELTA_SCORECARD)
    cells = [column for column, histogram in zip(cells, found, strict=True) if histogram]
    coarse = [histogram for histogram in found if histogram]
    spikes = discover_spikes(budget, cells, coarse, rows)
    intervals = intervals_affordable(rows / budget.sigma(budget.left))
    fine = [with_spikes(*pair, intervals) for pair in zip(coarse, spikes, strict=True)]
    bins = [histogram.bins.place(column) for histogram, column in zip(fine, cells, strict=True)]
    return Binned(bins, len(table), fine, rows, positive_share)


@dataclass
class Path:
    """For each block: the `times` that it has flowed for, and the `variances` that noise would have
    added to its weights over those, were the loss flat."""

    times: Floats = field(default_factory=lambda: np.zeros(0))
    variances: Floats = field(default_factory=lambda: np.zeros(0))

    def add(self, scales: Sequence[float], time: float, noise: float) -> None:
        """Record a descent of blocks at these `scales`, with this noise on its mean gradient."""
        more = (0, len(scales) - len(self.times))
        self.times = np.pad(self.times, more) + time * np.array(scales)
        self.variances = np.pad(self.variances, more) + np.array(scales) * (time * noise) ** 2

    def errors(self, card: Scorecard, blocks: Sequence[Block], rows: float) -> list[Floats]:
        noises = np.sqrt(self.variances) / np.maximum(self.times, 1e-300)
        return errors_of(card, blocks, self.times.tolist(), noises.tolist(), rows)

    def banded(self, card: Scorecard, blocks: Sequence[Block], rows: float) -> Scorecard:
        return in_bands(card, self.errors(card, blocks, rows), [block.spikes for block in blocks])


def learn_scorecard(
    budget: GaussianAccountant, share: float, data: Binned, loss: Loss, progress: Progress
) -> tuple[Scorecard, tuple[Term, ...]]:
    """Spend `share` of the budget on a scorecard that lowers `loss`. Also return its `leverage`."""
    signal, reserved = data.rows / budget.sigma(share), budget.left - share
    card, blocks = blank_card(data.histograms, data.positive_share, signal)
    rounds = allocation.ROUNDS if signal > _SIGNAL_FOR_THREE_ROUNDS else allocation.SHORT_ROUNDS

    def tick(number: int, done: float) -> None:
        progress(STEP, (number + done) / len(rounds))

    scores, path = card.points(data.bins, data.count), Path()
    for number, part in enumerate(rounds):  # each round takes its part of what is left
        emphasis = emphasis_of([term.spread for term in card.terms], len(blocks))
        weighted = weigh_blocks(blocks, emphasis)
        design = Design(weighted, INTERCEPT, data.bins, data.count)
        spend, ticker = (budget.left - reserved) * part, functools.partial(tick, number)
        own = data.rows / budget.sigma(spend)
        farthest: float = _FIRST_DISTANCE
        if number:
            found = shrunk(card, path.errors(card, blocks, data.rows)).spread
            farthest = max(_PER_VARIANCE * found**2, _LEAST_DISTANCE)
        farthest *= max(own / AMPLE_SIGNAL, 1.0)
        schedule = step_schedule(own, data.rows, design.terms, data.variance, farthest=farthest)
        path.add(scales_of(blocks, emphasis), travelled(schedule), CLIP / own)
        weights = descend(
            budget, spend, design, loss, scores, data.rows, data.variance, ticker, farthest=farthest
        )
        card = add_points(card, weighted, design.tables(weights))
        scores = scores + design.scores(weights)
        if data.rising:
            card = monotone(card, data.rising)
            scores = card.points(data.bins, data.count)
        if part < 1 and signal > _SIGNAL_FOR_PAIRS:
            # Clipped as in the descent, the errors cancel out within each single column.
            missed = np.clip(loss.gradients(scores), -CLIP / design.norms, CLIP / design.norms)
            blocks += _choose_pairs(budget, share * allocation.PAIRS, data, card, missed)
    card = monotone(path.banded(card, blocks, data.rows), data.rising)
    return card, leverage(card, blocks, path.times.tolist(), data.rows)


def blank_card(
    histograms: Sequence[ColumnHistogram], positive_share: float, signal: float
) -> tuple[Scorecard, list[Block]]:
    """Return a scorecard that gives everyone the base rate, and a block for each column."""
    blocks = [column_block(place, histogram, signal) for place, histogram in enumerate(histograms)]
    card = Scorecard(
        tuple(map(with_extent, histograms)),
        math.log(positive_share / (1 - positive_share)),
        tuple(Term(block.axes, np.zeros(len(block.shares)), block.shares) for block in blocks),
    )
    return card, blocks


def emphasis_of(sizes: Sequence[float], blocks: int) -> list[float]:
    """Weigh each term by how far it moves the scores, and each new block as a large term."""
    typical = sum(sizes) / max(len(sizes), 1) + 1e-9
    return [size + _IDLE_TERM * typical for size in sizes] + [_NEW_TERM * typical] * (
        blocks - len(sizes)
    )


def weigh_blocks(blocks: list[Block], weights: Sequence[float]) -> list[Block]:
    """Scale the blocks in proportion to `weights`, so that their energies add up to 1."""
    pairs = zip(blocks, scales_of(blocks, weights), strict=True)
    return [replace(block, basis=block.basis * math.sqrt(scale)) for block, scale in pairs]


def scales_of(blocks: list[Block], weights: Sequence[float]) -> list[float]:
    total = sum(w * block.energy for block, w in zip(blocks, weights, strict=True))
    floor = max(weights, default=0.0) / _LARGEST_SCALE
    return [w / max(total, floor) for w in weights]


def add_points(card: Scorecard, blocks: Sequence[Block], tables: Sequence[Floats]) -> Scorecard:
    old = [term.points for term in card.terms] + [0.0] * (len(blocks) - len(card.terms))
    terms = tuple(
        Term(block.axes, points + change, block.shares)
        for block, points, change in zip(blocks, old, tables[1:], strict=True)
    )
    return Scorecard(card.columns, card.base + float(tables[0][0]), terms)


def _choose_pairs(
    budget: GaussianAccountant, share: float, data: Binned, card: Scorecard, missed: Floats
) -> list[Block]:
    """Pick the pairs of columns in whose cells the errors left over cancel out least."""
    signal = data.rows / budget.sigma(share)
    levels = int(np.clip(math.sqrt(signal) / _ROOT_SIGNAL_PER_LEVEL, *_LEVELS))
    free = set(range(len(card.columns))) - set(data.rising)  # a pair could undo a monotone column
    useful = sorted(sorted(free), key=lambda column: -card.terms[column].spread)
    coarse = [
        coarse_block(column, data.histograms[column], levels, signal)
        for column in sorted(useful[:_CANDIDATE_COLUMNS])
    ]
    coarse = [block for block in coarse if block.energy > _LEAST_ENERGY]
    taken = {tuple(axis.column for axis in term.axes) for term in card.terms}
    # A pair must beat the errors that fail to cancel by chance, which go with the root of each
    # cell's rows, and the luck of the noisiest of many candidates.
    chance = _CHANCE_ERROR * math.sqrt(data.rows * data.variance)
    roots = [float(np.sqrt(block.shares).sum()) for block in coarse]
    luck = _LUCK * budget.sigma(share) * math.log(len(coarse) + 1)
    handicaps = {
        (a, b): chance * roots[a] * roots[b] + luck
        for a, b in itertools.combinations(range(len(coarse)), 2)
        if (coarse[a].axes[0].column, coarse[b].axes[0].column) not in taken
    }
    columns = [cells_of(block.axes, data.bins) for block in coarse]
    most = int(np.clip(math.sqrt(signal) / _ROOT_SIGNAL_PER_PAIR, *_PAIRS))
    name = "Choose pairs of columns"
    picked = budget.worst_pairs(name, share, columns, handicaps, missed, _PAIR_CLIP, most)
    pairs = [pair_block(coarse[a], coarse[b]) for a, b in picked]
    return [
        replace(pair, basis=pair.basis * math.sqrt(_PAIR_ENERGY / pair.energy)) for pair in pairs
    ]
