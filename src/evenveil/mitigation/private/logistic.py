"""Logistic regression that is private and fair in one step."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils import Tags

from evenveil._base import Floats, InputError, Ints, check_choice, check_number, settings
from evenveil.estimator.inputs import FitInputs
from evenveil.metrics.counts import known_groups
from evenveil.metrics.gaps import notion_named
from evenveil.mitigation.private.dependence import NoisyDependence, conditions
from evenveil.models.context import LearnerContext
from evenveil.models.linear import STEP, LinearClassifier, LinearState, descent_clip
from evenveil.models.regression import typical_l1
from evenveil.models.space import DenseRows, Space, slack
from evenveil.privacy import allocation
from evenveil.privacy.accountant.base import Accountant
from evenveil.privacy.accountant.gaussian import GaussianAccountant
from evenveil.privacy.config import PrivacyConfig
from evenveil.privacy.discovery.domains import check_declared_groups, discover_domains
from evenveil.privacy.mechanisms.moments import release_moments, repaired
from evenveil.privacy.noise import InsecureSeed
from evenveil.scorecard.learning.descent import LogisticLoss, Loss, descend
from evenveil.store.interface import Inputs
from evenveil.tables.groups import group_ids_of
from evenveil.tables.schema import Schema

_LABEL = 0.5
_UNPROTECTED = PrivacyConfig(1e8, noise=InsecureSeed(0))


@settings
class PrivateFairLogisticRegression(LinearClassifier):
    """A linear model that is trained to be fair, and reads no group when it decides.

    Privacy argument. "fermi" reads the rows through clipped gradients and through counts by group,
    each with Gaussian noise, over the full batch. "functional" reads them once through the second
    moments of (features, label), which hold the loss to second order, and once through each
    group's sum of features, to which a row adds one bounded vector. Solving under the constraint
    is post-processing. With `protect="sensitive"`, whatever involves no group is computed with
    no noise, and a changed group is paid for as a removal and an addition.

    Parameters
    ----------
    epsilon, delta, schema, ledger, rows_per_person, noise, pos_label
        As for `PrivateLogisticRegression`. "fermi" needs a δ.
    method
        "fermi" penalises the χ² dependence between decisions and groups (Lowy, Gupta and
        Razaviyayn 2022). "functional" makes the groups' mean scores equal (Xu, Yuan and Wu 2019),
        which narrows the gap between their decisions but need not close it.
    fairness
        "demographic_parity", "equal_opportunity", "equalized_odds" or None.
    strength
        The weight of the dependence, for "fermi". The gap falls about as 1/`strength`.
    protect
        "rows", or "sensitive" to hide each row's group and nothing else: not who is in the table,
        their features or their label, nor what these suggest about the group.
    """

    method: str = "fermi"
    fairness: str | None = "demographic_parity"
    strength: float = 30.0
    protect: str = "rows"

    def _check(self) -> None:
        check_choice("method", self.method, ("fermi", "functional"))
        check_choice("protect", self.protect, ("rows", "sensitive"))
        check_number("strength", self.strength, 0.0, 1e6)

    def _check_columns(self, inputs: Inputs, schema: Schema) -> None:
        super()._check_columns(inputs, schema)
        check_declared_groups(inputs.sensitive, schema)
        needs_groups = notion_named(self.fairness) or self.protect == "sensitive"
        if needs_groups and not inputs.sensitive:
            raise InputError(
                "This method needs the groups: give --sensitive (in Python, sensitive_features=)."
            )

    def _budget(self, privacy: PrivacyConfig, schema: Schema) -> Accountant:
        if self.method == "fermi":
            return GaussianAccountant(privacy, "fit", schema)
        return super()._budget(privacy, schema)

    def _context(self, data: FitInputs, schema: Schema, privacy: PrivacyConfig) -> LearnerContext:
        if self.protect == "rows":
            return super()._context(data, schema, privacy)
        budget = self._budget(replace(privacy, protected_columns=data.inputs.sensitive), schema)
        return LearnerContext(
            data.inputs, data.table, schema, budget, GaussianAccountant(_UNPROTECTED, "fit", schema)
        )

    def _learn(self, context: LearnerContext, y: Any) -> LinearState:
        notion = notion_named(self.fairness)
        labels = context.classes(y, self.pos_label, notion == "equal_opportunity")
        if len(context.labels) > 2:
            raise InputError(
                "Only binary classification is supported. Name the positive label with pos_label=."
            )
        cells, shape = _cells(context, (labels == context.positive).astype(np.intp), notion)
        entries = context.encode().vectors(context.table)
        space = Space.of(context, entries)
        rows = space.vectors(entries)
        if self.method == "fermi":
            weights = self._descend(context, rows, labels, cells, shape)
        else:
            weights = _functional(context, space, rows, labels, cells, shape)
        slopes, intercepts = space.line(weights[None])
        return LinearState(**context.done(), weights=slopes, intercepts=intercepts)

    def _descend(
        self,
        context: LearnerContext,
        rows: Floats,
        labels: Ints,
        cells: Ints,
        shape: tuple[int, int],
    ) -> Floats:
        budget, hidden = context.budget, context.discovery_budget is context.budget
        assert isinstance(budget, GaussianAccountant)
        design, plain = DenseRows(rows, len(context.encoding.fields)), LogisticLoss(labels)
        loss: Loss = NoisyDependence(
            budget, cells, shape, self.strength, labels if hidden else None
        )
        if hidden and shape[1] < 2:
            loss = plain
        return descend(
            budget,
            budget.left,
            design,
            loss,
            np.zeros(len(rows)),
            context.rows,
            0.2,
            name=STEP,
            fewest=100,  # the ascent needs steps of its own, however short the path
            clip=descent_clip(context.signal()) * (1.2 if hidden else 2.5),
            exposed=None if hidden else plain.gradients,
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


def _cells(
    context: LearnerContext, positives: Ints, notion: str | None
) -> tuple[Ints, tuple[int, int]]:
    """Name the groups, and number each row's (rate, group), or give it -1."""
    none = np.full(len(positives), -1), (1, 1)
    if notion is None:
        return none
    table, names = context.table, context.inputs.sensitive
    _, attributes = discover_domains(
        context.budget,
        table,
        [],
        names,
        context.schema,
        context.rows,
        allocation.LEARNER_GROUPS,
        allocation.DELTA_LEARNER_GROUPS,
    )
    known = known_groups([attribute.n_groups for attribute in attributes])
    if len(known) < 2:
        context.notes.append(
            "Fewer than two groups are large enough to be named, so fairness was not enforced. "
            "List the groups in a public schema."
        )
        return none
    numbers = np.full(math.prod(attribute.n_groups for attribute in attributes), -1)
    numbers[known] = range(len(known))
    groups = numbers[group_ids_of(attributes, [table[name] for name in names], len(table))]
    rates, count = conditions(positives, notion)
    return np.where((groups >= 0) & (rates >= 0), rates * len(known) + groups, -1), (
        count,
        len(known),
    )


