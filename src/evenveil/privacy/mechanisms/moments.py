"""Means, mean squares, and the matrix ZᵀZ behind regression and principal components."""

import math

import numpy as np

from evenveil._base import Floats
from evenveil.privacy.accountant.base import Accountant, Noisy, clip_rows
from evenveil.privacy.accountant.pure import PureAccountant


def unit_means(budget: Accountant, share: float, columns: Floats) -> tuple[Floats, float]:
    """Release the mean of each column of values in [-1, 1], and the deviation of its noise.

    The divisor is a noisy count. With it, a row adds at most 1 to each of d + 1 sums.
    """
    rows = np.column_stack([np.ones(len(columns)), columns])
    noisy = budget.sums("Count and sum", share, rows, rows.shape[1] ** (1 / budget.order))
    count = max(float(noisy.arrays[0][0]), 1.0)
    return np.clip(noisy.arrays[0][1:] / count, -1, 1), noisy.sigma / count


def unit_moments(budget: Accountant, share: float, columns: Floats) -> tuple[Floats, Floats, float]:
    """Also release the mean squares, through 2x² - 1, which halves their noise."""
    both, doubt = unit_means(budget, share, np.hstack([columns, 2 * columns**2 - 1]))
    return both[: columns.shape[1]], (both[columns.shape[1] :] + 1) / 2, doubt


def release_moments(
    budget: Accountant, name: str, share: float, rows: Floats, l2: float, l1: float
) -> Noisy:
    """Add noise to ZᵀZ, each row z first shrunk to length `l2`, and for Laplace noise also `l1`.

    The entries above the diagonal are released, and the diagonal over √2 (Dwork, Talwar, Thakurta
    and Zhang 2014). A row moves these by ‖z‖₂²/√2 in the L2 norm, and by (‖z‖₁² + (√2 - 1)‖z‖₂²)/2
    in the L1 norm. `sigma` is that of an entry off the diagonal.
    """
    rows = clip_rows(rows, l2)
    if budget.order == 1:
        rows = clip_rows(rows, l1, 1)
    upper = np.triu_indices(rows.shape[1])
    scales = np.where(upper[0] == upper[1], math.sqrt(0.5), 1.0)
    bounds = l2**2 * math.sqrt(0.5), (l1**2 + (math.sqrt(2) - 1) * min(l2, l1) ** 2) / 2
    noisy = budget.perturb(name, share, (rows.T @ rows)[upper] * scales, *bounds)
    matrix = np.empty((rows.shape[1],) * 2)
    matrix[upper] = matrix.T[upper] = noisy.arrays[0] / scales
    return Noisy([matrix], noisy.sigma)


def project_moments(
    budget: PureAccountant, name: str, rows: Floats, l2: float, draws: int
) -> tuple[Floats, float]:
    """Release ZᵀZ + w·I through `draws` random projections, and return it with w (Sheffet 2019).

    It spends all that is left. The result is the mean outer product of `draws` samples of
    N(0, ZᵀZ + w·I), so it is never indefinite. A row of length at most `l2` stretches that law by
    at most 1 + l2²/w, in one direction. Whitening leaves two scaled chi-squared laws, whose δ is
    known exactly; w is the least that meets it. A person's k rows follow by group privacy.
    """
    rows, k = clip_rows(rows, l2), budget._privacy.max_contributions
    delta = budget._privacy.delta * (1 - budget._NAMING) * (1 - 1e-6)
    epsilon = 1 / budget._spend(name, "random projection", budget.left, 1.0, delta)
    budget._caveats[_FLOATS] = None
    epsilon = min(epsilon, 400 / max(k - 1, 1))
    ridge = l2**2 / largest_stretch(epsilon, delta * math.exp((1 - k) * epsilon) / k, draws)
    root = np.linalg.cholesky(rows.T @ rows + ridge * (1 + 1e-6) * np.eye(rows.shape[1]))
    sampled = root @ budget._noise.wishart_root(rows.shape[1], draws)
    step = 2.0 ** (math.floor(math.log2(ridge / math.sqrt(draws))) - 10)
    return np.rint(sampled @ sampled.T / draws / step) * step, ridge


def largest_stretch(epsilon: float, delta: float, draws: int) -> float:
    """Return the largest t at which samples of N(0, 1) and N(0, 1 + t) are (ε, δ)-close."""
    from scipy.stats import chi2

    def cost(t: float) -> float:
        # The privacy loss of a sum of squares s is ±(s·t/(1 + t) - draws·ln(1 + t))/2.
        up, down = ((draws * math.log1p(t) + 2 * e) * (1 + t) / t for e in (epsilon, -epsilon))
        wider = chi2.sf(up / (1 + t), draws) - math.exp(epsilon + chi2.logsf(up, draws))
        narrower = chi2.cdf(down, draws) - math.exp(epsilon + chi2.logcdf(down / (1 + t), draws))
        return float(max(wider, narrower))

    low, high = 1e-14, 1e3
    for _ in range(40):
        middle = math.sqrt(low * high)
        low, high = (middle, high) if cost(middle) <= delta else (low, middle)
    return low


def repaired(matrix: Floats, sigma: float, ridge: float = 0.0) -> Floats:
    """Raise the eigenvalues of noisy moments to a level that the noise cannot fake.

    Noise of deviation σ on each of d² entries moves eigenvalues by up to about 2σ√d.
    """
    values, vectors = np.linalg.eigh(matrix)
    level = sigma * math.sqrt(len(matrix))
    values = np.maximum(values, 0.0) + ridge + 1e-13 * max(values.max(initial=0.0), 1.0)
    return np.asarray((vectors * np.hypot(values, 2 * level)) @ vectors.T)


_FLOATS = (
    "The random projection is drawn in floating point from a secure generator, with the low bits "
    "rounded away; it is treated as ideal."
)
