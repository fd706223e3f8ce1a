"""Logistic regression with a fairness penalty, trained on ciphertexts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from evenveil._base import InputError, check_number
from evenveil.crypto.ciphertext import Ciphertext
from evenveil.crypto.keys import PublicKey
from evenveil.encrypted.learning import arithmetic
from evenveil.encrypted.learning.arithmetic import LEAST_EIGENVALUE
from evenveil.encrypted.learning.assisted import Ask, Helper
from evenveil.encrypted.learning.pooled import PRESENT, Pool, Tables, dot
from evenveil.encrypted.learning.protocol import check_names, indicators, read_labels
from evenveil.encrypted.learning.regression import DESIGN, RidgeModel
from evenveil.metrics.counts import NEGATIVE, POSITIVE
from evenveil.metrics.gaps import NOTIONS, notion_named

_GROUPS = "sensitive_features"


@dataclass(frozen=True, kw_only=True)
class EncryptedLogisticRegression(RidgeModel):
    """Logistic regression whose features, labels, groups and weights all stay encrypted.

    After Kim and others (2018) and Chen and others (2018). The sigmoid is a polynomial, within 0.02
    of the true one on every score that can arise. Each round is a Newton step with a fixed bound on
    the Hessian (Böhning and Lindsay 1988), inverted on ciphertexts, so there is no learning rate.

    The loss is the mean log loss, plus `alpha` / 2 times the sum of the squared weights, plus
    `strength` / 2 times the variance between the groups' mean scores (after Zafar and others 2017).
    The model reads no groups when it decides. The penalty narrows the gap in decisions, but does
    not bound it: audit the result.

    Parameters
    ----------
    groups
        The public names of the groups. A row whose group is blank counts in none.
    fairness
        With "equal_opportunity" the variance is that among the positive rows, and with
        "equalized_odds" that within each label. None needs no groups.
    bound
        No feature is further from zero. Standardise them, by public figures.
    """

    groups: Sequence[str] = ()
    fairness: str | None = "demographic_parity"
    strength: float = 4.0
    rounds: int = 10
    _title: ClassVar[str] = "Logistic regression"

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "fairness", notion_named(self.fairness))
        if self.fairness and not len(self.groups):
            raise InputError("A fair model needs the names of the `groups`. Or set fairness=None.")
        names = check_names(self.groups, "groups", 2 if self.fairness else 0)
        object.__setattr__(self, "groups", names)
        check_number("strength", self.strength, 0.0, 100.0)
        check_number("rounds", self.rounds, 1, 1000)

    def encrypt(
        self, public: PublicKey, X: Any = None, y: Any = None, *, sensitive_features: Any = None
    ) -> bytes:
        """As an owner, encrypt the features, the labels (0 or 1) or the groups that you hold."""
        roles = self._features(X) | ({} if y is None else {"y": read_labels(y)[None]})
        if sensitive_features is not None and self.fairness:
            roles[_GROUPS] = indicators(self.groups, sensitive_features).astype(float)
        return self._table(public, roles, X, y=y, sensitive_features=sensitive_features)

    def fit(self, public: PublicKey, tables: Tables, ask: Ask) -> bytes:
        """As the evaluator, return the encrypted weights. See `EncryptedLinearRegression.fit`."""
        needs = {"X": None, "y": 1} | ({_GROUPS: len(self.groups)} if self.fairness else {})
        helper, pool = Helper(self, public, ask), self._pool(public, tables, needs)
        size = pool.width("X") + 1
        # No round raises the loss, which starts at log 2. That bounds the weights, and so the
        # scores. The second term allows for the polynomial's tails, which are short by 0.0002.
        longest_row = math.sqrt(size) * self.bound
        longest = math.sqrt(2 / self.alpha) + 0.0004 * longest_row / self.alpha
        if longest * longest_row > arithmetic.WIDEST_REACH:
            raise InputError(
                f"With {size - 1} columns up to {self.bound:g} and alpha={self.alpha:g}, scores "
                "could grow too large for the encrypted sigmoid. Raise alpha, or lower `bound`."
            )
        identity = np.eye(size).ravel()
        penalties = public.encrypt(self.alpha * identity, bound=self.alpha)
        for rate in NOTIONS[self.fairness] if self.fairness else ():
            penalties += self.strength * self._between(helper, pool, rate.labels)
        # Both the moments and the variance between groups have at most this trace.
        top = (size * self.bound**2) * (0.25 + self.strength * bool(self.fairness)) + self.alpha
        floor = max(self.alpha, top * LEAST_EIGENVALUE)
        hessian = pool.moments(helper, DESIGN, DESIGN) * 0.25 + penalties + floor * identity
        one = public.encrypt(identity, bound=1)
        inverse = arithmetic.solve(helper, hessian, one, floor, top + floor, 1 / floor)
        weights = public.encrypt(np.zeros(size), bound=0)
        for done in range(self.rounds):
            slope = self._slope(helper, pool, weights, longest * longest_row * bool(done))
            slope += arithmetic.product(helper, penalties, weights)
            change = arithmetic.product(helper, inverse, slope.within(math.sqrt(2 * top)))
            weights = (weights - change).within(longest)
        return helper.result(weights)

    def _slope(self, helper: Helper, pool: Pool, weights: Ciphertext, reach: float) -> Ciphertext:
        """Return the gradient of the mean log loss. No score is further from zero than `reach`."""
        each = helper.split([weights], "j->j", len(weights), j=len(weights))
        designs = [[*batch["X"], *batch[PRESENT]] for batch in pool.batches]
        chances = [
            arithmetic.sigmoid(helper, dot(columns, each).within(reach), reach) if reach else 0.5
            for columns in designs
        ]
        errors = [p - batch["y"][0] for p, batch in zip(chances, pool.batches, strict=True)]
        return pool.means(helper, [dot(column, errors) for column in zip(*designs, strict=True)])

    def _between(self, helper: Helper, pool: Pool, labels: Sequence[int]) -> Ciphertext:
        """Return Σ share · gap · gapᵀ over the groups, among the rows that have one of `labels`.

        A gap is the group's mean row less that of all those rows. Each mean takes in one more row,
        of zeros, so that an empty group divides by no zero.
        """
        batches = []
        for batch in pool.batches:
            members, label = [*batch[_GROUPS], *batch[PRESENT]], batch["y"][0].within(1)
            if (NEGATIVE in labels) != (POSITIVE in labels):
                members = [m * (label if POSITIVE in labels else 1 - label) for m in members]
            batches.append(batch | {"members": [member.within(1) for member in members]})
        among, sizes = Pool(batches, pool.rows + 1), {"g": len(self.groups) + 1}
        sizes["i"] = sizes["j"] = pool.width("X") + 1
        lifted = among.moments(helper, ["members"], [PRESENT], among.lift)
        counts = helper.scaled(lifted, 1 / among.lift)
        means = arithmetic.divide(
            helper,
            among.moments(helper, ["members"], DESIGN, among.lift),
            helper.move(lifted, "g->gj", **sizes) + among.lift / among.rows,
            1 / among.rows,
            self.bound,
            among.lift,
        )
        overall = helper.split([means], "gj->gj", sizes["g"], **sizes)[-1]
        gaps = means - helper.move(overall, "j->gj", **sizes)
        # The intercept moves all groups alike. Only the added row made a gap in it.
        gaps = helper.scaled(gaps, 1) * np.tile(
            np.arange(1, sizes["j"] + 1) < sizes["j"], sizes["g"]
        )
        terms = helper.move(counts, "g->gij", **sizes) * helper.move(gaps, "gi->gij", **sizes)
        terms *= helper.move(gaps, "gj->gij", **sizes)
        return helper.move(terms, "gij->ij", sizes["g"], **sizes).within(self.bound**2)
