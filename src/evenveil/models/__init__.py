"""Private learners. Each takes a raw table, and states one guarantee for all that it learned."""

from typing import TYPE_CHECKING

from evenveil._base.exports import lazy

if TYPE_CHECKING:
    from evenveil.models.additive import PrivateScorecardClassifier, PrivateScorecardRegressor
    from evenveil.models.bayes import PrivateNaiveBayes
    from evenveil.models.boosting import PrivateBoostedTrees
    from evenveil.models.forest import PrivateForest
    from evenveil.models.linear import PrivateLogisticRegression, PrivateSVM
    from evenveil.models.regression import PrivateLinearRegression
    from evenveil.models.svdd import PrivateSVDD, PrivateSVDDClassifier
    from evenveil.models.transformers import PrivateEncoder, PrivatePCA, PrivateScaler

__all__ = [
    "PrivateBoostedTrees",
    "PrivateEncoder",
    "PrivateForest",
    "PrivateLinearRegression",
    "PrivateLogisticRegression",
    "PrivateNaiveBayes",
    "PrivatePCA",
    "PrivateSVDD",
    "PrivateSVDDClassifier",
    "PrivateSVM",
    "PrivateScaler",
    "PrivateScorecardClassifier",
    "PrivateScorecardRegressor",
]

_HOMES = {
    "additive": ("PrivateScorecardClassifier", "PrivateScorecardRegressor"),
    "bayes": ("PrivateNaiveBayes",),
    "boosting": ("PrivateBoostedTrees",),
    "forest": ("PrivateForest",),
    "linear": ("PrivateLogisticRegression", "PrivateSVM"),
    "regression": ("PrivateLinearRegression",),
    "svdd": ("PrivateSVDD", "PrivateSVDDClassifier"),
    "transformers": ("PrivateEncoder", "PrivatePCA", "PrivateScaler"),
}
__getattr__ = lazy(__name__, _HOMES)
