"""Where noise comes from."""

import functools
import math
import os
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from evenveil._base import Floats, InputError, Ints
from evenveil.tables.table import Receipt

_GRID = 1 << 20


@dataclass(frozen=True)
class InsecureSeed:
    """Repeatable noise, for tests. Whoever knows the seed can subtract the noise again, so the
    result carries a `NoGuarantee`.

    The same `seed` gives the same noise.
    """

    seed: int


def new_key() -> int:
    return secrets.randbits(256)


class Noise:
    """The randomness of one release. Its key comes from the operating system and is not kept."""

    def __init__(self, seed: InsecureSeed | None = None) -> None:
        if seed is not None and not isinstance(seed, InsecureSeed):
            raise InputError("noise must be None, or InsecureSeed(n) for a test.")
        self.secure = seed is None
        self.receipt: Receipt | None = None
        self._quick, self._process = False, 0
        self._keyed = np.random.default_rng(None if seed is None else seed.seed)

    @property
    def _generator(self) -> np.random.Generator:
        """A forked process gets a new key. With the same noise, two releases would cancel."""
        if self.secure and self._process != os.getpid():
            from randomgen import AESCounter

            if self._quick:
                self._keyed = np.random.Generator(AESCounter(key=secrets.randbits(128)))
            else:
                self.rekey(new_key())
            self._process = os.getpid()
        return self._keyed

    def quicken(self) -> None:
        """Go on with AES in counter mode, under a new key. Processors run it several times faster
        than ChaCha20, which matters where each step draws a number for each weight of a network."""
        self._quick, self._process = True, 0

    def rekey(self, key: int) -> None:
        """Go on under a `new_key`. One may be used twice only for secret choices among rows that
        must come out alike when work is repeated, and never for the noise on a release."""
        if self.secure:
            from randomgen import ChaCha

            self._keyed, self._process = (
                np.random.Generator(ChaCha(key=key, rounds=20)),
                os.getpid(),
            )

    def __reduce__(self) -> NoReturn:
        raise TypeError("A source of noise cannot be stored or copied.")

    def rounded_gaussian(self, sigma: float, size: int) -> Ints:
        """Draw Gaussian noise rounded to whole numbers, with no floating point in the sampler.

        OpenDP draws an exact discrete Gaussian (Canonne, Kamath and Steinke 2020) on a grid of
        2⁻²⁰, with a variance of σ² plus four squared grid steps. Up to a factor of 1 ± 10⁻³³ in
        each probability, that is a continuous Gaussian of variance σ² followed by a random
        rounding to the grid (Peikert 2010). Rounding is post-processing, so the accounting of the
        continuous Gaussian holds. The margin in `gaussian_mu` absorbs the factor.
        """
        if not self.secure:
            return np.rint(sigma * self._generator.standard_normal(size)).astype(np.int64)
        fine = _discrete_gaussian(math.hypot(sigma * _GRID, 2.0))([0] * size) if size else []
        return (np.array(fine, dtype=np.int64) + _GRID // 2) // _GRID

    def add_float_gaussian(self, values: Floats, sigma: float) -> Floats:
        """Add floating-point Gaussian noise, then round away the low bits, through which such
        noise can leak (Mironov 2012)."""
        step = 2.0 ** (math.floor(math.log2(sigma)) - 10)
        noisy = values + sigma * self._generator.standard_normal(values.shape)
        return np.rint(noisy / step) * step

    def laplace(self, values: Ints, scale: float) -> Floats:
        """Add whole numbers z drawn with probability proportional to exp(-|z|/`scale`), exactly
        (Canonne, Kamath and Steinke 2020). Sums beyond 64 bits are clamped."""
        if not self.secure:
            up, down = np.floor(scale * self._generator.standard_exponential((2, len(values))))
            return np.asarray(values + up - down)
        noisy = _discrete_laplace(scale)(values.tolist()) if len(values) else []
        return np.array(noisy, dtype=np.float64)

    def gumbel_max(self, scores: Sequence[float], temperature: float) -> int:
        """Pick a position with probability proportional to exp(score / temperature), exactly."""
        if not self.secure:
            return int(np.argmax(self._generator.gumbel(scores, temperature)))
        return int(_gumbel_max(temperature)(list(scores)))

    def wishart_root(self, size: int, draws: int) -> Floats:
        """Draw a matrix A for which AAᵀ is the sum of `draws` outer products of standard normal
        vectors (Bartlett 1933)."""
        root = np.tril(self._generator.standard_normal((size, size)), -1)
        np.fill_diagonal(root, np.sqrt(self._generator.chisquare(draws - np.arange(size))))
        return np.asarray(root)

    def spherical(self, size: int, scale: float) -> Floats:
        """Draw a vector with density ∝ exp(-its length/`scale`), in floating point."""
        direction = self._generator.standard_normal(size)
        return np.asarray(
            direction / np.linalg.norm(direction) * self._generator.gamma(size, scale)
        )

    def shuffled(self, size: int) -> Ints:
        return self._generator.permutation(size)

    def uniform(self, size: int) -> Floats:
        """Draw multiples of 2⁻⁵³ from [0, 1), all equally likely."""
        return self._generator.random(size)


@functools.lru_cache(maxsize=32)
def _discrete_gaussian(scale: float) -> Any:
    from opendp.domains import atom_domain, vector_domain
    from opendp.measurements import make_gaussian
    from opendp.metrics import l2_distance
    from opendp.mod import enable_features

    enable_features("contrib")
    return make_gaussian(vector_domain(atom_domain(T="i64")), l2_distance(T="i64"), scale)


@functools.lru_cache(maxsize=32)
def _discrete_laplace(scale: float) -> Any:
    from opendp.domains import atom_domain, vector_domain
    from opendp.measurements import make_laplace
    from opendp.metrics import l1_distance
    from opendp.mod import enable_features

    enable_features("contrib")
    return make_laplace(vector_domain(atom_domain(T="i64")), l1_distance(T="i64"), scale)


@functools.lru_cache(maxsize=4)
def _gumbel_max(scale: float) -> Any:
    from opendp.domains import atom_domain, vector_domain
    from opendp.measurements import make_noisy_max
    from opendp.measures import zero_concentrated_divergence
    from opendp.metrics import linf_distance
    from opendp.mod import enable_features

    enable_features("contrib")
    scores = vector_domain(atom_domain(T="f64", nan=False))
    # This measure selects Gumbel noise; the other one, exponential noise.
    return make_noisy_max(scores, linf_distance(T="f64"), zero_concentrated_divergence(), scale)
