"""Walks beside fastnode2vec, and the node classifiers beside PyTorch Geometric's GCN.

Run it from the root with `PYTHONPATH=.`. Needs EVENVEIL_DATA and `pip install fastnode2vec`. Times
are processor seconds.
"""

import os
import resource
import time
import warnings
from pathlib import Path

import numpy as np
from scipy import sparse

from evenveil import graph
from tests.graph.real import ROLES, PlainGCN, split

NODES, EDGES = 100_000, 1_000_000
PQ = ((1, 1), (1, 2), (2, 0.5))


def timed(work, *arguments, **settings):
    start = time.process_time()
    work(*arguments, **settings)
    return time.process_time() - start


def walks():
    """Two walks of 40 steps from each node. Only our time includes reading the graph."""
    random = np.random.default_rng(0)
    ends = random.integers(NODES, size=EDGES), (NODES * random.random(EDGES) ** 2).astype(int)
    matrix, groups = (
        sparse.coo_array((np.ones(EDGES), ends), (NODES, NODES)),
        random.integers(2, size=NODES),
    )
    matrix = (matrix.tocsr() > 0) * 1.0
    ours = [timed(graph.random_walks, matrix, n_walks=2, p=p, q=q) for p, q in PQ]
    for rule in ("fairwalk", "crosswalk"):
        took = timed(graph.random_walks, matrix, n_walks=2, rule=rule, sensitive_features=groups)
        print(f"{rule}: {took:.1f} s")
    print(f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:,.0f} MB")

    from fastnode2vec import Graph

    peer = Graph(
        list(zip(*(end.tolist() for end in ends), strict=True)), False, False, verbose=False
    )
    peer.generate_random_walk(40, 1.0, 1.0, 0)  # compile
    starts = np.tile(np.arange(len(peer.node_names)), 2).tolist()
    for (p, q), took in zip(PQ, ours, strict=True):
        theirs = timed(
            lambda p=p, q=q: [peer.generate_random_walk(40, float(p), float(q), s) for s in starts]
        )
        print(f"node2vec p={p} q={q}: {took:.1f} s; fastnode2vec {theirs:.1f} s")


def classifiers(name):
    models = {
        m: graph.FairNodeClassifier(method=m)
        for m in (None, "adversary", "counterfactual", "individual")
    }
    for label, model in {"GCN": None, **models, "private": graph.PrivateNodeClassifier()}.items():
        runs = []
        for seed in range(10):
            told = split(Path(os.environ["EVENVEIL_DATA"]), name, seed)
            if model is None:
                fitted = PlainGCN().fit(told, seed)
            else:
                fitted = model.set_params(random_state=seed).fit(
                    told.edges, told.X, told.given, sensitive_features=told.groups
                )
            stolen = graph.link_stealing(told.edges, fitted.label_distributions_)["outputs"]
            runs.append(
                [*told.figures(fitted, told.test), told.figures(fitted, told.given < 0)[1], stolen]
            )
        print(
            f"| {name} | {label} |",
            " | ".join(f"{value:.3f}" for value in np.mean(runs, axis=0)),
            "|",
        )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    walks()
    print("| Graph | Method | Accuracy | Gap | Selected | Gap, all unlabelled | Link stealing |")
    for name in ROLES:
        classifiers(name)
