"""Checks of settings, with messages that name the setting."""

import math
import numbers
from collections.abc import Collection
from typing import Any

from evenveil._base.errors import InputError, near_match


def check_number(name: str, value: Any, low: float, high: float = math.inf) -> float:
    """Refuse what is no finite number from `low` to `high`; no whole one, if `low` is an int."""
    whole = isinstance(low, int)
    kind = numbers.Integral if whole else numbers.Real
    if not (isinstance(value, kind) and low <= float(value) <= high and math.isfinite(value)):
        span = f"of at least {low:g}" if high == math.inf else f"from {low:g} to {high:g}"
        raise InputError(f"{name} must be a {'whole ' * whole}number {span}, not {value!r}.")
    return float(value)


def check_choice(name: str, value: Any, options: Collection[str | None]) -> None:
    if not isinstance(value, str | None) or value not in options:
        listed = [str(option) for option in options]
        hint = near_match(str(value), listed) or f" Use {', '.join(listed)}."
        raise InputError(f"{name} cannot be {value!r}.{hint}")
