"""The two ways to look at the rows: exactly, or only through a budget."""

import functools
import operator
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace

import numpy as np
import polars as pl

from evenveil._base import Floats, InputError, Ints, refuse
from evenveil.metrics.counts import LABELS, UNLABELLED, Counts, Observations, noisy_together
from evenveil.metrics.levels import Levels, discovered_bins, exact_bins
from evenveil.metrics.scope import Scope
from evenveil.metrics.scores import NOISY_BINS, even_edges
from evenveil.privacy import allocation
from evenveil.privacy.accountant.condensed import CondensedAccountant
from evenveil.privacy.accountant.gaussian import GaussianAccountant
from evenveil.privacy.config import PrivacyConfig
from evenveil.privacy.discovery.census import Census, take_census
from evenveil.privacy.discovery.domains import (
    check_declared_groups,
    count_conditions,
    count_rows,
    discover_values,
    domains_of,
    elect_notation,
    in_full,
)
from evenveil.privacy.discovery.features import column_histograms
from evenveil.privacy.guarantee import NoGuarantee, Stated, guarantee_json
from evenveil.privacy.mechanisms.weighting import kept_by_weight
from evenveil.tables.cells import clean
from evenveil.tables.groups import Attribute, check_intersections, exact_attribute, exact_values
from evenveil.tables.io.batches import Batches, InMemory
from evenveil.tables.labels import positive_among
from evenveil.tables.notation import Notation
from evenveil.tables.numbers import numbers_in
from evenveil.tables.schema import Column, Schema
from evenveil.tables.shaping import Weighting
from evenveil.tables.table import Table
from evenveil.tables.votes import count_spellings, elected, notation_to_decide
from evenveil.tasks.audit.config import AuditConfig
from evenveil.tasks.audit.rows import (
    FIRST_SHAPE,
    AuditRows,
    RowReader,
    decided,
    first_codes,
    first_counts,
    owners,
)

EXACT = NoGuarantee(
    "audit", "These figures are exact, so they can reveal people's rows.", "Audit with an epsilon."
)
Domains = tuple[dict[str, list[str]], list[Attribute]]
"""The values of the "label" and the "decision", and the groups of each grouped column."""
_LABELLED = ("label", "decision")
_GIVEN = (
    "The model behind the decisions is taken as public. If it was trained on these rows, add its "
    "own ε and δ to those of the audit; if it has none, neither has the audit."
)


def audit_census(
    budget: GaussianAccountant,
    attributes: Sequence[Attribute],
    columns: Sequence[pl.Series],
    rows: float,
) -> Census:
    return take_census(
        budget, attributes, columns, rows, allocation.AUDIT_CENSUS * budget.left, thrifty=False
    )


def _fallback(config: AuditConfig) -> Notation:
    return config.reader.layout.notation if config.reader else Notation()


class ExactCounter:
    """Looks with no noise, so it can also check the rows and say what is wrong.

    If the question has extras or persons, `table` holds all the rows, and `rows` a line for each.
    """

    edges = None
    scope = Scope()
    alone: Sequence[Attribute] = ()

    def __init__(self, source: Batches, config: AuditConfig, schema: Schema) -> None:
        self._config, self._schema, self.notation = config, schema, schema.notation
        held = bool(config.extras or config.person)
        if held:
            self.table = source.whole()
            source = InMemory(self.table)
        if config.measured:
            cast = source.total(functools.partial(count_spellings, config.measured), operator.add)
            if config.reader is None:
                self.notation = elected(cast, schema.notation, refuse, Notation())
            else:
                self.notation = notation_to_decide(cast, schema.notation, _fallback(config))
        reader = RowReader(config, self.notation, exact=True)
        if held:
            self.rows = reader.checked(reader.rows(self.table))
        else:
            self.rows = source.total(reader.condensed, reader.added)
        self.notes = list(self.rows.notes)

    @property
    def people(self) -> Ints:
        """Number the person of each row that is held."""
        person = self._config.person
        return np.arange(len(self.table)) if person is None else owners(self.table[person])

    def domains(self) -> Domains:
        config, frame, repeats = self._config, self.rows.frame, self.rows.repeats
        attributes = [
            Attribute(name, config.bands[name].names)
            if name in config.bands
            else exact_attribute(
                frame[f"group {place}"].alias(name), repeats, self._schema.column(name).categories
            )
            for place, name in enumerate(config.grouped)
        ]
        check_intersections(attributes[: len(config.sensitive)])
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
        if self._config.person is not None:
            scope = Scope(float(np.square(np.bincount(self.people)).sum() / len(self.table)))
        return [replace(table, scope=scope).exact() for table in tables]

    def keeping(self, part: float) -> AbstractContextManager[None]:
        return nullcontext()

    def levels(self) -> list[Levels]:
        cells = {n: clean(self.table[n], self.notation) for n in self._config.extras.features}
        return [Levels.of(exact_bins(name, column), column) for name, column in cells.items()]

    def guarantee(self) -> Stated:
        return guarantee_json(EXACT)


