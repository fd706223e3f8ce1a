"""Steps of descent on one flat vector, which costs a fraction of an optimizer's bookkeeping."""

from typing import Any

import torch

_DECAYS = (0.9, 0.999)


class Descent:
    """Plain descent, or Adam (Kingma and Ba 2015), whose two moments are `state`."""

    def __init__(self, parameters: list[Any], totals: Any, adam: bool) -> None:
        self._weights, self._totals = [parameter.data for parameter in parameters], totals
        self.state = totals.flat.new_zeros(2 * adam, len(totals.flat))

    def step(self, rate: float, divisor: float, number: int) -> None:
        """Move against the totals over `divisor`, and use them up. Steps are numbered from 1."""
        gradient = self._totals.flat
        if len(self.state):
            (mean, square), (first, second) = self.state, _DECAYS
            mean.lerp_(gradient.div_(divisor), 1 - first)
            square.lerp_(gradient.square_(), 1 - second)
            torch.div(square, 1 - second**number, out=gradient)
            torch.div(mean, gradient.sqrt_().add_(1e-8), out=gradient)
            divisor = 1 - first**number
        torch._foreach_add_(self._weights, self._totals.views, alpha=-rate / divisor)
