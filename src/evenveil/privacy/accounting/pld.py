"""The privacy of noisy descent on Poisson samples (Abadi et al. 2016).

dp-accounting composes the steps' privacy loss distributions, on a grid that can only overstate them
(Doroshenko, Ghazi, Kamath, Kumar and Manurangsi 2022). This module picks that grid for each plan.
"""

import math
import numbers

import numpy as np
from scipy import optimize

from evenveil._base import InputError, require
from evenveil.privacy.accounting.gdp import check_privacy, check_range

_NOISES = (0.05, 1e6)
_TRUNCATED = 1e-4  # the part of δ that each cut-off tail may hold; dp-accounting adds it back
_ROUNDING = 1e-15  # for each step; 25 times the most that the Fourier transform was seen to lose
_CELLS_PER_DEVIATION = 30  # of one step's loss, which overstates ε by about 0.01%
_MOST_CELLS = 100_000  # for one step; only rare and huge losses need as many
_MEANINGLESS = 1e6  # an ε for which no grid is worth its time
_ORDERS = np.unique(np.geomspace(2, 10_000, 60).round())  # whole ones have a closed form
MAX_STEPS = 10**7


def sgd_epsilon(sampling_rate: float, noise_multiplier: float, steps: int, delta: float) -> float:
    """Return an upper bound on the ε of DP-SGD, for one row added or removed.

    In each step every row joins the batch independently with probability `sampling_rate`, and
    the sum of the clipped gradients gets Gaussian noise of `noise_multiplier` times the clip.
    The bound does not hold for shuffled batches of a fixed size.
    """
    _check(sampling_rate, steps, delta)
    check_range("noise_multiplier", noise_multiplier, *_NOISES)
    plan = float(sampling_rate), float(noise_multiplier), int(steps), float(delta)
    if sampling_rate * steps <= delta:  # the row is hardly ever used
        return 0.0
    require("dp_accounting", "accounting")
    return _by_loss_distribution(*plan)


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


def _by_loss_distribution(rate: float, sigma: float, steps: int, delta: float) -> float:
    from dp_accounting.pld.privacy_loss_distribution import from_gaussian_mechanism

    if rate == 1:  # the steps are then one Gaussian release
        sigma, steps = sigma / math.sqrt(steps), 1
    # About the standard deviation of one step's loss, for much noise and for little.
    deviation = min(
        rate * math.sqrt(math.expm1(min(sigma**-2, 50))),
        math.sqrt(rate) * (1 / sigma + 0.5 / sigma**2),
        1 / sigma,
    )
    # Composing in floating point loses some mass, which could understate ε where δ is tiny.
    spare = delta - (steps + 100) * _ROUNDING
    if spare < delta / 2 or steps * deviation**2 > _MEANINGLESS:
        return _by_renyi_divergence(rate, sigma, steps, delta)
    cut_off = math.log(delta * _TRUNCATED / steps)
    largest = np.logaddexp(0, math.log(rate) + math.sqrt(-2 * cut_off) / sigma + 0.5 / sigma**2)
    cell = max(deviation / _CELLS_PER_DEVIATION, largest / _MOST_CELLS)
    step = from_gaussian_mechanism(
        sigma,
        sampling_prob=rate,
        value_discretization_interval=cell,
        log_mass_truncation_bound=cut_off,
    )
    return float(step.self_compose(steps, delta * _TRUNCATED).get_epsilon_for_delta(spare))


def _by_renyi_divergence(rate: float, sigma: float, steps: int, delta: float) -> float:
    """A looser bound (Mironov, Talwar and Zhang 2019), which rounding cannot undercut."""
    from dp_accounting import GaussianDpEvent, PoissonSampledDpEvent, rdp

    step = PoissonSampledDpEvent(rate, GaussianDpEvent(sigma))
    return float(rdp.RdpAccountant(_ORDERS).compose(step, steps).get_epsilon(delta))
