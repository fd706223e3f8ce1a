"""Mechanisms, statistics and accounting. The only package that draws privacy noise."""

from typing import TYPE_CHECKING

from evenveil._base.exports import lazy

if TYPE_CHECKING:
    from evenveil.privacy.accounting import attacker_accuracy
    from evenveil.privacy.meaning import (
        attacker_recall,
        convert_neighbours,
        group_privacy,
        lipschitz_epsilon,
        subsampled_privacy,
    )
    from evenveil.privacy.mechanisms import (
        bounded_laplace,
        exponential,
        functional_mechanism,
        gaussian,
        laplace,
        randomized_response,
    )
    from evenveil.privacy.release import Release
    from evenveil.privacy.sgd import sgd_epsilon, sgd_noise_multiplier
    from evenveil.privacy.statistics import count, histogram, mean, quantile, sum, variance

__all__ = [
    "Release",
    "attacker_accuracy",
    "attacker_recall",
    "bounded_laplace",
    "convert_neighbours",
    "count",
    "exponential",
    "functional_mechanism",
    "gaussian",
    "group_privacy",
    "histogram",
    "laplace",
    "lipschitz_epsilon",
    "mean",
    "quantile",
    "randomized_response",
    "sgd_epsilon",
    "sgd_noise_multiplier",
    "subsampled_privacy",
    "sum",
    "variance",
]

_HOMES = {
    "accounting": ("attacker_accuracy",),
    "meaning": (
        "attacker_recall",
        "convert_neighbours",
        "group_privacy",
        "lipschitz_epsilon",
        "subsampled_privacy",
    ),
    "mechanisms": (
        "bounded_laplace",
        "exponential",
        "functional_mechanism",
        "gaussian",
        "laplace",
        "randomized_response",
    ),
    "release": ("Release",),
    "sgd": ("sgd_epsilon", "sgd_noise_multiplier"),
    "statistics": ("count", "histogram", "mean", "quantile", "sum", "variance"),
}
__getattr__ = lazy(__name__, _HOMES)
