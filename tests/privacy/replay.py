"""Run a release on two neighbouring tables, holding everything that the mechanisms release equal.

The second table is the first with one unit's rows at its end. If the rows are read only through
the mechanisms, the two results are the same, and the shifts in the mechanisms' inputs give the
privacy that this unit really lost.
"""

import copy
import itertools
import math
from dataclasses import dataclass, replace

import numpy as np
import pytest
from scipy import linalg

from evenveil.models import regression
from evenveil.privacy import config
from evenveil.privacy.accountant.base import Accountant
from evenveil.privacy.accountant.pure import PureAccountant
from evenveil.privacy.mechanisms import erm as minima
from evenveil.privacy.mechanisms import moments
from evenveil.privacy.mechanisms import partition_selection as names
from evenveil.privacy.noise import InsecureSeed, Noise


@dataclass
class Look:
    """One call of a mechanism. `shift` is how far the neighbour moved its `exact` input, in the
    norm of its budget's `order`."""

    kind: str
    spend: tuple
    scale: float
    exact: object
    released: object
    order: int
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
    seeded, spends, orders, naming, deals = Noise(InsecureSeed(0)), [], [], [], itertools.count(1)
    spend, frequent, blur_counts = (
        Accountant._spend,
        Accountant.select_partitions,
        Accountant._noisy_counts,
    )

    blur_values, spell_each = PureAccountant._noisy_floats, names.spell_each
    newton, project = minima.newton, regression.project_moments

    def look(kind, scale, exact, released, compare):
        new = Look(kind, spends[-1], scale, exact, released, orders[-1])
        if tape is not None:
            old = tape[len(looks)]
            assert (old.kind, old.spend, old.scale) == (kind, new.spend, scale), "the plan differs"
            new.shift, new.released = compare(old, exact)
        looks.append(new)
        return copy.deepcopy(new.released)

    class Taped:
        secure = True
        rounded_gaussian, laplace = seeded.rounded_gaussian, seeded.laplace
        wishart_root = seeded.wishart_root

        def __init__(self, seed):
            pass

        def add_float_gaussian(self, values, sigma):
            return look("sum", sigma, values, seeded.add_float_gaussian(values, sigma), _distance)

        def gumbel_max(self, scores, heat):
            return look("choice", heat, np.array(scores), seeded.gumbel_max(scores, heat), _range)

        def spherical(self, size, scale):
            return look("tilt", scale, np.zeros(size), seeded.spherical(size, scale), _distance)

        def uniform(self, size):  # the rows that both tables hold get the same coins
            return np.random.default_rng(next(deals)).random(size)

        def shuffled(self, size):  # the rows that both tables hold come in the same order
            return np.argsort(np.random.default_rng(0).random(size))

    def taped_spend(self, *arguments):
        spends.append(arguments)
        orders.append(self.order)
        return spend(self, *arguments)

    def taped_counts(self, exact, sigma):
        noisy = blur_counts(self, exact, sigma)
        return noisy if naming else look("counts", sigma, np.concatenate(exact), noisy, _distance)

    def taped_frequent(self, name, share, delta_share, columns, floor=1):
        naming.append(name)
        named = frequent(self, name, share, delta_share, columns, floor)
        naming.pop()
        scale = self._scale(share, spends[-1][3])
        return look("names", scale, (columns, floor, named.threshold), named, _renumbered)

    def taped_values(self, exact, scale, sensitivity):
        return look("sum", scale, exact, blur_values(self, exact, scale, sensitivity), _distance)

    def taped_spelling(budget, name, share, tallies):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(budget, "_noise", seeded)
            picked = spell_each(budget, name, share, tallies)
        return look("spelling", budget._scale(share, 1), tallies, picked, _tallied)

    def taped_newton(slopes, width, tolerance):
        point = newton(slopes, width, tolerance)
        tilted = looks and looks[-1].kind == "tilt"
        return look("minimum", looks[-1].scale, slopes, point, _retilted) if tilted else point

    def taped_projection(budget, name, rows, l2, draws):
        released = project(budget, name, rows, l2, draws)
        rows, ridge = moments.clip_rows(rows, l2), released[1]
        law = rows.T @ rows + ridge * np.eye(rows.shape[1])
        scale = budget._scale(*spends[-1][2:4])
        return look("projection", scale, (law, l2**2 / ridge), released, _stretched)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(config, "Noise", Taped)
        patch.setattr(Accountant, "_spend", taped_spend)
        patch.setattr(Accountant, "_noisy_counts", taped_counts)
        patch.setattr(Accountant, "select_partitions", taped_frequent)
        patch.setattr(PureAccountant, "_noisy_floats", taped_values)
        patch.setattr(names, "spell_each", taped_spelling)
        patch.setattr(minima, "newton", taped_newton)
        patch.setattr(regression, "project_moments", taped_projection)
        return release(table)


def _distance(old, exact):
    assert exact.shape == old.exact.shape, "a shape depends on the rows"
    return float(np.linalg.norm((exact - old.exact).ravel(), old.order)), old.released


def _range(old, scores):
    """The log-odds of an event move by the range of the scores' changes, its probit by less."""
    slope = math.sqrt(math.pi / 8) if old.order == 2 else 1.0
    return slope * float(np.ptp(scores - old.exact)), old.released


def _tallied(old, tallies):
    pairs = zip(old.exact, tallies, strict=True)
    return sum(abs(a.get(k, 0) - b.get(k, 0)) for a, b in pairs for k in a | b), old.released


def _retilted(old, slopes):
    """Return, in units of the tilt's scale, the log of the most that the density of this minimiser
    can differ by: through the tilt that it now takes, and through the Jacobian."""
    (_, before), (gradient, after) = old.exact(old.released), slopes(old.released)
    jacobian = np.linalg.slogdet(after())[1] - np.linalg.slogdet(before())[1]
    loss = float(np.linalg.norm(gradient)) / old.scale + abs(jacobian)
    return loss * old.scale, old.released


def _stretched(old, exact):
    """Return the stretch of the projected law, in units of what one row is allowed."""
    stretches = linalg.eigvalsh(exact[0], old.exact[0]) - 1
    return float(np.abs(stretches).sum() / exact[1]), old.released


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
            squares += int(np.sum(added == code)) ** old.order
        found.append(dict(sorted((codes[code], count) for code, count in named.items())))
    return squares ** (1 / old.order), replace(old.released, found=found)
