"""Noise for counts that were made elsewhere."""

import numpy as np

from evenveil._base import Ints
from evenveil.privacy.accountant.base import Accountant, Noisy


def release_tallies(budget: Accountant, name: str, share: float, tallies: list[Ints]) -> Noisy:
    """Release arrays of whole numbers, in each of which a row moves one entry by at most 1."""
    scale = budget._spend(name, budget._COUNTS, share, len(tallies) ** (1 / budget.order))
    noisy = budget._noisy_counts([np.ravel(part) for part in tallies], scale)
    shaped = [flat.reshape(part.shape) for flat, part in zip(noisy, tallies, strict=True)]
    return Noisy(shaped, budget._count_deviation(scale))
