"""A scorecard's points for encrypted rows of a raw table."""

import dataclasses
import hashlib
import itertools
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from evenveil import crypto
from evenveil._base.errors import InputError
from evenveil.crypto import envelope
from evenveil.crypto.ciphertext import Ciphertext
from evenveil.crypto.engine import Scheme
from evenveil.crypto.keys import PublicKey
from evenveil.encrypted.learning.protocol import add_up
from evenveil.encrypted.learning.scoring import Scoring
from evenveil.mitigation.saved import Saved
from evenveil.models.additive import Cards
from evenveil.models.estimator import notation_for, read_features
from evenveil.models.scorecard import Scorecard, Term
from evenveil.tables.bins import Bins
from evenveil.tables.cells import clean
from evenveil.tables.notation import Notation


@dataclass(frozen=True, kw_only=True)
class EncryptedScorecard(Scoring):
    """The points of a `PrivateFairClassifier` or a private scorecard, for rows it never sees.

    The owner publishes a form: the columns and their bins. The client encrypts, for each bin, which
    rows lie in it. A classifier's points are log-odds, before any fair rule.
    """

    _title: ClassVar[str] = "Scorecard"
    _learns: ClassVar[tuple[str, ...]] = (
        "The client learns the columns and their bins, and each row's points. About as many rows "
        "as the scorecard has cells give all of it away.",
        "The model's owner learns how many rows there are.",
    )

    @property
    def scheme(self) -> Scheme:
        return crypto.CKKS(2, rotations=False)

    def form(self, model: Any) -> bytes:
        """As the model's owner, return what a client needs to encrypt its rows."""
        outputs, notation = _cards(model)
        columns = [
            dataclasses.asdict(bins) | {"edges": bins.edges.tolist()}
            for bins in outputs[0][0].columns
        ]
        return self._seal("form", columns=columns, notation=dataclasses.asdict(notation))

    def encrypt(self, public: PublicKey, X: Any, form: bytes) -> bytes:
        """As the client, encrypt a table whose columns have the names in the form."""
        facts, table = self._unseal("form", form)[0], read_features(X)
        with envelope.checked("The form"):
            columns = [Bins(**c | {"edges": np.array(c["edges"], float)}) for c in facts["columns"]]
            fitted = Notation(**facts["notation"])
        notation = notation_for(table, [bins.name for bins in columns], fitted)
        placed = [(bins.place(clean(table[bins.name], notation)), len(bins)) for bins in columns]
        encrypt = self._fitting(public).encrypt
        vectors = (encrypt(rows == b, bound=1) for rows, count in placed for b in range(count))
        return self._seal("query", vectors, form=hashlib.sha256(form).hexdigest())

    def score(self, public: PublicKey, query: bytes, model: Any) -> bytes:
        """As the model's owner, return the encrypted points."""
        asked, (outputs, _) = self._open(public, "query", query), _cards(model)
        if asked.facts.get("form") != hashlib.sha256(self.form(model)).hexdigest():
            raise InputError("The query was made from the form of another model.")
        edges = np.cumsum([0, *map(len, outputs[0][0].columns)])
        columns = [asked.vectors[start:end] for start, end in itertools.pairwise(edges)]
        scores = [
            add_up(_points(term, columns) for card in cards for term in card.terms)
            + sum(card.base for card in cards)
            for cards in outputs
        ]
        return self._scores(scores)


def _points(term: Term, columns: list[list[Ciphertext]]) -> Ciphertext:
    *pair, last = term.axes
    table = term.points.reshape(-1, last.size)
    rows = [crypto.combine(columns[last.column], row[last.levels]) for row in table]
    if not pair:
        return rows[0]
    bins, levels = columns[pair[0].column], pair[0].levels
    total = add_up(
        add_up(bins[place] for place in np.flatnonzero(levels == level)) * rows[level]
        for level in np.unique(levels)
    )
    return total.within(np.abs(table).max())


def _cards(model: Any) -> tuple[list[tuple[Scorecard, ...]], Notation]:
    """Return, for each output, the cards that add up to it. They all have the same columns."""
    state = getattr(model, "_state", None)
    if isinstance(state, Saved):
        return [(state.model.scorecard,)], state.model.layout.notation
    if isinstance(state, Cards):
        outputs = [(card,) for card in state.cards] if state.labels else [state.cards]
        return list(outputs), state.encoding.notation
    raise InputError(
        "The model must be a fitted PrivateFairClassifier, PrivateScorecardClassifier or "
        "PrivateScorecardRegressor."
    )
