"""A budget for a table in which equal rows have been merged, as those of a stream are."""

import numpy as np

from evenveil._base import Ints
from evenveil.privacy.accountant.gaussian import GaussianAccountant


class CondensedAccountant(GaussianAccountant):
    """In `histograms` and `select_partitions`, position i stands for `repeats[i]` equal rows.

    Privacy argument. The counts are those that the rows would give one by one, so the mechanisms
    are unchanged. People must be admitted before their rows are merged, and the other mechanisms
    may be used only while `repeats` is None.
    """

    repeats: Ints | None = None

    def _tally(self, codes: Ints, size: int | None = None) -> Ints:
        if self.repeats is None:
            return super()._tally(codes, size)
        counts = np.zeros(int(codes.max(initial=-1)) + 1 if size is None else size, dtype=np.int64)
        kept = (codes >= 0) & (codes < len(counts))
        np.add.at(counts, codes[kept], self.repeats[kept])
        return counts
