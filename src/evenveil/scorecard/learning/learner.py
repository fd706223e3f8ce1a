"""Learn a scorecard privately, with nothing to tune.

A first round of descent treats all columns alike. Later rounds give more of each row's limited
influence to the terms that proved useful and, if the budget is rich enough, add the pairs of
columns whose joint effect was missed most.

Privacy argument. The rows are read only by `descend` and by `Budget.worst_pairs`. Bases, the
weights of terms and the final bands are post-processing of what those released.
"""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from evenveil._base.types import Floats, Ints, Progress
from evenveil.privacy.accountant.gaussian import Budget
from evenveil.privacy.discovery.columns import Sketch
from evenveil.privacy.discovery.features import sketch_columns, with_extent
from evenveil.scorecard.card import Scorecard, Term, cells_of
from evenveil.scorecard.learning.bands import in_bands
from evenveil.scorecard.learning.basis import Block, coarse_block, column_block, pair_block
from evenveil.scorecard.learning.descent import CLIP, STEP, Loss, descend, schedule
from evenveil.scorecard.learning.design import Design
from evenveil.scorecard.learning.leverage import leverage, travelled
from evenveil.tables.cells import clean
from evenveil.tables.notation import Notation
from evenveil.tables.schema import Schema
from evenveil.tables.table import Table

# "Signal" is the number of rows over the noise that a share of the budget puts on a count.
_SIGNAL_FOR_PAIRS = 2_500
_SIGNAL_FOR_THREE_ROUNDS = 3_000
_CHOOSING = 0.06
_CANDIDATE_COLUMNS = 24


@dataclass(frozen=True)
class Binned:
    """Private rows as bins, with what has been released about them.

    `count` is their exact number, good only for sizing arrays; `rows` is its released estimate.
    """

    bins: Sequence[Ints]
    count: int
    sketches: Sequence[Sketch]
    rows: float
    positive_share: float

    @property
    def variance(self) -> float:
        """The variance of the label."""
        return self.positive_share * (1 - self.positive_share)


def intervals_affordable(signal: float) -> float:
    """Return how finely to cut a numeric column, given the ratio of rows to noise."""
    return float(np.clip(2.5 * math.sqrt(signal), 16, 160))


