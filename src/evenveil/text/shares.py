"""A share, with its interval."""

from typing import Any

import numpy as np

from evenveil._base import Json

_Z = 1.959964


def share(hits: Any) -> Json:
    """Return the mean of `hits`, each from 0 to 1, with Wilson's 95% interval."""
    count = len(hits)
    if not count:
        return {"value": None, "reason": "There is no such case."}
    value, pull = float(np.mean(hits)), _Z**2 / count
    middle = (value + pull / 2) / (1 + pull)
    reach = (pull * value * (1 - value) + pull**2 / 4) ** 0.5 / (1 + pull)
    return {"value": value, "low": max(middle - reach, 0.0), "high": min(middle + reach, 1.0)}
