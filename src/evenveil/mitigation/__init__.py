"""Ways to make a model fair: before it learns, while it learns, or after."""

from typing import TYPE_CHECKING

from evenveil._base.exports import lazy

if TYPE_CHECKING:
    from evenveil.mitigation.after.calibrators import CalibratedOdds, GroupCalibrator
    from evenveil.mitigation.after.individual import IndividualDebiasing, NeighbourSmoothing
    from evenveil.mitigation.after.multiaccuracy import MultiaccuracyBoost
    from evenveil.mitigation.after.reject import RejectOption
    from evenveil.mitigation.after.spatial import FairPolynomial, FairRegions
    from evenveil.mitigation.after.thresholds import FairThresholds, TwoStepClassifier
    from evenveil.mitigation.before.prototypes import FairPrototypes
    from evenveil.mitigation.before.relabelling import Relabelling
    from evenveil.mitigation.before.repair import ImpactRemover
    from evenveil.mitigation.before.residuals import CorrelationRemover, CounterfactualClassifier
    from evenveil.mitigation.before.reweighing import Reweighing
    from evenveil.mitigation.during.logistic import FairLogisticRegression
    from evenveil.mitigation.during.reduction import FairReduction
    from evenveil.mitigation.during.regression import FairRegression
    from evenveil.mitigation.during.reweighting import AdaptiveReweighing, FairBoosting
    from evenveil.mitigation.during.tree import FairTree
    from evenveil.mitigation.private import (
        FairMapping,
        PrivateFairLogisticRegression,
        ResponseThresholds,
        SemiPrivateClassifier,
        plan_selection,
        select,
    )

__all__ = [
    "AdaptiveReweighing",
    "CalibratedOdds",
    "CorrelationRemover",
    "CounterfactualClassifier",
    "FairBoosting",
    "FairLogisticRegression",
    "FairMapping",
    "FairPolynomial",
    "FairPrototypes",
    "FairReduction",
    "FairRegions",
    "FairRegression",
    "FairThresholds",
    "FairTree",
    "GroupCalibrator",
    "ImpactRemover",
    "IndividualDebiasing",
    "MultiaccuracyBoost",
    "NeighbourSmoothing",
    "PrivateFairLogisticRegression",
    "RejectOption",
    "Relabelling",
    "ResponseThresholds",
    "Reweighing",
    "SemiPrivateClassifier",
    "TwoStepClassifier",
    "plan_selection",
    "select",
]

_HOMES = {
    "after.calibrators": ("CalibratedOdds", "GroupCalibrator"),
    "after.individual": ("IndividualDebiasing", "NeighbourSmoothing"),
    "after.multiaccuracy": ("MultiaccuracyBoost",),
    "after.reject": ("RejectOption",),
    "after.spatial": ("FairPolynomial", "FairRegions"),
    "after.thresholds": ("FairThresholds", "TwoStepClassifier"),
    "before.prototypes": ("FairPrototypes",),
    "before.relabelling": ("Relabelling",),
    "before.repair": ("ImpactRemover",),
    "before.residuals": ("CorrelationRemover", "CounterfactualClassifier"),
    "before.reweighing": ("Reweighing",),
    "during.logistic": ("FairLogisticRegression",),
    "during.reduction": ("FairReduction",),
    "during.regression": ("FairRegression",),
    "during.reweighting": ("AdaptiveReweighing", "FairBoosting"),
    "during.tree": ("FairTree",),
    "private": (
        "FairMapping",
        "PrivateFairLogisticRegression",
        "ResponseThresholds",
        "SemiPrivateClassifier",
        "plan_selection",
        "select",
    ),
}
__getattr__ = lazy(__name__, _HOMES)
