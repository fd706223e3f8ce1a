"""Auditing, deciding and learning on data that stays encrypted."""

from typing import TYPE_CHECKING

from evenveil._base.exports import lazy

if TYPE_CHECKING:
    from evenveil.encrypted.circuits import EncryptedGroupRule, encrypt_query
    from evenveil.encrypted.learning.kmeans import EncryptedKMeans
    from evenveil.encrypted.learning.logistic import EncryptedLogisticRegression
    from evenveil.encrypted.learning.pca import EncryptedPCA
    from evenveil.encrypted.learning.propagation import EncryptedPropagation
    from evenveil.encrypted.learning.recommender import EncryptedRecommender
    from evenveil.encrypted.learning.regression import EncryptedLinearRegression
    from evenveil.encrypted.learning.scorecard import EncryptedScorecard
    from evenveil.encrypted.learning.scoring import EncryptedScoring
    from evenveil.encrypted.learning.thresholds import EncryptedThresholds
    from evenveil.encrypted.learning.trees import EncryptedTrees
    from evenveil.encrypted.learning.values import EncryptedActionValues

__all__ = [
    "EncryptedActionValues",
    "EncryptedGroupRule",
    "EncryptedKMeans",
    "EncryptedLinearRegression",
    "EncryptedLogisticRegression",
    "EncryptedPCA",
    "EncryptedPropagation",
    "EncryptedRecommender",
    "EncryptedScorecard",
    "EncryptedScoring",
    "EncryptedThresholds",
    "EncryptedTrees",
    "encrypt_query",
]

_HOMES = {
    "circuits": ("EncryptedGroupRule", "encrypt_query"),
    "learning.kmeans": ("EncryptedKMeans",),
    "learning.logistic": ("EncryptedLogisticRegression",),
    "learning.pca": ("EncryptedPCA",),
    "learning.propagation": ("EncryptedPropagation",),
    "learning.recommender": ("EncryptedRecommender",),
    "learning.regression": ("EncryptedLinearRegression",),
    "learning.scorecard": ("EncryptedScorecard",),
    "learning.scoring": ("EncryptedScoring",),
    "learning.thresholds": ("EncryptedThresholds",),
    "learning.trees": ("EncryptedTrees",),
    "learning.values": ("EncryptedActionValues",),
}
__getattr__ = lazy(__name__, _HOMES)
