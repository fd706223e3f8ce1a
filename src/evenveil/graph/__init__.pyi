from .classifier import FairNodeClassifier as FairNodeClassifier
from .embedding import FairNodeEmbedding as FairNodeEmbedding
from .links import link_parity as link_parity
from .links import link_stealing as link_stealing
from .private import PrivateNodeClassifier as PrivateNodeClassifier
from .walks import random_walks as random_walks
