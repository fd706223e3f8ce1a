"""Trees and forests, of one owner or several, evaluated on encrypted rows."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from evenveil import crypto
from evenveil._base import InputError, Json, check_number, listing
from evenveil.crypto.ciphertext import Ciphertext
from evenveil.crypto.keys import PublicKey, Scheme
from evenveil.encrypted.learning.protocol import add_up, read_numbers, several
from evenveil.encrypted.learning.scoring import OWNER, Scoring, check_columns
from evenveil.store.trees import Trees, trees_of
from evenveil.tables.frames import column_names

_STEPS = 2**16  # whole numbers that stand for `bound`
_OWNERS = 16
_FAMILIES = (
    "DecisionTree",
    "RandomForest",
    "ExtraTree",
    "GradientBoosting",
    "HistGradientBoosting",
)


@dataclass(frozen=True, kw_only=True)
class EncryptedTrees(Scoring):
    """A scikit-learn tree, forest or gradient boosting model, for rows its owner never sees.

    After Cong and others (2022), with BFV and no interaction. Several owners are after Aloufi and
    others (2019), with a party who tallies in place of multi-key encryption. Features are whole
    numbers, such as the bins of a public `KBinsDiscretizer`. The client encrypts each feature's
    comparison with every level, and the owner picks out those that it needs. Every branch is taken
    exactly. Each tree's leaves are rounded, by at most `bound` / 2^17.

    The score of a forest is the positive class's probability, that of a boosted classifier its
    log-odds, and with more classes there is one for each.

    Parameters
    ----------
    levels
        Each feature is from 0 to `levels` - 1. A query has `levels` - 1 ciphertexts a feature.
    max_depth
        No tree is deeper.
    bound
        The trees' largest leaves add up to no more.
    """

    levels: int = 8
    max_depth: int = 4
    bound: float = 1.0
    _title: ClassVar[str] = "Trees"
    _learns: ClassVar[tuple[str, ...]] = (
        "The client learns the classes, whether the model is boosted, and the scores; after a "
        "tally, only their mean over the owners and the number of owners. It learns no path, split "
        "or number of trees, beyond what the scores and the time taken show. Enough rows give away "
        "any model.",
        OWNER,
        "A party who tallies learns the classes, whether the models are boosted, and the numbers "
        "of rows and owners.",
    )
    _assumptions: ClassVar[tuple[str, ...]] = (
        "A party who tallies does not show the client an owner's reply.",
    )

    def __post_init__(self) -> None:
        check_number("levels", self.levels, 2, 256)
        check_number("max_depth", self.max_depth, 1, 12)
        check_number("bound", self.bound, 1e-6)

    @property
    def scheme(self) -> Scheme:
        return crypto.BFV(self.max_depth, 2 * _STEPS * _OWNERS, rotations=False)

    def encrypt(self, public: PublicKey, X: Any) -> bytes:
        """As the client, encrypt the rows."""
        rows, encrypt = read_numbers(X, "X", math.inf), self._fitting(public).encrypt
        if not np.isin(rows, np.arange(self.levels)).all():
            raise InputError(
                f"X must hold whole numbers from 0 to {self.levels - 1}. Bin it first."
            )
        below = (encrypt(x <= level, bound=1) for x in rows.T for level in range(self.levels - 1))
        return self._seal("query", below, names=column_names(X))

    def score(self, public: PublicKey, query: bytes, model: Any) -> bytes:
        """As a model's owner, return the encrypted scores."""
        asked, trees = self._open(public, "query", query), self._trees(model)
        width = len(asked.vectors) // (self.levels - 1)
        check_columns(model, trees.width, width, asked.facts.get("names"))
        classes = [str(label) for label in getattr(model, "classes_", ())]
        outputs = [1] if len(classes) == len(trees.base) == 2 else range(len(trees.base))
        scores = [self._output(asked.vectors, trees, output) for output in outputs]
        replies = (score.reply(bound=2 * _STEPS) for score in scores)
        return self._seal("result", replies, owners=1, classes=classes, link=trees.link)

    def tally(self, public: PublicKey, results: Sequence[bytes]) -> bytes:
        """As a party with no secret key, return the mean of up to 16 owners' scores."""
        messages = [self._open(public, "result", result) for result in several(results, "results")]
        facts = [message.facts | {"owners": 0} for message in messages]
        shapes = {tuple(map(len, message.vectors)) for message in messages}
        owners = sum(message.facts.get("owners", 1) for message in messages)
        if len(shapes) > 1 or any(a != b for a, b in itertools.pairwise(facts)):
            raise InputError("The owners must score the same rows and classes, on the same scale.")
        if owners > _OWNERS:
            raise InputError(f"There are {owners} owners. The limit is {_OWNERS}.")
        sums = map(add_up, zip(*(message.vectors for message in messages), strict=True))
        replies = (total.reply(bound=2 * _STEPS * owners) for total in sums)
        return self._seal("result", replies, **facts[0] | {"owners": owners})

    def _unit(self, facts: Json) -> float:
        return float(self.bound / _STEPS / facts.get("owners", 1))

    def _trees(self, model: Any) -> Trees:
        stored = getattr(model, "trees_", None)  # of a model that evenveil has loaded
        known = type(model).__name__.startswith(_FAMILIES) and hasattr(model, "n_features_in_")
        if not (known or isinstance(stored, Trees)):
            raise InputError(f"The model must be a fitted tree or forest: {listing(_FAMILIES)}.")
        try:
            trees = stored if isinstance(stored, Trees) else trees_of(model)
        except ValueError as error:
            raise InputError(f"The model cannot be used: {error}.") from None
        cuts = trees.threshold[trees.left >= 0]
        if not np.all((cuts >= 0) & (cuts < self.levels - 1)):
            raise InputError(f"The model must be fitted on levels from 0 to {self.levels - 1}.")
        nodes = trees.roots
        for _ in range(self.max_depth + 1):
            inner = nodes[trees.left[nodes] >= 0]
            nodes = np.append(trees.left[inner], trees.right[inner])
        if len(nodes):
            raise InputError(f"A tree is deeper than max_depth={self.max_depth}.")
        leaves = np.abs(trees.values) * (trees.left < 0)[:, None]
        reach = (np.maximum.reduceat(leaves, trees.roots).sum(axis=0) + np.abs(trees.base)).max()
        if reach > self.bound * (1 + 1e-9):
            raise InputError(f"The scores could reach {reach:.4g}. Raise `bound` above that.")
        return trees

    def _output(self, below: list[Ciphertext], trees: Trees, output: int) -> Ciphertext:
        leaves = np.rint(trees.values[:, output] / self.bound * _STEPS).astype(int)

        def value(node: int) -> Any:
            """Return right + goes_left · (left - right), and the largest leaf below."""
            if trees.left[node] < 0:
                return int(leaves[node]), abs(int(leaves[node]))
            (left, a), (right, b) = value(trees.left[node]), value(trees.right[node])
            goes_left = below[trees.feature[node] * (self.levels - 1) + int(trees.threshold[node])]
            return (goes_left * (left - right) + right).within(max(a, b)), max(a, b)

        start = below[0] * 0 + round(trees.base[output] / self.bound * _STEPS)
        return add_up([start, *(value(root)[0] for root in trees.roots)])
