"""A number for each group and output that rises while the group gets more of it than the others."""

import numpy as np

from evenveil._base import Floats, Ints

_AIM = 0.6  # of the tolerance, to leave room for the interval
_NOISY = 0.1  # the noise on a group's mean, as a share of its range, that halves its step


class Pressure:
    """`values[group, output]` average 0 over the rows, and stay 0 outside the `known` groups."""

    def __init__(self, groups: int, outputs: int, known: Ints, max_gap: float | None) -> None:
        self.values, self._known = np.zeros((groups, outputs)), known
        self._slack, self._sizes, self._counts = _AIM * (max_gap or 0.0), np.zeros(len(known)), 0

    def step(self, sums: Floats, sizes: Floats, sigma: float, gain: Floats | float) -> Floats:
        """Take in the noisy `sums[group, output]` over so many rows. Return how far each group
        lies ahead of all, beyond what it may."""
        self._counts += 1
        self._sizes += (sizes[self._known] - self._sizes) / self._counts
        rows, own = np.maximum(self._sizes, 1.0)[:, None], sums[self._known]
        mix, overall = rows / rows.sum(), own.sum(axis=0) / max(sizes[self._known].sum(), 1.0)
        ahead = (own - overall * sizes[self._known, None]) / rows
        ahead = np.sign(ahead) * np.maximum(np.abs(ahead) - self._slack * (1 - mix), 0.0)
        ahead = np.clip(ahead, -1, 1) / (1 + (sigma / rows / _NOISY) ** 2)
        moved = self.values[self._known] + gain * ahead
        self.values[self._known] = moved - (mix * moved).sum(axis=0)
        found = np.zeros_like(self.values)
        found[self._known] = ahead
        return found
