"""Privacy for a unit that is no row of a table: an edge, a round or an episode."""

from dataclasses import dataclass, replace

from evenveil.privacy.accountant.base import Accountant
from evenveil.privacy.config import PrivacyConfig
from evenveil.privacy.guarantee import Guarantee, NoGuarantee

EDGES = (
    "Only each single edge is protected. The nodes, their order and whatever else is known of them "
    "are not, and neither is what a node's many edges show together."
)


@dataclass(frozen=True)
class UnitConfig(PrivacyConfig):
    """The units' places are public, and neighbours differ in what one unit holds.

    `protected_columns` says what that is. A change is a removal and an addition, so a budget counts
    two rows.
    """

    name: str = "edge"
    protected_columns: tuple[str, ...] = ("edges",)

    @property
    def unit(self) -> str:
        return self.name

    @property
    def neighbours(self) -> str:
        return f"{'add or remove' if self.name == 'edge' else 'change'} one {self.name}"


def unit_guarantee(budget: Accountant, *assumptions: str) -> Guarantee | NoGuarantee:
    """State what covers a release on `UnitConfig`, under these `assumptions` and the usual ones."""
    promise = budget.guarantee(())
    if isinstance(promise, NoGuarantee):
        return promise
    usual = "All settings are public, and were not tuned on this data. Running time is not covered."
    said = (*assumptions, *budget._caveats, usual)
    return replace(promise, trusted="whoever runs evenveil on the data", assumptions=said)
