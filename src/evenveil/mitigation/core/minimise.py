"""Minimise a smooth loss of the exact rows."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize

from evenveil._base import Floats

Objective = Callable[[Floats], tuple[float, Floats]]


def minimise(
    objective: Objective, start: Floats, max_iter: int, tolerance: float = 1e-10
) -> tuple[Floats, int]:
    """Return the best point that L-BFGS finds, and the iterations that it took."""
    options = {"maxiter": max_iter, "ftol": tolerance, "gtol": 1e-7, "maxcor": 20}
    found = minimize(objective, start, jac=True, method="L-BFGS-B", options=options)
    return np.asarray(found.x), max_iter if found.status == 1 else max(
        min(found.nit, max_iter - 1), 1
    )


def not_converged(max_iter: int) -> str:
    return f"The fit did not converge in {max_iter:,} iterations. Raise max_iter."
