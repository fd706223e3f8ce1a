"""Findings that need a neural network."""

import copy
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import average_precision_score

from evenveil.privacy.mechanisms.local_vectors import local_privacy, local_vectors
from evenveil.studies.design import Arms, Claim, Study, Trial, at
from evenveil.studies.people import ACCURACY, OPPORTUNITY

_FOUND, _ERROR = "Average precision", "Outliers' error"
_GUESSED, _STOLEN = "Group guessed", "Link stealing AUC"


def _outliers(trial: Trial) -> Arms:
    import torch

    from evenveil.deep import PrivateTrainer

    matrix = trial.split()[0].matrix
    width, odd = matrix.shape[1], np.arange(len(matrix)) < max(len(matrix) // 100, 1)
    matrix[odd] = matrix[odd][:, trial.rng.permutation(width)]
    rows = torch.from_numpy(matrix).float()
    torch.manual_seed(trial.seed)
    layers = torch.nn.Linear(width, 64), torch.nn.ReLU(), torch.nn.Linear(64, width)
    start, arms = torch.nn.Sequential(*layers), Arms()

    def loss(network: Any, batch: Any) -> Any:
        return (network(batch[0]) - batch[0]).square().sum(dim=1)

    for epsilon in (None, 8.0, 1.0):
        network = copy.deepcopy(start)
        noise = None if epsilon is None else trial.noise()
        PrivateTrainer(
            network, loss, epsilon=epsilon, epochs=20, noise=noise, random_state=trial.seed
        ).fit((rows,))
        errors, spread = loss(network, (rows,)).detach().numpy(), np.square(matrix).sum(axis=1)
        arms[at(epsilon)] = {
            _FOUND: average_precision_score(odd, errors),
            _ERROR: errors[odd].sum() / spread[odd].sum(),
            "Others' error": errors[~odd].sum() / spread[~odd].sum(),
        }
    return arms


OUTLIERS = Study(
    _outliers,
    (
        Claim("A private model fits outliers worse", _ERROR, at(1), "above", at(None)),
        Claim("So they are easier to find", _FOUND, at(1), "above", at(None)),
    ),
    "In 1% of the training rows, the features are put in another order. An autoencoder with 64 "
    "hidden units learns all the rows, plainly or by DP-Adam, and those that it rebuilds worst are "
    "taken for outliers. Errors are shares of the rows' sum of squares.",
    "The paper mixes letters into images of digits, and also studies system logs and backdoors.",
    rows=10_000,
    needs=("torch", "torch"),
)


def _private_encoder(trial: Trial) -> Arms:
    import torch

    from evenveil.deep.private.hiding import exact_groups, hide
    from evenveil.text.encoder import _Projection

    train, test = trial.split()
    width, arms = train.matrix.shape[1], Arms()
    inputs = [torch.from_numpy(rows.matrix / width**0.5).float() for rows in (train, test)]
    codes, size = exact_groups(train.groups, "--sensitive", len(train))
    for name, epsilon, secrets in (
        ("Neither", np.inf, []),
        ("Noise alone", 8.0, []),
        ("Adversary alone", np.inf, [(codes, size, 3.0)]),
        ("Both", 8.0, [(codes, size, 3.0)]),
    ):
        torch.manual_seed(trial.seed)
        encoder, head = _Projection(width, 4, "l1", epsilon), torch.nn.Linear(4, 2)
        training: dict[str, Any] = {"learning_rate": 0.01, "random_state": trial.seed}
        hide(encoder, head, inputs[0], train.labels.copy(), secrets, epochs=15, **training)
        vectors = encoder.eval()(torch.cat(inputs)).detach().double().numpy()
        if epsilon < np.inf:
            privacy = local_privacy(epsilon, "row", None, trial.noise())
            vectors = local_vectors(privacy, vectors.copy).value
        seen, sent = np.split(vectors, [len(train)])
        attacker = HistGradientBoostingClassifier(
            max_iter=30, class_weight="balanced", random_state=trial.seed
        )
        decisions = head(torch.from_numpy(sent).float()).argmax(dim=1).numpy()
        guesses = attacker.fit(seen, codes).predict(sent)
        arms[name] = {**test.judge(decisions, OPPORTUNITY), _GUESSED: test.group_attack(guesses)}
    return arms


PRIVATE_ENCODER = Study(
    _private_encoder,
    (
        Claim("Noise helps fairness", OPPORTUNITY, "Both", "below", "Adversary alone"),
        Claim("The adversary helps privacy", _GUESSED, "Both", "below", "Noise alone"),
    ),
    "Each row becomes four numbers of L1 norm 1, with or without local noise at ε = 8, and with or "
    "without an adversary in training. A classifier reads the label from them, and an attacker the "
    "group, scored by balanced accuracy.",
    "The encoder is that of PrivateTextEncoder, but on a table's rows in place of texts. The paper "
    "tunes ε and the adversary's weight, which are fixed here.",
    rows=10_000,
    needs=("peft", "text"),
)


def _edge_leakage(trial: Trial) -> Arms:
    from evenveil.graph import FairNodeClassifier, link_stealing

    rng, size = trial.rng, 1_000
    labels = rng.integers(4, size=size)
    features = rng.normal(0, 0.3, (4, 32))[labels] + rng.normal(size=(size, 32))
    chances = np.where(labels[:, None] == labels, 16 / size, 4 / 3 / size)
    edges = np.triu(rng.random((size, size)) < chances, 1)
    graph, known = sparse.csr_array(1.0 * (edges | edges.T)), np.arange(size) < size // 10
    arms: Arms = {}
    for name, method in (("No fairness", None), ("Individual fairness", "individual")):
        model = FairNodeClassifier(method=method, random_state=trial.seed)
        model.fit(graph, features, np.where(known, labels, -1))
        arms[name] = {
            _STOLEN: link_stealing(graph, model.label_distributions_)["outputs"],
            ACCURACY: (model.transduction_ == labels)[~known].mean(),
        }
    return arms


EDGE_LEAKAGE = Study(
    _edge_leakage,
    (Claim("Fairness exposes edges", _STOLEN, "Individual fairness", "above", "No fairness"),),
    "1,000 nodes in four classes, a tenth of them labelled, with about five edges each, 80% of "
    "them within a class. A graph network is trained with and without a penalty for treating "
    "similar nodes differently. An attacker takes similar outputs for an edge.",
    "The paper uses citation graphs and several distances. Here nodes are similar by their own and "
    "their neighbours' features.",
    needs=("torch", "graph"),
)
