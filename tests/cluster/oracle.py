"""Fair assignment written out in full, and by brute force."""

import itertools

import numpy as np
from scipy import sparse
from scipy.optimize import linprog


def whole_programme(costs, held, lower, upper):
    """Return the least cost of the linear programme of Bera and others (2019)."""
    rows, clusters = costs.shape
    excess = np.hstack([held - upper, lower - held]).T
    solved = linprog(
        costs.ravel(),
        A_ub=sparse.kron(excess, sparse.eye_array(clusters)),
        b_ub=np.zeros(len(excess) * clusters),
        A_eq=sparse.kron(sparse.eye_array(rows), np.ones((1, clusters))),
        b_eq=np.ones(rows),
        method="highs",
    )
    return solved.fun


def fair_labellings(groups, clusters, lower, upper):
    held = np.eye(groups.max() + 1)[groups]
    for labels in map(np.array, itertools.product(range(clusters), repeat=len(groups))):
        shares = np.array([held[labels == cluster].mean(axis=0) for cluster in set(labels)])
        if np.all((shares >= lower - 1e-9) & (shares <= upper + 1e-9)):
            yield labels
