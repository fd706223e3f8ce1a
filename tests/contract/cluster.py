import numpy as np

from evenveil import InsecureSeed
from evenveil.catalogue import methods_in
from evenveil.cluster import PrivateCorrelationClustering

METHODS = methods_in("clustering")

_NO_LABELS = "A private fit keeps no row's label."
_WORDS = "A word in a column of numbers is an InputError, or is ignored under privacy."

SETTINGS = {m.name: {"n_clusters": 3} for m in METHODS if "correlation" not in m.name}
SETTINGS |= {
    m.name: {"n_clusters": 3, "n_init": 1, "steps": 20, "batch_size": 32}
    for m in METHODS
    if "deep" in m.name
}
EXCUSED = {
    m.name: {"check_dtype_object": _WORDS}
    | ({} if m.guarantee == "none" else {"check_clustering": _NO_LABELS})
    for m in METHODS
}
EXCUSED["private-fair-k-means"]["check_fit2d_1sample"] = "The number of rows is private."


def _partition():
    blocks = np.arange(30) // 10
    model = PrivateCorrelationClustering(epsilon=4, noise=InsecureSeed(0), random_state=0)
    return model.fit(blocks[:, None] == blocks)


EXAMPLES = {"private-correlation-clustering": (_partition, lambda model: model.labels_)}
