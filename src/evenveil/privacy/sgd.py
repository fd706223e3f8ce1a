"""The privacy of noisy descent on Poisson samples (Abadi et al. 2016).

One step's privacy loss is put on a grid by splitting each interval's mass between its two ends,
which can only overstate it (Doroshenko, Ghazi, Kamath, Kumar and Manurangsi 2022). Steps are
composed by Fourier transform (Koskela, Jälkö and Honkela 2020). Whatever is cut off is added to δ.
"""

import math
import numbers

import numpy as np
from scipy import fft, optimize, special

from evenveil._base.errors import InputError
from evenveil._base.types import Floats
from evenveil.privacy.accounting import check_privacy, check_range, gaussian_delta

_CELLS = 1 << 18
_ORDERS = np.geomspace(1e-5, 1e6, 90)
_NOISES = (0.05, 1e6)
MAX_STEPS = 10**7


def sgd_epsilon(sampling_rate: float, noise_multiplier: float, steps: int, delta: float) -> float:
    """Return an upper bound on the ε of DP-SGD, for one row added or removed.

    In each step every row joins the batch independently with probability `sampling_rate`, and
    the sum of the clipped gradients gets Gaussian noise of `noise_multiplier` times the clip.
    The bound does not hold for shuffled batches of a fixed size.
    """
    _check(sampling_rate, steps, delta)
    check_range("noise_multiplier", noise_multiplier, *_NOISES)
    rate, sigma, steps, delta = float(sampling_rate), float(noise_multiplier), int(steps), delta
    if not rate or not steps:
        return 0.0
    if rate == 1:
        return _gaussian_epsilon(math.sqrt(steps) / sigma, float(delta))
    return max(_one_way(rate, sigma, steps, float(delta), removed) for removed in (True, False))


def sgd_noise_multiplier(sampling_rate: float, epsilon: float, steps: int, delta: float) -> float:
    """Return a noise multiplier whose `sgd_epsilon` is at most `epsilon`, within 0.1% of the least.

    It is never below 0.05.
    """
    _check(sampling_rate, steps, delta)
    check_privacy(epsilon, delta)
    enough = []

    def excess(log_sigma: float) -> float:
        sigma = min(max(math.exp(log_sigma), _NOISES[0]), _NOISES[1])
        reached = sgd_epsilon(sampling_rate, sigma, steps, delta)
        if reached <= epsilon:
            enough.append(sigma)
        return math.log(max(reached / epsilon, 1e-3))

    least, most = map(math.log, _NOISES)
    over = excess(0.0) > 0
    here, there = 0.0, 1.0 if over else -1.0
    while (excess(there) > 0) == over and least < there < most:
        here, there = there, there + (1.0 if over else -1.0)
    if not enough:
        raise InputError("No noise multiplier up to a million reaches this epsilon.")
    if there > least:
        optimize.brentq(excess, here, there, xtol=5e-4)
    return min(enough)


def _check(sampling_rate: float, steps: int, delta: float) -> None:
    check_range("sampling_rate", sampling_rate, 0, 1)
    check_range("delta", delta, 1e-15, 0.5)
    if not isinstance(steps, numbers.Integral) or not 0 <= steps <= MAX_STEPS:
        raise InputError(f"steps must be a whole number from 0 to {MAX_STEPS:,}.")


def _gaussian_epsilon(mu: float, delta: float) -> float:
    low, high = 0.0, mu * (mu / 2 + 10)
    for _ in range(60):
        middle = (low + high) / 2
        low, high = (low, middle) if gaussian_delta(mu, middle) <= delta else (middle, high)
    return high


