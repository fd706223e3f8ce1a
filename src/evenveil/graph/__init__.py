"""Fair and private learning on graphs."""

from typing import TYPE_CHECKING

from evenveil._base.exports import lazy

if TYPE_CHECKING:
    from evenveil.graph.classifier import FairNodeClassifier
    from evenveil.graph.embedding import FairNodeEmbedding
    from evenveil.graph.links import link_parity, link_stealing
    from evenveil.graph.private import PrivateNodeClassifier
    from evenveil.graph.walks import random_walks

__all__ = [
    "FairNodeClassifier",
    "FairNodeEmbedding",
    "PrivateNodeClassifier",
    "link_parity",
    "link_stealing",
    "random_walks",
]

_HOMES = {
    "classifier": ("FairNodeClassifier",),
    "embedding": ("FairNodeEmbedding",),
    "links": ("link_parity", "link_stealing"),
    "private": ("PrivateNodeClassifier",),
    "walks": ("random_walks",),
}
__getattr__ = lazy(__name__, _HOMES)
