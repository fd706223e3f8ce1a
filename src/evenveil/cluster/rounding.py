"""Give each split point one cluster."""

import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, milp

from evenveil._base import Floats, Ints
from evenveil.cluster.assignment import Assigner, Assignment


def rounded(assigner: Assigner, costs: Floats, plan: Assignment) -> Ints:
    """Keep each cluster's size, and its rows of each group, at the floor or the ceiling of `plan`.

    With one attribute this is a minimum-cost flow (Bera and others 2019): it always has a
    solution, costs no more than the plan, and misses no bound by 2 rows. Overlapping or uncertain
    groups make it a small integer programme, which may stray further but at a prohibitive price.
    """
    plan = assigner.to_singles(costs, plan)
    labels, torn = plan.labels, np.flatnonzero(plan.split[plan.bundles])
    if not len(torn):
        return labels
    shares, members = plan.shares[plan.bundles[torn]], assigner.members
    held = np.hstack([members.incidence[members.kinds[torn]], np.ones((len(torn), 1))])
    point, cluster = np.nonzero(shares)
    places = np.eye(shares.shape[1])[cluster]
    tallies = sparse.csr_array((places[:, :, None] * held[point, None]).reshape(len(point), -1).T)
    wanted = (shares.T @ held).ravel()
    stray = sparse.eye_array(len(wanted))
    once = sparse.csr_array((np.ones(len(point)), (point, np.arange(len(point)))))
    extra = costs[torn[point], cluster] - costs[torn].min(axis=1)[point]
    choices = np.arange(len(point) + 2 * len(wanted)) < len(point)
    solved = milp(
        np.append(extra / (extra.sum() + 1e-300), np.full(2 * len(wanted), 10.0)),
        integrality=choices,
        bounds=Bounds(0, np.where(choices, 1, np.inf)),
        constraints=LinearConstraint(
            sparse.block_array([[tallies, stray, -stray], [once, None, None]]),
            np.append(np.floor(wanted + 1e-4), np.ones(len(torn))),
            np.append(np.ceil(wanted - 1e-4), np.ones(len(torn))),
        ),
        options={"node_limit": 200},
    )
    if solved.x is not None:
        chosen = solved.x[choices] > 0.5
        labels[torn[point[chosen]]] = cluster[chosen]
    return labels
