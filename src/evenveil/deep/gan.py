"""Synthetic tables from an autoencoder and a GAN in its latent space."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from evenveil._base import InputError, Ints, Progress, check_choice, check_number, require
from evenveil.privacy.accountant.gaussian import GaussianAccountant
from evenveil.release.levels import Levelled


@dataclass(frozen=True)
class GanGenerator:
    """A `generator` for `evenveil.release.synthesize`.

    An autoencoder learns the rows. A generator then learns to give its decoder codes whose rows a
    critic cannot tell from real ones, and which keep the released shares of each column, and of
    the target in each sensitive group.

    Privacy argument. The target by group is a histogram. Beyond it, only the autoencoder and the
    critic read real rows. Each of their steps is one
    `GaussianAccountant.clipped_sum` of every row's own gradient, at a fixed part of the generator's
    share, so nothing is claimed for sampling. The generator sees the decoder, the critic and
    released counts alone. Step sizes and divisors come from the noisy number of rows.

    Parameters
    ----------
    method
        "dense" (Tantipongpipat, Waites, Boob, Siva and Cummings 2019), or "convolutional", whose
        encoder and critic start with a convolution along the row (Torfi, Fox and Reddy 2022).
    steps
        How often each of the autoencoder and the critic looks at the rows.
    """

    method: str = "dense"
    steps: int = 120

    def __post_init__(self) -> None:
        require("torch", "torch")
        check_choice("method", self.method, ["dense", "convolutional"])
        check_number("steps", self.steps, 1, 100_000)

    def __call__(
        self,
        budget: GaussianAccountant,
        table: Levelled,
        target: int | None,
        sensitive: Sequence[int],
        share: float,
        rows: int,
        random: np.random.Generator,
        progress: Progress,
    ) -> list[Ints]:
        """Spend `share`, and return each column's levels for `rows` made-up rows."""
        from evenveil.deep.private.tabular import generate

        if not isinstance(budget, GaussianAccountant):
            raise InputError("A GAN needs Gaussian noise, so delta must be positive.")
        if not table.columns:
            return []
        convolve = self.method == "convolutional"
        pairs = [] if target is None else [(target, group) for group in sensitive]
        return generate(budget, table, pairs, share, rows, random, progress, convolve, self.steps)
