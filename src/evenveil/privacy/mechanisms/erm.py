"""Release the minimiser of a strongly convex loss.

No solver finds it exactly. So each one here stops only when its gradient is shorter than a public
γ, which puts it within γ/Λ of the minimiser for a ridge of Λ, and that distance is paid for like
any other sensitivity (Iyengar, Near, Song, Thakkar, Thakurta and Wang 2019).
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

from evenveil._base import Floats
from evenveil.privacy import allocation
from evenveil.privacy.accountant.base import Accountant, clip_rows
from evenveil.privacy.accountant.pure import PureAccountant

LONGEST = 3.0
_SOFTNESS = 0.005
_FLOATS = (
    "The loss is tilted by floating-point noise from a secure generator, which is treated as "
    "ideal. The result then gets exact noise, which covers the solver's error."
)
LossGradients = Callable[[Floats], tuple[Floats, Callable[[], Floats]]]
"""Returns the gradient at a point, and a function for the Hessian there."""


@dataclass(frozen=True)
class Margin:
    """The loss h·ln(1 + exp((`wanted` - m)/h)) of a margin m, for h = `softness`.

    The defaults give the logistic loss. With `wanted` = 1 it is a smoothed hinge.
    """

    wanted: float = 0.0
    softness: float = 1.0

    def gradients(self, rows: Floats, ridge: float, tilt: Floats | float = 0.0) -> LossGradients:
        """Weigh each row so that its gradient is at most 1 long, and its Hessian `bend`."""
        rows = clip_rows(rows, LONGEST)
        weights = 1 / np.maximum(np.sqrt(np.einsum("ij,ij->i", rows, rows)), 1.0)

        def at(point: Floats) -> tuple[Floats, Callable[[], Floats]]:
            missed = expit((self.wanted - rows @ point) / self.softness)
            bends = weights * missed * (1 - missed) / self.softness
            gradient = ridge * point + tilt - (weights * missed) @ rows
            return gradient, lambda: _gram(rows, bends, ridge)

        return at

    @property
    def bend(self) -> float:
        return LONGEST / (4 * self.softness)


def perturbed_output(
    budget: Accountant, name: str, share: float, rows: Floats, loss: Margin, ridge: float
) -> Floats:
    """Minimise Σ loss(row·w) + `ridge`·‖w‖²/2, and then add noise (Chaudhuri et al. 2011).

    A row adds a 1-Lipschitz term to the loss, so it moves the minimiser by at most 1/`ridge`.
    """
    point = newton(loss.gradients(rows, ridge), rows.shape[1], 1e-3)
    return budget.perturb(name, share, point, (1 + 2e-3) / ridge).arrays[0]


def perturbed_objective(
    budget: PureAccountant, name: str, share: float, rows: Floats, loss: Margin, ridge: float
) -> Floats:
    """Minimise Σ loss(row·w) + Λ‖w‖²/2 + b·w for a random b, with Λ at least `ridge`.

    Each minimiser w belongs to one b, and a row moves that b by at most 1: for a density of
    exp(-‖b‖/s) that costs 1/s. The row also changes the Hessian by a rank-one term, which scales
    the density of w by at most 1 + bend/Λ (Chaudhuri, Monteleoni and Sarwate 2011). s is set so
    that the two together cost the step's ε. Given the exact minimiser, two solvers' results are at
    most 2γ/Λ apart, which a last small step covers.
    """
    width = rows.shape[1]
    epsilon = 1 / budget._spend(
        name, "objective perturbation", share * (1 - allocation.ERM_SOLVER), 1.0
    )
    budget._caveats[_FLOATS] = None
    ridge = max(ridge, loss.bend / math.expm1(min(allocation.ERM_RIDGE * epsilon, 50.0)))
    scale = 1 / (epsilon - math.log1p(loss.bend / ridge))
    tolerance = 1e-7 * max(ridge, scale, 1.0)
    tilt = budget._noise.spherical(width, scale)
    point = newton(loss.gradients(rows, ridge, tilt), width, tolerance)
    return budget.perturb(
        name, share * allocation.ERM_SOLVER, point, 2.1 * tolerance / ridge
    ).arrays[0]


def ball_centre(
    budget: Accountant, name: str, share: float, rows: Floats, outside: float
) -> Floats:
    """Release the centre of the smallest ball that leaves `outside` unit vectors out (Tax 2004).

    The centre is Σ bᵢ·rowᵢ, where each bᵢ is at most C = 1/`outside` and they add up to 1. It
    minimises ‖w‖²/2 + g(w), where -∇g is that sum with its weight on the rows that w scores
    lowest. At any w, an added row takes at most C of weight from the others, so it moves ∇g, and
    thus the centre, by at most 2C (Park et al. 2023). The weights follow a steep logistic curve
    rather than a step, which keeps that argument and lets Newton's method certify the result. With
    too few rows each weighs C, so that no size of table makes this fail.
    """
    rows, most = clip_rows(rows, 1.0), 1 / outside

    def at(point: Floats) -> tuple[Floats, Callable[[], Floats]]:
        heights = rows @ point / _SOFTNESS
        ends = heights.min() - 50, heights.max() + 50
        level = brentq(lambda z: expit(z - heights).sum() - outside, *ends, xtol=1e-13)
        held = expit(level - heights)

        def hessian() -> Floats:
            bends = held * (1 - held) * most / _SOFTNESS
            edge = bends > 1e-7 * most
            centred = rows[edge] - bends @ rows / max(bends.sum(), 1e-300)
            return _gram(centred, bends[edge], 1.0)

        return point - most * held @ rows, hessian

    if len(rows) > outside + 1e-6:
        centre = newton(at, rows.shape[1], 1e-3 * most)
    else:
        centre = most * rows.sum(axis=0)
    return budget.perturb(name, share, centre, 2.01 * most).arrays[0]


def newton(gradients: LossGradients, width: int, tolerance: float) -> Floats:
    """Return a point at which the gradient of a strongly convex loss is within `tolerance`."""
    point, size = np.zeros(width), 1.0
    gradient, hessian = gradients(point)
    for _ in range(2_000):
        if np.linalg.norm(gradient) <= tolerance:
            return point
        step, size = -np.linalg.solve(hessian(), gradient), min(4 * size, 1.0)
        for _ in range(60):
            ahead, hessian = gradients(point + size * step)
            # By convexity, the loss has fallen wherever it still gradients down along the step.
            if ahead @ step <= 0 or np.linalg.norm(ahead) < 0.5 * np.linalg.norm(gradient):
                break
            size /= 2
        point, gradient = point + size * step, ahead
    raise RuntimeError("Newton's method did not converge, so nothing can be released.")


def _gram(rows: Floats, weights: Floats, ridge: float) -> Floats:
    scaled = rows * np.sqrt(np.maximum(weights, 1e-100))[:, None]
    return scaled.T @ scaled + ridge * np.eye(rows.shape[1])
