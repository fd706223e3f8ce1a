"""Guess a person's group from what the model says about them."""

from typing import Any

import numpy as np

from evenveil._base import Floats, Ints, Json, Mask
from evenveil.attacks.targets import Targets
from evenveil.metrics.figures import Estimates, entries, undefined
from evenveil.metrics.individual import notation_of
from evenveil.metrics.rates import Tally, quotient
from evenveil.tables.cells import BLANK, NUMBER, clean, keys
from evenveil.tables.frames import as_column, check_aligned
from evenveil.tables.table import Table

_LEAST_ROWS = 10


def attribute_inference(
    y_pred: Any, *, sensitive_features: Any, random_state: int = 0
) -> list[Json]:
    """Guess each row's group from a model's decision or score (Aalmoes and others 2022).

    The attacker learns on half of the rows which group each output is most typical of. For each
    sensitive column, and their intersection, this returns the balanced `accuracy` on the other
    half, that of `chance`, and how often each of the `groups` is recognised. With two groups and
    two decisions, the best accuracy is ½ + ½·(the gap in demographic parity). Not private.
    """
    check_aligned(y_pred=y_pred, sensitive_features=sensitive_features)
    column = as_column(y_pred, "y_pred")
    cells = clean(column, notation_of(Table.of([column])))
    kept = cells.codes != BLANK
    outputs = cells.values if np.all(cells.codes[kept] == NUMBER) else 1.0 * keys(column).codes
    targets = Targets.of(sensitive_features, np.random.default_rng(random_state))
    return guess_groups(np.asarray(outputs[kept], dtype=np.float64), targets[kept])


def guess_groups(outputs: Floats, targets: Targets) -> list[Json]:
    distinct, bins = np.unique(outputs, return_inverse=True)
    most = int(np.clip(np.sqrt(len(outputs)) / 3, 8, 50))
    if len(distinct) > most:
        edges = np.quantile(outputs, np.arange(1, most) / most, method="lower")
        bins = np.searchsorted(edges, outputs)
    return [
        {"columns": grouping.columns, **_guess(bins, groups, grouping.names, targets.tuning)}
        for grouping, groups in targets.grouped()
    ]


def _guess(bins: Ints, groups: Ints, names: list[list[str]], tuning: Mask) -> Json:
    """Groups with hardly any rows are left out, since they would swamp a balanced accuracy."""
    width, count = int(bins.max(initial=0)) + 1, len(names)
    learnt = np.bincount((groups * width + bins)[tuning], minlength=(count + 1) * width)
    table = learnt.reshape(-1, width)[:count].astype(np.float64)
    scored = np.bincount(groups[~tuning], minlength=count + 1)[:count]
    large = np.minimum(table.sum(axis=1), scored) >= _LEAST_ROWS
    if large.sum() < 2:
        reason = f"Fewer than two groups have {2 * _LEAST_ROWS} rows."
        return {"accuracy": undefined(reason), "chance": None, "groups": []}
    typical = np.where(large[:, None], quotient(table, table.sum(axis=1, keepdims=True)), -1.0)
    right = typical.argmax(axis=0)[bins] == groups
    recall = Tally.counted(groups[~tuning], right[~tuning], count)[large]
    error = np.sqrt(recall.variances()[0].sum(keepdims=True)) / large.sum()
    accuracy = Estimates(recall.value.mean(keepdims=True), error, (0.0, 1.0))
    found = zip(np.flatnonzero(large), entries(recall, ""), strict=True)
    return {
        "accuracy": entries(accuracy, "")[0],
        "chance": 1 / int(large.sum()),
        "groups": [{"group": names[group], "recognised": rate} for group, rate in found],
    }