def _functional(
    context: LearnerContext,
    space: Space,
    rows: Floats,
    labels: Ints,
    cells: Ints,
    shape: tuple[int, int],
) -> Floats:
    """Minimise the noisy quadratic, subject to equal mean scores as far as noise shows them."""
    budget, hidden = context.budget, context.discovery_budget is context.budget
    room = 1.4 * slack(context.signal() / rows.shape[1])
    l1 = typical_l1(context.encoding, space)
    share = context.discovery_budget.left * (
        allocation.FUNCTIONAL_LOSS if hidden and shape[1] > 1 else 1.0
    )
    both = np.column_stack([rows, _LABEL * (2 * labels - 1)])
    lengths = room * math.hypot(1, _LABEL), room * (l1 + _LABEL)
    noisy = release_moments(
        context.discovery_budget, "Add noise to the loss", share, both, *lengths
    )
    (moments,) = noisy.arrays
    curvature, pull = repaired(moments[:-1, :-1], noisy.sigma), moments[:-1, -1] * 2 / _LABEL
    if shape[1] < 2:
        return np.linalg.solve(curvature, pull).astype(np.float64)

    longest = 1.5 * room * (l1 if budget.order == 1 else 1.0)
    name, size = "Sum each group's features", math.prod(shape)
    noisy = budget.sums(name, budget.left, rows, longest, (cells, size))
    sums = noisy.arrays[0].reshape(*shape, -1)
    sizes = np.maximum(sums[..., -1:], noisy.sigma + 1e-9) / space.intercept
    apart = sums / sizes - sums.sum(axis=1, keepdims=True) / sizes.sum(axis=1, keepdims=True)
    apart, doubts = apart.reshape(size, -1), noisy.sigma / sizes.ravel()
    # Without a ridge, the noise in these differences could be met by weights that do nothing.
    ridge = context.rows * rows.shape[1] * np.average(doubts, weights=sizes.ravel()) ** 2
    inverse = np.linalg.inv(curvature + ridge * np.eye(len(curvature)))
    weights, gram = inverse @ pull, apart @ inverse @ apart.T
    gram += np.diag(np.diag(gram) * (doubts * np.linalg.norm(weights)) ** 4)  # mostly noise: loose
    return np.asarray(weights - inverse @ apart.T @ np.linalg.lstsq(gram, apart @ weights)[0])
