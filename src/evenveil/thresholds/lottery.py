"""The draw behind a randomised decision: a fixed function of the row, so that it never changes.

Stored models rely on these exact steps. Changing any of them changes people's decisions.
"""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from evenveil._base import Floats, Ints
from evenveil.tables.cells import BLANK, Cells, Keys, identities

Words = NDArray[np.uint64]


def public_seed(random_state: Any) -> int:
    """Return the public number that keys the draws, from a seed or a numpy `RandomState`."""
    if random_state is None:
        return 0
    seeded = isinstance(random_state, np.random.RandomState)
    return int((random_state if seeded else np.random.RandomState(random_state)).randint(2**31))


def fingerprints(texts: Iterable[str]) -> Words:
    digests = b"".join(hashlib.blake2b(text.encode(), digest_size=8).digest() for text in texts)
    return np.frombuffer(digests, dtype="<u8")


def of_cells(cells: Cells, rows: Ints) -> Words:
    """Fingerprint the cells in `rows`. Fractions count at single precision, because readers of
    the same text can differ in the last bit."""
    codes, values = cells.codes[rows], cells.values[rows]
    with np.errstate(over="ignore"):
        rounded = np.where(values == np.floor(values), values, values.astype(np.float32))
    prints = np.where(np.isnan(values), -0.0, rounded + 0.0).view(np.uint64)
    prints[codes >= 0] = of_keys(Keys(cells.codes, cells.words), rows[codes >= 0])
    return prints


def of_keys(keys: Keys, rows: Ints) -> Words:
    """Fingerprint the names in `rows`, none of them blank."""
    used, places = np.unique(keys.codes[rows], return_inverse=True)
    return fingerprints(keys.names.gather(used))[places]


def draws(lottery: int, parts: Sequence[Words], rows: int) -> Floats:
    """Mix each row's fingerprints into a number in [0, 1), with SplitMix64's finaliser."""
    state = np.full(rows, lottery, dtype=np.uint64)
    for part in [*parts, np.zeros(1, dtype=np.uint64)]:
        state = (state ^ part) + np.uint64(0x9E3779B97F4A7C15)
        state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        state ^= state >> np.uint64(31)
    return (state >> np.uint64(11)).astype(np.float64) * 2.0**-53


def keyed_draws(
    lottery: int,
    cells: Sequence[Cells],
    ids: pl.Series | None,
    rows: Ints,
    warn: Callable[[str], None],
) -> Floats:
    """Return a draw for each of `rows`, keyed by its id if it has one, and else by its cells."""
    drawn = draws(lottery, [of_cells(column, rows) for column in cells], len(rows))
    if ids is not None:
        names = identities(ids)
        named = names.codes[rows] != BLANK
        drawn[named] = draws(lottery, [of_keys(names, rows[named])], int(named.sum()))
    if len(rows) >= 50 and len(np.unique(drawn)) < len(rows) / 10:
        warn(
            "Many rows whose decision is drawn at random are identical, so they share one "
            "draw and the groups' rates may drift apart. Give each row an id: --id COLUMN "
            "(in Python, ids=)."
        )
    return drawn
