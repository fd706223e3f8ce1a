"""Methods that need torch to train."""

from typing import TYPE_CHECKING

from evenveil._base.exports import lazy

if TYPE_CHECKING:
    from evenveil.deep.autoencoder import FairAutoencoder
    from evenveil.deep.classifier import FairNetwork

__all__ = [
    "FairAutoencoder",
    "FairNetwork",
]

_HOMES = {
    "autoencoder": ("FairAutoencoder",),
    "classifier": ("FairNetwork",),
}
__getattr__ = lazy(__name__, _HOMES)
