"""Small federations of made-up applicants, which run in a fraction of a second."""

import numpy as np

from evenveil import InsecureSeed
from evenveil.federated.simulation import Simulation
from evenveil.federated.training import queries
from evenveil.privacy.distributed.shared_noise import ServerAccountant
from evenveil.tables.groups import Attribute
from evenveil.tables.notation import Notation
from evenveil.tables.schema import Column, Schema
from evenveil.tables.table import Table
from tests.people import applicants

ROLES = {"target": "repaid", "positive": "yes", "sensitive": ("sex",)}
FLAGS = ["--target", "repaid", "--positive", "yes", "--sensitive", "sex"]
SEX = Attribute("sex", ("female", "male"))
SCHEMA = Schema(
    (
        Column("income", "whole", 0, 200_000),
        Column("age", "whole", 18, 80),
        Column("job", "category", categories=("clerk", "driver", "nurse")),
        Column("sex", "category", categories=SEX.groups),
        Column("repaid", "category", categories=("no", "yes")),
    ),
    public=True,
    notation=Notation(".", "day-first"),
)


def tables(sizes=(900, 600, 300, 200)):
    return {
        "abcdefgh"[k]: Table.of(applicants(rows, k).get_columns()) for k, rows in enumerate(sizes)
    }


def federation(sources=None, **settings):
    usual = {"epsilon": 5.0, "schema": SCHEMA, "rounds": 4, "noise": InsecureSeed(0)}
    return Simulation(sources or tables(), **ROLES | usual | settings)


def started(sources=None, **settings):
    """Return a federation that is ready for `count_groups`."""
    run = federation(sources, **settings)
    run.server.budget = ServerAccountant(run.agreement.privacy(), "", SCHEMA)
    run.server.start(run.check().features)
    run.server.settle(queries.Setting((SEX,)))
    return run


def count_groups(run, share=0.1):
    return run.server.total("Count", "", share, queries.CountGroups(), 6)


def exact_groups(sources):
    return np.array(
        [
            sum(((t["sex"] == sex) & (t["repaid"] == label)).sum() for t in sources)
            for sex in (*SEX.groups, "unknown")
            for label in ("no", "yes")
        ]
    )


def tamper(run, change):
    """Pass each round's replies through `change(round, replies)`."""
    deliver = run.transport
    run.transport = lambda asked: change(run.server.traffic.rounds, dict(deliver(asked)))


def kill(run, name, at):
    tamper(run, lambda now, replies: {n: r for n, r in replies.items() if n != name or now < at})
