"""Turn each line's raw cells into a group, a label and a bin."""

from dataclasses import dataclass, replace

import numpy as np

from evenveil._base import InputError, Ints, listing, near_match
from evenveil.metrics.classes import MAX_CLASSES, class_bins
from evenveil.metrics.counts import POSITIVE, UNLABELLED, Observations
from evenveil.tables.cells import BLANK, keys, keys_of
from evenveil.tables.groups import Attribute, group_ids_of, in_order
from evenveil.tables.labels import (
    check_not_fractions,
    classes_among,
    could_be_decisions,
    distinct_labels,
    positive_among,
    positive_decision,
    positives,
)
from evenveil.tasks.audit.config import AuditConfig
from evenveil.tasks.audit.counters import PrivateCounter, RowCounter

_MOST_NOISY_CELLS = 100_000


@dataclass(frozen=True)
class Coded:
    """The bins of `seen` are the thresholds passed or, with `classes`, label × decision."""

    seen: Observations
    controls: tuple[Attribute, ...]
    positive: str | None = None
    classes: tuple[str, ...] = ()


def code(counter: RowCounter, config: AuditConfig) -> Coded:
    values, attributes = counter.domains()
    values = {key: distinct_labels(found) for key, found in values.items()}
    frame, count = counter.rows.frame, len(config.sensitive)
    columns = [frame[f"group {place}"] for place in range(count)]
    group_ids = group_ids_of(attributes[:count], columns, frame.height)
    labels: Ints = np.full(frame.height, UNLABELLED)
    seen = Observations(tuple(attributes[:count]), group_ids, labels, labels, scope=counter.scope)
    coded = Coded(seen, tuple(attributes[count:]))

    positive, known = config.positive_label, values.get("label")
    unnamed = positive is None and "decision" in values
    if unnamed and (classes := classes_among(known, values["decision"])):
        return _with_classes(counter, coded, in_order(classes))
    if unnamed:
        check_not_fractions(values["decision"], str(config.column))
    if known is not None:
        positive = positive_among(known, positive, str(config.target))
        labels = positives(frame["label"], positive, UNLABELLED)
        if len(known) > 2:
            counter.notes.append(
                f"{config.target!r} holds {listing(known, 5)}. Every label but {positive!r} "
                "counts as negative."
            )
    if "decision" in values:
        positive = positive or positive_among(values["decision"], None, str(config.column))
        bins = _decisions(counter, config, values["decision"], known or [], positive)
    else:
        bins = frame["passed"].to_numpy().astype(np.intp)
    seen = replace(seen, labels=labels, bins=bins, bin_count=max(len(config.thresholds), 1) + 1)
    return replace(coded, seen=seen, positive=positive)


def by_column(
    counter: RowCounter, config: AuditConfig, coded: Coded, attribute: Attribute
) -> Coded:
    """Group the same lines by one sensitive column alone."""
    column = counter.rows.frame[f"group {config.sensitive.index(attribute.column)}"]
    seen = replace(
        coded.seen, attributes=(attribute,), group_ids=attribute.place(column).astype(int)
    )
    return replace(coded, seen=seen, controls=())


def _decisions(
    counter: RowCounter, config: AuditConfig, values: list[str], labels: list[str], positive: str
) -> Ints:
    column, name = counter.rows.frame["decision"], str(config.column)
    marker = positive_decision(values, labels, positive, name)
    if not values:
        counter.notes.append(
            f"No value of {name!r} is common enough to be named. Only {marker!r} was counted as a "
            "positive decision."
        )
    decisions = positives(column, marker, -1)
    if isinstance(counter, PrivateCounter):
        decisions[~could_be_decisions(column, config.positive)] = -1
    return decisions


def _with_classes(counter: RowCounter, coded: Coded, classes: tuple[str, ...]) -> Coded:
    seen, frame, wanted = coded.seen, counter.rows.frame, keys_of(classes)
    size = class_bins(len(classes), "label" in counter.rows)
    cells = size * np.prod([attribute.n_groups for attribute in seen.attributes])
    if len(classes) > MAX_CLASSES or (
        isinstance(counter, PrivateCounter) and cells > _MOST_NOISY_CELLS
    ):
        raise InputError(
            f"There are {len(classes):,} classes; the limit is {MAX_CLASSES}, or under privacy "
            f"{_MOST_NOISY_CELLS:,} cells of group × label × decision. Name one class with "
            "--positive, or audit amounts with --regression."
        )
    decided = keys(frame["decision"])
    labels, bins = seen.labels, decided.positions(wanted)
    if "label" in counter.rows:
        truth = keys(frame["label"])
        labels = np.where(truth.codes == BLANK, UNLABELLED, POSITIVE)
        bins = bins + (len(classes) + 1) * truth.positions(wanted) * (labels == POSITIVE)
    bins = np.where(decided.codes == BLANK, -1, bins)
    possible = (POSITIVE, UNLABELLED) if "label" in counter.rows else ()
    seen = replace(seen, labels=labels, bins=bins, bin_count=size, possible_labels=possible)
    return replace(coded, seen=seen, classes=classes)


def references(counter: RowCounter, config: AuditConfig, seen: Observations) -> dict[str, str]:
    """Spell each reference group as its column does."""
    found = {}
    for attribute in seen.attributes:
        if (wanted := config.references.get(attribute.column)) is None:
            continue
        spelled = dict(zip(keys_of(attribute.groups), attribute.groups, strict=True))
        if (group := spelled.get(keys_of([wanted])[0])) is not None:
            found[attribute.column] = group
            continue
        hint = near_match(wanted, attribute.groups) or f" It has {listing(attribute.groups)}."
        missing = f"The reference {wanted!r} is not among the groups of {attribute.column!r}.{hint}"
        if not isinstance(counter, PrivateCounter):
            raise InputError(missing)
        counter.notes.append(f"{missing} The highest rate stands in for it.")  # the budget is spent
    return found
