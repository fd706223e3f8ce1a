"""Audit decisions for group fairness, exactly or privately.

Privacy argument, for a private audit. Groups, label spellings and notation are discovered through
the budget. A row's decision comes from that row and public values, a given model among them. The
rest of the budget buys one histogram of (group, label, decision), and every figure is read from it.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from evenveil._base.atomic import PathLike
from evenveil._base.errors import InputError, listing, refuse
from evenveil._base.types import Ints, Json
from evenveil.metrics.counts import LABELS, UNLABELLED, Counts, Observations
from evenveil.metrics.gaps import DEFAULT_MAX_GAP, NOTIONS, check_max_gap, notion_named
from evenveil.metrics.summary import summarise
from evenveil.mitigation.model import FairModel
from evenveil.privacy.budget import Budget
from evenveil.privacy.guarantee import NoGuarantee, guarantee_json
from evenveil.privacy.outline import (
    check_declared_groups,
    count_rows,
    discover_notation,
    discover_outline,
)
from evenveil.privacy.terms import Terms
from evenveil.tables.cells import BLANK, NUMBER, clean, keys
from evenveil.tables.files import open_table
from evenveil.tables.groups import (
    Attribute,
    check_intersections,
    exact_attribute,
    exact_values,
    slots_of,
)
from evenveil.tables.labels import (
    check_positive,
    could_be_decisions,
    positive_among,
    positive_decision,
    positives,
)
from evenveil.tables.notation import Notation, exact_notation
from evenveil.tables.schema import Schema
from evenveil.tables.table import Table, fold_name

FORMAT = 1
_DECISIONS = "the model's decisions"
EXACT = NoGuarantee(
    "audit", "These figures are exact, so they can reveal people's rows.", "Audit with an epsilon."
)


@dataclass(frozen=True)
class Question:
    """What to audit: a column of decisions, a column of scores and a `threshold`, or a `model`.

    `fairness` names the notion that the overall verdict is about. Without it, that is the notion
    that the model enforces, or else all of them.
    """

    sensitive: tuple[str, ...]
    target: str | None = None
    positive: str | None = None
    column: str | None = None
    threshold: float | None = None
    model: FairModel | None = None
    ids: str | None = None
    max_gap: float | None = None
    fairness: str | None = None

    def __post_init__(self) -> None:
        check_max_gap(self.max_gap)
        check_positive(self.positive)
        if not self.sensitive:
            raise InputError("An audit needs at least one sensitive column.")
        if len(set(map(fold_name, self.sensitive))) < len(self.sensitive):
            raise InputError("A sensitive column is named twice.")
        if self.model is not None:
            positive_among(self.model.labels, self.positive_label, _DECISIONS)
        if self.threshold is not None and not math.isfinite(self.threshold):
            raise InputError(f"The threshold must be a finite number, not {self.threshold}.")
        if self.judged[0] != "demographic_parity" and self.target is None:
            raise InputError(f"Judging {self.fairness} needs the true labels.")

    @property
    def positive_label(self) -> str | None:
        return self.positive or (self.model.labels[1] if self.model else None)

    @property
    def judged(self) -> list[str]:
        notion = notion_named(self.fairness)
        if self.fairness is None and self.model is not None and self.target is not None:
            notion = self.model.goal.fairness
        return [notion] if notion else list(NOTIONS)[: None if self.target else 1]

    @property
    def tolerance(self) -> float:
        gaps = [self.max_gap, self.model.goal.max_gap if self.model else None]
        return next((float(gap) for gap in gaps if gap is not None), DEFAULT_MAX_GAP)

    @property
    def columns(self) -> list[str]:
        """Every column that the audit reads."""
        names = [*self.sensitive, self.target, self.column, self.ids]
        if self.model is not None:
            names += self.model.needs
        return list(dict.fromkeys(name for name in names if name is not None))


def audit_file(path: PathLike, question: Question, schema: Schema, terms: Terms | None) -> Json:
    person = [terms.person] if terms and terms.person else []
    layout = question.model.layout if question.model and not schema.columns else schema
    source = open_table(path, question.columns + person, layout)
    return audit_table(lambda: source.read(strict=terms is None), question, schema, terms)


def audit_table(
    read: Callable[[], Table], question: Question, schema: Schema, terms: Terms | None
) -> Json:
    """Audit the table that `read` gives. With `terms`, pay first and read afterwards."""
    notes: list[str] = []
    look: _Exact | _Private
    if terms is None:
        look = _Exact(read(), question, schema, notes.append)
    else:
        check_declared_groups(question.sensitive, schema)
        if question.target and (declared := schema.column(question.target).categories):
            positive_among(declared, question.positive_label, question.target)
        look = _Private(Budget(terms, "audit", schema), read(), question, schema, notes.append)
    table, model = look.table, question.model

    labelled = [name for name in (question.target, _decision_column(question)) if name]
    found, attributes = look.outline(labelled)
    values = dict(zip(labelled, found, strict=True))
    positive = question.positive_label
    labels: Ints = np.full(len(table), UNLABELLED)
    if question.target is not None:
        positive = positive_among(values[question.target], positive, question.target)
        labels = positives(table[question.target], positive, UNLABELLED)
        if len(values[question.target]) > 2:
            notes.append(
                f"{question.target!r} holds {listing(values[question.target], 5)}. Every label "
                f"but {positive!r} counts as negative."
            )

    if model is not None:
        decisions = _model_decisions(look, question, model, positive)
    elif question.threshold is not None:
        decisions = look.thresholded(str(question.column), question.threshold)
    else:
        column = str(question.column)
        known = values.get(question.target or "", [])
        positive = positive or positive_among(values[column], None, column)
        marker = positive_decision(values[column], known, positive, column)
        decisions = np.where(look.decided, positives(table[column], marker, -1), -1)
        if not values[column]:
            notes.append(
                f"No value of {column!r} is common enough to be named. Only {marker!r} was "
                "counted as a positive decision."
            )

    slots = slots_of(attributes, [table[name] for name in question.sensitive], len(table))
    counts = look.count(Observations(tuple(attributes), slots, labels, decisions))
    return {
        "format": FORMAT,
        "kind": "audit",
        **look.guarantee(),
        "target": question.target,
        "positive": positive,
        **summarise(counts, None, question.tolerance, question.judged),
        "notes": notes,
    }


def _decision_column(question: Question) -> str | None:
    return question.column if question.threshold is None else None


def _model_decisions(
    look: "_Exact | _Private", question: Question, model: FairModel, positive: str | None
) -> Ints:
    table = look.table
    notation = look.notation(model.features, model.layout.notation)
    groups = [table[name] for name in model.sensitive] if model.goal.reads_groups else None
    ids = None if question.ids is None else table[question.ids]
    approved = model.decide(table, groups, notation, ids, look.exact_note).approved
    wanted = positive_among(model.labels, positive, _DECISIONS)
    return np.asarray(approved == (wanted == model.labels[1]), dtype=np.int8)


class _Exact:
    """Looks at the rows with no noise, so it can also check them and say what is wrong."""

    def __init__(
        self, table: Table, question: Question, schema: Schema, note: Callable[[str], None]
    ) -> None:
        table.check_copies_agree(question.columns)
        self.table, self.exact_note = table, note
        self._question, self._schema = question, schema
        self.decided = np.ones(len(table), dtype=bool)

    def outline(self, labelled: Sequence[str]) -> tuple[list[list[str]], list[Attribute]]:
        attributes = [exact_attribute(self.table[name]) for name in self._question.sensitive]
        check_intersections(attributes)
        return [list(exact_values(self.table[name])) for name in labelled], attributes

    def notation(self, names: Sequence[str], fallback: Notation) -> Notation:
        return exact_notation(self.table, names, self._schema.notation, refuse, fallback)

    def thresholded(self, name: str, threshold: float) -> Ints:
        cells = clean(self.table[name], self.notation([name], Notation()))
        odd = np.flatnonzero((cells.codes != NUMBER) & (cells.codes != BLANK))
        if len(odd):
            cell = self.table[name][int(odd[0])]
            raise InputError(f"Row {odd[0] + 1:,} of {name!r} holds {cell!r}, which is no score.")
        return np.where(cells.codes == NUMBER, cells.values >= threshold, -1)

    def count(self, observations: Observations) -> Counts:
        undecided = np.count_nonzero(observations.bins < 0)
        if undecided == len(self.table):
            raise InputError("No row has a decision, so there is nothing to audit.")
        if undecided:
            self.exact_note(f"{undecided:,} rows have no decision and were left out.")
        counts = observations.exact()
        if self._question.target and (unlabelled := counts.values[:, UNLABELLED].sum()):
            self.exact_note(
                f"{unlabelled:,.0f} rows have no label. They count towards selection rates only."
            )
        return counts

    def guarantee(self) -> Json:
        return guarantee_json(EXACT)


class _Private:
    """Looks at the rows only through the budget. No cell can make it fail."""

    def __init__(
        self,
        budget: Budget,
        table: Table,
        question: Question,
        schema: Schema,
        note: Callable[[str], None],
    ) -> None:
        self.table = budget.admit(table)
        self._budget, self._question, self._schema, self._note = budget, question, schema, note
        self.decided = np.ones(len(self.table), dtype=bool)
        why = "they have no decision, or too many cells"
        if column := _decision_column(question):
            self.decided = could_be_decisions(self.table[column], question.positive)
            why += ". A fraction is a score, which needs a threshold"
        elif question.column is not None:
            self.decided = keys(self.table[question.column]).codes != BLANK
        self._rows = count_rows(budget, self.decided, note, why)
        for name in filter(table.header.repeats, question.columns):
            note(f"Several columns are called {name!r}. The first was used.")

    def exact_note(self, message: str) -> None:
        """Say nothing: the message was worked out with no noise."""

    def outline(self, labelled: Sequence[str]) -> tuple[list[list[str]], list[Attribute]]:
        sensitive = self._question.sensitive
        values, attributes = discover_outline(
            self._budget, self.table, labelled, sensitive, self._schema, self._rows, 0.4
        )
        self._note("Groups too small to be named privately count as unknown.")
        return values, attributes

    def notation(self, names: Sequence[str], fallback: Notation) -> Notation:
        known = self._schema.notation
        found = discover_notation(self._budget, self.table, names, known, self._rows, self._note)
        return found.otherwise(fallback)

    def thresholded(self, name: str, threshold: float) -> Ints:
        cells = clean(self.table[name], self.notation([name], Notation()))
        return np.where(cells.codes == NUMBER, cells.values >= threshold, -1)

    def count(self, observations: Observations) -> Counts:
        labels = LABELS if self._question.target else [UNLABELLED]
        name = "Count by group, label and decision"
        return observations.noisy(self._budget, name, self._budget.left, list(labels))

    def guarantee(self) -> Json:
        return guarantee_json(self._budget.guarantee(self.table.header.names))
