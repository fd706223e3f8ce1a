"""Adult's training split over five sites, against training in one place.

    PYTHONPATH=. python benchmarks/federated_accuracy.py [RUNS]

Each figure is the mean over the runs on the test split, with real noise and no schema.
"""

import sys

import numpy as np

from evenveil.federated.simulation import Simulation
from evenveil.privacy.accountant.gaussian import GaussianAccountant
from evenveil.privacy.config import PrivacyConfig
from evenveil.scorecard.fitting import fit_table
from evenveil.scorecard.roles import ColumnRoles
from evenveil.tables.schema import Schema
from evenveil.thresholds.goal import FairnessConstraint
from tests.federated import sites
from tests.federated.small import kill

RUNS = int(sys.argv[1]) if len(sys.argv) > 1 else 10
TRAINING, TEST = sites.adult_parts()


def show(name, train, runs=RUNS):
    found = np.array([sites.held_out(train(), TEST) for _ in range(runs)])
    (accuracy, gap), worst = found.mean(axis=0), (found[:, 0].min(), found[:, 1].max())
    print(f"{name:52} {accuracy:.4f} {gap:.4f}   worst {worst[0]:.4f} {worst[1]:.4f}", flush=True)


def central():
    features = tuple(TRAINING.header.without(["income", "sex"]))
    roles, schema = ColumnRoles(features, "income", ">50K", ("sex",)), Schema(public=True)
    goal = FairnessConstraint("demographic_parity", None, False)
    budget = GaussianAccountant(PrivacyConfig(1.0), "", schema)
    return fit_table(TRAINING, roles, goal, schema, budget)


def federated(held, killed=None, **settings):
    def train():
        run = Simulation(held, **sites.ADULT | {"epsilon": 1.0} | settings)
        if killed:
            kill(run, killed, 12)
        return run.run().model

    return train


unequal, slanted = sites.unequal(TRAINING), sites.slanted(TRAINING)
print(f"{'':52} accuracy, parity gap; sites of", [len(table) for table in unequal.values()])
show("in one place", central)
show("five sites", federated(unequal))
show("five sites, 3 colluders", federated(unequal, colluders=3))
show("five sites, site 2 killed mid-run", federated(unequal, "site 2"))
show("five sites, group-blind", federated(unequal, group_blind=True))
for name, held in (("unequal", unequal), ("slanted", slanted)):
    for method in ("fedavg", "fairfed", "fair-student", "team-game"):
        show(f"{name}, {method}", federated(held, method=method), max(RUNS // 2, 1))
        show(f"{name}, {method}, no privacy", federated(held, method=method, epsilon=None), 1)
whole = {"schema": sites.public_schema(TRAINING), "rows_per_site": 108, "epsilon": 4.0}
for method in ("federated-scorecard", "fedavg"):
    train = federated(sites.equal(TRAINING, 300), method=method, fairness="none", **whole)
    show(f"300 sites hidden at epsilon 4, {method}", train, 1)
