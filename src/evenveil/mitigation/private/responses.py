"""Groups that are known only through randomised response (Warner 1965).

Privacy argument. The true groups are read only by `discover_domains` and `randomized_codes`, under
a budget for which neighbours differ in one row's group. All that follows sees the answers alone.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from evenveil._base import InputError, Mask, listing
from evenveil.metrics.counts import Counts
from evenveil.privacy import allocation
from evenveil.privacy.accountant.pure import PureAccountant
from evenveil.privacy.config import PrivacyConfig
from evenveil.privacy.discovery.domains import discover_domains
from evenveil.privacy.guarantee import Guarantee, NoGuarantee, Step
from evenveil.privacy.mechanisms.randomized_response import randomized_codes, truth_rate
from evenveil.tables.cells import BLANK, keys
from evenveil.tables.frames import spell_label
from evenveil.tables.groups import Attribute, exact_attribute
from evenveil.tables.schema import Column, Schema
from evenveil.tables.table import Table

STEP = "Randomise each group"


@dataclass(frozen=True)
class Responses:
    """Each answer is the truth with probability `truth`, or else any of `options` alike."""

    answers: pl.Series
    options: int
    truth: float
    guarantee: Guarantee | NoGuarantee

    def corrected(self, seen: Counts) -> Counts:
        """Turn exact counts by answer into unbiased estimates of the counts by true group.

        What one group gains another loses, which `Counts` cannot say. So each variance is doubled,
        and that of a difference between two groups is then never understated.
        """
        answered = seen.values[:-1]
        stray, totals = (1 - self.truth) / self.options, answered.sum(axis=0)
        values, variance = seen.values.copy(), np.zeros_like(seen.values)
        values[:-1] = (answered - stray * totals) / self.truth
        members, kept = np.clip(values[:-1], 0, totals), self.truth + stray
        spread = members * kept * (1 - kept) + (totals - members) * stray * (1 - stray)
        variance[:-1] = 2 * spread / self.truth**2
        return replace(seen, values=values, variance=variance)


def listed_groups(name: str, categories: Sequence[Any] | None, schema: Schema) -> tuple[str, ...]:
    if categories is None:
        return schema.column(name).categories
    spelled = tuple(spell_label(category) or "" for category in categories)
    if len(spelled) < 2:
        raise InputError("categories must list at least two values.")
    return Column(name, "category", categories=spelled).categories


def collected(answers: pl.Series, groups: Sequence[str], privacy: PrivacyConfig) -> Responses:
    """Take the caller's word that the answers were randomised at the ε of `privacy`."""
    attribute = Attribute(answers.name, tuple(groups)) if groups else exact_attribute(answers)
    strange = (attribute.place(answers) == len(attribute.groups)) & (keys(answers).codes != BLANK)
    if strange.any():
        raise InputError(
            f"{answers.name!r} holds answers that are none of {listing(attribute.groups)}, so it "
            "did not come from randomised response over those."
        )
    step = Step(STEP, "randomised response", 1.0, 0.0, 0.0, privacy.epsilon)
    declared = (
        f"As declared, each answer was randomised once, at ε = {privacy.epsilon:g}, before "
        "evenveil saw it, and the true values had no part in anything else. A blank answer is not "
        "hidden."
    )
    promise = Guarantee(
        privacy.epsilon,
        0.0,
        privacy.unit,
        privacy.neighbours,
        privacy.protected_columns,
        "whoever randomised the answers",
        (step,),
        (privacy.limits, declared),
    )
    options = max(len(attribute.groups), 1)
    return Responses(answers, options, truth_rate(privacy.epsilon, options), promise)


def randomised(
    truths: pl.Series, groups: Sequence[str], privacy: PrivacyConfig, schema: Schema
) -> Responses:
    """Charge the ledger, and randomise each group. A blank gets a uniform draw."""
    budget, name = PureAccountant(privacy, "fit", schema), truths.name
    attribute = Attribute(name, tuple(groups))
    if not groups:  # the number of rows is not protected here
        table, blank = Table.of([truths]), Schema(public=True)
        _, (attribute,) = discover_domains(
            budget, table, [], [name], blank, len(truths), allocation.RESPONSE_NAMING
        )
    options = len(attribute.groups)
    if options < 2:
        return Responses(truths.clear(len(truths)), 1, 1.0, budget.guarantee([name]))
    truth = truth_rate(2 * budget.epsilon(budget.left), options)
    codes = randomized_codes(budget, STEP, attribute.place(truths), options)
    answers = pl.Series(name, attribute.groups).gather(codes)
    return Responses(answers, options, truth, budget.guarantee([name]))


def except_clean(promise: Guarantee | NoGuarantee, clean: Mask) -> Guarantee | NoGuarantee:
    """Narrow a guarantee to the rows whose group was not given in the clear."""
    if not (promise and clean.any()):
        return promise
    warning = f"The {clean.sum():,} rows marked clean have no privacy at all."
    unit = f"randomised {promise.unit}"
    assumptions = (warning, *promise.assumptions)
    return replace(promise, unit=unit, neighbours=f"change one {unit}", assumptions=assumptions)
