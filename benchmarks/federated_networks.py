"""FedAvg of a small network on Adult, with the row or the site as the unit.

PYTHONPATH=. python benchmarks/federated_networks.py
"""

import torch

from evenveil.deep import PrivateTrainer
from evenveil.federated import average_module
from tests.federated import sites

TRAINING, TEST = sites.adult_parts()
ENCODING = sites.public_encoding(
    sites.public_schema(TRAINING), TRAINING.header.without(["income", "sex"])
)


def tensors(table):
    labels = (table["income"] == ">50K").to_numpy().astype(int)
    return torch.tensor(ENCODING.vectors(table), dtype=torch.float32), torch.tensor(labels)


def loss(module, batch):
    return torch.nn.functional.cross_entropy(module(batch[0]), batch[1], reduction="none")


def show(name, train):
    torch.manual_seed(0)
    layers = torch.nn.Linear(ENCODING.width, 32), torch.nn.ReLU(), torch.nn.Linear(32, 2)
    train(module := torch.nn.Sequential(*layers))
    X, y = tensors(TEST)
    print(f"{name:44} {float((module(X).argmax(1) == y).float().mean()):.3f}", flush=True)


five = [tensors(table) for table in sites.unequal(TRAINING).values()]
many = [tensors(table) for table in sites.equal(TRAINING, 300).values()]
for epsilon in (None, 1.0):
    pooled = tensors(TRAINING)
    show(
        f"one place, epsilon {epsilon}",
        lambda m, e=epsilon, rows=pooled: PrivateTrainer(m, loss, epsilon=e).fit(rows),
    )
    show(
        f"five sites, epsilon {epsilon} for a row",
        lambda m, e=epsilon: average_module(m, loss, five, epsilon=e),
    )
local = {"epochs": 5, "learning_rate": 0.02}
show(
    "300 sites, epsilon 4 for a site",
    lambda m: average_module(m, loss, many, epsilon=4.0, unit="site", **local),
)
