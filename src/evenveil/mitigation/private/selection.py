"""Fill a fixed number of places privately, at an ε that is also fair (Khalili et al. 2021)."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import logsumexp

from evenveil._base import Floats, InputError, PathLike, check_number
from evenveil.models.base import public_generator
from evenveil.privacy.accountant.pure import PureAccountant
from evenveil.privacy.accounting.gdp import check_privacy
from evenveil.privacy.config import PrivacyConfig
from evenveil.privacy.ledger import Ledger
from evenveil.privacy.mechanisms.selection import choose_subset, subset_logs
from evenveil.privacy.noise import InsecureSeed
from evenveil.privacy.release import Release
from evenveil.tables.cells import NUMBER, clean
from evenveil.tables.frames import as_column, check_aligned, spell_label
from evenveil.tables.groups import exact_attribute, exact_values
from evenveil.tables.labels import positive_among, positives
from evenveil.tables.notation import Notation
from evenveil.tables.schema import Schema

_MOST_WORK = 20_000_000


@dataclass(frozen=True)
class SelectionPlan:
    """At `epsilon`, a share `accuracy` of those selected are qualified, and qualified members of
    two groups differ by at most `gap` in their chance of being selected."""

    epsilon: float
    accuracy: float
    gap: float


def select(
    scores: Any,
    size: int = 1,
    *,
    epsilon: float,
    ledger: Ledger | PathLike | None = None,
    noise: InsecureSeed | None = None,
) -> Release:
    """Pick the positions of `size` applicants. A set's chance is ∝ exp(ε · its total score).

    Scores are clamped to [0, 1], and one that is no number counts as 0. `scores` has one for each
    applicant.

    Privacy argument. This is the exponential mechanism over sets. Changing one score moves the
    weights of the sets that hold it by a factor of at most exp(ε), all the same way, so the usual
    halving of ε is not needed. It hides each score. It does not hide who applied, and each score
    must come from that applicant and a model that saw none of the others.
    """
    column = as_column(scores, "scores")
    _check_places(len(column), size)
    privacy = PrivacyConfig(
        epsilon, 0, ledger=ledger, noise=noise, protected_columns=(column.name,)
    )
    budget = PureAccountant(privacy, "select", Schema(public=True))
    picked = choose_subset(budget, "Pick the applicants", _unit_scores(column), int(size))
    return Release(np.array(picked), budget.guarantee([column.name]))


def plan_selection(
    scores: Any,
    qualified: Any,
    *,
    sensitive_features: Any,
    applicants: int,
    size: int = 1,
    max_epsilon: float,
    max_gap: float = 0.01,
    pos_label: Any = None,
    random_state: Any = 0,
) -> SelectionPlan:
    """Find the most accurate ε for `select`, up to `max_epsilon`, whose gap is within `max_gap`.

    The arguments describe a public population from which `applicants` are drawn. They are read
    exactly, so they must not be the applicants themselves. The gap is 0 at ε = 0, and for some
    populations again at a useful ε. It has these `scores`, and `qualified` marks those who deserve
    one of the `size` places.
    """
    check_privacy(max_epsilon, 0)
    check_number("max_gap", max_gap, 0.0, 1.0)
    check_number("applicants", applicants, 1, 10_000)
    _check_places(applicants, size, _MOST_WORK // 100)
    check_aligned(scores=scores, qualified=qualified, sensitive_features=sensitive_features)
    labels, column = as_column(qualified, "qualified"), as_column(sensitive_features, "groups")
    positive = positive_among(list(exact_values(labels)), spell_label(pos_label), labels.name)
    good, attribute = positives(labels, positive, 0) == 1, exact_attribute(column)
    count, values = len(attribute.groups), _unit_scores(as_column(scores, "scores"))
    if not len(values):
        raise InputError("There are no scores.")
    cells = np.where(good, attribute.place(column), count + 1)
    pools = int(np.clip(2e6 / (applicants * size), 10, 20_000))
    drawn = public_generator(random_state).integers(len(values), size=(applicants, pools))
    sizes = np.bincount(cells[drawn].ravel(), minlength=count + 2)
    seen = np.flatnonzero(sizes[:count])
    if len(seen) < 2:
        raise InputError("At least two groups need qualified members.")

    from scipy.interpolate import PchipInterpolator

    knots = np.expm1(np.linspace(0, np.log1p(max_epsilon), 17))
    places = [
        np.bincount(cells[drawn].ravel(), inclusion(knot * values[drawn], size).ravel(), count + 2)
        for knot in knots
    ]
    epsilons = np.minimum(np.geomspace(1e-4, max_epsilon, 4_000), max_epsilon)
    filled = PchipInterpolator(knots, places)(epsilons)
    gaps = np.ptp(filled[:, seen] / sizes[seen], axis=1)
    accuracies = 1 - filled[:, -1] / (pools * size)
    best = int(np.argmax(np.where(gaps <= max_gap, accuracies, -1.0)))
    return SelectionPlan(float(epsilons[best]), float(accuracies[best]), float(gaps[best]))


def inclusion(logs: Floats, size: int) -> Floats:
    """Return each item's chance of being in a subset drawn with weight exp(the sum of `logs`)."""
    after, before = subset_logs(logs, size), subset_logs(logs[::-1], size)[:, ::-1]
    others = logsumexp(before[:size, :-1] + after[size - 1 :: -1, 1:], axis=0)
    return np.asarray(np.exp(logs + others - after[size, 0]))


def _unit_scores(column: Any) -> Floats:
    cells = clean(column, Notation())
    return np.where(cells.codes == NUMBER, np.clip(cells.values, 0, 1), 0.0)


def _check_places(applicants: int, size: int, most: int = _MOST_WORK) -> None:
    check_number("size", size, 1, applicants)
    if applicants * size > most:
        raise InputError(f"The applicants times the places may be at most {most:,}.")
