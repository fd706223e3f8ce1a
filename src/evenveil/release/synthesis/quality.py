"""How well a synthetic table stands for the real one, measured privately.

Privacy argument. The synthetic rows and the classifier trained on them are released. A real row
moves each L1 distance between a real and a synthetic table by at most 1, and so each mean of them.
It counts once in the table of right and wrong guesses, and once in that of the subgroups.
"""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from evenveil._base import Ints, Json
from evenveil.privacy import allocation
from evenveil.privacy.accountant.base import Accountant
from evenveil.release.levels import Levelled, cross, cross_counts
from evenveil.release.synthesis.repair import Guesser

_STEP = "Compare with the real rows"
_BAND = math.log(1 / 0.8)


def quality(
    budget: Accountant,
    table: Levelled,
    made: Sequence[Ints],
    target: int | None,
    sensitive: Sequence[int],
) -> Json:
    """Spend what is left."""
    share, favoured = budget.left, [*sensitive, *([] if target is None else [target])]
    return {
        **_fidelity(budget, table, made, allocation.QUALITY_FIDELITY * share),
        "accuracy": None
        if target is None
        else _accuracy(budget, table, made, target, sensitive, allocation.QUALITY_ACCURACY * share),
        "subgroups": _subgroups(budget, table, made, favoured, budget.left) if favoured else [],
    }


def _fidelity(budget: Accountant, table: Levelled, made: Sequence[Ints], share: float) -> Json:
    """Distances are the share of rows that would have to change: total variation."""
    count, scale = len(made), table.rows / len(made[0])

    def distance(*columns: int) -> float:
        real, fake = (cross_counts(codes, table.sizes, columns) for codes in (table.codes, made))
        return float(np.abs(real - scale * fake).sum())

    singles = np.array([distance(column) for column in range(count)])
    pairs = [distance(*pair) for pair in itertools.combinations(range(count), 2)] or singles
    each = budget.perturb(_STEP, allocation.QUALITY_COLUMNS * share, singles, count**0.5, count)
    overall = budget.perturb(
        _STEP,
        (1 - allocation.QUALITY_COLUMNS) * share,
        np.array([singles.mean(), np.mean(pairs)]),
        2**0.5,
        2,
    )
    columns = [
        {"name": column.name, "levels": column.size, **_figure(value, each.sigma, 2 * table.rows)}
        for column, value in zip(table.columns, each.arrays[0], strict=True)
    ]
    single, paired = (_figure(v, overall.sigma, 2 * table.rows) for v in overall.arrays[0])
    return {"columns": columns, "marginal_error": single, "pairwise_error": paired}


def _accuracy(
    budget: Accountant,
    table: Levelled,
    made: Sequence[Ints],
    target: int,
    sensitive: Sequence[int],
    share: float,
) -> Json:
    features = [column for column in range(len(made)) if column not in (target, *sensitive)]
    guesses = (
        Guesser(made, target, features, table.sizes[target]).chances(table.codes).argmax(axis=1)
    )
    noisy = budget.histograms(_STEP, share, [((guesses == table.codes[target]).astype(np.int8), 2)])
    baseline = float(table.counts[target].max() / table.rows)
    return {
        **_figure(noisy.arrays[0][1], noisy.sigma, max(noisy.arrays[0].sum(), 1)),
        "majority": baseline,
    }


def _subgroups(
    budget: Accountant, table: Levelled, made: Sequence[Ints], columns: Sequence[int], share: float
) -> list[Json]:
    """Give each subgroup's log disparity: the log-odds of its share, synthetic less real, judged by
    the 80% rule (Bhanot, Qi, Erickson, Guyon and Bennett 2021)."""
    noisy = budget.histograms(_STEP, share, [cross(table.codes, table.sizes, columns)])
    shape = [table.sizes[column] for column in columns]
    real, fake = (
        noisy.arrays[0].reshape(shape),
        cross_counts(made, table.sizes, columns).reshape(shape),
    )
    views = [(axis,) for axis in range(len(shape))] + [tuple(range(len(shape)))] * (len(shape) > 1)
    found = []
    for kept in views:
        others = tuple(axis for axis in range(len(shape)) if axis not in kept)
        counts, shares = real.sum(axis=others), fake.sum(axis=others) / len(made[0])
        levels = [table.columns[columns[axis]] for axis in kept]
        labels = [column.labels for column in levels]
        for cell in np.ndindex(counts.shape):
            truth = _figure(
                counts[cell], noisy.sigma * (real.size / counts.size) ** 0.5, table.rows
            )
            value, high, low = (_logit(shares[cell]) - _logit(part) for part in truth.values())
            verdict = (
                "pass"
                if max(-low, high) <= _BAND
                else "fail"
                if max(low, -high) > _BAND
                else "inconclusive"
            )
            found.append(
                {
                    "columns": [column.name for column in levels],
                    "group": [names[place] for names, place in zip(labels, cell, strict=True)],
                    "real_share": truth,
                    "synthetic_share": float(shares[cell]),
                    "log_disparity": {"value": value, "low": low, "high": high, "verdict": verdict},
                }
            )
    return found


def _logit(share: float) -> float:
    return math.log((share + 1e-6) / (1 - share + 1e-6))


def _figure(count: float, sigma: float, whole: float) -> Json:
    ends = np.clip((count + np.array([0, -1.96, 1.96]) * sigma) / whole, 0, 1)
    return dict(zip(("value", "low", "high"), ends.tolist(), strict=True))
