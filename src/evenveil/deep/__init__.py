"""Methods that need torch to train."""

from typing import TYPE_CHECKING

from evenveil._base.exports import lazy

if TYPE_CHECKING:
    from evenveil.deep.autoencoder import FairAutoencoder
    from evenveil.deep.classifier import FairNetwork
    from evenveil.deep.clustering import DeepFairClustering

__all__ = [
    "DeepFairClustering",
    "FairAutoencoder",
    "FairNetwork",
]

_HOMES = {
    "autoencoder": ("FairAutoencoder",),
    "classifier": ("FairNetwork",),
    "clustering": ("DeepFairClustering",),
}
__getattr__ = lazy(__name__, _HOMES)
