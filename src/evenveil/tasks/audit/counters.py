"""The two ways to look at the rows: exactly, or only through a budget."""

import functools
import operator
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace

import numpy as np
import polars as pl

from evenveil._base.errors import InputError, refuse
from evenveil._base.types import Floats, Ints, Json
from evenveil.metrics.counts import LABELS, UNLABELLED, Counts, Observations, noisy_together
from evenveil.metrics.levels import Levels, exact_bins, sketched_bins
from evenveil.metrics.scope import Scope
from evenveil.metrics.scores import NOISY_BINS, even_edges
from evenveil.privacy.accountant.condensed import CondensedBudget
from evenveil.privacy.accountant.gaussian import Budget
from evenveil.privacy.config import Terms
from evenveil.privacy.discovery.census import Census, take_census
from evenveil.privacy.discovery.domains import (
    check_declared_groups,
    count_conditions,
    discover_values,
    elect_notation,
    in_full,
    outline_of,
)
from evenveil.privacy.discovery.features import sketch_columns
from evenveil.privacy.guarantee import NoGuarantee, guarantee_json
from evenveil.tables.cells import clean
from evenveil.tables.groups import Attribute, check_intersections, exact_attribute, exact_values
from evenveil.tables.io.batches import Batches, InMemory
from evenveil.tables.labels import positive_among
from evenveil.tables.notation import Notation
from evenveil.tables.schema import Column, Schema
from evenveil.tables.table import Table
from evenveil.tables.votes import count_spellings, elected, notation_to_decide
from evenveil.tasks.audit.config import Question
from evenveil.tasks.audit.rows import FIRST_SHAPE, Reader, Rows, first_codes, first_counts, owners

EXACT = NoGuarantee(
    "audit", "These figures are exact, so they can reveal people's rows.", "Audit with an epsilon."
)
Outline = tuple[dict[str, list[str]], list[Attribute]]
"""The values of the "label" and the "decision", and the groups of each grouped column."""
NAMING_SHARE = 0.4
"""The most that a private audit spends on finding its labels and groups."""
_CENSUS_PART = 0.4
"""The most, of what is then left, that it spends on counting the rows outside those groups."""
_LABELLED = ("label", "decision")
_GIVEN = (
    "The model behind the decisions is taken as public. If it was trained on these rows, add its "
    "own ε and δ to those of the audit; if it has none, neither has the audit."
)


def audit_census(
    budget: Budget, attributes: Sequence[Attribute], columns: Sequence[pl.Series], rows: float
) -> Census:
    return take_census(budget, attributes, columns, rows, _CENSUS_PART * budget.left, thrifty=False)


def _fallback(question: Question) -> Notation:
    return question.decider.layout.notation if question.decider else Notation()


