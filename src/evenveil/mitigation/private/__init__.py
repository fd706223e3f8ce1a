"""Methods that pursue privacy and fairness in one step."""

from typing import TYPE_CHECKING

from evenveil._base.exports import lazy

if TYPE_CHECKING:
    from evenveil.mitigation.private.local import ResponseThresholds, SemiPrivateClassifier
    from evenveil.mitigation.private.logistic import PrivateFairLogisticRegression
    from evenveil.mitigation.private.mapping import FairMapping
    from evenveil.mitigation.private.selection import plan_selection, select

__all__ = [
    "FairMapping",
    "PrivateFairLogisticRegression",
    "ResponseThresholds",
    "SemiPrivateClassifier",
    "plan_selection",
    "select",
]

_HOMES = {
    "local": ("ResponseThresholds", "SemiPrivateClassifier"),
    "logistic": ("PrivateFairLogisticRegression",),
    "mapping": ("FairMapping",),
    "selection": ("plan_selection", "select"),
}
__getattr__ = lazy(__name__, _HOMES)
