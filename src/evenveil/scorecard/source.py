"""What the stages of training may ask of the rows, wherever those are."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from evenveil._base import Floats, Progress
from evenveil.metrics.counts import Counts
from evenveil.privacy.accountant.base import Noisy
from evenveil.privacy.accountant.gaussian import GaussianAccountant
from evenveil.privacy.discovery.columns import ColumnHistogram
from evenveil.scorecard.calibration import ScoreProfile
from evenveil.scorecard.card import Scorecard, Term
from evenveil.scorecard.model import FairScorecard
from evenveil.scorecard.roles import ColumnRoles
from evenveil.scorecard.rule import GroupSizes, RulePlan
from evenveil.tables.groups import Attribute
from evenveil.tables.notation import Notation
from evenveil.tables.schema import Schema
from evenveil.thresholds.drift import Draws
from evenveil.thresholds.goal import FairnessConstraint


@dataclass(frozen=True)
class Discovery:
    """What has been released before learning. `rows` is a noisy count, as are the `sizes`."""

    rows: float
    labels: tuple[str, str]
    attributes: tuple[Attribute, ...]
    sizes: GroupSizes
    notation: Notation
    columns: Sequence[ColumnHistogram]


@dataclass(frozen=True)
class Learned:
    """A `card`, and its `leverage`. If `fair_at_zero`, the groups' rates meet at 0 points."""

    card: Scorecard
    leverage: tuple[Term, ...]
    fair_at_zero: bool


class Source(ABC):
    """Private rows. The methods are called in this order, and return released values."""

    budget: GaussianAccountant
    roles: ColumnRoles
    goal: FairnessConstraint
    schema: Schema

    @abstractmethod
    def discover(self) -> Discovery:
        """Find whatever the schema does not declare."""

    @abstractmethod
    def plan(self, found: Discovery) -> RulePlan:
        """Say what the stages after learning need. This reads no row."""

    @abstractmethod
    def learn(self, found: Discovery, reserved: float, progress: Progress) -> Learned:
        """Spend all but the share `reserved` on the points."""

    @abstractmethod
    def count_scores(self, share: float, bounds: Floats) -> Noisy:
        """Count the rows by points and label, each scored as if it had been left out."""

    @abstractmethod
    def count_groups(self, name: str, share: float, profile: ScoreProfile, edges: Floats) -> Counts:
        """Count them likewise by group, label and calibrated score; `edges` may be by group."""

    @abstractmethod
    def count_draws(self, share: float, model: FairScorecard, draws: Draws) -> Noisy:
        """Count the outcomes where a lottery decides."""

    @abstractmethod
    def finish(self, model: FairScorecard) -> FairScorecard:
        """Add any further counts for the report, the notes, and the guarantee of it all."""
