"""Which values of a label or decision column are positive.

These functions see the values that a column is known to hold: all of them in an exact run, the
released ones in a private run. So an error from here reveals nothing more in a private run.
"""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import polars as pl

from evenveil._base import InputError, Ints, Mask, listing, near_match
from evenveil.tables.cells import BLANK, as_text, keys, keys_of
from evenveil.tables.table import Table

_OPPOSITES = {
    spell(first): spell(second)
    for pair in (("1", "0"), ("true", "false"))
    for first, second in (pair, pair[::-1])
    for spell in (str.lower, str.title, str.upper)
}
_SYNONYMS = (("1", "yes", "y"), ("0", "no", "n"))  # true and false are read as 1 and 0
_TICKS = ("x", "✓", "✔", "✔️", "☑", "☒", "✅")
_HOW = "with --positive (in Python, pos_label=)"


def _meaning(key: str) -> tuple[str, ...]:
    return next((alike for alike in _SYNONYMS if key in alike), (key,))


def distinct_labels(values: Collection[str], positive: str | None = None) -> list[str]:
    """Of labels that mean the same, as yes, Y and true do, keep `positive` or else the first."""
    firsts: dict[tuple[str, ...], str] = {}
    named = [] if positive is None else keys_of([positive])
    for key, value in zip(keys_of(list(values)), values, strict=True):
        if key in named or _meaning(key) not in firsts:
            firsts[_meaning(key)] = value
    return list(firsts.values()) if len(firsts) <= 2 else list(values)


def is_tick(label: str | None) -> bool:
    return label is not None and keys_of([label])[0] in _TICKS


def with_unticked(column: pl.Series, positive: str | None) -> pl.Series:
    """Where the positive label is a tick, an empty cell is the negative one, and no blank."""
    if not is_tick(positive):
        return column
    text = as_text(column)
    return text.set(text.str.strip_chars().fill_null("") == "", f"not {positive}")


def ticked(table: Table, target: str, positive: str | None) -> Table:
    """Return the table with its `target` read by `with_unticked`."""
    return replace(table, frame=table.frame.with_columns(with_unticked(table[target], positive)))


def is_zero_one(values: Collection[str]) -> bool:
    """Say whether `values` are coded as 0/1, -1/1 or false/true, where 1 is plainly positive."""
    found = set(keys_of(list(values)))
    return found <= {"0", "1"} or found <= {"-1", "1"}


def check_positive(positive: str | None) -> None:
    if positive is not None and keys_of([positive]) == [""]:
        raise InputError(f"The positive label cannot be {positive!r}, which is read as a blank.")


def positive_among(values: Collection[str], positive: str | None, column: str) -> str:
    """Return the positive label as `values` spell it."""
    if positive is None and not is_zero_one(values):
        raise InputError(
            f"{column!r} holds {listing(values, 5)}. Say which of them is positive, {_HOW}."
        )
    positive = "1" if positive is None else positive
    by_key, (key,) = dict(zip(keys_of(list(values)), values, strict=True)), keys_of([positive])
    worded = all(_meaning(each) in _SYNONYMS for each in by_key)
    spelled = next(
        (by_key[alike] for alike in (key, *_meaning(key) * worded) if alike in by_key), None
    )
    if spelled is None and len(values) > 1:
        raise InputError(
            f"The positive label {positive!r} was not found in {column!r}, which holds "
            f"{listing(values, 5)}.{near_match(positive, list(values)[:100])}"
        )
    return positive if spelled is None else spelled


def negative_among(values: Collection[str], positive: str) -> str:
    """Return the one other label, or else a name for everything that is not `positive`."""
    others = [value for value in values if value != positive]
    opposite = _OPPOSITES.get(positive)
    if len(others) == 1:  # a private run may name a label and not learn its spelling
        unspelled = others == ["0"] and opposite is not None and positive != "1"
        return str(opposite) if unspelled else others[0]
    return f"not {positive}" if others else opposite or f"not {positive}"