class Exact:
    """Looks with no noise, so it can also check the rows and say what is wrong.

    If the question has extras or persons, `table` holds all the rows, and `rows` a line for each.
    """

    edges = None
    scope = Scope()
    alone: Sequence[Attribute] = ()

    def __init__(self, source: Batches, question: Question, schema: Schema) -> None:
        self._question, self._schema, self.notation = question, schema, schema.notation
        held = bool(question.extras or question.person)
        if held:
            self.table = source.whole()
            source = InMemory(self.table)
        if question.measured:
            cast = source.total(functools.partial(count_spellings, question.measured), operator.add)
            if question.decider is None:
                self.notation = elected(cast, schema.notation, refuse, Notation())
            else:
                self.notation = notation_to_decide(cast, schema.notation, _fallback(question))
        reader = Reader(question, self.notation, exact=True)
        if held:
            self.rows = reader.checked(reader.rows(self.table))
        else:
            self.rows = source.total(reader.condensed, reader.added)
        self.notes = list(self.rows.notes)

    @property
    def people(self) -> Ints:
        """Number the person of each row that is held."""
        person = self._question.person
        return np.arange(len(self.table)) if person is None else owners(self.table[person])

    def outline(self) -> Outline:
        question, frame, repeats = self._question, self.rows.frame, self.rows.repeats
        attributes = [
            Attribute(name, question.bands[name].names)
            if name in question.bands
            else exact_attribute(
                frame[f"group {place}"].alias(name), repeats, self._schema.column(name).categories
            )
            for place, name in enumerate(question.grouped)
        ]
        check_intersections(attributes[: len(question.sensitive)])
        present = [key for key in _LABELLED if key in self.rows]
        return {key: list(exact_values(frame[key], repeats)) for key in present}, attributes

    def review(self, seen: Observations) -> float | None:
        """Note what was left out, and return the number of rows that count."""
        repeats, used = self.rows.repeats, seen.bins >= 0
        if not used.any():
            raise InputError("No row has a decision, so there is nothing to audit.")
        if not self.rows.weights[0][used].any():
            raise InputError("Every weight is 0, so there is nothing to audit.")
        if undecided := repeats[~used].sum():
            self.notes.append(f"{undecided:,} rows have no decision and were left out.")
        if "label" in self.rows and (blank := repeats[used & (seen.labels == UNLABELLED)].sum()):
            self.notes.append(f"{blank:,} rows have no label. They count towards selection only.")
        return float(repeats[used].sum())

    def count(self, name: str, part: float, seen: Observations) -> tuple[Counts, Counts | None]:
        """Return the counts and, if rows are weighted, those of the squared weights."""
        weights, squares = self.rows.weights
        return seen.exact(weights), seen.exact(squares) if "weight" in self.rows else None

    def count_each(self, name: str, part: float, tables: Iterable[Observations]) -> list[Counts]:
        """Count each row once, whatever it weighs."""
        scope = self.scope
        if self._question.person is not None:
            scope = Scope(float(np.square(np.bincount(self.people)).sum() / len(self.table)))
        return [replace(table, scope=scope).exact() for table in tables]

    def keeping(self, part: float) -> AbstractContextManager[None]:
        return nullcontext()

    def levels(self) -> list[Levels]:
        cells = {n: clean(self.table[n], self.notation) for n in self._question.extras.features}
        return [Levels.of(exact_bins(name, column), column) for name, column in cells.items()]

    def guarantee(self) -> Json:
        return guarantee_json(EXACT)


