"""Tell two neighbouring inputs apart from a method's results, and bound its ε from below.

The attacker sees all that the result holds, and any warning or refusal. It learns a test on some
runs and is scored on new ones, so the bound holds however the test was chosen (Ding et al. 2018;
Jagielski, Ullman and Oprea 2020).
"""

import dataclasses
import math
import numbers
import warnings
from collections.abc import Mapping

import numpy as np
import polars as pl
from scipy.stats import beta

from evenveil import InputError, InsecureSeed

ERROR = 0.05
"""The chance that a bound is above the true ε."""


def lower_bound(run, runs, delta):
    """`run(side, number)` gives a result on one of the two inputs, and is called `runs` times for
    each. Less than a third of the runs teach the attacker."""
    seen = _aligned([_seen(run, side, 2 * n + side) for side in (0, 1) for n in range(runs)])
    seen, taught = seen.reshape(2, runs, -1), runs * 3 // 10
    early, late, new = np.split(seen, [taught // 2, taught], axis=1)
    effects, _ = _effects(seen[:, :taught])
    clearest = np.eye(1, len(effects), int(np.argmax(np.abs(effects))))[0]
    effects, spreads = _effects(early)
    together = np.where(np.abs(effects) > 2 * math.sqrt(2 / early.shape[1]), effects / spreads, 0)
    tests = [
        (*_best_cut(sign * rehearsal @ weights, delta), sign * weights)
        for weights, rehearsal in ((clearest, seen[:, :taught]), (together, late))
        for sign in (1, -1)
    ]
    _, cut, side, weights = max(tests, key=lambda test: test[0])
    flagged = (new @ weights > cut).sum(axis=1)
    return max(float(bound(flagged[side], flagged[1 - side], new.shape[1], delta)), 0.0)


def bound(hits, false_hits, runs, delta, error=ERROR):
    """Solve P(hit) ≤ e^ε · P(false hit) + δ at the ends of two Clopper-Pearson intervals."""
    low = np.nan_to_num(beta.ppf(error / 2, hits, runs - hits + 1))
    high = np.nan_to_num(beta.isf(error / 2, false_hits + 1, runs - false_hits), nan=1.0)
    return np.log(np.maximum(low - delta, 1e-300) / high)


def _best_cut(scores, delta):
    """Return the bound that the best threshold gives here, the threshold, and whom it flags."""
    values = np.unique(scores)
    cuts = (values + np.append(values[1:], values[-1])) / 2
    above = (scores[:, :, None] > cuts).sum(axis=1)
    bounds = bound(above, above[::-1], scores.shape[1], delta, ERROR / 10)
    side, place = np.unravel_index(np.argmax(bounds), bounds.shape)
    return bounds[side, place], cuts[place], side


def _effects(seen):
    """Return how far each figure moves between the sides, in units of its spread, and that."""
    shifts = seen[1].mean(axis=0) - seen[0].mean(axis=0)
    spreads = seen.std(axis=1).min(axis=0) + 0.01 * seen.std(axis=1).max(axis=0)
    spreads += 1e-9 * np.abs(seen).max(axis=(0, 1)) + 1e-100
    return shifts / spreads, spreads


def _seen(run, side, number):
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        try:
            result = run(side, number)
        except InputError as error:
            result = str(error)
    said = [str(w.message) for w in warned if not issubclass(w.category, DeprecationWarning)]
    return dict(figures({"result": result, "warnings": dict.fromkeys(said, True)}))


def figures(thing, path=""):
    """Yield each place in `thing` with its numbers. A text is a place of its own."""
    if hasattr(thing, "state_dict"):
        thing = {name: part.numpy() for name, part in thing.state_dict().items()}
    if isinstance(thing, pl.DataFrame):
        thing = {column.name: column.to_numpy() for column in thing}
    if isinstance(thing, np.ndarray) and thing.dtype.kind not in "biuf":
        thing = thing.tolist()
    if isinstance(thing, np.ndarray | np.bool_ | numbers.Real):
        values = np.nan_to_num(np.ravel(thing).astype(float), nan=-1).clip(-1e100, 1e100)
        yield f"{path} size and sum", [len(values), values.sum()]
        yield path, values
    elif isinstance(thing, str) or thing is None:
        yield f"{path}={thing}", [1]
    elif isinstance(thing, Mapping | list | tuple):
        for key, part in thing.items() if isinstance(thing, Mapping) else enumerate(thing):
            yield from figures(part, f"{path}/{key}")
    elif dataclasses.is_dataclass(thing) and not isinstance(thing, InsecureSeed):
        yield from figures(
            {f.name: getattr(thing, f.name) for f in dataclasses.fields(thing)}, path
        )
    elif hasattr(thing, "get_params"):
        yield from figures(vars(thing), path)


def _aligned(results):
    widths = {}
    for result in results:
        for path, values in result.items():
            widths[path] = max(widths.get(path, 0), len(values))
    starts = dict(zip(widths, np.cumsum([0, *widths.values()]), strict=False))
    table = np.zeros((len(results), sum(widths.values())))
    for row, result in zip(table, results, strict=True):
        for path, values in result.items():
            row[starts[path] : starts[path] + len(values)] = values
    return table