def _one_way(rate: float, sigma: float, steps: int, delta: float, removed: bool) -> float:
    """Return ε against a neighbour with a row `removed`, or else with one added."""
    reach = -sigma * float(special.ndtri(delta * 1e-4 / steps))
    ends = np.log1p(rate * np.expm1((np.array([-reach, 1 + reach]) - 0.5) / sigma**2))
    low, high = ends if removed else -ends[::-1]

    # A rough pass finds a tilt that lifts the tail at δ well clear of rounding errors, and the
    # range that the tilted sum stays in.
    losses, masses, _ = _one_step(rate, sigma, removed, low, high, (high - low) / 20_000)
    growths = steps * _growth(losses, masses)
    reaches = (growths - math.log(delta * 1e-3)) / _ORDERS
    order = float(_ORDERS[np.argmin(reaches)])
    tilt = _ORDERS[np.argmin((growths - math.log(delta)) / _ORDERS)] / 4
    tilt = min(tilt, -math.log(delta) / max(reaches.min(), 1e-300))
    tilted, _ = _tilted(losses, masses, tilt)
    first, last = (
        sign * np.min((steps * _growth(sign * losses, tilted) + 25) / _ORDERS) for sign in (-1, 1)
    )
    width = max(max(last, reaches.min()) - first, high - low) / (_CELLS - 4)

    losses, masses, lost = _one_step(rate, sigma, removed, low, high, width)
    tilted, growth = _tilted(losses, masses, tilt)
    folded = np.bincount(np.rint(losses / width).astype(np.int64) % _CELLS, tilted, _CELLS)
    summed = fft.irfft(fft.rfft(folded) ** steps, _CELLS)
    summed = np.abs(summed) + (steps + 20) * 2e-16 * summed.max()  # covers the rounding
    cells = math.floor(first / width) + np.arange(_CELLS)
    cells = cells[cells >= 0]
    totals = cells * width
    logs = np.log(summed[cells % _CELLS]) + steps * growth - tilt * totals

    # Mass beyond the range has wrapped around, and counts twice: there, and here by Chernoff.
    moment = steps * _tilted(losses, masses, order)[1]
    beyond = math.exp(min(moment - order * totals[-1], 0.0)) * (steps * losses[-1] > totals[-1])
    spare = delta - steps * lost - beyond
    if spare <= 0:
        return float(moment - math.log(delta - steps * lost)) / order
    return _least_epsilon(totals, logs, spare)


def _least_epsilon(losses: Floats, log_masses: Floats, delta: float) -> float:
    """Return the first of `losses` at which the mean of (1 - exp(ε - loss))₊ is within `delta`."""
    masses = np.exp(np.minimum(log_masses, 0.0))
    low, high = -1, len(losses) - 1
    while high - low > 1:
        middle = (low + high) // 2
        enough = masses[middle:] @ -np.expm1(losses[middle] - losses[middle:]) <= delta
        low, high = (low, middle) if enough else (middle, high)
    return float(losses[high])


def _one_step(
    rate: float, sigma: float, removed: bool, low: float, high: float, width: float
) -> tuple[Floats, Floats, float]:
    """Return a grid of losses, the mass on each, and the mass whose loss counts as infinite."""
    losses = np.arange(math.floor(low / width), math.ceil(high / width) + 1) * width
    ratios = np.maximum(1 + np.expm1(losses if removed else -losses) / rate, 1e-300)
    cuts = sigma * np.log(ratios) + 0.5 / sigma  # the outputs with these losses, over σ
    cuts[ratios <= 1e-300] = -np.inf
    sign = 1.0 if removed else -1.0
    absent, present = (_normal_masses(sign * (cuts - mean)) for mean in (0.0, 1 / sigma))
    mixed = (1 - rate) * absent + rate * present
    first, second = (mixed, absent) if removed else (absent, mixed)
    inner = first[1:-1]
    upper = np.clip((inner - second[1:-1] * np.exp(losses[:-1])) / -math.expm1(-width), 0, inner)
    masses = np.append(inner - upper, 0.0) + np.append(first[0], upper)
    return losses.astype(np.float64), masses, float(first[-1])


def _normal_masses(cuts: Floats) -> Floats:
    """Return the standard normal mass below, between and above the rising `cuts`."""
    ends = np.concatenate([[-np.inf], cuts, [np.inf]])
    below, above = np.diff(special.ndtr(ends)), -np.diff(special.ndtr(-ends))
    return np.asarray(np.where(ends[1:] < 0, below, above))


def _growth(losses: Floats, masses: Floats) -> Floats:
    """Return the logarithm of the mean of exp(order·loss), for each order."""
    held = masses > 0
    exponents = np.log(masses[held] / masses.sum()) + _ORDERS[:, None] * losses[held]
    top = exponents.max(axis=1)
    return np.asarray(top + np.log(np.exp(np.maximum(exponents - top[:, None], -50)).sum(axis=1)))


def _tilted(losses: Floats, masses: Floats, order: float) -> tuple[Floats, float]:
    """Weigh the masses by exp(order·loss). Return them scaled to 1, and the log of that scale."""
    logs = np.log(np.maximum(masses, 1e-320)) + order * losses
    growth = float(special.logsumexp(logs))
    return np.exp(logs - growth), growth
