"""Which labels a classifier has, which of them is positive, and what type they are given as."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evenveil._base import InputError, listing
from evenveil.store.interface import label_type_of
from evenveil.tables.cells import BLANK, keys, keys_of
from evenveil.tables.frames import as_column
from evenveil.tables.groups import in_order
from evenveil.tables.labels import (
    distinct_labels,
    is_zero_one,
    negative_among,
    positive_among,
    positives,
)

_TRUTHS = {"0": "false", "1": "true"}


def resolve_labels(
    values: Sequence[str],
    positive: str | None,
    column: str,
    *,
    most_classes: int = 2,
    one_sided: bool = False,
) -> tuple[str, ...]:
    """Return the negative and the positive label among `values`, or else all of several.

    With no `positive`, it is 1 among 0 and 1, and else the greater of two. Where it matters which
    is positive, as for equal opportunity, the choice is `one_sided` and is left to the user.
    """
    values = distinct_labels(values, positive)
    if positive is None and len(values) > most_classes:
        most = (
            "Only binary classification is"
            if most_classes == 2
            else f"At most {most_classes} classes are"
        )
        raise InputError(
            f"{most} supported. {column!r} holds {listing(values, 5)}. Name the positive label "
            "with pos_label=."
        )
    if positive is None and len(values) > 2:
        return in_order(values)
    if positive is None and len(values) == 2 and not (one_sided or is_zero_one(values)):
        positive = in_order(values)[1]
    positive = positive_among(values, positive, column)
    return negative_among(values, positive), positive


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
