"""Vectors with local differential privacy."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from evenveil._base import Floats
from evenveil.privacy.accountant.base import clip_rows
from evenveil.privacy.accountant.pure import PureAccountant
from evenveil.privacy.accountant.units import UnitConfig, unit_guarantee
from evenveil.privacy.guarantee import Guarantee
from evenveil.privacy.release import Release
from evenveil.tables.schema import Schema

_ASSUMED = (
    "Each vector is made from its own input alone, by an encoder that did not learn from it.",
    "That an input exists is not hidden. Each further release of it spends ε again.",
)


def local_privacy(epsilon: float, unit: str, ledger: Any, noise: Any) -> UnitConfig:
    return UnitConfig(
        epsilon, 0.0, ledger=ledger, noise=noise, protected_columns=(unit,), name=unit
    )


def local_vectors(privacy: UnitConfig, read: Callable[[], Floats]) -> Release:
    """Charge the ledger, `read` a vector for each unit, and release them.

    Privacy argument. Each is cut to L1 norm 1, and a change of one unit is a removal and an
    addition, so the sensitivity is 2. The Laplace noise on each entry is independent, so each
    vector is ε-private by itself.
    """
    budget = PureAccountant(privacy, "encode", Schema(public=True))
    vectors = clip_rows(read(), 1.0, order=1)
    noisy = budget.perturb("Encode", 1.0, vectors.ravel(), 1.0, 1.0)
    promise = unit_guarantee(budget, *_ASSUMED)
    if isinstance(promise, Guarantee):
        promise = replace(promise, trusted="nobody but whoever runs the encoder")
    return Release(np.reshape(noisy.arrays[0], vectors.shape), promise)
