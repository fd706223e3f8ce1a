"""Privacy for the edges of a graph whose nodes are public."""

from dataclasses import dataclass, replace

from evenveil.privacy.guarantee import Guarantee, NoGuarantee
from evenveil.privacy.spending import Spending
from evenveil.privacy.terms import Terms


@dataclass(frozen=True)
class EdgeTerms(Terms):
    """Neighbours differ in whether one pair of nodes is joined.

    Each pair is a row whose one protected value may change, so a budget counts it as two rows.
    """

    only: tuple[str, ...] = ("edges",)

    @property
    def unit(self) -> str:
        return "edge"

    @property
    def neighbours(self) -> str:
        return "add or remove one edge"


def edge_guarantee(budget: Spending) -> Guarantee | NoGuarantee:
    """State what covers a release made on `EdgeTerms`."""
    promise = budget.guarantee(())
    assumptions = (
        "Only each single edge is protected. The nodes, their order and whatever else is known of "
        "them are not, and neither is what a node's many edges show together.",
        "All settings are public, and were not tuned on this graph.",
        *budget._caveats,
        "Running time is not covered.",
    )
    return replace(promise, assumptions=assumptions) if isinstance(promise, Guarantee) else promise
