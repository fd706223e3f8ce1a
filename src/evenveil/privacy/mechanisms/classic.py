"""The classic mechanisms, for values that the caller has computed.

Each takes the caller's word for the sensitivity: the most that one row, added to or removed from
any possible table, moves the value. A sensitivity measured on the table in hand leaks.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from evenveil._base import DEFAULT_DELTA, Floats, InputError, PathLike
from evenveil.privacy.accountant.base import Accountant, finite
from evenveil.privacy.accountant.gaussian import GaussianAccountant
from evenveil.privacy.accountant.pure import PureAccountant, open_accountant
from evenveil.privacy.accounting.gdp import check_bounds, check_range
from evenveil.privacy.config import PrivacyConfig
from evenveil.privacy.ledger import Ledger
from evenveil.privacy.mechanisms.bounded_laplace import bounded_value
from evenveil.privacy.mechanisms.moments import release_moments, repaired
from evenveil.privacy.mechanisms.randomized_response import randomized_codes
from evenveil.privacy.noise import InsecureSeed
from evenveil.privacy.release import Release
from evenveil.tables.cells import keys, keys_of
from evenveil.tables.frames import as_column, as_table, spell_label
from evenveil.tables.notation import Notation
from evenveil.tables.numbers import numbers_in
from evenveil.tables.schema import Column, Schema

_NONE = Schema(public=True)
_STATED = "The sensitivity is as the caller stated, for every possible table."


def laplace(
    value: Any,
    *,
    sensitivity: float,
    epsilon: float,
    ledger: Ledger | PathLike | None = None,
    noise: InsecureSeed | None = None,
) -> Release:
    """Add Laplace noise of scale `sensitivity`/`epsilon` to a number, or to each entry of an array.

    `sensitivity` is in the L1 norm. NaN counts as 0.
    """
    privacy = PrivacyConfig(epsilon, 0, ledger=ledger, noise=noise)
    return _additive(PureAccountant, privacy, "laplace", value, sensitivity)


def gaussian(
    value: Any,
    *,
    sensitivity: float,
    epsilon: float,
    delta: float = DEFAULT_DELTA,
    ledger: Ledger | PathLike | None = None,
    noise: InsecureSeed | None = None,
) -> Release:
    """Add Gaussian noise, calibrated exactly at any ε (Balle and Wang 2018).

    `sensitivity` is in the L2 norm. NaN counts as 0.
    """
    privacy = PrivacyConfig(epsilon, delta, ledger=ledger, noise=noise)
    return _additive(GaussianAccountant, privacy, "gaussian", value, sensitivity)


def bounded_laplace(
    value: float,
    *,
    sensitivity: float,
    epsilon: float,
    bounds: tuple[float, float],
    ledger: Ledger | PathLike | None = None,
    noise: InsecureSeed | None = None,
) -> Release:
    """Add Laplace noise that keeps a number within public `bounds` (Holohan et al. 2018).

    Unlike clamping, this piles nothing up at the ends. The value is clamped first. One row moves it
    by at most `sensitivity`.
    """
    low, high = check_bounds(bounds)
    check_range("sensitivity", sensitivity, (high - low) * 1e-9, 1e30)
    exact = _numbers(value, "value")
    if exact.ndim:
        raise InputError("value must be one number.")
    budget = PureAccountant(
        PrivacyConfig(epsilon, 0, ledger=ledger, noise=noise), "bounded laplace", _NONE
    )
    inside = min(max(float(exact), low), high)
    noisy = bounded_value(budget, "Add noise", inside, float(sensitivity), low, high)
    return _stated(noisy, budget)


def exponential(
    scores: Mapping[Any, float] | Sequence[float],
    *,
    sensitivity: float,
    epsilon: float,
    monotone: bool = False,
    ledger: Ledger | PathLike | None = None,
    noise: InsecureSeed | None = None,
) -> Release:
    """Pick a candidate with probability ∝ exp(ε·score / 2·`sensitivity`).

    The value is a key of `scores`, or a position in it. The candidates must be public: never take
    them from the rows. If an added row moves all scores the same way, as it does counts, set
    `monotone`, which drops the 2.
    """
    check_range("sensitivity", sensitivity, 1e-30, 1e30)
    named = hasattr(scores, "items")
    pairs = list(scores.items() if hasattr(scores, "items") else enumerate(scores))
    values = _numbers([score for _, score in pairs] if named else scores, "scores")
    if values.ndim != 1:
        raise InputError("scores must hold one number for each candidate.")
    budget = PureAccountant(
        PrivacyConfig(epsilon, 0, ledger=ledger, noise=noise), "exponential", _NONE
    )
    winner = budget.exponential_mechanism(
        "Pick one", 1.0, values, float(sensitivity) * (1 if monotone else 2)
    )
    return _stated(pairs[winner][0], budget, "The candidates are public.")


def randomized_response(
    values: Any,
    *,
    categories: Sequence[Any],
    epsilon: float,
    ledger: Ledger | PathLike | None = None,
    noise: InsecureSeed | None = None,
) -> Release:
    """Replace each value by an answer among the public `categories` (Warner 1965).

    The true one is exp(ε) times as likely as each other. A blank or unlisted value gets a uniform
    draw. This hides each value, even from the collector if each person runs it. It does not hide
    who answered, so its ledger cannot be shared with releases that protect whole rows.
    """
    options = list(categories)
    names = Column(
        "categories", "category", None, None, tuple(spell_label(c) or "" for c in options)
    )
    if len(options) < 2:
        raise InputError("categories must list at least two values.")
    column = as_column(values, "values")
    privacy = PrivacyConfig(
        epsilon, 0, ledger=ledger, noise=noise, protected_columns=(column.name,)
    )
    budget = PureAccountant(privacy, "randomized response", _NONE)
    codes = keys(column).positions(keys_of(names.categories))
    answers = randomized_codes(budget, "Randomise each value", codes, len(options))
    return Release(np.array(options)[answers], budget.guarantee([column.name]))


def functional_mechanism(
    X: Any,
    y: Any,
    *,
    loss: str = "squared",
    epsilon: float,
    delta: float = 0.0,
    ledger: Ledger | PathLike | None = None,
    noise: InsecureSeed | None = None,
) -> Release:
    """Return linear weights that minimise a loss whose coefficients got noise (Zhang et al. 2012).

    `loss` is "squared", for `y` in [-1, 1], or "logistic", for `y` in {0, 1}, which is expanded
    to second order. Entries of `X` are clamped to [-1, 1], a cell that is no number counts as 0,
    and no intercept is added. Both losses depend on the rows only through the second moments of
    (X, y). Those are released, and repaired so that the noisy loss has a minimum.
    """
    if loss not in ("squared", "logistic"):
        raise InputError(f'loss must be "squared" or "logistic", not {loss!r}.')
    table, labels = as_table(X, "X"), as_column(y, "y")
    if not len(table) or len(labels) != len(table):
        raise InputError("X must have rows, and y must have one number for each of them.")
    budget = open_accountant(
        PrivacyConfig(epsilon, delta, ledger=ledger, noise=noise), "functional", _NONE
    )
    *features, target = (finite(numbers_in(cells, Notation())) for cells in [*table.frame, labels])
    target = 2 * target - 1 if loss == "logistic" else target
    rows = np.clip(np.column_stack([*features, target]), -1, 1)
    width = rows.shape[1]
    noisy = release_moments(budget, "Add noise to the loss", 1.0, rows, width**0.5, width)
    (moments,) = noisy.arrays
    weights = np.linalg.solve(repaired(moments[:-1, :-1], noisy.sigma), moments[:-1, -1])
    return Release(weights * (2 if loss == "logistic" else 1), budget.guarantee(["X", "y"]))


def _additive(
    kind: type[Accountant], privacy: PrivacyConfig, purpose: str, value: Any, sensitivity: float
) -> Release:
    check_range("sensitivity", sensitivity, 1e-30, 1e30)
    exact = _numbers(value, "value")
    budget = kind(privacy, purpose, _NONE)
    bound = float(sensitivity)
    (noisy,) = budget.perturb("Add noise", 1.0, np.atleast_1d(exact), bound, bound).arrays
    return _stated(noisy if exact.ndim else float(noisy[0]), budget)


def _numbers(value: Any, what: str) -> Floats:
    try:
        numbers = np.asarray(value, dtype=np.float64)
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"{what} must hold only numbers.") from None
    if not numbers.size:
        raise InputError(f"{what} is empty.")
    return finite(np.atleast_1d(numbers)).reshape(numbers.shape)


def _stated(value: Any, budget: Accountant, *more: str) -> Release:
    promise = budget.guarantee(["whatever the value was computed from"])
    if promise:
        promise = replace(promise, assumptions=(_STATED, *more, *promise.assumptions))
    return Release(value, promise)
