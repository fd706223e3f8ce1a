"""Fair thresholds for a company that may not see the groups."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import polars as pl

from evenveil import crypto
from evenveil._base import Floats, InputError, Ints, Mask, check_number, envelope, warn
from evenveil.crypto.ciphertext import Ciphertext
from evenveil.crypto.keys import PublicKey, Scheme, SecretKey
from evenveil.encrypted.learning.protocol import (
    Protocol,
    check_names,
    indicators,
    read_column,
    read_labels,
)
from evenveil.metrics.counts import LABELS, Counts
from evenveil.metrics.gaps import check_max_gap, notion_named
from evenveil.tables.cells import clean
from evenveil.tables.frames import as_column, check_aligned
from evenveil.tables.groups import Attribute
from evenveil.tables.notation import Notation
from evenveil.thresholds.lottery import keyed_draws
from evenveil.thresholds.solver import ThresholdSolver


@dataclass(frozen=True, kw_only=True)
class EncryptedThresholds(Protocol):
    """A threshold for each group, where one side has the scores and the other the groups.

    The key holder encrypts the groups. The company counts them, exactly, in each bin of score and
    label. The key holder decrypts the counts and solves the rule of Hardt, Price and Srebro (2016),
    as `FairThresholds` does. The company can then apply the rule to encrypted groups.

    Both sides must list the same people in the same order.

    Parameters
    ----------
    groups
        The public names of the groups. A row whose group is blank gets the pooled rule.
    fairness, max_gap
        The notion, and the largest gap to accept on these rows. None aims for no gap.
    bins
        The equal parts of the scores from 0 to 1. The rule randomises in about one for each group.
    """

    groups: Sequence[str]
    fairness: str = "demographic_parity"
    max_gap: float | None = None
    bins: int = 32
    _title: ClassVar[str] = "Thresholds"
    _learns: ClassVar[tuple[str, ...]] = (
        "The key holder learns how many rows each group, and the rest, has in each bin of score "
        "and label, and the decisions that it is sent. The counts of a group of one person give "
        "that person's label and bin, as do two runs that differ by one person.",
        "The company learns the number of rows and the rule. The rule is solved from exact counts, "
        "so however many rows there are, one run can reveal a person's group to a company that "
        "knows the others' or picks the scores, and so can two runs that differ by that person. "
        "So can that person's decision, if the company ever hears it.",
    )

    def __post_init__(self) -> None:
        object.__setattr__(self, "groups", check_names(self.groups, "groups", 2))
        object.__setattr__(self, "fairness", notion_named(self.fairness))
        if self.fairness is None:
            raise InputError("Without a notion of fairness, one threshold needs no groups.")
        check_max_gap(self.max_gap)
        check_number("bins", self.bins, 2, 256)

    @property
    def scheme(self) -> Scheme:
        return crypto.BFV()

    def encrypt(self, public: PublicKey, sensitive_features: Any) -> bytes:
        """As the key holder, encrypt each row's group."""
        members = indicators(self.groups, sensitive_features)
        return self._seal("list", (self._fitting(public).encrypt(m, bound=1) for m in members))

    def count(self, public: PublicKey, groups: bytes, scores: Any, y: Any) -> bytes:
        """As the company, return the encrypted counts, from scores and labels (0 or 1)."""
        check_aligned(scores=scores, y=y)
        members, _, bins = self._rows(public, groups, scores)
        cells = read_labels(y).astype(int) * self.bins + bins
        totals = np.bincount(cells, minlength=2 * self.bins)
        counts = (
            (member * (cells == cell)).sum()
            for member in members
            for cell in np.flatnonzero(totals)
        )
        return self._seal("count", counts, totals=totals.tolist())

    def solve(self, secret: SecretKey, counts: bytes) -> bytes:
        """As the key holder, return the rule. It is not encrypted."""
        solver = ThresholdSolver(self._counts(secret, counts), self.fairness, False)
        return self._seal("rule", approval=solver.exactly(self.max_gap or 0.0).tolist())

    def approval(self, rule: bytes) -> Floats:
        """Return the chance of approval as `[group, bin]`. The last row is the pooled rule."""
        with envelope.checked("The rule"):
            chances = np.array(self._unseal("rule", rule)[0]["approval"], dtype=float)
            return chances.reshape(len(self.groups) + 1, self.bins)

    def decide(
        self, public: PublicKey, groups: bytes, rule: bytes, scores: Any, *, ids: Any = None
    ) -> bytes:
        """As the company, return the encrypted decisions for any rows.

        A randomised decision is keyed by the row's id if `ids` are given, and else by its score.
        """
        check_aligned(scores=scores, ids=ids)
        members, values, bins = self._rows(public, groups, scores)
        cells, named = clean(pl.Series(values), Notation()), None
        if ids is not None:
            named = as_column(ids, "ids")
        draws = keyed_draws(0, [cells], named, np.arange(len(values)), warn)
        *own, pooled = (draws < self.approval(rule)[:, bins]).astype(int)
        decided = crypto.combine(members, [choice - pooled for choice in own]) + pooled
        return self._seal("result", [decided])

    def decrypt(self, secret: SecretKey, result: bytes) -> Mask:
        """As the key holder, return the decisions."""
        return np.asarray(self._reveal(secret, "result", result)[1][0] == 1)

    def _rows(
        self, public: PublicKey, groups: bytes, scores: Any
    ) -> tuple[list[Ciphertext], Floats, Ints]:
        members, values = (
            self._open(public, "list", groups).vectors,
            read_column(scores, "scores", 1),
        )
        if values.min() < 0:
            raise InputError("scores must be from 0 to 1.")
        if [*map(len, members)] != [len(values)] * len(self.groups):
            raise InputError(f"There are {len(values):,} scores, but not as many encrypted groups.")
        return members, values, np.minimum(values * self.bins, self.bins - 1).astype(int)

    def _counts(self, secret: SecretKey, counts: bytes) -> Counts:
        facts, found = self._reveal(secret, "count", counts)
        values = np.zeros((len(self.groups) + 1, len(LABELS) * self.bins))
        with envelope.checked("The count"):
            totals = np.array(facts["totals"])
            filled = np.flatnonzero(totals)
            values[:-1, filled] = np.reshape(found, (len(self.groups), -1))
            values[-1, filled] = totals[filled] - values[:-1, filled].sum(axis=0)
            if values.min() < 0:
                raise ValueError("the groups hold more rows than there are")
        table = values.reshape(-1, len(LABELS), self.bins)
        return Counts((Attribute("group", tuple(self.groups)),), table, np.zeros_like(table))