def positive_decision(
    decisions: Collection[str], labels: Collection[str], positive: str, column: str
) -> str:
    """Return the value that marks a positive decision: the positive label, or 1."""
    key, *known = keys_of([positive, f"not {positive}", *labels])
    found = dict(zip(keys_of(list(decisions)), decisions, strict=True))
    strange = [value for name, value in found.items() if name not in {key, *known}]
    if not strange:
        return positive
    numeric = pl.Series([key, *found]).cast(pl.Float64, strict=False).is_not_null()
    if is_zero_one(decisions) and (key == "1" or not numeric[0]):
        return "1"
    if all(_meaning(name) in map(_meaning, [key, *known]) for name in found):
        return positive
    if numeric[1:].all() and (len(found) > 2 or any("." in name for name in found)):
        if labels or key not in found or any("." in name for name in found):
            raise _scores(column)
        return positive
    if not set(known[1:]) - {key} and (found.keys() & _meaning(key) or len(found) == 1):
        return positive  # the labels do not say what the negative one is called
    raise InputError(
        f"{column!r} holds {listing(strange, 5)}, but the labels are "
        f"{listing(labels or [positive], 5)}. Write decisions as labels, or as 0 and 1."
    )


def _scores(column: str) -> InputError:
    return InputError(
        f"{column!r} seems to hold scores, not decisions. Give a threshold: --score COLUMN "
        "--threshold T (in Python, threshold=). For amounts, give --regression (regression=True)."
    )


def check_not_fractions(decisions: Collection[str], column: str) -> None:
    """Refuse what, with no positive label to say otherwise, must be scores or amounts."""
    numbers = pl.Series(keys_of(list(decisions)), dtype=pl.String).cast(pl.Float64, strict=False)
    if not numbers.has_nulls() and (numbers % 1 > 0).any():
        raise _scores(column)


def positive_values(
    labels: Collection[str] | None,
    decisions: Collection[str],
    positive: str | None,
    columns: tuple[str, str],
) -> tuple[str, str]:
    """Return the positive label and the positive decision. `columns` names the two for errors."""
    if labels is not None or positive is None:
        known = decisions if labels is None else labels
        positive = positive_among(known, positive, columns[labels is None])
    return positive, positive_decision(decisions, labels or [], positive, columns[1])


def classes_among(labels: Collection[str] | None, decisions: Collection[str]) -> list[str]:
    """Return the classes if there are plainly more than two, and else none."""
    known, decided = (
        dict(zip(keys_of(list(v)), v, strict=True)) for v in (labels or (), decisions)
    )
    numbers = pl.Series([*known, *decided], dtype=pl.String).cast(pl.Float64, strict=False)
    if labels is None:  # with no labels to go by, numbers may as well be scores
        return list(decisions) if len(decided) > 2 and numbers.is_null().any() else []
    alike = 2 * len(decided.keys() - known) <= len(decided) and not (numbers % 1 > 0).any()
    return list((decided | known).values()) if len(known) > 2 and alike else []


def positives(column: pl.Series, positive: str, blank: int) -> Ints:
    """Return 1 where a cell is `positive`, 0 where it is anything else, and `blank` for blanks."""
    read, alike = keys(with_unticked(column, positive)), _meaning(keys_of([positive])[0])
    return np.where(read.codes == BLANK, blank, read.positions(alike) < len(alike))


def approvals(column: pl.Series, positive: str) -> Ints:
    """Read each decision alone: 1 for `positive`, and for 1 if that is a word; -1 if blank."""
    column, marker = with_unticked(column, positive), positive_decision(["1"], [], positive, "")
    found, read = positives(column, positive, -1), keys(column)
    if marker == "1":
        found = np.where(read.positions(["0"]) == 0, 0, found)
        found = np.where(read.positions(["1"]) == 0, 1, found)
    return found


def could_be_decisions(column: pl.Series, positive: str | None) -> Mask:
    """Mark the cells that are neither blank nor, unless the labels are, fractions.

    Scores are too varied to be named privately, and would otherwise all pass for rejections.
    """
    read = keys(column)
    names = pl.concat([read.names, pl.Series(keys_of([positive or "1"]))])
    fractions = (names.cast(pl.Float64, strict=False) % 1 > 0).fill_null(False).to_numpy()
    return np.asarray((read.codes != BLANK) & (fractions[-1] | ~fractions[read.codes]))
