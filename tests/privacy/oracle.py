"""What the budget ought to do, worked out with dp-accounting and SciPy alone."""

import functools

import numpy as np
from dp_accounting import gaussian_mechanism
from scipy import stats

from evenveil.privacy.accountant.gaussian import GaussianAccountant
from evenveil.privacy.accountant.pure import PureAccountant
from evenveil.privacy.config import PrivacyConfig
from evenveil.privacy.noise import Noise
from evenveil.tables.schema import Schema

DELTA = 1e-6
FALSE_ALARM = 1e-12
"""How often one check of unseeded noise fails by chance. There are fewer than a thousand."""


def budget(epsilon=1.0, rows_per_person=None, noise=None):
    person = None if rows_per_person is None else "id"
    terms = PrivacyConfig(epsilon, DELTA, person, rows_per_person or 1, None, noise)
    return GaussianAccountant(terms, "test", Schema(public=True))


def pure_budget(epsilon=1.0, rows_per_person=None, noise=None, delta=0):
    person = None if rows_per_person is None else "id"
    terms = PrivacyConfig(epsilon, delta, person, rows_per_person or 1, None, noise)
    return PureAccountant(terms, "test", Schema(public=True))


def weaken_noise(patch):
    """Make every kind of noise 30% too small."""
    whole = Noise.rounded_gaussian
    patch.setattr(Noise, "rounded_gaussian", lambda self, scale, n: whole(self, 0.7 * scale, n))
    for name in ("add_float_gaussian", "laplace", "gumbel_max", "spherical"):
        draw = getattr(Noise, name)
        patch.setattr(Noise, name, lambda self, x, scale, draw=draw: draw(self, x, 0.7 * scale))


@functools.cache
def allowed_mu(epsilon):
    """The μ that ε and three quarters of δ allow."""
    return 1 / gaussian_mechanism.get_sigma_gaussian(epsilon, 0.75 * DELTA)


def has_spread(noise, sigma):
    """Chi-squared test of the second moment of centred Gaussian noise."""
    low, high = stats.chi2.interval(1 - FALSE_ALARM, len(noise))
    return bool(low < np.sum(np.square(noise / sigma)) < high)


def has_laplace_scale(noise, scale):
    """The sizes of n Laplace draws add up to a gamma variable."""
    low, high = stats.gamma.interval(1 - FALSE_ALARM, len(noise))
    return bool(low < np.sum(np.abs(noise / scale)) < high)


def has_chances(counts, chances):
    """Exact binomial test of each count."""
    low, high = stats.binom.interval(1 - FALSE_ALARM, np.sum(counts), chances)
    return bool(np.all((low <= counts) & (counts <= high)))
