"""The errors and warnings that a user can act on."""

import difflib
import warnings
from collections.abc import Iterable


class InputError(ValueError):
    """A file, column or setting cannot be used. The message names the cause."""


class BudgetError(InputError):
    """The ledger cannot pay for this release."""


class EvenveilWarning(UserWarning):
    """The result is valid, but perhaps not what was meant."""


def refuse(message: str) -> None:
    """Stand in for a warning where going on would give a wrong result."""
    raise InputError(message)


def near_match(wanted: str, options: Iterable[str]) -> str:
    """Return " Did you mean 'x'?" if one of `options` is close to `wanted`, else ""."""
    folded = {option.casefold(): option for option in options}
    close = difflib.get_close_matches(wanted.casefold(), folded, n=1)
    return f" Did you mean {folded[close[0]]!r}?" if close else ""


def listing(items: Iterable[str], most: int = 8) -> str:
    """Quote the first few `items` for a message."""
    quoted = [repr(item if len(item) <= 40 else item[:39] + "…") for item in items]
    rest = len(quoted) - most
    return ", ".join(quoted[:most]) + (f" and {rest:,} more" if rest > 0 else "")


def warn(message: str) -> None:
    warnings.warn(message, EvenveilWarning, stacklevel=3)
