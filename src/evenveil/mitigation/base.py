"""What the mitigations share."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_random_state

from evenveil._base.errors import InputError
from evenveil.tables.cells import BLANK, keys, keys_of
from evenveil.tables.frames import as_column
from evenveil.tables.labels import positives


def lottery_of(random_state: Any) -> int:
    """Return the public number that keys randomised decisions."""
    return 0 if random_state is None else int(check_random_state(random_state).randint(2**31))


def accuracy(decided: NDArray[Any], y: Any, labels: Sequence[str], sample_weight: Any) -> float:
    """Return the share of labelled rows for which `labels[decided]` is right."""
    column = as_column(y, "y")
    if len(labels) == 2:
        truth = positives(column, labels[1], -1)
    else:
        read = keys(column)
        truth = np.where(read.codes == BLANK, -1, read.positions(keys_of(labels)))
    if not np.any(truth >= 0):
        raise InputError("y holds no labels.")
    weights = (truth >= 0) * np.asarray(1.0 if sample_weight is None else sample_weight)
    return float(np.average(decided == truth, weights=weights))
