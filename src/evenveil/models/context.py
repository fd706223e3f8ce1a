"""The rows of one private fit, and what has been released about them so far.

Privacy argument. The rows are read only by `count_rows`, `discover_domains`, `discover_encoding`
and one histogram of the labels. Whether a row is kept depends on its own unit, secret coins and
released values alone.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from evenveil._base import Floats, InputError, Ints, warn
from evenveil.estimator.labels import resolve_labels, typed_like
from evenveil.estimator.state import FittedState, StateFields
from evenveil.privacy import allocation
from evenveil.privacy.accountant.base import Accountant
from evenveil.privacy.discovery.domains import (
    DOMAINS,
    check_labels_cover,
    count_rows,
    discover_domains,
)
from evenveil.privacy.discovery.encoding import Encoding, Field
from evenveil.privacy.discovery.features import discover_encoding
from evenveil.privacy.discovery.grid import plausible
from evenveil.store.interface import Inputs, typed_labels
from evenveil.tables.cells import BLANK, NUMBER, clean, keys, keys_of
from evenveil.tables.frames import spell_label
from evenveil.tables.labels import distinct_labels, is_zero_one, positives
from evenveil.tables.schema import Schema
from evenveil.tables.table import Table

MAX_CLASSES = 100
MAX_WIDTH = 3_000


@dataclass(frozen=True)
class LearnerState(FittedState):
    """What every private learner keeps. A classifier's `labels` are sorted."""

    encoding: Encoding

    def __post_init__(self) -> None:
        read = {field.bins.name for field in self.encoding.fields}
        if not read <= set(self.inputs.features) or len(self.labels) == 1:
            raise ValueError("the encoding or the labels do not fit the model")
        super().__post_init__()

    @property
    def outputs(self) -> int:
        """Two classes need one score, and so does a number."""
        return len(self.labels) if len(self.labels) > 2 else 1


class LearnerFields(StateFields):
    encoding: Encoding


class LearnerContext:
    """`rows` is a released estimate of the length of `table`, which may only size arrays.

    `discovery_budget` reads the features and the labels. It is `budget`, unless they are not
    protected.
    """

    def __init__(
        self,
        inputs: Inputs,
        table: Table,
        schema: Schema,
        budget: Accountant,
        discovery_budget: Accountant | None = None,
    ) -> None:
        self.inputs, self.schema = inputs, schema
        self.budget, self.discovery_budget = budget, discovery_budget or budget
        self.notes: list[str] = []
        self.labels: tuple[str, ...] = ()
        self.label_type = "str"
        self.encoding = Encoding((), schema.notation)
        self._columns = table.header.names
        table = budget.bound_contributions(table)
        usable = np.ones(len(table), dtype=bool)
        if self.inputs.target is not None:
            usable = keys(table[self.inputs.target]).codes != BLANK
        self.rows = count_rows(
            self.discovery_budget, table, usable, self.notes.append, "they have no label"
        )
        self.table = table if usable.all() else table.rows(usable)

    def signal(self, share: float | None = None) -> float:
        """The number of rows over the noise that `share`, or all that is left, puts on a count."""
        return self.rows / self.budget.deviation(share or self.budget.left)

    def encode(self, effort: float = 1.0) -> Encoding:
        names, note = self.inputs.features, self.notes.append
        found = discover_encoding(
            self.discovery_budget, self.table, names, self.schema, self.rows, note, effort
        )
        if found.width > MAX_WIDTH:
            raise InputError(
                f"The columns make {found.width:,} features; the limit is {MAX_WIDTH:,}. Drop some."
            )
        self.encoding = found
        return found

    def classes(self, y: Any, pos_label: Any, one_sided: bool = False) -> Ints:
        """Name the labels, and return each row's position among them.

        With `one_sided`, it matters which of two labels is `positive`.
        """
        target = str(self.inputs.target)
        shares = allocation.LEARNER_NAMING, allocation.DELTA_LEARNER_NAMING
        (found,), _ = discover_domains(
            self.discovery_budget, self.table, [target], [], self.schema, self.rows, *shares
        )
        positive = spell_label(pos_label)
        found = distinct_labels(found, positive)
        if positive is None and len(found) == 1 and not (one_sided or is_zero_one(found)):
            positive = found[0]  # the other is too rare to be named
        names = resolve_labels(
            found[:MAX_CLASSES], positive, target, most_classes=MAX_CLASSES, one_sided=one_sided
        )
        if not set(names) <= set(found) or len(found) > len(names):
            self.notes.append(
                f"The labels were taken to be {', '.join(map(repr, names))}. If that is wrong, "
                "list them in a public schema."
            )
        if pos_label is None:
            check_labels_cover(self.discovery_budget, self.table[target], found, names, self.rows)
        names, self.label_type = typed_like(names, y, pos_label)
        typed: list[Any] = typed_labels(names, self.label_type)
        self.labels = tuple(name for _, name in sorted(zip(typed, names, strict=True)))
        self.positive = self.labels.index(names[1])
        if len(names) == 2:
            return np.asarray(positives(self.table[target], names[1], 0) == self.positive, np.intp)
        places = keys(self.table[target]).positions(keys_of(self.labels))
        self.table = self.table.rows(places < len(names))
        return places[places < len(names)].astype(np.intp)

    def class_shares(self, labels: Ints) -> Floats:
        counted = self.discovery_budget.histograms(
            DOMAINS, allocation.CLASS_SIZES, [(labels, len(self.labels))]
        )
        sizes = plausible(counted.arrays[0], self.rows) + 0.01 * self.rows / len(self.labels)
        return np.asarray(sizes / sizes.sum())

    def numbers(self) -> tuple[Floats, Field]:
        """Find the target's range, and return each row's target scaled to [0, 1] within it."""
        target = str(self.inputs.target)
        declared = self.schema.column(target)
        column = replace(declared, name=target, type=declared.type or "number")
        schema = replace(self.schema, columns=(column,))
        shares = allocation.TARGET_COLUMN, allocation.DELTA_DOMAINS
        found = discover_encoding(
            self.discovery_budget, self.table, [target], schema, self.rows, lambda _: None, *shares
        )
        if not (found.fields and found.fields[0].bins.type in ("number", "whole")):
            raise InputError(
                f"Too few numbers in {target!r} agree on a range: one sample, or a handful, cannot "
                "show it privately. Give its low and high in a public schema."
            )
        field, cells = found.fields[0], clean(self.table[target], found.notation)
        self.table = self.table.rows(cells.codes == NUMBER)
        return field.entries(cells)[1][cells.codes == NUMBER], field

    def done(self) -> LearnerFields:
        """Return the fields of `LearnerState`, and give the warnings."""
        for note in (notes := tuple(dict.fromkeys(self.notes))):
            warn(note)
        return {
            "inputs": self.inputs,
            "guarantee": self.budget.guarantee(self._columns),
            "encoding": self.encoding,
            "labels": self.labels,
            "label_type": self.label_type,
            "notes": notes,
        }
