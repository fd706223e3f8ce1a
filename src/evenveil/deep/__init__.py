"""Methods that need torch to train."""

from typing import TYPE_CHECKING

from evenveil._base.exports import lazy

if TYPE_CHECKING:
    from evenveil.deep.autoencoder import FairAutoencoder
    from evenveil.deep.classifier import FairNetwork
    from evenveil.deep.clustering import DeepFairClustering
    from evenveil.deep.cost import privacy_cost
    from evenveil.deep.gan import GanGenerator
    from evenveil.deep.private.classifier import PrivateNetworkClassifier
    from evenveil.deep.private.trainer import PrivateTrainer
    from evenveil.deep.vision.extractor import FairFeatureExtractor
    from evenveil.deep.vision.generated import GeneratedImageClassifier

__all__ = [
    "DeepFairClustering",
    "FairAutoencoder",
    "FairFeatureExtractor",
    "FairNetwork",
    "GanGenerator",
    "GeneratedImageClassifier",
    "PrivateNetworkClassifier",
    "PrivateTrainer",
    "privacy_cost",
]

_HOMES = {
    "autoencoder": ("FairAutoencoder",),
    "classifier": ("FairNetwork",),
    "clustering": ("DeepFairClustering",),
    "cost": ("privacy_cost",),
    "gan": ("GanGenerator",),
    "vision.extractor": ("FairFeatureExtractor",),
    "vision.generated": ("GeneratedImageClassifier",),
    "private.classifier": ("PrivateNetworkClassifier",),
    "private.trainer": ("PrivateTrainer",),
}
__getattr__ = lazy(__name__, _HOMES)