class Private:
    """Pays first, then looks only through the budget. No cell can make it fail.

    Rows are held in memory if they are already, or if people or features are named. Otherwise
    they are streamed and merged, which changes no count. The sensitive columns that have too many
    groups to be intersected in full are listed in `alone`.
    """

    _kept = 0.0
    _holds_rows = False
    alone: Sequence[Attribute] = ()

    def __init__(self, source: Batches, question: Question, schema: Schema, terms: Terms) -> None:
        question.check_private()
        self._question, self._header = question, source.header
        self._schema = _with_bands(schema, question)
        check_declared_groups(question.grouped, self._schema)
        declared = schema.column(question.target or "").categories
        if declared and (question.positive_label is not None or len(declared) < 3):
            positive_among(declared, question.positive_label, str(question.target))
        self.notes = [
            f"Several columns are called {name!r}. The first was used."
            for name in filter(source.header.repeats, question.columns)
        ]
        if question.decider is not None:
            self.notes.append(_GIVEN)
        self.edges = self._score_edges()

        self._budget = budget = CondensedBudget(terms, "audit", schema)
        source = source.paid(budget.receipt)
        held = isinstance(source, InMemory) or terms.person or question.extras or self._holds_rows
        if held:
            self.table = budget.admit(source.whole())
            usable, *cast = first_codes(question, self.table)
        else:
            budget.repeats = source.total(functools.partial(first_counts, question), operator.add)
            usable, *cast = (part.ravel() for part in np.indices(FIRST_SHAPE))
        why = "they have no decision"
        why += ". A fraction is a score, which needs a threshold" * bool(question.decision_column)
        self._size = count_conditions(budget, usable, self.notes.append, why)
        self.notation = known = schema.notation
        if question.measured and not (known.decimal and known.dates):
            self.notation = elect_notation(budget, cast, known, self._size)
        self.notation = self.notation.otherwise(_fallback(question))

        reader = Reader(question, self.notation, exact=False, edges=self.edges)
        rows = reader.rows(self.table) if held else source.total(reader.condensed, reader.added)
        self.rows = Rows(rows.frame)  # without its exact notes
        budget.repeats = None if held else rows.repeats

    def _score_edges(self) -> Floats | None:
        """Bin the scores over their declared range, or over 0 to 1 if that is plausible."""
        question = self._question
        if not (question.scored and question.target):
            return None
        declared = self._schema.column(question.column or "")
        if declared.low is not None and declared.high is not None and declared.low < declared.high:
            low, high = sorted(question.upright(np.array([declared.low, declared.high])))
            return even_edges(low, high, NOISY_BINS)
        if all(0 < cut < 1 for cut in question.thresholds):
            return even_edges(0.0, 1.0, NOISY_BINS)
        why = f"need the range of {question.column!r} from a public schema."
        if question.judged[0] in ("auc", "calibration"):
            raise InputError(f"Under privacy, AUC and calibration {why}")
        self.notes.append(f"AUC and calibration were left out: under privacy they {why}")
        return None

    def outline(self) -> Outline:
        question, frame = self._question, self.rows.frame
        named = {"label": question.target, "decision": question.column}
        labelled = [key for key in _LABELLED if key in self.rows]
        grouped = {f"group {place}": name for place, name in enumerate(question.grouped)}
        roles = {key: str(named[key]) for key in labelled} | grouped
        declared = (replace(self._schema.column(name), name=key) for key, name in roles.items())
        budget, schema = self._budget, Schema(tuple(declared))
        table = Table.of(frame[list(roles)].get_columns())
        found = discover_values(budget, table, list(roles), schema, self._size, NAMING_SHARE)
        values, attributes = outline_of(labelled, list(grouped), schema, found)
        columns = [table[key] for key in grouped]
        census = audit_census(budget, attributes, columns, self._size)
        self.scope = Scope.of(budget.rows_per_unit, census.left_out, "id")

        def as_asked(keyed: Sequence[Attribute]) -> list[Attribute]:
            return [replace(each, column=grouped[each.column]) for each in keyed]

        self.alone = as_asked(in_full(attributes[: len(question.sensitive)], found))
        return dict(zip(labelled, values, strict=True)), as_asked(census.attributes)

    def review(self, seen: Observations) -> float | None:
        """Say nothing: the rows may not be counted exactly."""
        return None

    def count(self, name: str, part: float, seen: Observations) -> tuple[Counts, Counts | None]:
        """Spend this `part` of what is left."""
        return self.count_each(name, part, [seen])[0], None

    def count_each(self, name: str, part: float, tables: Iterable[Observations]) -> list[Counts]:
        tables = list(tables)
        labels = tables[0].possible_labels or (LABELS if self._question.target else [UNLABELLED])
        share = part * (self._budget.left - self._kept)
        return noisy_together(tables, self._budget, name, share, list(labels))

    @contextmanager
    def keeping(self, part: float) -> Iterator[None]:
        """Have counts leave this `part` of what is left for later."""
        self._kept = part * self._budget.left
        yield
        self._kept = 0.0

    def levels(self) -> list[Levels]:
        names = self._question.extras.features
        cells = [clean(self.table[name], self.notation) for name in names]
        declared = [replace(self._schema.column(name), name=name) for name in names]
        found = sketch_columns(self._budget, cells, declared, self._size, self.notes.append, 0.5)
        return [
            Levels.of(sketched_bins(sketch), column)
            for sketch, column in zip(found, cells, strict=True)
            if sketch is not None
        ]

    def guarantee(self) -> Json:
        promise = self._budget.guarantee(self._header.names)
        if promise:
            promise = replace(promise, assumptions=(_GIVEN, *promise.assumptions))
        return guarantee_json(promise)


Look = Exact | Private


def _with_bands(schema: Schema, question: Question) -> Schema:
    """Bands are public, so they need no discovery."""
    banded = [Column(n, "category", categories=b.names) for n, b in question.bands.items()]
    others = [column for column in schema.columns if column.name not in question.bands]
    return replace(schema, columns=(*banded, *others))


def unlabelled(seen: Observations) -> Observations:
    """Forget the labels, so that fewer cells get noise."""
    labels: Ints = np.full(len(seen.labels), UNLABELLED)
    return replace(seen, labels=labels, possible_labels=(UNLABELLED,))
