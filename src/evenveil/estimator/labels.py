"""Give labels, which are found as text, the type that the user's own have."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from evenveil.store.interface import label_type_of
from evenveil.tables.cells import keys_of

_TRUTHS = {"0": "false", "1": "true"}


def typed_like(
    names: Sequence[str], y: Any, pos_label: Any, text: bool = False
) -> tuple[tuple[str, ...], str]:
    """Return the labels as that type spells them, and its name.

    A private fit may fail to name a rare label, or to learn how it is spelled. So the type comes
    from `pos_label` and the released `names`, and from `y` only whether its container is boolean.
    That it holds text says nothing: one `?` in a file makes it so. Exact fits pass `text`.
    """
    if text or isinstance(pos_label, str):
        return tuple(names), "str"
    stored, folded = _stored_as(y), keys_of(names)
    if len(names) == 2 and names[0] == f"not {names[1]}" and label_type_of(names[1:]) != "str":
        folded[0] = "1" if folded[1] == "0" else "0"  # stands for every other number
        names = [folded[0], names[1]]
    truths = stored.startswith("bool") or isinstance(pos_label, bool | np.bool_)
    truths &= not re.match("u?int|b?float|double", stored)
    if (truths or set(names) & set(_TRUTHS.values())) and set(folded) <= set(_TRUTHS):
        return tuple(_TRUTHS[key] for key in folded), "bool"
    return tuple(names), label_type_of(names)


def _stored_as(y: Any) -> str:
    """Name the type of a column, or of the one column of a frame."""
    kinds = getattr(y, "dtype", getattr(y, "type", getattr(y, "dtypes", "")))
    listed = isinstance(kinds, list) or hasattr(kinds, "iloc")
    return str(next(iter(kinds)) if listed else kinds).lower()
