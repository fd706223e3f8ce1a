"""Whether a rule's draws come out as its chances say.

Identical rows share one draw. Where there are many, the decisions can be far from the rates that
the rule was solved for, and on which the verdict rests.

Privacy argument. A row's draw depends on that row and the public lottery. It then adds 1 to one
cell of a histogram whose cells follow from the released rule.
"""

from dataclasses import replace

import numpy as np

from evenveil._base import Floats, Ints, Mask
from evenveil.metrics.counts import Counts
from evenveil.metrics.rates import z_score
from evenveil.privacy.accountant.base import Noisy
from evenveil.tables.headcount import NEGLIGIBLE_SHARE

STEP = "Check the draws"
_RARITY = 50  # chance alone raises the objection this many times less often than it does at 95%
_OBJECTION = (
    "Many identical rows share one draw, so the decisions miss the rates that are shown. Those "
    "hold only if each row has an id: --id COLUMN (in Python, ids=)."
)
UNCHECKED = (
    "Identical rows share one draw, and without the rows nobody can check that these draws come "
    "out as their chances say. Audit the model, or adjust it with no lottery."
)


class Draws:
    """The cells of a rule `approval[group, bin]` in which a draw decides: one for each group and
    chance, and within it one for each outcome."""

    def __init__(self, approval: Floats) -> None:
        self.drawn = (approval > 0) & (approval < 1)
        pairs = np.column_stack([np.nonzero(self.drawn)[0], approval[self.drawn]])
        distinct, places = np.unique(pairs, axis=0, return_inverse=True)
        self._slots, self._chances = distinct[:, 0].astype(np.intp), distinct[:, 1]
        self._cells = np.full(approval.shape, -1)
        self._cells[self.drawn] = places.ravel()
        self.size = 2 * len(distinct)

    def could_drift(self, counts: Counts) -> bool:
        """Say whether they decide for more than a negligible share of some group."""
        rows = np.maximum(counts.values.sum(axis=1), 0)
        return bool(np.any((rows * self.drawn).sum(axis=1) > NEGLIGIBLE_SHARE * rows.sum(axis=1)))

    def codes(self, group_ids: Ints, bins: Ints, approved: Mask) -> tuple[Ints, int]:
        """Code the rows for a histogram. Those that no draw decides count nowhere."""
        return 2 * self._cells[group_ids, bins] + approved, self.size

    def checked(self, counts: Counts, found: Noisy) -> Counts:
        """Object to `counts` if a histogram of `codes` shows the draws to have drifted."""
        (rejected, approved), chance = found.arrays[0].reshape(-1, 2).T, self._chances
        surplus = (1 - chance) * approved - chance * rejected
        variance = np.maximum(rejected + approved, 0) * chance * (1 - chance)
        variance += found.sigma**2 * (chance**2 + (1 - chance) ** 2)
        drift, spread = (np.bincount(self._slots, x, len(self.drawn)) for x in (surplus, variance))
        clear = z_score(_RARITY * len(self.drawn)) * np.sqrt(spread)
        drifted = np.abs(drift) > np.maximum(
            clear, NEGLIGIBLE_SHARE * counts.values.sum(axis=(1, 2))
        )
        return replace(counts, scope=counts.scope.doubting(_OBJECTION if drifted.any() else None))


def unchecked(counts: Counts) -> Counts:
    """Drop what was said of the draws of a rule that is no longer used."""
    doubts = tuple(doubt for doubt in counts.scope.doubts if doubt not in (_OBJECTION, UNCHECKED))
    return replace(counts, scope=replace(counts.scope, doubts=doubts))
