"""Train any classifier of the catalogue on a file."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import polars as pl

from evenveil._base import InputError, Json, Progress, Result, refuse
from evenveil.catalogue.method import Method, Protects
from evenveil.composition.guarantees import guarantee_of, stated_as
from evenveil.estimator.base import Estimator
from evenveil.estimator.pinning import pinned
from evenveil.estimator.wrapped import fit_model, reads_groups, steps_of
from evenveil.metrics.gaps import check_max_gap, notion_named
from evenveil.metrics.summary import CONCLUDED, doubted
from evenveil.privacy.config import PrivacyConfig
from evenveil.scorecard.roles import ColumnRoles
from evenveil.scorecard.trained import layout_of
from evenveil.tables.labels import check_positive, with_unticked
from evenveil.tables.notation import Notation
from evenveil.tables.schema import Schema
from evenveil.tables.table import Table
from evenveil.tables.votes import exact_notation
from evenveil.tasks.model_files.adapter import EstimatorAdapter, warnings_to
from evenveil.tasks.model_files.overview import overview
from evenveil.tasks.model_files.usage import Usage
from evenveil.tasks.train.config import TrainConfig, check_privacy_asked, check_settings
from evenveil.tasks.train.data import HeldOut, audit_held_out, open_training, read_held_out

_OWN_ROWS = (
    "These are the rows that the model learned from, and it may treat new ones differently. "
    "Give --test, or audit it on new rows."
)
_FLAGGED = {"epsilon", "delta", "ledger", "schema", "rows_per_person", "noise", "pos_label"}
_FLAGGED |= {"fairness", "max_gap", "estimator"}


@dataclass(frozen=True)
class MethodConfig:
    """A method, and what the flags ask of it. With no `privacy`, it is not private."""

    method: Method
    privacy: PrivacyConfig | None
    fairness: str | None = None
    max_gap: float | None = None
    group_blind: bool = False
    settings: Mapping[str, Any] = field(default_factory=dict)

    def make(self, positive: str, schema: Schema) -> Any:
        """Return the unfitted classifier, or refuse a flag that it cannot honour.

        It is given no ledger: the caller pays, before any row is read.
        """
        method, privacy, takes = self.method, self.privacy, self.method.defaults()
        check_max_gap(self.max_gap)
        check_positive(positive)
        check_privacy_asked(method.name, method.privacy, privacy)
        given: Json = {"random_state": 0, "schema": schema}
        if privacy is not None:
            given |= {key: getattr(privacy, key) for key in ("epsilon", "delta", "rows_per_person")}
        if self.fairness is not None:
            given["fairness"] = notion_named(self.fairness)
            if "fairness" not in takes and given["fairness"] != method.notion:
                aim = f"aims at {method.notion}" if method.notion else "enforces no such notion"
                raise InputError(
                    f"{method.name} {aim}, so --fairness {self.fairness} cannot apply."
                )
        if self.max_gap is not None:
            if "max_gap" not in takes:
                raise InputError(f"{method.name} has no tolerance, so --max-gap cannot apply.")
            given["max_gap"] = self.max_gap
        given |= {"group_blind": True} if self.group_blind else {}
        check_settings(method.name, self.settings, set(takes) - _FLAGGED)
        given = {name: value for name, value in given.items() if name in takes}
        model = method.classifier(**given | dict(self.settings))
        steps = [step for _, step in steps_of(model)]
        for step in steps:
            step.set_params(**{"pos_label": positive} if hasattr(step, "pos_label") else {})
            if isinstance(step, Estimator):
                step._check()
        if self.group_blind and reads_groups(model):
            raise InputError(f"{method.name} reads the group to decide, so it cannot be blind.")
        routed = (step.get_metadata_routing().consumes("fit", ["person"]) for step in steps)
        if privacy and privacy.person and not all(routed):
            raise InputError(f"{method.name} cannot protect persons, so --person cannot apply.")
        return model

    def cost(self, model: Any, roles: ColumnRoles) -> PrivacyConfig | None:
        """Return what fitting `model` spends. One that protects a column hides no whole row."""
        protect = getattr(model, "protect", None)
        partly = protect == "sensitive" if protect else self.method.protects is Protects.SENSITIVE
        return self.privacy and replace(
            self.privacy, protected_columns=tuple(roles.sensitive) if partly else ()
        )

    def fit(self, model: Any, table: Table, roles: ColumnRoles, schema: Schema) -> EstimatorAdapter:
        """Fit what `make` gave. A private model is returned only if it cost what was paid."""
        privacy, notation = self.cost(model, roles), schema.notation
        if privacy is None:
            notation = exact_notation(table, roles.features, notation, refuse, Notation())
        person = table[privacy.person] if privacy and privacy.person else None
        X, groups = (
            pl.DataFrame([table[n] for n in ns]) for ns in (roles.features, roles.sensitive)
        )
        y = with_unticked(table[roles.target], roles.positive)
        with warnings_to(lambda _: None):  # the notes hold all that may be told
            model = fit_model(
                pinned(model, notation), X, y, sensitive_features=groups, person=person
            )
        if privacy is not None:
            promise = stated_as(guarantee_of(model), privacy)
            paid = (privacy.epsilon, privacy.delta, privacy.unit)
            if not promise or (promise.epsilon, promise.delta, promise.unit) != paid:
                raise InputError(f"{self.method.name} did not keep to its budget. Nothing is kept.")
        return EstimatorAdapter(model, Usage(self.method.name, layout_of(schema, notation)))


def train_method(
    config: TrainConfig, method: MethodConfig, progress: Progress
) -> tuple[EstimatorAdapter, Result, HeldOut | None]:
    """Return the model, what there is to say of it, and the held-out rows."""
    privacy, schema = method.privacy, config.schema
    person, model = (
        privacy.person if privacy else None,
        method.make(str(config.columns.positive), schema),
    )
    source, roles = open_training(config.data, config.columns, person, schema, bool(privacy))
    if not roles.features:
        raise InputError("No column is left to learn from.")
    held_out, cost = read_held_out(config.test, roles, schema, person), method.cost(model, roles)
    receipt = cost.charge("train", schema).receipt if cost else None
    progress("Read the table", 0.0)
    table = source.read(receipt)
    progress(f"Train {method.method.name}", 0.0)
    adapter = method.fit(model, table, roles, schema)
    result = overview(adapter.estimator, method.method.name)
    if privacy is None and "attributes" not in result:
        seen = doubted(audit_held_out(adapter, table), _OWN_ROWS)
        result = {**result, **{key: value for key, value in seen.items() if key in CONCLUDED}}
    return adapter, result, held_out
