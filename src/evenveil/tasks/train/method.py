"""Train any classifier of the catalogue on a file."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from inspect import signature
from typing import Any

import polars as pl

from evenveil._base.atomic import PathLike
from evenveil._base.errors import InputError, near_match, refuse
from evenveil._base.types import Json, Progress
from evenveil.catalogue.method import Method, Protects
from evenveil.composition.guarantees import guarantee_of, stated_as
from evenveil.estimator.base import reading_as
from evenveil.estimator.wrapped import fit_model, reads_groups, steps_of
from evenveil.metrics.gaps import check_max_gap, notion_named
from evenveil.metrics.summary import CONCLUDED, doubted
from evenveil.privacy.config import Terms
from evenveil.privacy.sidecar import any_synthetic
from evenveil.scorecard.roles import Columns
from evenveil.scorecard.training import Roles, layout_of
from evenveil.tables.io.batches import Paths, table_paths
from evenveil.tables.labels import check_positive, with_unticked
from evenveil.tables.notation import Notation
from evenveil.tables.schema import Schema
from evenveil.tables.table import Table
from evenveil.tables.votes import exact_notation
from evenveil.tasks.model_files.adapter import Hosted, warnings_to
from evenveil.tasks.model_files.opening import Usage
from evenveil.tasks.model_files.overview import overview
from evenveil.tasks.train.run import HeldOut, audit_held_out, open_training, read_held_out

_OWN_ROWS = (
    "These are the rows that the model learned from, and it may treat new ones differently. "
    "Give --test, or audit it on new rows."
)
_FLAGGED = {"epsilon", "delta", "ledger", "schema", "rows_per_person", "noise", "pos_label"}
_FLAGGED |= {"fairness", "max_gap", "estimator"}


@dataclass(frozen=True)
class Recipe:
    """A method, and what the flags ask of it. With no `terms`, it is not private."""

    method: Method
    terms: Terms | None
    fairness: str | None = None
    max_gap: float | None = None
    group_blind: bool = False
    settings: Mapping[str, Any] = field(default_factory=dict)

    def make(self, positive: str, schema: Schema) -> Any:
        """Return the unfitted classifier, or refuse a flag that it cannot honour.

        It is given no ledger: the caller pays, before any row is read.
        """
        method, terms, takes = self.method, self.terms, self.method.defaults()
        check_max_gap(self.max_gap)
        check_positive(positive)
        if method.privacy == ("always" if terms is None else "never"):
            raise InputError(
                f"{method.name} is always private. Give --epsilon in place of --no-privacy."
                if terms is None
                else f"{method.name} has no privacy guarantee. To train it anyway, give "
                "--no-privacy in place of --epsilon."
            )
        given: Json = {"random_state": 0, "schema": schema}
        if terms is not None:
            given |= {key: getattr(terms, key) for key in ("epsilon", "delta", "rows_per_person")}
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
        for name in set(self.settings) - (free := set(takes) - _FLAGGED):
            hint = near_match(name, free) or f" It takes {', '.join(sorted(free))}."
            raise InputError(f"{method.name} has no setting {name!r} for --set.{hint}")
        given = {name: value for name, value in given.items() if name in takes}
        model = method.classifier(**given | dict(self.settings))
        steps = [step for _, step in steps_of(model)]
        for step in steps:
            step.set_params(**{"pos_label": positive} if hasattr(step, "pos_label") else {})
            if hasattr(step, "_check") and not signature(step._check).parameters:
                step._check()
        if self.group_blind and reads_groups(model):
            raise InputError(f"{method.name} reads the group to decide, so it cannot be blind.")
        if (
            terms
            and terms.person
            and not all("person" in signature(s.fit).parameters for s in steps)
        ):
            raise InputError(f"{method.name} cannot protect persons, so --person cannot apply.")
        return model

    def cost(self, model: Any, roles: Roles) -> Terms | None:
        """Return what fitting `model` spends. One that protects a column hides no whole row."""
        protect = getattr(model, "protect", None)
        partly = protect == "sensitive" if protect else self.method.protects is Protects.SENSITIVE
        return self.terms and replace(self.terms, only=tuple(roles.sensitive) if partly else ())

    def fit(self, model: Any, table: Table, roles: Roles, schema: Schema) -> Hosted:
        """Fit what `make` gave. A private model is returned only if it cost what was paid."""
        terms, notation = self.cost(model, roles), schema.notation
        if terms is None:
            notation = exact_notation(table, roles.features, notation, refuse, Notation())
        person = table[terms.person] if terms and terms.person else None
        X, groups = (
            pl.DataFrame([table[n] for n in ns]) for ns in (roles.features, roles.sensitive)
        )
        y = with_unticked(table[roles.target], roles.positive)
        with (
            warnings_to(lambda _: None),
            reading_as(notation),
        ):  # the notes hold all that may be told
            fit_model(model, X, y, sensitive_features=groups, person=person)
        if terms is not None:
            promise = stated_as(guarantee_of(model), terms)
            paid = (terms.epsilon, terms.delta, terms.unit)
            if not promise or (promise.epsilon, promise.delta, promise.unit) != paid:
                raise InputError(f"{self.method.name} did not keep to its budget. Nothing is kept.")
        return Hosted(model, Usage(self.method.name, layout_of(schema, notation)))


def train_recipe(
    path: Paths,
    columns: Columns,
    recipe: Recipe,
    schema: Schema,
    test: PathLike | None,
    progress: Progress,
) -> tuple[Hosted, Json, HeldOut | None]:
    """Return the model, what there is to say of it, and the rows of the `test` file."""
    terms = recipe.terms
    model = recipe.make(columns.positive, schema)
    source, roles = open_training(
        path, columns, terms.person if terms else None, schema, bool(terms)
    )
    if not roles.features:
        raise InputError("No column is left to learn from.")
    held_out = read_held_out(test, roles, schema, terms.person if terms else None)
    cost = recipe.cost(model, roles)
    receipt = cost.pay("train", schema).receipt if cost else None
    progress("Read the table", 0.0)
    table = source.read(receipt)
    progress(f"Train {recipe.method.name}", 0.0)
    hosted = recipe.fit(model, table, roles, schema)
    result = overview(hosted.estimator, recipe.method.name)
    if terms is None and "attributes" not in result:
        seen = doubted(audit_held_out(hosted, table), _OWN_ROWS)
        result |= {key: seen[key] for key in CONCLUDED}
    hosted.usage = replace(hosted.usage, synthetic=any_synthetic(table_paths(path)))
    return hosted, result, held_out
