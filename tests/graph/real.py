"""The real graphs, with a seeded split of their labelled nodes."""

from dataclasses import dataclass

import numpy as np
import polars as pl

ROLES = {"nba": ("SALARY", "country"), "german_graph": ("GoodCustomer", "Gender")}


@dataclass
class Split:
    """`given` has the labels of the training nodes, and -1 elsewhere."""

    edges: pl.DataFrame
    X: pl.DataFrame
    truth: np.ndarray
    groups: np.ndarray
    given: np.ndarray
    validation: np.ndarray
    test: np.ndarray

    def figures(self, model, nodes):
        """Return the accuracy, the parity gap and the selection rate on these nodes."""
        decided, groups = model.transduction_[nodes], self.groups[nodes]
        rates = [decided[groups == group].mean() for group in np.unique(groups)]
        return np.mean(decided == self.truth[nodes]), np.ptp(rates), decided.mean()


def split(folder, name, seed):
    """Give 30% of the labelled nodes to training, 20% to validation and 50% to the test."""
    (target, group), nodes = ROLES[name], pl.read_csv(folder / f"{name}_nodes.csv")
    truth = nodes[target].to_numpy() if name == "nba" else nodes[target].to_numpy().clip(0)
    order = np.random.default_rng(seed).permutation(np.flatnonzero(truth >= 0))
    train, validation, test = np.split(order, [int(0.3 * len(order)), len(order) // 2])
    given = np.where(np.isin(np.arange(len(truth)), train), truth, -1)
    edges, X = pl.read_csv(folder / f"{name}_edges.csv"), nodes.drop("node", target, group)
    return Split(edges, X, truth, nodes[group].to_numpy(), given, validation, test)


class PlainGCN:
    """PyTorch Geometric's own two-layer network, at its best epoch on the validation nodes."""

    def fit(self, data, seed, epochs=150):
        import torch
        from torch_geometric.nn import GCN
        from torch_geometric.utils import to_torch_csr_tensor, to_undirected

        torch.manual_seed(seed)
        X = torch.tensor(data.X.to_dummies(pl.selectors.string()).to_numpy(), dtype=torch.float32)
        X, y, best = (X - X.mean(0)) / (X.std(0) + 1e-6), torch.tensor(data.given), -1
        edges = to_torch_csr_tensor(
            to_undirected(torch.tensor(data.edges.to_numpy().T)), size=len(X)
        )
        network = GCN(X.shape[1], 32, 2, 2, dropout=0.5, cached=True)
        optimiser = torch.optim.Adam(network.parameters(), 0.01, weight_decay=5e-4)
        for epoch in range(epochs):
            optimiser.zero_grad()
            torch.nn.functional.cross_entropy(
                network.train()(X, edges), y, ignore_index=-1
            ).backward()
            optimiser.step()
            if epoch >= 30 and epoch % 10 == 9:
                chances = network.eval()(X, edges).softmax(1).detach().numpy()
                if (right := np.mean((chances.argmax(1) == data.truth)[data.validation])) > best:
                    best, self.label_distributions_ = right, chances
        self.transduction_ = self.label_distributions_.argmax(1)
        return self
