"""Ways to measure unfairness smoothly. Each gives a value, and its gradient in each row's
margin."""

from collections.abc import Callable

import numpy as np
from scipy.special import expit, xlogy

from evenveil._base import Floats
from evenveil.mitigation.core.parity import Parity

Penalty = Callable[[Parity, Floats], tuple[float, Floats]]

_FREQUENCIES = np.arange(1, 7) * 2.5
_SPECTRUM = np.exp(-((0.2 * _FREQUENCIES) ** 2) / 2) * 0.4  # a Gaussian kernel of width 0.2


def prejudice(parity: Parity, margins: Floats) -> tuple[float, Floats]:
    """The mutual information between the group and a decision drawn from the score."""
    chances = expit(margins)
    own = parity.means(chances).clip(1e-12, 1 - 1e-12)
    common = parity.pooled(own)
    each = xlogy(own, own / common) + xlogy(1 - own, (1 - own) / (1 - common))
    pull = parity.mix * np.log(own * (1 - common) / (common * (1 - own)))
    return float(parity.mix @ each), parity.by_row(pull / parity.sizes) * chances * (1 - chances)


def mean_margins(parity: Parity, margins: Floats) -> tuple[float, Floats]:
    """The squared differences between the groups' mean margins."""
    ahead = parity.ahead(margins)
    return float(ahead @ ahead), parity.back(2 * ahead)


def discrepancy(parity: Parity, margins: Floats) -> tuple[float, Floats]:
    """The squared maximum mean discrepancy between the groups' scores.

    A few frequencies stand for the kernel, so that no pair of rows is ever compared.
    """
    chances = expit(margins)
    turn = np.exp(1j * _FREQUENCIES[0] * chances)
    waves = np.cumprod(np.broadcast_to(turn[:, None], (len(turn), len(_FREQUENCIES))), axis=1)
    weighted = np.sqrt(_SPECTRUM).repeat(2)
    ahead = parity.ahead(waves.view(np.float64)) * weighted
    pull = np.ascontiguousarray(parity.back(2 * ahead * weighted)).view(np.complex128)
    gradients = (pull * waves.conj()).imag @ _FREQUENCIES
    return float(np.vdot(ahead, ahead)), gradients * chances * (1 - chances)


def distances(parity: Parity, margins: Floats, of_errors: bool) -> tuple[Floats, Floats]:
    """Return what the covariance constraints bound, and each row's gradient in it.

    That is how far each group's mean margin is ahead, or `of_errors` the mean depth of its
    mistakes, with the corner at 0 rounded.
    """
    if not of_errors:
        return parity.ahead(margins), np.ones(len(margins))
    signs = 1.0 - 2 * parity.labels
    depth = np.logaddexp(0, 4 * signs * margins) / 4
    return parity.ahead(depth), signs * expit(4 * signs * margins)


PENALTIES: dict[str, Penalty] = {
    "prejudice": prejudice,
    "margins": mean_margins,
    "privileged": discrepancy,
}
