"""A fair rule for more than two classes.

A row's cell is its likeliest class, its second, and how close the two are. One linear programme
gives each group and cell a chance of each class.

Privacy argument. The cells are public, and a row adds 1 to one count of (group, label, cell).
"""

import math

import numpy as np
from scipy import sparse

from evenveil._base import Floats, InputError, Ints
from evenveil.mitigation.core.context import MitigationContext
from evenveil.mitigation.core.parity import best_mix
from evenveil.mitigation.postprocessing.scored import COUNTING, Scored

MAX_CHOICES = 200_000


def cells_of(scores: Floats, edges: Floats) -> Ints:
    classes, rows = scores.shape[1], np.arange(len(scores))
    first, second = np.argsort(-scores, axis=1, kind="stable")[:, :2].T
    best, next_best = scores[rows, first], scores[rows, second]
    lead = (best - next_best) / np.maximum(best + next_best, 1e-300)
    pair = first * (classes - 1) + second - (second > first)
    return np.asarray(pair * (len(edges) + 1) + np.searchsorted(edges, lead, side="right"))


def solve(
    context: MitigationContext, scored: Scored, notion: str | None, max_gap: float | None
) -> tuple[Floats, Floats]:
    """Return the edges of the lead, and `approval[group, cell, class]`."""
    classes, n_groups, budget = len(context.names), math.prod(context.shape), context.budget
    pairs = classes * (classes - 1)
    if n_groups * pairs * classes > MAX_CHOICES:
        raise InputError("There are too many groups for so many classes. Merge some.")
    noise = budget.sigma(budget.left) if budget else 0.0
    plenty = context.rows / (max(len(context.known), 1) * pairs * (40 + 25 * noise))
    bins = int(np.clip(min(plenty, MAX_CHOICES / (n_groups * pairs * classes)), 1, 20))
    edges = (np.arange(1, bins) / bins) ** 1.5
    size = n_groups * classes * pairs * bins
    codes = (scored.group_ids * classes + scored.labels) * pairs * bins + cells_of(
        scored.scores, edges
    )
    codes[scored.labels >= classes] = -1
    if budget is None:
        counts = np.bincount(codes[codes >= 0], minlength=size).astype(np.float64)
    else:
        counts = budget.histograms(COUNTING, budget.left, [(codes, size)]).arrays[0]
    table = counts.reshape(n_groups, classes, -1).transpose(0, 2, 1)

    likeliest = np.eye(classes)[np.arange(pairs * bins) // (bins * (classes - 1))]
    approval = np.tile(likeliest, (n_groups, 1, 1))
    doubt = noise * math.sqrt(pairs * bins * classes)
    groups = context.known[table[context.known].sum(axis=(1, 2)) > 2 * doubt]
    if notion is not None and len(groups) > 1:
        # Clipping every count at 0 would add rows to each empty cell.
        seen = np.where(table[groups] > 1.5 * noise, table[groups], 0.0)
        approval[groups] = _solve_lp(seen, likeliest, notion, max_gap or 0.0)
    return edges, approval


def _solve_lp(table: Floats, likeliest: Floats, notion: str, max_gap: float) -> Floats:
    """`table[group, cell, label]` counts rows."""
    groups, cells, classes = table.shape
    rows = table.sum(axis=2)
    # A group's own labels are few in any one cell, so they are pulled towards everyone's.
    pooled = table.sum(axis=0) + 2 * likeliest
    chances = (table + 10 * pooled / pooled.sum(axis=1, keepdims=True)) / (rows + 10)[..., None]
    gains = (rows + 0.01)[..., None] * chances / max(rows.sum(), 1.0)
    compared = [(label, label) for label in range(classes)]
    if notion == "equalized_odds":
        compared = [(label, decided) for label in range(classes) for decided in range(classes)]
    places = np.arange(table.size).reshape(table.shape)
    weights, columns, families = [], [], []
    for family, (label, decided) in enumerate(compared):
        among = rows if notion == "demographic_parity" else table[..., label]
        for group in np.flatnonzero(among.sum(axis=1) > 0):
            weights.append(among[group] / among[group].sum())
            columns.append(places[group, :, decided])
            families.append(family)
    if not families:
        return np.tile(likeliest, (groups, 1, 1))
    entries = (np.ravel(weights), np.ravel(columns), np.arange(len(families) + 1) * cells)
    rates = sparse.csr_array(entries, shape=(len(families), table.size))
    totals = sparse.kron(sparse.eye_array(groups * cells), np.ones((1, classes)), format="csr")
    chosen = best_mix(gains.ravel() * 1e3, rates, np.array(families), max_gap, totals)[0]
    return chosen.reshape(table.shape)