def bin_rows(
    budget: Budget,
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
    found = sketch_columns(budget, cells, declared, rows, note)
    intervals = intervals_affordable(rows / budget.sigma(budget.left))
    kept = [(s.finer(intervals), c) for s, c in zip(found, cells, strict=True) if s is not None]
    bins = [sketch.bins.place(column) for sketch, column in kept]
    return Binned(bins, len(table), [sketch for sketch, _ in kept], rows, positive_share)


def learn_scorecard(
    budget: Budget, share: float, data: Binned, loss: Loss, progress: Progress
) -> tuple[Scorecard, tuple[Term, ...]]:
    """Spend `share` of the budget on a scorecard that lowers `loss`. Also return its `leverage`."""
    signal, reserved = data.rows / budget.sigma(share), budget.left - share
    card, blocks = blank_card(data.sketches, data.positive_share, signal)
    rounds = [0.25, 0.45, 1.0] if signal > _SIGNAL_FOR_THREE_ROUNDS else [0.35, 1.0]

    def tick(number: int, done: float) -> None:
        progress(STEP, (number + done) / len(rounds))

    scores, times = card.points(data.bins, data.count), np.zeros(0)
    for number, part in enumerate(rounds):  # each round takes its part of what is left
        emphasis = _emphasis(card, len(blocks))
        weighted = weigh_blocks(blocks, emphasis)
        design = Design(weighted, 0.2, data.bins, data.count)
        spend, ticker = (budget.left - reserved) * part, functools.partial(tick, number)
        pace = schedule(data.rows / budget.sigma(spend), data.rows, design.terms, data.variance)
        times = np.pad(times, (0, len(blocks) - len(times)))
        times += travelled(*pace) * np.array(_scales(blocks, emphasis))
        weights = descend(budget, spend, design, loss, scores, data.rows, data.variance, ticker)
        card = add_points(card, weighted, design.tables(weights))
        scores = scores + design.scores(weights)
        if part < 1 and signal > _SIGNAL_FOR_PAIRS:
            # Clipped as in the descent, the errors cancel out within each single column.
            missed = np.clip(loss.slopes(scores), -CLIP / design.norms, CLIP / design.norms)
            blocks += _choose_pairs(budget, share * _CHOOSING, data, card, missed)
    return in_bands(card), leverage(card, blocks, times.tolist(), data.rows)


def blank_card(
    sketches: Sequence[Sketch], positive_share: float, signal: float
) -> tuple[Scorecard, list[Block]]:
    """Return a scorecard that gives everyone the base rate, and a block for each column."""
    blocks = [column_block(place, sketch, signal) for place, sketch in enumerate(sketches)]
    card = Scorecard(
        tuple(map(with_extent, sketches)),
        math.log(positive_share / (1 - positive_share)),
        tuple(Term(block.axes, np.zeros(len(block.shares)), block.shares) for block in blocks),
    )
    return card, blocks


def _emphasis(card: Scorecard, blocks: int) -> list[float]:
    """Weigh each term by how far it moves the scores, and each new block as a large term."""
    sizes = [term.spread for term in card.terms]
    typical = sum(sizes) / max(len(sizes), 1) + 1e-9
    return [size + 0.25 * typical for size in sizes] + [2 * typical] * (blocks - len(sizes))


def weigh_blocks(blocks: list[Block], weights: Sequence[float]) -> list[Block]:
    """Scale the blocks in proportion to `weights`, so that their energies add up to 1."""
    pairs = zip(blocks, _scales(blocks, weights), strict=True)
    return [replace(block, basis=block.basis * math.sqrt(scale)) for block, scale in pairs]


def _scales(blocks: list[Block], weights: Sequence[float]) -> list[float]:
    total = sum(w * block.energy for block, w in zip(blocks, weights, strict=True))
    floor = 0.5 * max(weights, default=0.0)  # do not blow up columns that hardly vary
    return [w / max(total, floor) for w in weights]


def add_points(card: Scorecard, blocks: Sequence[Block], tables: Sequence[Floats]) -> Scorecard:
    old = [term.points for term in card.terms] + [0.0] * (len(blocks) - len(card.terms))
    terms = tuple(
        Term(block.axes, points + change, block.shares)
        for block, points, change in zip(blocks, old, tables[1:], strict=True)
    )
    return Scorecard(card.columns, card.base + float(tables[0][0]), terms)


def _choose_pairs(
    budget: Budget, share: float, data: Binned, card: Scorecard, missed: Floats
) -> list[Block]:
    """Pick the pairs of columns in whose cells the errors left over cancel out least."""
    signal = data.rows / budget.sigma(share)
    levels = int(np.clip(math.sqrt(signal) / 6, 4, 12))
    useful = sorted(range(len(card.columns)), key=lambda column: -card.terms[column].spread)
    coarse = [
        coarse_block(column, data.sketches[column], levels, signal)
        for column in sorted(useful[:_CANDIDATE_COLUMNS])
    ]
    coarse = [block for block in coarse if block.energy > 0.05]
    taken = {tuple(axis.column for axis in term.axes) for term in card.terms}
    # A pair must beat the errors that fail to cancel by chance, which go with the root of each
    # cell's rows, and the luck of the noisiest of many candidates.
    chance = 0.55 * math.sqrt(data.rows * data.variance)
    roots = [float(np.sqrt(block.shares).sum()) for block in coarse]
    luck = 4 * budget.sigma(share) * math.log(len(coarse) + 1)
    handicaps = {
        (a, b): chance * roots[a] * roots[b] + luck
        for a, b in itertools.combinations(range(len(coarse)), 2)
        if (coarse[a].axes[0].column, coarse[b].axes[0].column) not in taken
    }
    columns = [cells_of(block.axes, data.bins) for block in coarse]
    most = int(np.clip(math.sqrt(signal) / 8, 2, 10))
    name = "Choose pairs of columns"
    picked = budget.worst_pairs(name, share, columns, handicaps, missed, 0.65, most)
    pairs = [pair_block(coarse[a], coarse[b]) for a, b in picked]
    return [replace(pair, basis=pair.basis * math.sqrt(4 / pair.energy)) for pair in pairs]
