"""Clustering that is fair, private or both."""

from typing import TYPE_CHECKING

from evenveil._base.exports import lazy

if TYPE_CHECKING:
    from evenveil.cluster.antidote import AntidoteKMeans
    from evenveil.cluster.balanced import BalancedKMeans
    from evenveil.cluster.bounded import FairKMeans
    from evenveil.cluster.fairlets import FairletClustering
    from evenveil.cluster.individual import FuzzyKMeans, ProportionalClustering
    from evenveil.cluster.private.correlation import PrivateCorrelationClustering
    from evenveil.cluster.private.kmeans import PrivateKMeans
    from evenveil.cluster.private.subspace import PrivateSubspaceClustering
    from evenveil.cluster.social import SociallyFairKMeans
    from evenveil.cluster.spectral import FairSpectralClustering

__all__ = [
    "AntidoteKMeans",
    "BalancedKMeans",
    "FairKMeans",
    "FairSpectralClustering",
    "FairletClustering",
    "FuzzyKMeans",
    "PrivateCorrelationClustering",
    "PrivateKMeans",
    "PrivateSubspaceClustering",
    "ProportionalClustering",
    "SociallyFairKMeans",
]

_HOMES = {
    "antidote": ("AntidoteKMeans",),
    "balanced": ("BalancedKMeans",),
    "bounded": ("FairKMeans",),
    "fairlets": ("FairletClustering",),
    "individual": ("FuzzyKMeans", "ProportionalClustering"),
    "private.correlation": ("PrivateCorrelationClustering",),
    "private.kmeans": ("PrivateKMeans",),
    "private.subspace": ("PrivateSubspaceClustering",),
    "social": ("SociallyFairKMeans",),
    "spectral": ("FairSpectralClustering",),
}
__getattr__ = lazy(__name__, _HOMES)
