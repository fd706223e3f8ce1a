"""Clusters in a learned space that does not separate the groups."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.special import softmax

from evenveil._base import Floats, Ints, check_choice, check_number, settings
from evenveil.cluster.assignment import Assigner
from evenveil.cluster.base import Clusters, Found, Placer, Points
from evenveil.cluster.geometry import costs_of, means_of, nearest, plain_centres
from evenveil.deep.networks import Adam, Layers, Network, check_training, finite, tensor
from evenveil.metrics.makeup import Makeup, share_bounds

_REFRESH = 50
_BALANCED = 0.8
Penalty = Callable[[Any, Ints, int], Any]


@dataclass(frozen=True)
class DeepClusters(Clusters):
    """A row goes to the nearest of the `anchors`, once `encoder` has mapped it."""

    encoder: Layers
    anchors: Floats

    def __post_init__(self) -> None:
        super().__post_init__()
        if (len(self.anchors), *self.encoder.ends) != (*self.centres.shape, self.anchors.shape[1]):
            raise ValueError("the encoder does not fit the clusters")


@settings
class DeepFairClustering(Placer):
    """Train an autoencoder, then sharpen clusters in its code (Xie, Girshick and Farhadi 2016)
    under a penalty for unfairness. `predict` reads no group. Not private.

    Parameters
    ----------
    penalty
        "adversary" hides the group from a network that sees the soft assignment (after Li, Zhao and
        Liu 2020). "balance" pulls towards the nearest balanced assignment (after Zhang and Davidson
        2021). "sinkhorn" aligns each group's law of soft assignments with everyone's (after Chai
        and Wang).
    strength
        0 is plain deep clustering.
    n_init
        Training can stall with one lopsided cluster. It starts up to this many times, until the
        balance is 0.8, and keeps the most balanced result.
    """

    _state: DeepClusters = field(init=False)
    n_clusters: int = field(default=8, kw_only=False)
    penalty: str = "balance"
    strength: float = 1.0
    n_init: int = 3
    n_components: int = 8
    hidden: Sequence[int] = (64,)
    steps: int = 1_000
    batch_size: int = 256
    learning_rate: float = 0.005
    random_state: Any = None

    def predict_proba(self, X: Any) -> Floats:
        """Return each row's soft assignment."""
        rows = self._read(X)
        codes = self._state.encoder(rows)
        return np.asarray(softmax(-2 * np.log1p(costs_of(codes, self._state.anchors)), axis=1))

    def _place(self, X: Any, sensitive_features: Any, members: Any = None) -> Ints:
        return np.asarray(self.predict_proba(X).argmax(axis=1))

    def _find(self, points: Points) -> Found:
        check_training(self)
        check_choice("penalty", self.penalty, ("adversary", "balance", "sinkhorn"))
        check_number("strength", self.strength, 0.0, 1e6)
        check_number("n_components", self.n_components, 1, 1_000)
        check_number("n_init", self.n_init, 1, 100)
        if not (points.members.names and self.strength):
            return self._attempt(points)
        tried: list[tuple[tuple[int, float], Found]] = []
        for _ in range(self.n_init):
            found = self._attempt(points)
            balance = Makeup.of(found.labels, points.members).balance()
            tried.append(((len(found.centres), balance), found))
            if tried[-1][0] >= (points.clusters, _BALANCED):
                break
        return max(tried, key=lambda attempt: attempt[0])[1]

    def _attempt(self, points: Points) -> Found:
        values = points.values
        middle, unit = values.mean(axis=0), float(values.var(axis=0).sum()) ** 0.5 or 1.0
        layers, anchors = self._trained((values - middle) / unit * 3, points)
        first, *rest = layers.weights
        first = np.vstack([first[:-1] * 3 / unit, first[-1] - middle @ first[:-1] * 3 / unit])
        encoder = Layers((first, *rest))
        used, labels = np.unique(nearest(encoder(values), anchors), return_inverse=True)
        centres = means_of(values, labels, values[: len(used)])
        return Found(centres, labels, more={"encoder": encoder, "anchors": anchors[used]})

    def _trained(self, values: Floats, points: Points) -> tuple[Layers, Floats]:
        rng, rows = np.random.default_rng(points.random.randint(2**31)), tensor(values)
        sizes = [values.shape[1], *self.hidden, self.n_components]
        encoder, decoder, head = (
            Network(sizes, rng),
            Network(sizes[::-1], rng),
            Network([1, 1], rng),
        )
        batches = rng.integers(len(values), size=(2, self.steps // 2 + 1, self.batch_size))

        def error(batch: Ints, codes: Any) -> Any:
            return (decoder(codes) - rows[batch]).square().sum(dim=1).mean() / 9

        def soft(codes: Any) -> Any:
            apart = (codes[:, None] - head.weights[0]).square().sum(dim=2)
            return (-2 * apart.log1p()).softmax(dim=1)

        optimiser = Adam([encoder, decoder], self.learning_rate, batches.shape[1])
        for batch in batches[0]:
            optimiser.step(optimiser.gradients(error(batch, encoder(rows[batch]))))
        start = plain_centres(finite(encoder.kept())(values), points.clusters, points.random)
        shares = tensor(
            np.bincount(nearest(encoder.kept()(values), start), None, len(start)) / len(values)
        )
        head.weights = [tensor(start).requires_grad_()]
        optimiser = Adam([encoder, decoder, head], self.learning_rate, batches.shape[1])
        fair = self._penalty(
            points, lambda: costs_of(encoder.kept()(values), head.kept().weights[0]), rng
        )
        for step, batch in enumerate(batches[1]):
            codes = encoder(rows[batch])
            chances = soft(codes)
            sharper = (2 * chances.log() - chances.sum(dim=0).log()).softmax(dim=1).detach()
            loss = (
                error(batch, codes) + 0.3 * (sharper * (sharper / chances).log()).sum(dim=1).mean()
            )
            # The penalty sees nearly hard labels, and may not be met by emptying a cluster.
            hard = (3 * chances.log()).softmax(dim=1)
            shrinkage = -(shares * (hard.mean(dim=0) + 1e-6).log()).sum()
            loss = loss + 4 * self.strength * (fair(hard, batch, step) + 3 * shrinkage)
            optimiser.step(optimiser.gradients(loss))
        return finite(encoder.kept()), finite(head.kept()).weights[0]

    def _penalty(
        self, points: Points, apart: Callable[[], Floats], rng: np.random.Generator
    ) -> Penalty:
        if not (points.members.names and self.strength):
            return lambda *_: 0.0
        if self.penalty == "balance":
            return _towards_balance(points, apart)
        held = tensor(points.members.incidence[points.members.kinds])
        if self.penalty == "sinkhorn":
            return lambda chances, batch, _: 30 * _sinkhorn_gaps(chances, held[batch])
        rival = Network([points.clusters, 32, held.shape[1]], rng)
        optimiser = Adam([rival], 4 * self.learning_rate, self.steps + 2)

        def unmasked(chances: Any, batch: Ints, step: int) -> Any:
            """Return how much of the groups' variance the adversary explains."""
            centred = held[batch] - held[batch].mean(dim=0)
            optimiser.step(optimiser.gradients((rival(chances.detach()) - centred).square().mean()))
            return 60 * (centred.square() - (rival(chances) - centred).square()).mean().clamp(min=0)

        return unmasked


def _towards_balance(points: Points, apart: Callable[[], Floats]) -> Penalty:
    """Each group's rows are priced as the nearest balanced assignment prices them."""
    members = points.members
    assigner = Assigner(members, *share_bounds(members, members.totals() / len(members.kinds), 0))
    multipliers: list[Any] = []

    def penalty(chances: Any, batch: Ints, step: int) -> Any:
        if step % _REFRESH == 0:
            found = assigner.solve(2 * np.log1p(apart()), gap=1e-2).prices
            multipliers[:] = [
                tensor(members.incidence @ found[:-1] + found[-1]) + 0.9 * sum(multipliers)
            ]
        return (chances * multipliers[0][members.kinds[batch]]).sum(dim=1).mean() / 3

    return penalty


def _sinkhorn_gaps(chances: Any, held: Any) -> Any:
    """Return the groups' mean Sinkhorn divergence from the whole batch (Feydy and others 2019)."""
    import torch

    costs = (chances[:, None] - chances).square().sum(dim=2)
    kernel = (-costs / 0.3).exp()

    def transport(first: Any, second: Any) -> Any:
        """At the best potentials, only the kernel's gradient counts."""
        with torch.no_grad():
            right = second
            for _ in range(15):
                left = first / (kernel @ right)
                right = second / (kernel @ left)
        value = torch.xlogy(first, left / first.clamp(min=1e-30)) + torch.xlogy(
            second, right / second.clamp(min=1e-30)
        )
        return 0.3 * (value.sum(dim=0) + 1 - (left * (kernel @ right)).sum(dim=0))

    held = held + 1e-6
    groups, everyone = held / held.sum(dim=0), torch.full_like(held, 1 / len(held))
    own = transport(groups, groups) + transport(everyone[:, :1], everyone[:, :1])
    return (transport(groups, everyone) - own / 2) @ (held.sum(dim=0) / held.sum())
