"""Ridge regressions that learn one row at a time."""

from typing import Any, ClassVar

import numpy as np

from evenveil._base import Floats, check_number
from evenveil.rl.bandits.base import Bandit
from evenveil.rl.policy import zeros


class LinearBandit(Bandit):
    """It keeps a regression of the reward on the context for each arm, or one for all."""

    _KEPT: ClassVar[tuple[str, ...]] = ("inverses", "weights", "volumes")

    def _start(self, n_features: Any, models: int) -> None:
        self.n_features = size = int(check_number("n_features", n_features, 1, 1_000))
        self.inverses = zeros(models, size, size) + np.eye(size)
        self.weights, self.volumes = np.zeros((models, size)), np.zeros(models)

    def _regress(self, model: int, row: Floats, reward: float) -> None:
        """Update by the formula of Sherman and Morrison. `volumes` are log determinants."""
        along = self.inverses[model] @ row
        stretch = 1 + max(float(row @ along), 0.0)
        self.inverses[model] -= along[:, None] * (along / stretch)
        self.weights[model] += along * ((reward - self.weights[model] @ row) / stretch)
        self.volumes[model] += np.log(stretch)

    def _widths(self, row: Floats) -> Floats:
        return np.asarray(np.sqrt(np.maximum(self.inverses @ row @ row, 0)))
