"""Run a release on two neighbouring tables, holding everything that the mechanisms release equal.

The second table is the first with one unit's rows at its end. If the rows are read only through
the mechanisms, the two results are the same, and the shifts in the mechanisms' inputs give the
privacy that this unit really lost.
"""

import copy
import math
from dataclasses import dataclass, replace

import numpy as np
import pytest

from evenveil.privacy import terms
from evenveil.privacy.noise import InsecureSeed, Noise
from evenveil.privacy.spending import Spending


@dataclass
class Look:
    """One call of a mechanism. `shift` is how far the neighbour moved its `exact` input."""

    kind: str
    spend: tuple
    scale: float
    exact: object
    released: object
    shift: float = 0.0

    @property
    def sensitivity(self):
        return self.spend[3]


def replay(release, first, second):
    """Return the result of `release` on each table, and the looks that the second run took."""
    tape = []
    result = _run(release, first, tape, None)
    looks = []
    neighbour = _run(release, second, looks, tape)
    assert len(looks) == len(tape), "the number of looks depends on the rows"
    return result, neighbour, looks


def _run(release, table, looks, tape):
    seeded, spends, naming = Noise(InsecureSeed(0)), [], []
    spend, frequent, blur_counts = Spending._spend, Spending.frequent, Spending._blur_counts

    def look(kind, scale, exact, released, compare):
        new = Look(kind, spends[-1], scale, exact, released)
        if tape is not None:
            old = tape[len(looks)]
            assert (old.kind, old.spend, old.scale) == (kind, new.spend, scale), "the plan differs"
            new.shift, new.released = compare(old, exact)
        looks.append(new)
        return copy.deepcopy(new.released)

    class Taped:
        secure = True
        whole = seeded.whole

        def __init__(self, seed):
            pass

        def blur(self, values, sigma):
            return look("sum", sigma, values, seeded.blur(values, sigma), _distance)

        def softmax(self, scores, heat):
            return look("choice", heat, np.array(scores), seeded.softmax(scores, heat), _range)

        def shuffled(self, size):  # the rows that both tables hold come in the same order
            return np.argsort(np.random.default_rng(0).random(size))

    def taped_spend(self, *arguments):
        spends.append(arguments)
        return spend(self, *arguments)

    def taped_counts(self, exact, sigma):
        noisy = blur_counts(self, exact, sigma)
        return noisy if naming else look("counts", sigma, np.concatenate(exact), noisy, _distance)

    def taped_frequent(self, name, share, delta_share, columns, floor=1):
        naming.append(name)
        named = frequent(self, name, share, delta_share, columns, floor)
        naming.pop()
        return look("names", named.sigma, (columns, floor, named.threshold), named, _renumbered)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(terms, "Noise", Taped)
        patch.setattr(Spending, "_spend", taped_spend)
        patch.setattr(Spending, "_blur_counts", taped_counts)
        patch.setattr(Spending, "frequent", taped_frequent)
        return release(table)


def _distance(old, exact):
    assert exact.shape == old.exact.shape, "a shape depends on the rows"
    return float(np.linalg.norm(exact - old.exact)), old.released


def _range(old, scores):
    """The log-odds of an event move by the range of the scores' changes, its probit by less."""
    return math.sqrt(math.pi / 8) * float(np.ptp(scores - old.exact)), old.released


def _renumbered(old, exact):
    """Codes may be ranks, so match them through the rows that both tables hold."""
    assert exact[1:] == old.exact[1:], "a floor or a threshold depends on the rows"
    squares, found = 0, []
    for before, after, named in zip(old.exact[0], exact[0], old.released.found, strict=True):
        shared, added = after[: len(before)], after[len(before) :]
        pairs = set(zip(before.tolist(), shared.tolist(), strict=True))
        codes = dict(pairs)
        assert len(pairs) == len(codes) == len(set(codes.values())), "a row regroups the others"
        assert np.array_equal(before < 0, shared < 0), "a row blanks the others"
        for code in set(added[added >= 0].tolist()):
            squares += int(np.sum(added == code)) ** 2
        found.append(dict(sorted((codes[code], count) for code, count in named.items())))
    return math.sqrt(squares), replace(old.released, found=found)
