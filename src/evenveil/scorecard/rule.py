"""The decision rule: what its table of counts needs, and the rule that those counts give."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from evenveil._base import Floats
from evenveil.metrics.counts import POSITIVE, Counts, known_groups
from evenveil.privacy import allocation
from evenveil.privacy.accountant.gaussian import GaussianAccountant
from evenveil.scorecard.learning.learner import bounded_rate
from evenveil.scorecard.model import FairnessConstraint
from evenveil.tables.groups import Attribute
from evenveil.thresholds.solver import ThresholdSolver

STEP = "Count by group, label and score"
_MATTERS = 0.02  # a group with less of the rows has no say in the plan
_WANTED_SIGNAL = 1_100  # the smallest group's rows over the noise on a count; empirical
_BINS_PER_ROOT_SIGNAL = 0.6  # finer bins place a threshold better, but each adds noise; empirical
_BINS = (4, 40)


@dataclass(frozen=True)
class GroupSizes:
    """The noisy rows of each group of these `attributes`, by label."""

    attributes: Sequence[Attribute]
    table: Floats

    @property
    def positive_share(self) -> float:
        return bounded_rate(self.table[:, POSITIVE].sum() / max(self.table.sum(), 1.0))

    def smallest(self, fairness: str | None) -> float:
        """Return the effective size of the smallest group that matters."""
        known = np.maximum(self.table[known_groups([a.n_groups for a in self.attributes])], 0)
        weighty = known[known.sum(axis=1) >= _MATTERS * known.sum()]
        rows = weighty.sum(axis=1)
        if fairness in ("equal_opportunity", "equalized_odds"):  # their rates are within a label
            rows = np.sqrt(rows * weighty.min(axis=1))
        return max(float(rows.min() if len(rows) else self.table.sum()), 1.0)


@dataclass(frozen=True)
class RulePlan:
    """The `share` and the score `bins` of the rule's table, and the share for `checks` after it."""

    enforced: FairnessConstraint
    share: float
    bins: int
    checks: float

    @property
    def reserved(self) -> float:
        """What learning must leave."""
        return self.share + allocation.CALIBRATION + self.checks


def plan_rule(
    budget: GaussianAccountant,
    goal: FairnessConstraint,
    sizes: GroupSizes,
    more_checks: float = 0.0,
) -> RulePlan:
    """The smallest group that matters sets the share and the bins."""
    smallest, (least, most) = sizes.smallest(goal.fairness), allocation.RULE
    if goal.fairness is None:
        most = allocation.UNCONSTRAINED_RULE if sizes.attributes else least
    share = min(max((_WANTED_SIGNAL * budget.sigma(1.0) / smallest) ** 2, least), most)
    bins = np.clip(_BINS_PER_ROOT_SIGNAL * math.sqrt(smallest / budget.sigma(share)), *_BINS)
    checks = allocation.DRAWS * (goal.fairness is not None) + more_checks
    return RulePlan(goal, share, int(bins), checks)


def solve_rule(counts: Counts, edges: Floats, goal: FairnessConstraint) -> Floats:
    """Return the chance of approval in each group and score bin."""
    if goal.fairness is None:
        return np.tile(np.append(0.0, edges >= 0), (len(counts.values), 1))
    return ThresholdSolver(counts, goal.fairness, goal.group_blind).solve(goal.max_gap)
