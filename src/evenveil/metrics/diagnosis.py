"""What a table itself shows of bias: who is in it, what stands in for a group, what is missing."""

import itertools
from collections.abc import Mapping

import numpy as np

from evenveil._base import Floats, Json
from evenveil.metrics.counts import Counts
from evenveil.metrics.figures import entries
from evenveil.metrics.gaps import largest_gap
from evenveil.metrics.rates import SELECTION, Tally, z_score
from evenveil.metrics.views import View
from evenveil.tables.cells import keys_of

PROXY = 0.3
SHIFT = 0.05
CHECKLIST = (
    ("The world", "Do the labels record past decisions that were themselves unjust?"),
    ("The data", "Who could not get into this table, such as applicants who were turned down?"),
    ("The data", "Does each column measure the same thing in every group?"),
    ("Training", "Is the label what you care about, or only a stand-in for it?"),
    ("Training", "Could text, images or links between people have taught the model stereotypes?"),
    ("Deployment", "Are the people audited like those whom the model will meet?"),
    ("Deployment", "Will decisions change behaviour, or choose tomorrow's training data?"),
)
"""Biases that no table can show, by the stage at which they enter."""


def representation(view: View, expected: Mapping[str, float]) -> Json:
    """Compare each group's share of the rows whose group is known with its `expected` one."""
    sizes = view.groups[SELECTION].sums
    found = dict(zip(keys_of([name for (name,) in view.grouping.names]), sizes.T, strict=True))
    # Under noise, a group that was not named may be among the unknown rows.
    absent = np.full(len(sizes), np.nan if view.noisy else 0.0)
    own = np.array([found.get(key, absent) for key in keys_of(list(expected))]).T
    everyone = np.broadcast_to(sizes.sum(axis=1, keepdims=True), own.shape)
    sums = [own[1], everyone[1], own[4], own[4], everyone[4], *own[6:], *everyone[6:]]
    tally = Tally(np.array(sums), view.scope.design_effect)
    shares = entries(tally, "The group is too small to be named privately.")
    groups = []
    for (name, wanted), share in zip(expected.items(), shares, strict=True):
        low, high = share["low"], share["high"]
        under, over = high is not None and high < wanted, low is not None and low > wanted
        finding = "under" if under else "over" if over else None
        groups.append({"group": [name], "share": share, "expected": wanted, "finding": finding})
    return {"columns": view.grouping.columns, "groups": groups}


def _crossed(counts: Counts) -> tuple[Floats, Floats]:
    """Return the rows of each known group and level of a column, and their noise's variance."""
    values, noise = (part.sum(axis=(1, 2)) for part in (counts.values, counts.variance))
    return values.reshape(counts.shape)[:-1, :-1], noise.reshape(counts.shape)[:-1, :-1]


def proxy(counts: Counts) -> Json:
    """Measure how far a column gives away a group, as Cramér's V from 0 to 1.

    What chance (Bergsma 2013) and noise would add is taken off, and a column is flagged only if
    the rest stands clear of them.
    """
    values, noise = _crossed(counts)
    clear = [values.sum(axis=a) > 3 * np.sqrt(noise.sum(axis=a)) for a in (1, 0)]
    values, noise = values[np.ix_(*clear)], noise[np.ix_(*clear)]
    names = {"column": counts.attributes[1].column, "of": counts.attributes[0].column}
    if min(values.shape) < 2 or min(values.sum(axis=a).min() for a in (0, 1)) <= 0:
        return {**names, "association": 0.0, "flagged": False}
    rows = values.sum()
    groups, levels = values.sum(axis=1) / rows, values.sum(axis=0) / rows
    expected = rows * np.outer(groups, levels)
    chance = np.outer(1 - groups, 1 - levels) + noise / expected
    excess = float(((values - expected) ** 2 / expected - chance).sum())
    strength = min(float(np.sqrt(max(excess, 0) / rows / (min(values.shape) - 1))), 1.0)
    clearly = excess > 3 * np.sqrt(2 * np.square(chance).sum())
    return {**names, "association": strength, "flagged": bool(strength >= PROXY and clearly)}


def missingness(counts: Counts, tables: int) -> Json | None:
    """Compare the groups' shares of blanks in a column, one of this many; None if it has none."""
    values, noise = _crossed(counts)
    blanks, blur = values[:, -1], noise[:, -1]
    if blanks.sum() <= z_score(tables) * np.sqrt(blur.sum()):
        return None
    sums = np.array([blanks, values.sum(axis=1), blur, blur, noise.sum(axis=1)])
    tally = Tally(sums, counts.scope.design_effect)
    gap = largest_gap([tally], family=tables)
    shares = zip(
        counts.attributes[0].groups, entries(tally, "There are too few rows."), strict=True
    )
    return {
        "column": counts.attributes[1].column,
        "by": counts.attributes[0].column,
        "groups": [{"group": [name], "blank": share} for name, share in shares],
        "gap": gap and dict(vars(gap)),
        "flagged": bool(gap and gap.low > 0),
    }


def shift(column: str, levels: list[str], here: Floats, there: Floats, columns: int) -> Json:
    """Measure how far a column differs between two tables: the share of rows that would have to
    move (total variation), and a chi-squared test corrected for the number of `columns`."""
    from scipy.special import chdtrc

    used = here + there > 0
    table = np.array([here[used], there[used]])
    shares = table / table.sum(axis=1, keepdims=True)
    expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum()
    statistic = ((table - expected) ** 2 / expected).sum()
    p_value = min(float(chdtrc(max(used.sum() - 1, 1), statistic)) * columns, 1.0)
    moved = shares[0] - shares[1]
    distance, most = float(np.abs(moved).sum() / 2), int(np.argmax(np.abs(moved)))
    return {
        "column": column,
        "distance": distance,
        "p_value": p_value,
        "most_changed": {
            "value": list(itertools.compress(levels, used))[most],
            "share": float(shares[0, most]),
            "training_share": float(shares[1, most]),
        },
        "flagged": distance >= SHIFT and p_value < 0.05,
    }