class PrivateCounter:
    """Pays first, then looks only through the budget. No cell can make it fail.

    Rows are held in memory if they are already, or if people or features are named. Otherwise
    they are streamed and merged, which changes no count. The sensitive columns that have too many
    groups to be intersected in full are listed in `alone`.
    """

    _kept = 0.0
    _holds_rows = False
    _doubt: str | None = None
    _weight_cap: float | None = None
    alone: Sequence[Attribute] = ()

    def __init__(
        self, source: Batches, config: AuditConfig, schema: Schema, privacy: PrivacyConfig
    ) -> None:
        config.check_private()
        self._config, self._header = config, source.header
        self._schema = _with_bands(schema, config)
        check_declared_groups(config.grouped, self._schema)
        declared = schema.column(config.target or "").categories
        if declared and (config.positive_label is not None or len(declared) < 3):
            positive_among(declared, config.positive_label, str(config.target))
        self.notes = [
            f"Several columns are called {name!r}. The first was used."
            for name in filter(source.header.repeats, config.columns)
        ]
        if config.reader is not None:
            self.notes.append(_GIVEN)
        self.edges = self._score_edges()

        self._budget = budget = CondensedAccountant(privacy, "audit", schema)
        source = source.paid(budget.receipt)
        held = isinstance(source, InMemory) or privacy.person or config.extras or self._holds_rows
        held = held or bool(config.weight)
        if held:
            self.table = budget.bound_contributions(source.whole())
            usable, *cast = first_codes(config, self.table)
        else:
            budget.repeats = source.total(functools.partial(first_counts, config), operator.add)
            usable, *cast = (part.ravel() for part in np.indices(FIRST_SHAPE))
        why = "they have no decision"
        why += ". A fraction is a score, which needs a threshold" * bool(config.decision_column)
        self._size = count_conditions(budget, usable, self.notes.append, why)
        self.notation = known = schema.notation
        if config.measured and not (known.decimal and known.dates):
            self.notation = elect_notation(budget, cast, known, self._size)
        self.notation = self.notation.otherwise(_fallback(config))

        if weighting := Weighting.of(config.weight, config.max_weight):
            weights = numbers_in(self.table[weighting.column], self.notation)
            kept, self._doubt = kept_by_weight(budget, weighting, weights, self.notes.append)
            self.table, self._weight_cap = self.table.rows(kept), weighting.most
            self._size = count_rows(budget, self.table, decided(config, self.table), why=why)

        reader = RowReader(
            replace(config, weight=None), self.notation, exact=False, edges=self.edges
        )
        rows = reader.rows(self.table) if held else source.total(reader.condensed, reader.added)
        self.rows = AuditRows(rows.frame)  # without its exact notes
        budget.repeats = None if held else rows.repeats

    def _score_edges(self) -> Floats | None:
        """Bin the scores over their declared range, or over 0 to 1 if that is plausible."""
        config = self._config
        if not (config.scored and config.target):
            return None
        declared = self._schema.column(config.column or "")
        if declared.low is not None and declared.high is not None and declared.low < declared.high:
            low, high = sorted(config.upright(np.array([declared.low, declared.high])))
            return even_edges(low, high, NOISY_BINS)
        if all(0 < cut < 1 for cut in config.thresholds):
            return even_edges(0.0, 1.0, NOISY_BINS)
        why = f"need the range of {config.column!r} from a public schema."
        if config.judged[0] in ("auc", "calibration"):
            raise InputError(f"Under privacy, AUC and calibration {why}")
        self.notes.append(f"AUC and calibration were left out: under privacy they {why}")
        return None

    def domains(self) -> Domains:
        config, frame = self._config, self.rows.frame
        named = {"label": config.target, "decision": config.column}
        labelled = [key for key in _LABELLED if key in self.rows]
        grouped = {f"group {place}": name for place, name in enumerate(config.grouped)}
        roles = {key: str(named[key]) for key in labelled} | grouped
        declared = (replace(self._schema.column(name), name=key) for key, name in roles.items())
        budget, schema = self._budget, Schema(tuple(declared))
        table = Table.of(frame[list(roles)].get_columns())
        found = discover_values(
            budget, table, list(roles), schema, self._size, allocation.AUDIT_NAMING
        )
        values, attributes = domains_of(labelled, list(grouped), schema, found)
        columns = [table[key] for key in grouped]
        census = audit_census(budget, attributes, columns, self._size)
        scope = Scope.of(budget.rows_per_unit, census.left_out, "id").doubting(self._doubt)
        self.scope = replace(scope, weight_cap=self._weight_cap)

        def as_asked(keyed: Sequence[Attribute]) -> list[Attribute]:
            return [replace(each, column=grouped[each.column]) for each in keyed]

        self.alone = as_asked(in_full(attributes[: len(config.sensitive)], found))
        return dict(zip(labelled, values, strict=True)), as_asked(census.attributes)

    def review(self, seen: Observations) -> float | None:
        """Say nothing: the rows may not be counted exactly."""
        return None

    def count(self, name: str, part: float, seen: Observations) -> tuple[Counts, Counts | None]:
        """Spend this `part` of what is left."""
        return self.count_each(name, part, [seen])[0], None

    def count_each(self, name: str, part: float, tables: Iterable[Observations]) -> list[Counts]:
        tables = list(tables)
        labels = tables[0].possible_labels or (LABELS if self._config.target else [UNLABELLED])
        share = part * (self._budget.left - self._kept)
        return noisy_together(tables, self._budget, name, share, list(labels))

    @contextmanager
    def keeping(self, part: float) -> Iterator[None]:
        """Have counts leave this `part` of what is left for later."""
        self._kept = part * self._budget.left
        yield
        self._kept = 0.0

    def levels(self) -> list[Levels]:
        names = self._config.extras.features
        cells = [clean(self.table[name], self.notation) for name in names]
        declared = [replace(self._schema.column(name), name=name) for name in names]
        found = column_histograms(
            self._budget, cells, declared, self._size, self.notes.append, allocation.AUDIT_COLUMNS
        )
        return [
            Levels.of(discovered_bins(histogram), column)
            for histogram, column in zip(found, cells, strict=True)
            if histogram is not None
        ]

    def guarantee(self) -> Stated:
        promise = self._budget.guarantee(self._header.names)
        if promise:
            promise = replace(promise, assumptions=(_GIVEN, *promise.assumptions))
        return guarantee_json(promise)


RowCounter = ExactCounter | PrivateCounter


def _with_bands(schema: Schema, config: AuditConfig) -> Schema:
    """Bands are public, so they need no discovery."""
    return schema.declaring(
        Column(n, "category", categories=b.names) for n, b in config.bands.items()
    )


def unlabelled(seen: Observations) -> Observations:
    """Forget the labels, so that fewer cells get noise."""
    labels: Ints = np.full(len(seen.labels), UNLABELLED)
    return replace(seen, labels=labels, possible_labels=(UNLABELLED,))
