"""Fair and private learning from few labels."""

from typing import TYPE_CHECKING

from evenveil._base.exports import lazy

if TYPE_CHECKING:
    from evenveil.semisupervised.logistic import FairSemiSupervisedLogistic
    from evenveil.semisupervised.private import (
        PrivateSemiSupervisedForest,
        PrivateSemiSupervisedLogistic,
    )
    from evenveil.semisupervised.propagation import FairLabelPropagation
    from evenveil.semisupervised.pseudolabels import FairSelfTraining

__all__ = [
    "FairLabelPropagation",
    "FairSelfTraining",
    "FairSemiSupervisedLogistic",
    "PrivateSemiSupervisedForest",
    "PrivateSemiSupervisedLogistic",
]

_HOMES = {
    "logistic": ("FairSemiSupervisedLogistic",),
    "private": ("PrivateSemiSupervisedForest", "PrivateSemiSupervisedLogistic"),
    "propagation": ("FairLabelPropagation",),
    "pseudolabels": ("FairSelfTraining",),
}
__getattr__ = lazy(__name__, _HOMES)
