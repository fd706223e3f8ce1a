"""A release made from a secret sample of the units, which may then spend more on them."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from evenveil.privacy.accountant.pure import open_accountant
from evenveil.privacy.config import PrivacyConfig
from evenveil.privacy.guarantee import Guarantee, NoGuarantee, Step
from evenveil.tables.cells import identities
from evenveil.tables.schema import Schema
from evenveil.tables.table import Table


class Sampled:
    """A `budget` for a sample that each unit joins by itself with probability `rate`.

    Privacy argument. An (ε′, δ)-DP release from such a sample is (ln(1 + rate·(exp(ε′) - 1)), δ)-DP
    when a unit is added or removed (Balle, Barthe and Gaboardi 2018), and ε′ is set so that this
    is ε. A person's rows join or stay out together. At a rate of 1 this is the plain budget.
    """

    def __init__(self, privacy: PrivacyConfig, rate: float, purpose: str, schema: Schema) -> None:
        if privacy.protected_columns:
            raise RuntimeError("Sampling amplifies only where units are added or removed.")
        self._privacy, self._rate = privacy, rate
        inner = privacy.epsilon + math.log1p(-math.expm1(-privacy.epsilon) * (1 / rate - 1))
        allowed = replace(privacy, epsilon=min(inner, 1e9), ledger=None)
        self._noise = privacy.charge(purpose, schema)
        self.budget = open_accountant(allowed, purpose, schema)

    def bound_contributions(self, table: Table) -> Table:
        """Draw the sample, and cap each person's rows in it."""
        if self._rate < 1:
            person = self._privacy.person
            units = np.arange(len(table)) if person is None else identities(table[person]).codes
            joins = self._noise.uniform(int(units.max(initial=0)) + 1) < self._rate - 2**-50
            table = table.rows(joins[units])
        return self.budget.bound_contributions(table)

    def guarantee(self, protected: Sequence[str]) -> Guarantee | NoGuarantee:
        inner, privacy = self.budget.guarantee(protected), self._privacy
        if self._rate == 1 or isinstance(inner, NoGuarantee):
            return inner
        how = f"epsilon {inner.epsilon:.3g} on a secret sample of {self._rate:.3g} of the table"
        step = Step("Learn from a sample", how, 1.0, 0.0, privacy.delta, privacy.epsilon)
        return replace(inner, epsilon=privacy.epsilon, steps=(step,))
