"""Label propagation, where one party has the graph and others the labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from evenveil import crypto
from evenveil._base import Floats, InputError, check_number
from evenveil.crypto.keys import PublicKey, Scheme, SecretKey
from evenveil.encrypted.learning.protocol import (
    BLUR,
    BLURRED,
    FINE,
    Protocol,
    add_up,
    check_names,
    indicators,
    several,
)

MAX_NODES = 4096


@dataclass(frozen=True, kw_only=True)
class EncryptedPropagation(Protocol):
    """Labels spread over a graph whose owner sees neither them nor which nodes have one.

    After Arai and Sakuma (2011), with CKKS and one owner of all the links. The scores are the limit
    of F ← alpha · P F + (1 - alpha) · Y, where P is the random walk on the graph and Y marks the
    known labels. That is linear in Y, so the graph's owner applies it in one step.

    Parameters
    ----------
    classes
        The public names of the labels.
    alpha
        The share of a node's score that comes from its neighbours.
    """

    classes: Sequence[str]
    alpha: float = 0.9
    _title: ClassVar[str] = "Label propagation"
    _learns: ClassVar[tuple[str, ...]] = (
        "The key holder learns the scores of the nodes that the graph's owner picks. Scores show "
        "which of those nodes had a label, and which label. With known labels they tell of the "
        "links, and one run for each node gives away the graph.",
        "The graph's owner learns how many owners of labels there are.",
        "The owners of labels learn the number of nodes.",
    )
    _assumptions: ClassVar[tuple[str, ...]] = (
        "The graph's owner does not show the key holder another owner's encrypted labels.",
        BLURRED,
    )

    def __post_init__(self) -> None:
        object.__setattr__(self, "classes", check_names(self.classes, "classes", 2))
        check_number("alpha", self.alpha, 0.0, 0.999)

    @property
    def scheme(self) -> Scheme:
        return crypto.CKKS(1, precision=FINE)

    def encrypt(self, public: PublicKey, y: Any) -> bytes:
        """As an owner of labels, encrypt one for every node, blank where you know none."""
        marks = indicators(self.classes, y, "y", "classes")
        return self._seal("list", (self._fitting(public).encrypt(m, bound=1) for m in marks))

    def propagate(
        self, public: PublicKey, labels: bytes | Sequence[bytes], graph: Any, *, nodes: Any = None
    ) -> bytes:
        """As the graph's owner, return the encrypted scores of `nodes`, by default all.

        `graph` is a square matrix of weights, dense or sparse, of at most 4,096 nodes.
        """
        spread = self._spread(graph)
        owners = [self._open(public, "list", one).vectors for one in several(labels, "labels")]
        if any([*map(len, marks)] != [len(spread)] * len(self.classes) for marks in owners):
            raise InputError(f"Each owner must give a label or a blank for {len(spread):,} nodes.")
        if nodes is not None:
            if not (np.size(nodes) and np.isin(nodes, np.arange(len(spread))).all()):
                raise InputError(f"nodes must hold whole numbers from 0 to {len(spread) - 1}.")
            spread = spread[np.ravel(nodes).astype(int)]
        scores = (spread @ add_up(marks) for marks in zip(*owners, strict=True))
        return self._seal("result", (score.reply(blur=BLUR) for score in scores))

    def decrypt(self, secret: SecretKey, result: bytes) -> Floats:
        """As the key holder, return the scores as `[node, class]`.

        The highest is the label, if it leads by more than 10⁻⁴. Far from every known label the
        scores are only noise.
        """
        return np.column_stack(self._reveal(secret, "result", result)[1])

    def _spread(self, graph: Any) -> Floats:
        wanted = (
            f"graph must be a square matrix of weights of at least 0, for 2 to {MAX_NODES:,} nodes."
        )
        try:
            links = sparse.csr_array(graph if sparse.issparse(graph) else np.array(graph, float))
        except (TypeError, ValueError):
            raise InputError(wanted) from None
        size, weights = links.shape[0], links.data
        usable = np.all(np.isfinite(weights) & (weights >= 0))
        if links.shape != (size, size) or not 2 <= size <= MAX_NODES or not usable:
            raise InputError(wanted)
        degrees = links.sum(axis=1)[:, None]
        walk = links.toarray() / np.where(degrees > 0, degrees, 1)
        return np.asarray((1 - self.alpha) * np.linalg.inv(np.eye(size) - self.alpha * walk))
