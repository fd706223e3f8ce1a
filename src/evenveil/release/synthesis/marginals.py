"""Measure the cross tables that the model gets most wrong, and fit it again.

This follows AIM (McKenna, Mullins, Sheldon and Miklau 2022), but picks several tables a round.

Privacy argument. A candidate scores its weight times the L1 distance between the rows' table and
the released model's, less a public allowance for noise. A row moves that by at most the weight, so
the swing is twice the largest weight. Chosen tables are histograms, in each of which a row counts
once. Which candidates exist depends on released values alone.
"""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from evenveil._base import Ints, Progress
from evenveil.privacy import allocation
from evenveil.privacy.accountant.base import Accountant
from evenveil.release.levels import Levelled, cross, cross_counts
from evenveil.release.synthesis.graphical import Clique, Graphical, Marginal, elimination

MAX_CELLS = 100_000
_MEASURE = "Count the chosen cross tables"


def from_marginals(
    budget: Accountant,
    table: Levelled,
    target: int | None,
    sensitive: Sequence[int],
    share: float,
    rows: int,
    random: np.random.Generator,
    progress: Progress,
) -> list[Ints]:
    """Spend `share`, and return each column's levels for `rows` made-up rows."""
    sizes, model = table.sizes, Graphical(table.sizes, table.rows)
    seen = [
        Marginal((column,), counts, float(np.median(sigmas)))
        for column, (counts, sigmas) in enumerate(zip(table.counts, table.sigmas, strict=True))
    ]

    def measure(cliques: Sequence[Clique], part: float) -> None:
        if cliques:
            noisy = budget.histograms(
                _MEASURE, part, [cross(table.codes, sizes, c) for c in cliques]
            )
            seen.extend(
                Marginal(c, n, noisy.sigma) for c, n in zip(cliques, noisy.arrays, strict=True)
            )

    favoured = tuple(sorted([*sensitive, *([] if target is None else [target])]))
    free = [column for column, size in enumerate(sizes) if size > 1]
    left = budget.left - share
    measure([favoured] * (len(favoured) > 1), allocation.FAVOURED_MARGINAL * share)
    if target is not None:
        measure(
            [_clique(target, c) for c in free if c not in favoured],
            allocation.TARGET_MARGINALS * share,
        )
    share = budget.left - left

    weights = _candidates(free, target, sensitive, random)
    exact = {clique: cross_counts(table.codes, sizes, clique) for clique in weights}
    picks = int(np.clip(0.7 * len(free), 1, 16))
    for done, part in enumerate(allocation.MARGINAL_ROUNDS):
        choosing = allocation.MARGINAL_CHOICE * part * share
        progress("Fit the model", done / (len(allocation.MARGINAL_ROUNDS) + 1))
        model.fit(seen, 300)
        made = model.sample(size := int(np.clip(2 * table.rows, 20_000, 100_000)), random)
        noise = 0.8 * budget.deviation(part * share - choosing, picks)
        scores = {
            clique: weights[clique]
            * (
                np.abs(counts - cross_counts(made, sizes, clique) * table.rows / size).sum()
                - noise * counts.size
            )
            for clique, counts in exact.items()
        }
        chosen = _chosen(budget, scores, sizes, [m.clique for m in seen], picks, choosing)
        measure(chosen, part * share - choosing)
    progress(
        "Fit the model", len(allocation.MARGINAL_ROUNDS) / (len(allocation.MARGINAL_ROUNDS) + 1)
    )
    model.fit(seen, 1_000)
    return model.sample(rows, random)


def _clique(*columns: int) -> Clique:
    return tuple(sorted(set(columns)))


def _candidates(
    free: Sequence[int], target: int | None, sensitive: Sequence[int], random: np.random.Generator
) -> dict[Clique, float]:
    """All pairs, and each with the target, up to a few thousand. Weights are at most 1."""
    pairs = list(itertools.combinations(free, 2))
    cliques = {*pairs, *(_clique(*pair, target) for pair in pairs if target is not None)}
    weights = {
        c: 0.5 + 0.25 * (target in c) + 0.25 * any(s in c for s in sensitive)
        for c in sorted(cliques)
    }
    ranks = {clique: random.random() - 4 * weight for clique, weight in weights.items()}
    return {clique: weights[clique] for clique in sorted(ranks, key=ranks.__getitem__)[:3_000]}


def _chosen(
    budget: Accountant,
    scores: dict[Clique, float],
    sizes: Sequence[int],
    known: list[Clique],
    picks: int,
    share: float,
) -> list[Clique]:
    """Pick one after another. A pick rules out those that share its columns, whose errors it will
    mostly mend, and one that would make the model too large is passed over."""
    chosen, limit = list[Clique](), MAX_CELLS + elimination(sizes, known)[1]
    scores = {
        c: score for c, score in scores.items() if math.prod(sizes[k] for k in c) < limit / 10
    }
    for _ in range(picks):
        if not scores:
            break
        place = budget.exponential_mechanism(
            "Choose cross tables", share / picks, np.array(list(scores.values())), 2.0
        )
        del scores[pick := list(scores)[place]]
        if elimination(sizes, [*known, *chosen, pick])[1] <= limit:
            chosen.append(pick)
            scores = {
                c: s for c, s in scores.items() if not (set(c) <= set(pick) or set(pick) <= set(c))
            }
    return chosen
